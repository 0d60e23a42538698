"""A verdict agrees with its own figures, under any loss, and the spec that it advises is better."""

import numpy as np
import pandas as pd
import pytest

from foldwise.errors import InvalidInput
from tests.analysis.problems import FRESH, TUNING, problem
from tests.support import classified_frame, numeric_frame, run, warning_codes

random = np.random.default_rng
FAULTY = [
    p for p in TUNING + FRESH if p.verdict in ("underfitting", "overfitting") and p.rows < 900
]


def followed(spec, frame):
    """Return the first diagnosis, and the report of the job that it advises."""
    diagnosis = run(spec, frame).report["diagnosis"]
    return diagnosis, run(diagnosis["next_spec"], frame).report


@pytest.mark.parametrize("case", FAULTY[::2], ids=lambda p: f"{p.truth}-{p.model['type']}")
def test_the_advised_spec_scores_better(case):
    frame = case.frame(3)
    before = run({"model": case.model, "metric": case.metric}, frame).report
    after = run(before["diagnosis"]["next_spec"], frame).report
    assert after["metric"] == before["metric"]
    assert after["mean"][after["metric"]] < before["mean"][before["metric"]]


def test_advice_keeps_to_what_the_rest_of_the_spec_allows():
    spec = {"model": "ridge", "monotone": {"x0": "increasing"}, "name": "live"}
    diagnosis, after = followed(spec, problem("bent line", 300, 3, 0.5, None, None).frame(0))
    assert "degree" not in " ".join(diagnosis["advice"])
    assert "name" not in diagnosis["next_spec"]
    assert after["selected"]["type"] == "additive"


def test_a_monotone_that_the_rows_contradict_is_named():
    frame = numeric_frame(300, 2)
    frame["y"] = frame.x1 - 2 * frame.x0 + random(1).normal(size=300)
    diagnosis, after = followed({"model": "ridge", "monotone": {"x0": "increasing"}}, frame)
    assert "monotone" in diagnosis["advice"][0]
    assert after["diagnosis"]["verdict"] == "good_fit"


def rare_faults():
    """The rarer class is the earlier one."""
    x = random(0).normal(size=600)
    return pd.DataFrame({"x": x, "y": np.where(x + random(1).logistic(size=600) < -3, "bad", "ok")})


def test_weights_by_class_that_spoil_the_probabilities_are_named():
    spec = {"model": "logistic", "class_weight": {"bad": 8}}
    diagnosis, after = followed(spec, rare_faults())
    assert "class_weight" not in diagnosis["next_spec"]
    assert after["mean"]["log_loss"] < after["baseline"]["log_loss"]


def test_monotone_never_turns_costs_to_the_other_class():
    spec, frame = {"model": "logistic", "monotone": {"x": "increasing"}}, rare_faults()
    with pytest.raises(InvalidInput, match=r'"bad", and monotone of the later, "ok"'):
        run(spec | {"costs": {"false_positive": 1, "false_negative": 8}}, frame)
    _, after = followed(spec, frame)
    found, missed = after["confusion_matrix"]["counts"][0]
    assert found > missed


def tariff(rows=3000):
    """Steps in two columns at once, which neither a polynomial nor a few bumps can follow."""
    x = random(0).uniform(size=(6, rows))
    y = (
        3 * (np.floor(4 * x[0]) + np.floor(3 * x[1])) % 2
        + 4 * x[2]
        + random(1).normal(0, 0.5, rows)
    )
    return pd.DataFrame({f"x{j}": own for j, own in enumerate(x)} | {"y": y})


def test_a_flexible_model_that_lacks_structure_underfits():
    diagnosis, after = followed({"model": {"type": "ridge", "degree": [2, 3]}}, tariff())
    assert diagnosis["verdict"] == "underfitting"
    assert {p["probe"] for p in diagnosis["probes"] if p["clearly_better"]} == {"additive"}
    assert after["mean"]["r2"] > 0.7


@pytest.mark.parametrize(("rows", "slope"), [(400, 0), (1500, 3)])
def test_a_checkerboard_is_found_with_or_without_a_slope(rows, slope):
    a, b = random(0).uniform(0, 4, (2, rows))
    y = 4 * ((np.floor(a) + np.floor(b)) % 2) + slope * a + random(1).normal(0, 0.5, rows)
    diagnosis, after = followed({"model": "ridge"}, pd.DataFrame({"a": a, "b": b, "y": y}))
    assert diagnosis["verdict"] == "underfitting"
    assert after["mean"]["mse"] < 3


def test_a_model_that_no_probe_can_vouch_for_is_not_surely_good(monkeypatch):
    monkeypatch.setattr("foldwise.analysis.verdict.additive._SECONDS", 0)
    diagnosis = run({"model": {"type": "ridge", "degree": 2}}, tariff()).report["diagnosis"]
    assert (diagnosis["verdict"], diagnosis["confidence"]) == ("good_fit", "low")
    assert diagnosis["next_spec"]["model"] == {"type": "additive"}


@pytest.mark.parametrize("spec", [{"model": "ridge"}, {}])
def test_no_additive_probe_is_fitted_where_the_verdict_is_plain(spec):
    diagnosis = run(spec, numeric_frame(2000)).report["diagnosis"]
    assert (diagnosis["verdict"], diagnosis["confidence"]) == ("good_fit", "high")
    assert "additive" not in [probe["probe"] for probe in diagnosis["probes"]]


def test_a_class_that_early_folds_lack_is_no_obstacle():
    frame = classified_frame(300, classes=3).sort_values("y")
    report = run({"model": "logistic", "cv": {"method": "time"}}, frame).report
    assert all(probe["score"] is not None for probe in report["diagnosis"]["probes"])


def test_a_drift_is_no_lack_of_signal():
    frame = pd.DataFrame({"x": random(0).normal(size=600), "day": np.arange(600.0)})
    frame["y"] = frame.day / 50 + random(1).normal(size=600)
    diagnosis, after = followed(
        {"model": "ridge", "cv": {"method": "time", "column": "day"}}, frame
    )
    assert diagnosis["verdict"] == "underfitting"
    assert "drifts" in diagnosis["reason"]
    assert after["pooled"]["r2"] > 0.8


def test_the_signal_in_skewed_costs_is_seen_and_their_medians_are_no_means():
    frame = numeric_frame(4000, noise=0)
    frame["y"] = np.exp(frame.y / 5 + random(1).normal(0, 1.5, 4000))
    diagnosis, after = followed({"model": "ridge", "preprocessing": {"target": "log"}}, frame)
    assert diagnosis["verdict"] == "underfitting"
    assert "medians, and they total only 3" in diagnosis["reason"]
    assert after["selected"]["type"] == "gamma"
    assert after["diagnosis"]["verdict"] == "good_fit"


DRAWS = {
    "poisson": lambda mean: random(1).poisson(mean),
    "gamma": lambda mean: random(1).gamma(5, mean / 5),
    "tweedie": lambda mean: random(1).gamma(random(2).poisson(2 * mean), 0.5),
}


@pytest.mark.parametrize("kind", DRAWS)
def test_negative_predictions_point_to_the_right_loss(kind):
    frame = numeric_frame(1000, noise=0)
    frame["y"] = DRAWS[kind](np.exp(frame.y / 2))
    trained = run({"model": "ridge"}, frame)
    assert "negative_predictions" in warning_codes(trained)
    assert f'{{"model": {{"type": "{kind}"}}' in " ".join(trained.report["diagnosis"]["advice"])


@pytest.mark.parametrize("kind", DRAWS)
@pytest.mark.parametrize(
    ("effect", "verdict"),
    [
        (lambda x: x / 2, "good_fit"),
        (lambda x: x / 2 + np.abs(x), "underfitting"),
        (lambda x: 0 * x, "no_signal"),
    ],
)
def test_counts_and_costs_are_judged_beyond_their_exposure(kind, effect, verdict):
    frame = numeric_frame(1500).assign(years=random(3).lognormal(0, 1, 1500))
    frame["y"] = DRAWS[kind](frame.years * np.exp(effect(frame.x0)))
    diagnosis = run({"model": kind, "exposure": "years"}, frame).report["diagnosis"]
    assert diagnosis["verdict"] == verdict
    if verdict == "underfitting":
        assert diagnosis["next_spec"]["model"] == {"type": "additive", "loss": kind}
