"""Penalty factors, signs and offsets in every linear type, against the optimality conditions."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, special

from foldwise.errors import InvalidInput
from tests.support import (
    FIVE_FOLDS,
    classified_frame,
    coefficients,
    fold_scores,
    messy_frame,
    numeric_frame,
    predict,
    run,
)

DESCENT = {"solver": {"method": "gradient_descent", "tolerance": 1e-9}}
UNSCALED = {"preprocessing": {"scale": "none"}}
WAYS = {1: "increasing", -1: "decreasing"}


def hinge_slope(z, y):
    return -2 * (2 * y - 1) * np.maximum(0, 1 - (2 * y - 1) * z)


# Each model; its summed loss's slope by a row's score; and its ridge and lasso, for m rows.
MODELS = [
    ({"type": "linear"}, lambda z, y: z - y, lambda m: (0, 0)),
    ({"type": "ridge", "alpha": 30}, lambda z, y: z - y, lambda m: (30, 0)),
    ({"type": "ridge", "alpha": 30} | DESCENT, lambda z, y: z - y, lambda m: (30, 0)),
    ({"type": "lasso", "alpha": 0.2}, lambda z, y: z - y, lambda m: (0, 0.2 * m)),
    ({"type": "elastic_net", "alpha": 0.2}, lambda z, y: z - y, lambda m: (0.1 * m, 0.1 * m)),
    ({"type": "poisson", "alpha": 0.1}, lambda z, y: np.exp(z) - y, lambda m: (0.1 * m, 0)),
    (
        {"type": "gamma", "alpha": 0.1, "l1_ratio": 0.5},
        lambda z, y: 1 - y * np.exp(-z),
        lambda m: (0.05 * m, 0.05 * m),
    ),
    ({"type": "logistic", "C": 0.1}, lambda z, y: special.expit(z) - y, lambda m: (10, 0)),
    (
        {"type": "logistic", "C": 0.1} | DESCENT,
        lambda z, y: special.expit(z) - y,
        lambda m: (10, 0),
    ),
    (
        {"type": "logistic", "C": 0.5, "l1_ratio": 1},
        lambda z, y: special.expit(z) - y,
        lambda m: (0, 2),
    ),
    ({"type": "linear_svm", "C": 0.1}, hinge_slope, lambda m: (10, 0)),
]


def table_for(kind, rows, columns, seed):
    if kind in ("logistic", "linear_svm"):
        return classified_frame(rows, columns, seed=seed, noise=3)
    frame = numeric_frame(rows, columns, seed=seed)
    return frame.assign(y=np.exp(frame["y"] / 3)) if kind in ("poisson", "gamma") else frame


def assert_optimal(model, slope, strengths, frame, factors, signs, offset=False):
    names, spec = list(frame.columns[:-1]), {"model": model, "cv": {"method": "none"}} | UNSCALED
    spec["penalty_factors"] = {n: f for n, f in zip(names, factors, strict=False) if f != 1}
    spec["monotone"] = {n: WAYS[s] for n, s in zip(names, signs, strict=False) if s}
    shift = np.cos(np.arange(len(frame))) * offset
    trained = run(
        spec | {"offset": "shift", "features": names} if offset else spec,
        frame.assign(shift=shift) if offset else frame,
    )
    intercept, *weights = coefficients(trained).values()
    x, weights, rest = frame[names].to_numpy(), np.array(weights), len(names) - len(factors)
    factors, signs = np.append(factors, [1] * rest), np.append(signs, [0] * rest)
    slopes = slope(intercept + x @ weights + shift, frame["y"].to_numpy())
    ridge, lasso = strengths(len(frame))
    descent, reach = -(slopes @ x + ridge * factors * weights), lasso * factors
    live = weights != 0
    assert slopes.sum() == pytest.approx(0, abs=1e-5)
    assert (weights * signs >= 0).all()
    np.testing.assert_allclose(descent[live], (reach * np.sign(weights))[live], atol=1e-4)
    assert (np.where(signs, descent * signs, abs(descent)) <= reach + 1e-4)[~live].all()


@pytest.mark.parametrize(
    ("model", "slope", "strengths"), MODELS, ids=lambda v: str(v)[:60] * (type(v) is dict)
)
@settings(max_examples=8)
@given(
    seed=st.integers(0, 99),
    factors=st.lists(st.sampled_from([1, 0, 0.3, 4]), min_size=5, max_size=5),
    signs=st.just([0] * 5) | st.lists(st.sampled_from([0, 1, -1]), min_size=5, max_size=5),
    offset=st.booleans(),
)
def test_the_fit_is_optimal(model, slope, strengths, seed, factors, signs, offset):
    frame, offset = table_for(model["type"], 120, 5, seed), offset and model["type"] != "linear_svm"
    assert_optimal(model, slope, strengths, frame, factors, signs, offset)


@pytest.mark.parametrize("place", [1, 3, 5, 7, 9])
@pytest.mark.parametrize("signs", [[0, 0, 0], [-1, 1, 1]])
def test_the_fit_is_optimal_with_more_terms_than_rows(place, signs):
    frame = table_for(MODELS[place][0]["type"], 60, 330, 0)
    assert_optimal(*MODELS[place], frame, [0.5, 3, 0], signs)


@pytest.mark.parametrize("cv", [{}, {"method": "loo"}])
def test_each_fold_is_fitted_under_the_factors_signs_and_offset(cv):
    frame = numeric_frame(40, 3).assign(shift=np.arange(40) / 10)
    rules = {"penalty_factors": {"x0": 0, "x2": 9}, "offset": "shift"}
    x, y = np.column_stack([np.ones(40), frame.iloc[:, :3]]), frame.eval("y - shift").to_numpy()
    splits = [(np.delete(np.arange(40), i), [i]) for i in range(40)] if cv else FIVE_FOLDS.split(x)
    splits = list(splits)
    for monotone, lowest in ({}, -np.inf), ({"x1": "increasing"}, 0):
        spec = {"model": {"type": "ridge", "alpha": 4}, "cv": cv, "monotone": monotone}
        trained, bounds = run(spec | rules | UNSCALED, frame), [-np.inf, -np.inf, lowest, -np.inf]
        held_out = trained.cv_predictions["prediction"].to_numpy() - frame["shift"].to_numpy()
        for score, (train, rows) in zip(fold_scores(trained)[0], splits, strict=True):
            stacked = np.vstack([x[train], np.diag([0, 0, 2, 6])]), np.append(y[train], [0] * 4)
            expected = x[rows] @ optimize.lsq_linear(*stacked, (bounds, np.inf), "bvls").x
            np.testing.assert_allclose(held_out[rows], expected, atol=1e-4)
            assert score == pytest.approx(np.mean((y[rows] - expected) ** 2), rel=1e-3)


@pytest.mark.parametrize(
    ("kind", "classes"), [("ridge", 0), ("lasso", 0), ("poisson", 0), ("logistic", 3)]
)
def test_a_spared_category_keeps_its_levels_under_a_crushing_penalty(kind, classes):
    frame = messy_frame(400, classes=classes).dropna()
    frame["city"] = np.random.default_rng(0).permutation(frame["city"])
    strength = {"C": 1e-9} if classes else {"alpha": 1e11}
    trained = run({"model": {"type": kind} | strength, "penalty_factors": {"city": 0}}, frame)
    served = predict(trained, frame)
    target, found = (
        (frame["y"] == "a", served.probabilities[:, 0]) if classes else (frame["y"], served.values)
    )
    np.testing.assert_allclose(found, target.groupby(frame["city"]).transform("mean"), rtol=1e-4)


def test_a_columns_powers_share_its_factor_and_a_product_takes_the_larger():
    spec = {"model": {"type": "lasso", "alpha": 1e3, "degree": 2}, "penalty_factors": {"x0": 0}}
    found = coefficients(run(spec, numeric_frame(100, 2)))
    assert [term for term, value in found.items() if value] == ["(intercept)", "x0", "x0^2"]


@pytest.mark.parametrize(("positive", "rises"), [(None, 1), (1, 1), (0, 0)])
def test_monotone_speaks_of_the_positive_class(positive, rises):
    frame = numeric_frame(200).eval("y = y > -1").astype({"y": int})  # class 0 is the rarer
    spec = {"model": {"type": "logistic"}, "monotone": {"x0": "increasing"}}
    trained = run(spec | {"positive_class": positive}, frame)
    assert trained.description["positive_class"] == rises
    assert np.sign(coefficients(trained)["x0"]) == rises


@pytest.mark.parametrize(
    ("model", "rules", "classes", "words"),
    [
        ({"type": "ridge", "degree": [1, 2]}, {"monotone": {"age": "increasing"}}, 0, "degree 1"),
        ({"type": "ridge"}, {"monotone": {"city": "increasing"}}, 0, "not a number column"),
        ({"type": "logistic"}, {"monotone": {"age": "increasing"}}, 3, "two classes"),
        ({"type": "svr"}, {"penalty_factors": {"age": 0}}, 0, "linear types"),
        ({"type": "linear_svm", "C": "inf"}, {"penalty_factors": {"age": 0}}, 2, "hard margin"),
        ({"type": "lasso"}, {"penalty_factors": {"agee": 0}}, 0, "table lacks"),
        ({"type": "lasso"}, {"penalty_factors": {"age": 0}, "exclude": ["age"]}, 0, "features"),
    ],
)
def test_a_rule_that_cannot_be_kept_is_refused(model, rules, classes, words):
    with pytest.raises(InvalidInput, match=words):
        run({"model": model} | rules, messy_frame(60, classes=classes))
