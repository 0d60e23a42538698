"""Tables on which a plain solver is silently wrong."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LinearRegression, Ridge

from foldwise.errors import InvalidInput, TrainingFailed
from tests.support import (
    coefficients,
    fold_scores,
    numeric_frame,
    oracle,
    predict,
    run,
    warning_codes,
)

LINEAR = {"model": {"type": "linear"}}
BY_COLUMN = {"cv": {"method": "column", "column": "fold"}}


@pytest.mark.parametrize("kind", ["ridge", "lasso"])
@pytest.mark.parametrize("degree", [1, 2])
@pytest.mark.parametrize("extreme", [slice(0, 9, 3), slice(0, None, 3)])
def test_what_a_fold_holds_out_cannot_reach_its_model(kind, degree, extreme):
    frame = numeric_frame(150, 3).assign(fold=np.arange(150) % 3)
    spoilt = frame.copy()
    spoilt.iloc[extreme, [0, 3]] = [3e13, -1e15]
    spec = {"model": {"type": kind, "alpha": 0.1, "degree": degree}} | BY_COLUMN
    clean, wild = (run(spec, table).folds["train"][0]["mse"].as_py() for table in (frame, spoilt))
    assert wild == pytest.approx(clean, rel=1e-9)


def test_dependent_terms_predict_sensibly_and_are_named():
    frame = numeric_frame(80, 2)
    trained = run(LINEAR, frame.assign(shifted=frame.x0 + 2))
    plain = run(LINEAR, frame)
    assert_allclose(fold_scores(trained), fold_scores(plain), rtol=1e-9)
    message = next(w for w in trained.report["warnings"] if w["code"] == "dependent_terms")
    assert '"x0", "shifted" are' in message["message"]
    errors = coefficients(trained, "std_error")
    assert errors["x0"] is None
    assert errors["x1"] == pytest.approx(coefficients(plain, "std_error")["x1"])


@pytest.mark.parametrize("kind", ["ridge", "lasso"])
def test_every_level_with_no_penalty(kind):
    frame = numeric_frame(90, 2).assign(kind=["a", "b", "c"] * 30)
    trained = run({"model": {"type": kind, "alpha": 0}}, frame)
    assert_allclose(fold_scores(trained), fold_scores(run(LINEAR, frame)), rtol=1e-9)
    assert "dependent_terms" in warning_codes(trained)


@pytest.mark.parametrize("scale", ["standard", "none"])
def test_degree_nine_does_not_depend_on_the_unit(scale):
    random = np.random.default_rng(1)
    x = random.uniform(100, 900, 120)
    y = np.sin(x / 100) + random.normal(0, 0.1, 120)
    expected = np.polynomial.Chebyshev.fit(x, y, 9)(x)
    for unit in (1, 1e-3, 1e4):
        frame = pd.DataFrame({"x": x * unit, "y": y})
        spec = {"model": {"type": "linear", "degree": 9}, "preprocessing": {"scale": scale}}
        assert_allclose(predict(run(spec, frame), frame).values, expected, atol=1e-9)


def test_ridge_on_raw_powers_of_very_different_sizes():
    random = np.random.default_rng(2)
    x = random.uniform(100, 900, 80)
    frame = pd.DataFrame({"x": x, "y": np.sin(x / 150) + random.normal(0, 0.1, 80)})
    spec = {"model": {"type": "ridge", "alpha": 1, "degree": 7}, "preprocessing": {"scale": "none"}}
    powers = x[:, None] ** np.arange(1, 8)
    powers -= powers.mean(axis=0)
    stacked = np.vstack([powers, np.eye(7)])
    basis = np.linalg.qr(stacked / np.linalg.norm(stacked, axis=0))[0][:80]
    expected = frame.y.mean() + basis @ (basis.T @ (frame.y - frame.y.mean()))
    assert_allclose(predict(run(spec, frame), frame).values, expected, atol=1e-7)


def test_copies_of_one_value_are_constant_and_tiny_values_are_not():
    frame = numeric_frame(1000, 1)
    frame = frame.assign(x0=frame.x0 * 1e-12, same=14.62)
    found = coefficients(run({"model": {"type": "ridge", "alpha": 1e-6}}, frame))
    assert found["same"] == 0
    assert found["x0"] == pytest.approx(2e12, rel=0.05)


def test_a_near_perfect_fit_is_scored_on_real_residuals():
    frame = numeric_frame(200, 3, noise=1e-7)
    validation, train = oracle(frame, LinearRegression())
    trained = run(LINEAR, frame)
    assert_allclose(fold_scores(trained)[0], validation, rtol=1e-6)
    assert_allclose(trained.report["candidates"][0]["train_mean"], train.mean(), rtol=1e-6)


def test_numbers_far_from_zero_keep_their_digits():
    frame = numeric_frame(200, 3)
    spec = {"model": {"type": "ridge", "alpha": 1}}
    assert_allclose(fold_scores(run(spec, frame + 1e7))[0], oracle(frame, Ridge(1))[0], rtol=1e-7)


@pytest.mark.parametrize("kind", ["ridge", "lasso"])
@pytest.mark.parametrize("unit", [1e6, 1e-6])
def test_the_default_grid_finds_the_same_model_in_any_unit(kind, unit):
    frame, spec = numeric_frame(80, 20), {"model": {"type": kind}}
    plain, scaled = run(spec, frame), run(spec, frame.assign(y=frame.y * unit))
    assert scaled.report["best_index"] == plain.report["best_index"]
    assert_allclose(predict(scaled, frame).values / unit, predict(plain, frame).values, rtol=1e-6)


@pytest.mark.parametrize("kind", ["linear", "ridge", "lasso"])
def test_a_target_constant_in_one_training_fold_fits_the_intercept(kind):
    frame = numeric_frame(30, 2).assign(fold=np.arange(30) % 3)
    frame.loc[frame.fold != 0, "y"] = 14.62
    rows = run({"model": {"type": kind}} | BY_COLUMN, frame).cv_predictions.to_pandas()
    assert_allclose(rows.prediction[rows.fold == 0], 14.62, rtol=1e-14)


@pytest.mark.parametrize("kind", ["linear", "ridge", "lasso"])
def test_features_that_never_vary_give_the_mean(kind):
    frame = numeric_frame(30, 1).assign(x0=3.0, kind="only", empty=np.nan)
    for columns in (["x0"], ["kind"], ["x0", "kind", "empty"]):
        trained = run({"model": {"type": kind}, "features": columns}, frame)
        assert_allclose(predict(trained, frame).values, frame.y.mean())


def test_too_many_terms_are_refused_with_their_count_and_memory():
    with pytest.raises(InvalidInput, match=r"1,929,500 terms .* GiB"):
        run({"model": {"type": "ridge", "degree": 4}}, numeric_frame(500, 80))


def test_a_lasso_that_stops_short_says_so():
    frame = 50 + 10 * numeric_frame(300, 2)
    spec = {"model": {"type": "lasso", "alpha": 1e-6, "degree": 10}}
    spec["preprocessing"] = {"scale": "none"}
    with pytest.raises(TrainingFailed, match="Scale the features") as failure:
        run(spec | {"cv": {"method": "none"}}, frame)
    assert failure.value.code == "not_converged"
    assert "not_converged" in warning_codes(run(spec, frame))
