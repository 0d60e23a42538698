"""What a chart shows is what the model does, and any job's page can be drawn."""

import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, reject
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

from foldwise.errors import FoldwiseError
from foldwise.reports.axes import date_axis, factor_axis, linear_axis, log_axis
from tests.analysis.problems import problem
from tests.reports.support import page_of
from tests.support import predict, run


def frame_of(truth, rows, columns, noise=None):
    return problem(truth, rows, columns, noise, None, None).frame(0)


def test_the_curve_is_the_models_predictions():
    frame = frame_of("wave", 80, 1, 0.3).pipe(lambda own: own.assign(x0=own.x0 + 3))
    spec = {
        "model": {"type": "ridge", "degree": 3},
        "preprocessing": {"transforms": {"x0": ["log"]}},
    }
    trained = run(spec, frame)
    curve = trained.plots["curve"]
    expected = predict(trained, pd.DataFrame({"x0": curve["grid"]})).values
    np.testing.assert_allclose(curve["fitted"][0], expected)


@pytest.mark.parametrize("kind", ["svm", "linear_svm"])
@pytest.mark.parametrize("truth", ["steep line", "three lines"])
def test_the_support_vectors_ringed_are_the_models(kind, truth):
    trained = run({"model": {"type": kind, "C": 3}}, frame_of(truth, 150, 2))
    ringed = trained.plots["boundary"]["support"].sum()
    assert ringed == pytest.approx(trained.description["support_vectors"], abs=2 * (kind != "svm"))
    assert ringed < 150


def test_the_area_under_the_drawn_roc_curve_is_the_auc():
    trained = run({"model": {"type": "logistic"}}, frame_of("rare class", 1000, 3))
    [curve], rows = trained.plots["roc"], trained.cv_predictions.to_pandas()
    area = np.trapezoid(curve["true_rates"], curve["false_rates"])
    assert area == pytest.approx(roc_auc_score(rows["target"], rows["probability(1)"]), abs=0.003)


def test_a_page_does_not_grow_with_the_table():
    spec = {"model": {"type": "ridge", "alpha": [1, 10]}, "cv": {"method": "loo"}}
    assert len(page_of(run(spec, frame_of("line", 50_000, 3, 1)))) < 60_000


@given(st.floats(-1e15, 1e15), st.floats(-12, 12), st.sampled_from([linear_axis, log_axis]))
def test_ticks_say_where_they_are(low, power, make):
    axis = make("x", [low, low + 10**power])
    assert 2 <= len(set(axis.ticks.values())) == len(axis.ticks) <= 7
    for tick, text in axis.ticks.items():
        read = float(re.sub("[kMBT]", lambda suffix: f"e{3 * ' kMBT'.index(suffix[0])}", text))
        assert -0.001 <= axis.place(tick) <= 1.001
        assert axis.place(read) == pytest.approx(axis.place(tick), abs=0.001)


@given(st.floats(-20_000, 40_000), st.floats(-3, 4.5))
def test_dates_are_marked_where_they_fall(start, power):
    axis = date_axis("x", [start, start + 10**power], 0)
    assert 1 <= len(axis.ticks) <= 7
    for tick, text in axis.ticks.items():
        assert pd.Timestamp(text).timestamp() / 86_400 == pytest.approx(tick, abs=1e-6)
        assert -0.02 <= axis.place(tick) <= 1.02


@given(st.floats(-8, 0), st.floats(0.001, 8))
def test_factors_are_marked_at_their_logarithms(low, high):
    ticks = factor_axis("x", [low, high]).ticks
    assert len(ticks) >= 2
    for tick, text in ticks.items():
        assert float(text[1:].replace("k", "e3")) == pytest.approx(np.exp(tick))


def test_long_ticks_are_thinned_until_they_fit():
    marks = linear_axis("x", [1.7e9, 1.7e9 + 3e5]).marks(250, letter=6.6)
    assert len(marks) >= 2
    assert np.diff([place for place, _ in marks]).min() > 6.6 * len(marks[0][1])


COLUMNS = [
    lambda x: x,
    lambda x: 0 * x + 14.62,
    lambda x: 1e12 + x,
    lambda x: 1e-12 * x,
    lambda x: np.where(x > 0.3, np.nan, x),
    lambda x: np.where(x > 0, "a", "b"),
    lambda x: np.datetime64("2024-01-01", "us") + (50 * x).astype(int) * np.timedelta64(1, "D"),
]
JOBS = [
    {"model": {"type": "ridge", "alpha": [0, 1]}, "metric": "r2"},
    {"model": {"type": "lasso"}, "select": "one_se"},
    {"model": {"type": "svr", "C": [1, 10], "gamma": ["scale", 1]}, "metric": "mae"},
    {"model": {"type": "logistic", "C": [0.1, "inf"]}, "metric": "roc_auc"},
    {"model": {"type": "svm", "kernel": ["linear", "rbf"], "C": [1, 10], "gamma": 1}},
    {"model": {"type": "additive", "pairs": 2}},
]


@given(
    st.lists(st.sampled_from(COLUMNS), min_size=1, max_size=3),
    st.sampled_from(JOBS),
    st.sampled_from([{}, {"method": "loo"}, {"method": "time", "folds": 2}]),
    st.integers(8, 25),
)
def test_any_job_has_a_page(columns, job, cv, rows):
    noise, *values = np.random.default_rng(rows).normal(size=(4, rows))
    frame = pd.DataFrame({f"x{j}": make(values[j]) for j, make in enumerate(columns)})
    y = values[0] + noise
    frame["y"] = y > np.median(y) if job["model"]["type"] in ("logistic", "svm") else y
    try:
        trained = run(job | {"cv": cv, "diagnostics": ["learning_curve", "bias_variance"]}, frame)
    except FoldwiseError:
        reject()
    page = page_of(trained)
    assert "Fold</th>" in page
    assert not re.search(r"\b(nan|None)\b", page)
