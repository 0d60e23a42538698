"""The elastic net's optimality conditions, checked directly."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from foldwise.penalties import Penalty
from foldwise.solvers.gram.lasso import elastic_net_path
from foldwise.solvers.gram.wide_lasso import wide_elastic_net_path

shapes = st.sampled_from([(60, 1), (60, 12), (30, 29), (25, 400)])


def problem(seed, shape, correlation):
    random = np.random.default_rng(seed)
    x = random.normal(size=shape) + correlation * random.normal(size=(shape[0], 1))
    x[:, -1] = x[:, 0]
    y = x[:, :3].sum(axis=1) - 2 * x[:, 0] + random.normal(size=shape[0])
    return x, y, np.abs(x.T @ y).max() * np.geomspace(1, 1e-4, 40)


def solve(x, y, l1, l2, **how):
    penalties = list(map(Penalty, l2, l1, strict=True))
    if x.shape[1] > len(x):
        return wide_elastic_net_path(np.ascontiguousarray(x.T), y, penalties, **how)
    return elastic_net_path(x.T @ x, x.T @ y, y @ y, penalties, **how)


@given(st.integers(0, 1000), shapes, st.sampled_from([0, 1, 30]), st.sampled_from([0, 0.5]))
def test_each_point_of_the_path_is_optimal(seed, shape, correlation, ridge):
    x, y, l1 = problem(seed, shape, correlation)
    weights, converged = solve(x, y, l1, ridge * l1, tolerance=1e-8)
    slopes = ((y - weights @ x.T) @ x) / l1[:, None] - ridge * weights
    assert converged.all()
    assert np.abs(slopes).max() <= 1 + 1e-5
    np.testing.assert_allclose(slopes[weights != 0], np.sign(weights[weights != 0]), atol=1e-5)


@given(st.integers(0, 1000), shapes, st.sampled_from([0, 1, 30]))
def test_the_default_tolerance_keeps_four_digits_of_a_held_out_error(seed, shape, correlation):
    rows, columns = shape
    x, y, l1 = problem(seed, (2 * rows, columns), correlation)
    errors = [
        np.square(y[rows:] - solve(x[:rows], y[:rows], l1, 0 * l1, **how).weights @ x[rows:].T)
        for how in ({}, {"tolerance": 1e-9})
    ]
    np.testing.assert_allclose(errors[0].mean(axis=1), errors[1].mean(axis=1), rtol=1e-4)
