"""Every fold's score against a scikit-learn pipeline refitted on that fold."""

import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.compose import TransformedTargetRegressor
from sklearn.linear_model import ElasticNet, Lasso, LinearRegression, Ridge
from sklearn.model_selection import LeaveOneOut, RepeatedKFold, TimeSeriesSplit
from sklearn.preprocessing import StandardScaler

from foldwise.core.context import Budget
from tests.support import (
    coefficients,
    fold_scores,
    messy_frame,
    numeric_frame,
    oracle,
    pipeline,
    predict,
    run,
    warning_codes,
)

EXACT = {"tol": 1e-12, "max_iter": 1_000_000}


@pytest.mark.parametrize("gaps", [True, False])
@pytest.mark.parametrize(
    ("scale", "degree"),
    [("standard", 1), ("minmax", 1), ("none", 1), ("standard", 3), ("minmax", 2), ("none", 2)],
)
def test_ridge_equals_a_pipeline_refitted_on_each_fold(scale, degree, gaps):
    frame = messy_frame() if gaps else messy_frame().dropna()
    model = {"type": "ridge", "alpha": [0.1, 30], "degree": degree}
    trained = run({"model": model, "preprocessing": {"scale": scale}}, frame)
    for candidate in trained.report["candidates"]:
        ridge = Ridge(candidate["params"]["alpha"], solver="svd")
        validation, train = oracle(frame, ridge, scale=scale, degree=degree)
        assert_allclose(candidate["fold_scores"], validation, rtol=1e-8)
        assert_allclose(candidate["train_mean"], train.mean(), rtol=1e-8)
    ridge = Ridge(trained.description["params"]["alpha"], solver="svd")
    refit = pipeline(frame, ridge, scale, degree).fit(frame, frame["y"])
    assert_allclose(predict(trained, frame).values, refit.predict(frame), rtol=1e-8)


@pytest.mark.parametrize("degree", [1, 2])
@pytest.mark.parametrize("ratio", [1, 0.4])
def test_lasso_and_elastic_net_equal_the_pipeline(ratio, degree):
    frame, alphas = messy_frame(), [0.02, 3, 0.3]
    model = {"type": "lasso"} if ratio == 1 else {"type": "elastic_net", "l1_ratio": ratio}
    trained = run({"model": model | {"alpha": alphas, "degree": degree}}, frame)
    nets = (ElasticNet(alpha, l1_ratio=ratio, **EXACT) for alpha in alphas)
    expected = [oracle(frame, net, degree=degree)[0] for net in nets]
    assert_allclose(fold_scores(trained), expected, rtol=1e-5)


@pytest.mark.parametrize(
    ("model", "estimator", "tolerance"),
    [
        ({"type": "ridge", "alpha": 5}, Ridge(5), 1e-8),
        ({"type": "linear"}, LinearRegression(), 1e-8),
        ({"type": "lasso", "alpha": 0.03}, Lasso(0.03, **EXACT), 1e-4),
        ({"type": "elastic_net", "alpha": 0.05}, ElasticNet(0.05, **EXACT), 1e-4),
    ],
)
@pytest.mark.parametrize("shape", [(40, 400), (60, 1), (50, 45)])
def test_any_shape_trains_as_usual(model, estimator, tolerance, shape):
    frame = numeric_frame(*shape)
    assert_allclose(
        fold_scores(run({"model": model}, frame))[0], oracle(frame, estimator)[0], tolerance
    )


@pytest.mark.parametrize(
    ("metric", "scoring"),
    [("mae", "neg_mean_absolute_error"), ("rmse", "neg_root_mean_squared_error"), ("r2", "r2")],
)
@pytest.mark.parametrize("log", [False, True])
def test_each_metric_in_the_targets_own_units(metric, scoring, log):
    frame, estimator = messy_frame(), Ridge(2)
    if log:
        estimator = TransformedTargetRegressor(estimator, func=np.log, inverse_func=np.exp)
    spec = {
        "model": {"type": "ridge", "alpha": 2},
        "preprocessing": {"target": "log"} if log else {},
    }
    validation, train = oracle(frame, estimator, scoring)
    folds = run(spec | {"metric": metric}, frame).folds.to_pylist()
    assert_allclose([fold["validation"][metric] for fold in folds], validation, rtol=1e-8)
    assert_allclose([fold["train"][metric] for fold in folds], train, rtol=1e-8)
    other = run(spec, frame)
    assert_allclose(other.report["mean"][metric], validation.mean(), rtol=1e-8)
    expected = pipeline(frame, estimator).fit(frame, frame["y"]).predict(frame)
    assert_allclose(predict(other, frame).values, expected, rtol=1e-8)


@pytest.mark.parametrize(
    ("cv", "splitter"),
    [
        (
            {"folds": 3, "repeats": 2, "seed": 4},
            RepeatedKFold(n_splits=3, n_repeats=2, random_state=4),
        ),
        ({"method": "time", "folds": 4}, TimeSeriesSplit(4)),
    ],
)
def test_repeated_and_ordered_folds(cv, splitter):
    frame = messy_frame()
    trained = run({"model": {"type": "ridge", "alpha": 1}, "cv": cv}, frame)
    expected = oracle(frame, Ridge(1), cv=splitter)[0]
    assert_allclose(fold_scores(trained)[0], expected, rtol=1e-8)
    rows = trained.cv_predictions.to_pandas()
    assert_allclose(((rows.target - rows.prediction) ** 2).groupby(rows.fold).mean(), expected)


def test_transforms_are_further_scaled_terms():
    frame = messy_frame()
    transforms = {"area": ["log"], "age": ["sqrt"]}
    spec = {"model": {"type": "ridge", "alpha": 3}, "preprocessing": {"transforms": transforms}}
    trained = run(spec, frame)
    by_hand = frame.assign(a=np.log(frame.area), b=np.sqrt(frame.age))
    steps = pipeline(by_hand, Ridge(3)).set_params()
    steps[0].transformers[1] = (*steps[0].transformers[1][:2], ["age"])
    refit = steps.fit(by_hand, frame["y"])
    assert_allclose(predict(trained, frame).values, refit.predict(by_hand), rtol=1e-9)
    assert list(coefficients(trained)) == [
        *("(intercept)", "area", "log(area)"),
        *("city=Lyon", "city=Nice", "city=Paris", "city=Tours", "city=(missing)"),
        *("age", "sqrt(age)", "missing(age)", "lift=yes", "year"),
    ]


@given(st.integers(0, 1000), st.sampled_from(["linear", "ridge", "lasso"]), st.integers(1, 2))
def test_weights_act_as_repeated_rows(seed, kind, degree):
    random = np.random.default_rng(seed)
    frame = messy_frame(90, seed).assign(w=random.integers(1, 4, 90), fold=np.arange(90) % 3)
    model = {"type": kind, "degree": degree} | ({} if kind == "linear" else {"alpha": 0.2})
    spec = {"model": model, "cv": {"method": "column", "column": "fold"}}
    weighted = run(spec | {"weights": "w"}, frame)
    repeated = run(spec | {"exclude": ["w"]}, frame.loc[frame.index.repeat(frame.w)])
    assert_allclose(fold_scores(weighted), fold_scores(repeated), rtol=1e-5)
    for part in ("pooled", "baseline", "mean"):
        assert weighted.report[part] == pytest.approx(repeated.report[part], rel=1e-4)
    assert_allclose(predict(weighted, frame).values, predict(repeated, frame).values, rtol=1e-6)


def test_coefficients_and_their_errors_equal_statsmodels():
    frame = messy_frame().dropna().drop(columns="year")
    trained = run({"model": {"type": "linear", "degree": 2}}, frame)
    terms = {"area": frame.area}
    terms |= {f"city={city}": frame.city == city for city in ("Nice", "Paris", "Tours")}
    terms |= {"age": frame.age, "lift=yes": frame.lift == "yes", "area^2": frame.area**2}
    terms |= {"area*age": frame.area * frame.age, "age^2": frame.age**2}
    fit = sm.OLS(frame.y, sm.add_constant(np.column_stack(list(terms.values())))).fit()
    assert list(coefficients(trained)) == ["(intercept)", *terms]
    for field, expected in (
        ("value", fit.params),
        ("std_error", fit.bse),
        ("p_value", fit.pvalues),
    ):
        assert_allclose(list(coefficients(trained, field).values()), expected, rtol=1e-7)


@pytest.mark.parametrize("shape", [(30, 4), (15, 40)])
def test_closed_form_leave_one_out_equals_refitting(shape):
    frame = numeric_frame(*shape)
    features = frame.columns[:-1]
    frame[features] = StandardScaler().fit_transform(frame[features])
    trained = run({"model": {"type": "ridge", "alpha": [0.5, 9]}, "cv": {"method": "loo"}}, frame)
    for candidate in trained.report["candidates"]:
        ridge = Ridge(candidate["params"]["alpha"])
        validation, train = oracle(frame, ridge, cv=LeaveOneOut(), scale="none")
        assert_allclose(candidate["fold_scores"], validation, rtol=1e-8)
        assert_allclose(candidate["train_mean"], train.mean(), rtol=1e-8)
    assert "shared_preprocessing" in warning_codes(trained)


def test_leave_one_out_refits_the_only_row_of_a_level():
    frame = numeric_frame(24, 2).assign(kind=["a", "b"] * 11 + ["a", "z"])
    trained = run({"model": {"type": "linear"}, "cv": {"method": "loo"}}, frame)
    validation, train = oracle(frame, LinearRegression(), cv=LeaveOneOut(), drop_first=True)
    assert_allclose(fold_scores(trained)[0], validation, rtol=1e-8)
    assert_allclose([fold["mse"] for fold in trained.folds["train"].to_pylist()], train, rtol=1e-8)


def test_lasso_leaves_one_out_by_refitting():
    frame = numeric_frame(20, 3)
    trained = run({"model": {"type": "lasso", "alpha": 0.1}, "cv": {"method": "loo"}}, frame)
    expected = oracle(frame, Lasso(0.1, **EXACT), cv=LeaveOneOut())[0]
    assert_allclose(fold_scores(trained)[0], expected, rtol=1e-4)


def test_many_blocks_and_threads_change_nothing():
    frame = numeric_frame(30_000, 60)
    spec = {"model": {"type": "ridge", "alpha": 100}, "cv": {"folds": 2}}
    one, two = (run(spec, frame, budget=Budget(threads=threads)) for threads in (1, 2))
    assert one.report == two.report
    assert_allclose(
        fold_scores(one)[0],
        oracle(frame, Ridge(100), cv=RepeatedKFold(n_splits=2, n_repeats=1, random_state=0))[0],
        1e-9,
    )


def test_lasso_reports_its_path_and_how_often_each_term_is_kept():
    report = run({"model": {"type": "lasso"}, "select": "one_se"}, numeric_frame(400, 12)).report
    kept = {entry["term"]: entry["kept"] for entry in report["stability"]}
    assert kept["x0"] == kept["x1"] == 1
    assert len(kept) < 12
    strongest = report["coefficient_path"]["terms"][0]
    assert strongest["term"] == "x0"
    assert strongest["values"][0] > 2 > 0.6 > strongest["values"][-1]
