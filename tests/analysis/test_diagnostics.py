"""The optional diagnostics, against scikit-learn and against a known function."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV, GroupKFold, StratifiedKFold, cross_val_score

from foldwise.families import FAMILIES
from tests.support import (
    FIVE_FOLDS,
    classified_frame,
    messy_frame,
    numeric_frame,
    pipeline,
    run,
    warning_codes,
)

ALL = ["learning_curve", "bias_variance", "nested_cv"]
NOISE = 0.5


def study(name, spec, frame):
    return run(spec | {"diagnostics": [name]}, frame).report[name]


def column(points, name):
    return np.array([point[name] for point in points])


def wave(rows, seed):
    random = np.random.default_rng(seed)
    x = random.uniform(-1, 1, rows)
    return {"x": x, "y": np.sin(4 * x) + random.normal(0, NOISE, rows)}


def true_parts(degree, rows):
    """Return bias² and variance, over many tables drawn afresh and fitted by numpy."""
    grid, tables = np.linspace(-1, 1, 400), (wave(rows, seed) for seed in range(100, 900))
    fits = np.array([np.polyval(np.polyfit(t["x"], t["y"], degree), grid) for t in tables])
    return np.mean((fits.mean(axis=0) - np.sin(4 * grid)) ** 2), fits.var(axis=0).mean()


def test_bias_variance_and_noise_add_up_to_the_expected_error():
    degrees, rows = [1, 3, 5, 8], 1000
    spec = {"model": {"type": "linear", "degree": degrees}}
    tables = (pd.DataFrame(wave(rows, seed)) for seed in range(4))
    studies = [study("bias_variance", spec, table)["points"] for table in tables]
    error, variance, rest = (
        np.mean([column(points, name) for points in studies], axis=0)
        for name in ("error", "variance", "bias_squared_plus_noise")
    )
    bias, true_variance = np.transpose([true_parts(degree, rows) for degree in degrees])
    # A line has two coefficients, so 30 resamples give its variance to about 18% a table.
    np.testing.assert_allclose(variance, true_variance, rtol=0.35)
    np.testing.assert_allclose(rest, bias + NOISE**2, rtol=0.05)
    np.testing.assert_allclose(error, bias + true_variance + NOISE**2, rtol=0.05)
    np.testing.assert_allclose(rest + variance, error)


def test_flexibility_trades_a_classifiers_bias_for_variance():
    frame = numeric_frame(200, 2).pipe(lambda own: own.assign(y=own.y > 0))
    result = study("bias_variance", {"model": {"type": "svm", "C": 10, "gamma": [0.1, 30]}}, frame)
    smooth, rough = result["points"]
    assert (result["metric"], result["parameter"]) == ("error_rate", "gamma")
    assert rough["variance"] > 2 * smooth["variance"]
    assert "cannot be told apart" in result["note"]


def test_resamples_keep_groups_whole():
    """Each row has four twins, so a model that saw one of them would seem to make no error."""
    frame = numeric_frame(40, 30).assign(twin=range(40)).loc[np.repeat(range(40), 5)]
    spec = {"model": {"type": "ridge", "alpha": 0.01}, "cv": {"method": "group", "column": "twin"}}
    assert study("bias_variance", spec, frame)["points"][0]["error"] > 2


def test_the_learning_curve_follows_least_squares_theory():
    columns, spec = 10, {"model": {"type": "linear"}}
    curves = [study("learning_curve", spec, numeric_frame(1250, columns, s)) for s in range(6)]
    rows = column(curves[0]["points"], "rows")
    train, validation = (
        np.mean([column(curve["points"], name) for curve in curves], axis=0)
        for name in ("train", "validation")
    )
    assert rows.tolist() == [31, 62, 125, 250, 500, 1000]
    np.testing.assert_allclose(train, 1 - (columns + 1) / rows, rtol=0.12)
    np.testing.assert_allclose(validation, 1 + (columns + 1) / (rows - columns - 2), rtol=0.12)
    assert "unlikely to help" in curves[0]["note"]
    assert "would probably help" in study("learning_curve", spec, numeric_frame(60, 20))["note"]


@pytest.mark.parametrize("grouped", [False, True])
def test_nested_cv_equals_a_grid_search_inside_each_fold(grouped):
    frame, alphas = messy_frame(120), [0.1, 10, 30]
    groups, folds = (np.arange(120) % 17, GroupKFold(5)) if grouped else (None, FIVE_FOLDS)
    search = GridSearchCV(
        pipeline(frame, Ridge()),
        {"ridge__alpha": alphas},
        cv=folds,
        scoring="neg_mean_squared_error",
    )
    x, params = frame.drop(columns="y"), {"groups": groups} if grouped else None
    expected = -cross_val_score(search, x, frame.y, cv=folds, groups=groups, params=params)
    spec = {"model": {"type": "ridge", "alpha": alphas}}
    if grouped:
        spec, frame = spec | {"cv": {"method": "group", "column": "g"}}, frame.assign(g=groups)
    result = study("nested_cv", spec, frame)
    np.testing.assert_allclose(column(result["folds"], "score"), expected, rtol=1e-8)
    assert result["mean"] == pytest.approx(expected.mean())


def test_nested_cv_stratifies_classes():
    frame = numeric_frame(150).pipe(lambda own: own.assign(y=own.y > 1))
    folds, grid = StratifiedKFold(3, shuffle=True, random_state=0), [0.01, 3]
    model = pipeline(frame, LogisticRegression(tol=1e-10))
    alphas = {"logisticregression__alpha": [1 / cost for cost in grid]}
    search = GridSearchCV(model, alphas, cv=folds, scoring="neg_log_loss")
    expected = -cross_val_score(search, frame.drop(columns="y"), frame.y, cv=folds)
    spec = {"model": {"type": "logistic", "C": grid}, "cv": {"folds": 3}}
    np.testing.assert_allclose(
        column(study("nested_cv", spec, frame)["folds"], "score"), expected, 1e-3
    )


@pytest.mark.parametrize("kind", FAMILIES)
def test_every_family_has_every_diagnostic_and_keeps_its_model(kind):
    frame = messy_frame(100, classes=3 * (FAMILIES[kind].task != "regression"))
    spec = {"model": {"type": kind}, "cv": {"folds": 3}}
    plain, studied = run(spec, frame), run(spec | {"diagnostics": ALL}, frame)
    report = studied.report
    assert {name: value for name, value in report.items() if name not in ALL} == plain.report
    assert studied.description == plain.description
    last = report["learning_curve"]["points"][-1]
    assert last["validation"] == pytest.approx(
        report["mean"][report["metric"]], rel=0.01, abs=0.011
    )
    assert report["selected"]["params"] in [p["params"] for p in report["bias_variance"]["points"]]
    assert len(report["nested_cv"]["folds"]) == 3


@pytest.mark.parametrize("cv", [{"method": "loo"}, {"method": "time"}, {"repeats": 2}])
def test_other_folds_have_them_too(cv):
    report = run({"model": {"type": "ridge"}, "cv": cv, "diagnostics": ALL}, numeric_frame()).report
    errors = column(report["bias_variance"]["points"], "error")
    found = report["nested_cv"]["mean"], report["learning_curve"]["points"][-1]["validation"]
    np.testing.assert_allclose([*found, errors.min()], report["mean"]["mse"], rtol=0.4)


def test_a_diagnostic_that_cannot_be_made_spares_the_model():
    cv, frame = {"method": "column", "column": "half"}, numeric_frame().assign(half=[0, 1] * 100)
    trained = run({"model": {"type": "ridge"}, "cv": cv, "diagnostics": ALL}, frame)
    assert warning_codes(trained) == {"diagnostic_failed"}
    assert [name in trained.report for name in ALL] == [True, True, False]


def test_bias_squared_plus_noise_is_never_negative():
    spec = {"model": {"type": "linear", "degree": list(range(4, 13))}}
    for seed in range(6):
        points = study("bias_variance", spec, pd.DataFrame(wave(30, seed)))["points"]
        assert min(point["bias_squared_plus_noise"] or 0 for point in points) >= 0


def test_a_gain_of_a_few_rows_is_no_reason_for_more():
    spec = {"model": {"type": "logistic", "C": 1}, "metric": "error_rate"}
    frames = (classified_frame(240, 2, seed=seed, noise=0.5) for seed in range(8))
    notes = " ".join(study("learning_curve", spec, frame)["note"] for frame in frames)
    assert "within the noise" in notes
    assert "probably help" not in notes
