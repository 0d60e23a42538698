"""The additive model's arithmetic, against dense linear algebra and scipy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, stats
from scipy.interpolate import RegularGridInterpolator
from sklearn.kernel_ridge import KernelRidge

from foldwise.core.threads import ThreadPool
from foldwise.losses import Logistic, Squared, Tweedie
from foldwise.solvers.additive import backfit
from foldwise.solvers.additive.backfit import Backfit, Rows
from foldwise.solvers.additive.cells import fit_cells
from foldwise.solvers.additive.lookup import accumulate, interpolate
from foldwise.solvers.additive.metric import Metric, Residuals, left_out, likelihood_slopes
from foldwise.solvers.additive.nodes import MOST_KNOTS, Nodes
from foldwise.solvers.additive.pairs import add_named_pairs
from foldwise.solvers.additive.smooths import Step

NO_CODES = np.empty((0, 0), np.int32)
JITTER = 5e-4


@given(st.integers(2, 9), st.integers(2, 9), st.integers(0, 99))
def test_a_surface_is_bilinear_and_its_sums_are_the_transpose(rows, width, seed):
    random = np.random.default_rng(seed)
    table, values = random.normal(size=(rows, width)), random.normal(size=40)
    first, second = (np.append(random.uniform(0, n - 1, 38), [0, n - 1]) for n in table.shape)
    found, sums = np.zeros(40), np.zeros_like(table)
    interpolate(table, first, second, found)
    accumulate(values, first, second, sums)
    oracle = RegularGridInterpolator([np.arange(n) for n in table.shape], table)
    np.testing.assert_allclose(found, oracle((first, second)), atol=1e-12)
    assert np.vdot(sums, table) == pytest.approx(values @ found)


@given(st.lists(st.floats(-1e12, 1e12, allow_subnormal=False), min_size=1, max_size=200))
def test_positions_are_linear_between_knots_and_flat_past_them(values):
    nodes = Nodes.place(np.array([values]), [])
    knots = nodes.knots_of(0)
    assert (knots[0], knots[-1]) == (min(values), max(values))
    assert len(knots) <= MOST_KNOTS
    asked = np.array([*values, -2e12, 2e12, np.nan])
    found = nodes.locate(asked[None], NO_CODES)[0]
    back = np.interp(found[:-1], np.arange(len(knots)), knots)
    np.testing.assert_allclose(
        back, asked[:-1].clip(knots[0], knots[-1]), atol=1e-12 * np.ptp(knots)
    )
    assert found[-1] == len(knots)


@pytest.mark.parametrize("loss", [Squared(), Logistic(), Tweedie(1), Tweedie(2)], ids=repr)
def test_sweeps_reach_the_penalised_minimum(loss, monkeypatch):
    """With the variances held still, and two columns correlated 0.98."""
    monkeypatch.setattr(backfit, "_learn_variances", lambda *_: None)
    random = np.random.default_rng(0)
    numbers = random.normal(size=300) + 0.15 * random.normal(size=(2, 300))
    codes = random.integers(0, 4, (1, 300), np.int32)
    score = np.sin(2 * numbers[0]) + 3 * (numbers[0] - numbers[1]) + 0.3 * codes[0] - 0.5
    score += 0.3 * random.normal(size=300)
    target = {"identity": score, "log": np.exp(score), "logit": 1.0 * (score > 0)}[loss.link]
    nodes, weights = Nodes.place(numbers, [4]), random.uniform(0.5, 1.5, 300)
    positions = nodes.locate(numbers, codes).astype(np.float32)
    fit = Backfit(Rows(positions, target, weights, None), nodes, loss, {})
    fit.sweep()
    add_named_pairs(fit, 0, [(0, 2)])
    for _ in range(60):
        fit.sweep()

    smooths, columns = fit.outputs[0].smooths, [np.ones(300)]
    for smooth in smooths:
        for unit in np.eye(len(smooth.coefficients)):
            columns.append(np.zeros(300, np.float32))
            smooth.spread(positions, Step(unit, 0.0), columns[-1])
    precision = fit.working(0).dispersion * np.concatenate([s.precision for s in smooths])
    design = np.column_stack(columns) / np.sqrt(np.append(1, precision))

    def objective(whitened):
        value, gradient, _ = loss.derivatives(design @ whitened, target, weights)
        penalised = np.append(0, whitened[1:])
        return value + penalised @ penalised / 2, gradient @ design + penalised

    start, settings = np.zeros(design.shape[1]), {"ftol": 1e-14, "gtol": 1e-8}
    best = optimize.minimize(objective, start, jac=True, method="L-BFGS-B", options=settings)
    np.testing.assert_allclose(fit.scores[0], design @ best.x, atol=0.02)


def smooth_points(rows, seed=0):
    random = np.random.default_rng(seed)
    points = random.uniform(size=(3, rows)).astype(np.float32)
    values = np.sin(6 * points[0] * points[1]) + points[2] + 0.2 * random.normal(size=rows)
    return points, Residuals(values, random.uniform(0.5, 2, rows))


def kernel(points, scales):
    gaps = np.abs(points[:, :, None] - points[:, None]).astype(float)
    return np.exp(-np.tensordot(scales, np.minimum(gaps, 1), 1))


def test_the_likelihoods_slopes_equal_finite_differences():
    points, residuals = smooth_points(70)
    points[2] = np.floor(4 * points[2])  # a category, whose distances are capped

    def likelihood(logs):
        *scales, signal, noise = np.exp(logs)
        covariance = signal * kernel(points, scales) + np.diag(noise * residuals.noise)
        return stats.multivariate_normal.logpdf(residuals.values, cov=covariance)

    scales = np.array([2, 0.5, 1], np.float32)
    expected = optimize.approx_fprime(np.log([*scales, 0.8, 0.3]), likelihood, 1e-6)
    found = likelihood_slopes(points * scales[:, None], scales, residuals, 0.8, 0.3)
    np.testing.assert_allclose(found, expected, atol=0.03)


def kernel_ridge(points, residuals, noise):
    oracle = KernelRidge(alpha=1, kernel="laplacian", gamma=1)
    return oracle.fit(points.T, residuals.values, 1 / (noise * residuals.noise + JITTER))


def test_left_out_predictions_equal_refits():
    (points, residuals), metric = smooth_points(40), Metric(np.ones(3, np.float32), 0.2)
    others = [np.delete(np.arange(40), row) for row in range(5)]
    expected = [
        kernel_ridge(points[:, own], Residuals(*(v[own] for v in residuals)), 0.2).predict(
            points.T
        )[row]
        for row, own in enumerate(others)
    ]
    np.testing.assert_allclose(left_out(points, metric, residuals)[:5], expected, atol=1e-4)


@pytest.mark.parametrize(("rows", "cells", "tolerance"), [(500, 1, 1e-4), (2400, 7, 0.03)])
def test_cells_predict_as_kernel_ridge_does(rows, cells, tolerance):
    (points, residuals), new = smooth_points(rows), smooth_points(300, seed=1)[0]
    fit = fit_cells(points, Metric(np.ones(3, np.float32), 0.2), [residuals], ThreadPool(2))
    errors = fit.predict(new)[0] - kernel_ridge(points, residuals, 0.2).predict(new.T)
    assert len(fit.landmarks) == cells
    assert np.sqrt(np.mean(errors**2)) < tolerance


def test_the_blend_of_cells_has_no_jumps():
    points, residuals = smooth_points(4000)
    fit = fit_cells(points, Metric(np.ones(3, np.float32), 0.2), [residuals], ThreadPool(2))
    walk = np.linspace([0, 0.1, 1], [1, 0.8, 0], 20_000, dtype=np.float32).T.copy()
    assert np.abs(np.diff(fit.predict(walk)[0])).max() < 2e-3
