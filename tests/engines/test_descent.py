"""Gradient descent against the direct solvers, and against the textbook's loop."""

import numpy as np
import pytest
from pydantic import ValidationError
from scipy import special

from foldwise.errors import TrainingFailed
from tests.support import coefficients, fold_scores, messy_frame, numeric_frame, run, warning_codes

NO_FOLDS = {"cv": {"method": "none"}}


def descending(model, **solver):
    return {"model": model | {"solver": {"method": "gradient_descent"} | solver}}


def frame_for(name):
    frame = numeric_frame()
    return frame.assign(y=frame["y"] > 1) if name == "logistic" else frame


@pytest.mark.parametrize(
    ("model", "classes"),
    [
        ({"type": "linear", "degree": [1, 2]}, 0),
        ({"type": "ridge", "alpha": [0.5, 1e6]}, 0),
        ({"type": "logistic", "C": [1e-6, 0.1], "l1_ratio": [0, 1]}, 2),
        ({"type": "logistic", "C": 0.05}, 3),
    ],
)
def test_it_reaches_the_direct_solvers_answer(model, classes):
    frame, cv = messy_frame(classes=classes), {"cv": {"folds": 2}}
    direct, descended = run({"model": model} | cv, frame), run(descending(model) | cv, frame)
    np.testing.assert_allclose(fold_scores(descended), fold_scores(direct), rtol=1e-5)
    assert coefficients(descended) == pytest.approx(coefficients(direct), rel=1e-3, abs=1e-4)
    history = descended.report["cost_history"]
    assert (np.diff(history["costs"]) <= 1e-12).all()
    assert not history["stopped_early"]
    assert "cost_history" not in direct.report


def test_it_serves_more_columns_than_rows_and_leave_one_out():
    frame, model = numeric_frame(12, 30), {"type": "ridge", "alpha": 20}
    how = {"cv": {"method": "loo"}, "preprocessing": {"scale": "none"}}
    direct, descended = run({"model": model} | how, frame), run(descending(model) | how, frame)
    np.testing.assert_allclose(fold_scores(descended), fold_scores(direct), rtol=1e-4)


@pytest.mark.parametrize("model", [{"type": "linear"}, {"type": "logistic", "C": "inf"}])
def test_its_steps_and_costs_are_the_textbooks(model):
    frame, logistic = frame_for(model["type"]), model["type"] == "logistic"
    trained = run(descending(model, learning_rate=0.1, max_iterations=25) | NO_FOLDS, frame)
    x, y = frame.drop(columns="y").to_numpy(), frame["y"].to_numpy(float)
    x = np.column_stack([np.ones(len(x)), (x - x.mean(axis=0)) / x.std(axis=0)])
    w, costs = np.append(special.logit(y.mean()) if logistic else y.mean(), np.zeros(5)), []
    for _ in range(26):
        z = x @ w
        costs.append(np.mean(np.logaddexp(0, z) - y * z if logistic else (z - y) ** 2 / 2))
        w -= 0.1 * x.T @ ((special.expit(z) if logistic else z) - y) / len(x)
    history = trained.report["cost_history"]
    np.testing.assert_allclose(history["costs"], costs, rtol=1e-10)
    assert history["iterations"] == list(range(26))
    assert "stopped_early" in warning_codes(trained)


@pytest.mark.parametrize("name", ["linear", "ridge", "logistic"])
@pytest.mark.parametrize("rate", [50.0, 1e100])
def test_a_rate_that_diverges_fails_the_job_and_names_a_safe_one(name, rate):
    with pytest.raises(TrainingFailed, match=r"learning_rate .* rose from .* is safe") as caught:
        run(descending({"type": name}, learning_rate=rate, max_iterations=99), frame_for(name))
    assert caught.value.code == "diverged"


def test_early_stopping_is_cross_validated():
    frame, limits = numeric_frame(60, 44, noise=1.0), [1, 50, 3000]
    trained = run(descending({"type": "linear"}, max_iterations=limits), frame)
    candidates = trained.report["candidates"]
    assert [candidate["params"]["max_iterations"] for candidate in candidates] == limits
    assert (np.diff([candidate["train_mean"] for candidate in candidates]) < 0).all()
    assert trained.description["params"]["max_iterations"] == 50
    assert trained.report["cost_history"]["iterations"][-1] == 50
    assert "stopped_early" not in warning_codes(trained)


def test_a_descent_that_never_arrives_fails_and_says_what_to_change(monkeypatch):
    monkeypatch.setattr("foldwise.engines.descent._MOST_ITERATIONS", 2000)
    frame = numeric_frame()
    frame["x4"] *= 1e9
    with pytest.raises(TrainingFailed, match="Scale the features, raise the rate"):
        run(descending({"type": "linear"}) | {"preprocessing": {"scale": "none"}}, frame)
    frame["y"] = frame["x0"] > 0
    with pytest.raises(TrainingFailed, match="no finite fit exists"):
        run(descending({"type": "logistic", "C": "inf"}) | NO_FOLDS, frame)


def test_the_lasso_has_no_such_solver():
    with pytest.raises(ValidationError, match="solver"):
        run(descending({"type": "lasso"}), numeric_frame())
