"""The verdict is right where the answer is known, and its advice works."""

import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from foldwise.analysis.figures import figure
from tests.analysis.problems import FRESH, TUNING, problem
from tests.support import numeric_frame, run


def frame_of(truth, rows, columns, noise, seed=0):
    return problem(truth, rows, columns, noise, None, None).frame(seed)


def diagnose(spec, frame):
    return run(spec, frame).report["diagnosis"]


@pytest.mark.parametrize("problems", [TUNING, FRESH], ids=["tuning", "fresh"])
def test_nine_verdicts_in_ten_are_right(problems):
    wrong = [(p.truth, p.model, found) for p in problems if (found := p.judged(77)) != p.verdict]
    assert len(wrong) <= len(problems) / 10, wrong


def test_a_line_through_a_curve_underfits_though_it_beats_the_mean():
    frame = frame_of("bent line", 300, 5, 1)
    report = run({"model": {"type": "linear"}}, frame).report
    diagnosis = report["diagnosis"]
    assert report["mean"]["r2"] > 0.7
    assert (diagnosis["verdict"], diagnosis["confidence"]) == ("underfitting", "high")
    assert 'a curve in "x0"' in diagnosis["reason"]
    assert figure(report["mean"]["mse"]) in diagnosis["reason"]
    assert '"degree": [1, 2, 3]' in " ".join(diagnosis["advice"])
    assert diagnose(diagnosis["next_spec"], frame)["verdict"] == "good_fit"


def test_noise_alone_is_no_underfit():
    report = run({"model": {"type": "linear"}}, numeric_frame(3000, noise=10)).report
    assert report["mean"]["r2"] < 0.1
    assert report["diagnosis"]["verdict"] == "good_fit"


def test_an_overfit_model_is_told_which_features_it_needs():
    frame = frame_of("line", 100, 60, 1)
    diagnosis = diagnose({"model": {"type": "linear"}}, frame)
    assert diagnosis["verdict"] == "overfitting"
    assert '{"features": ["x0", "x1", "x2"]}' in " ".join(diagnosis["advice"])


def test_useless_columns_are_overfitting_however_well_the_penalty_is_tuned():
    diagnosis = diagnose({"model": "ridge"}, frame_of("line", 200, 1000, 0.5))
    assert diagnosis["verdict"] == "overfitting"
    assert diagnosis["next_spec"]["features"] == ["x0", "x1", "x2"]


def test_what_the_search_tried_is_not_advised():
    model = {"type": "ridge", "alpha": 1, "degree": [1, 2]}
    frame = frame_of("wave", 150, 12, 0.3)
    diagnosis = diagnose({"model": model}, frame)
    assert diagnosis["verdict"] == "underfitting"
    assert not any("Raise degree" in advice for advice in diagnosis["advice"])


def test_what_one_se_gives_up_is_no_underfit():
    spec = {"model": {"type": "lasso"}, "select": "one_se"}
    verdicts = {diagnose(spec, numeric_frame(200, 10, seed))["verdict"] for seed in range(5)}
    assert verdicts == {"good_fit"}


@pytest.mark.parametrize("metric", ["balanced_accuracy", "roc_auc"])
def test_class_weights_do_not_hide_a_signal(metric):
    spec = {"model": {"type": "logistic"}, "class_weight": "balanced", "metric": metric}
    assert diagnose(spec, frame_of("rare class", 2000, 4, None))["verdict"] == "good_fit"


def test_class_weights_that_spoil_the_metric_are_advised_against():
    spec, frame = (
        {"model": "logistic", "class_weight": "balanced"},
        frame_of("rare class", 2000, 4, None),
    )
    diagnosis = diagnose(spec, frame)
    assert diagnosis["verdict"] == "underfitting"
    assert diagnose(diagnosis["next_spec"], frame)["verdict"] == "good_fit"


def test_a_large_table_is_probed_on_a_sample():
    diagnosis = diagnose({"model": {"type": "ridge"}}, frame_of("product", 30_000, 8, 1))
    assert 'the product of "x1" and "x2"' in diagnosis["reason"]
    assert all(probe["rows"] < 3000 for probe in diagnosis["probes"])


def test_without_folds_there_is_no_verdict():
    diagnosis = diagnose({"model": {"type": "linear"}, "cv": {"method": "none"}}, numeric_frame())
    assert diagnosis["verdict"] is None


@given(st.integers(-12, 12), st.integers(-12, 12), st.sampled_from([0, 1e6]))
def test_units_do_not_change_the_verdict(x_power, y_power, offset):
    frame = frame_of("bent line", 120, 3, 0.5)
    frame = frame.assign(
        x0=(frame.x0 + offset) * 10.0**x_power, y=(frame.y + offset) * 10.0**y_power
    )
    diagnosis = diagnose({"model": {"type": "linear"}}, frame)
    assert diagnosis["verdict"] == "underfitting"
    assert 'a curve in "x0"' in diagnosis["reason"]


@given(st.floats(-1e30, 1e30, allow_subnormal=False))
def test_a_figure_keeps_three_digits(value):
    digits, suffix = re.fullmatch(r"(.*?)([MBT]?)", figure(value).replace(",", "")).groups()
    read = float(digits) * {"": 1, "M": 1e6, "B": 1e9, "T": 1e12}[suffix]
    np.testing.assert_allclose(read, value, rtol=0.0051)
