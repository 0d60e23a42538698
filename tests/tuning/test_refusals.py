"""What is wrong with a job is said at submission, naming the cause."""

import tracemalloc

import numpy as np
import pytest
from pydantic import ValidationError

from foldwise.core.context import Budget
from foldwise.errors import InvalidInput
from foldwise.plan import check
from foldwise.tuning.spec import JobSpec
from tests.support import as_table, messy_frame, numeric_frame, run, warning_codes

FRAME = messy_frame().assign(
    flat=14.62,
    count=np.arange(240.0) - np.eye(240)[40] * 40 + np.eye(240)[0],
    lone=["a"] * 140 + ["b"] * 99 + ["c"],
    signed=np.arange(240.0)[::-1] - 1,
)
WIDE_GRID = {"min": 1, "max": 2, "count": 6000}


def checked(spec, frame=FRAME):
    spec = JobSpec.model_validate({"target": "y", "model": {"type": "ridge"}} | spec)
    return check(spec, as_table(frame), None, Budget())


@pytest.mark.parametrize(
    ("spec", "code", "words"),
    [
        ({"target": "Area"}, "unknown_column", 'Did you mean "area"'),
        ({"exclude": ["zzz"]}, "unknown_column", 'exclude names "zzz"'),
        ({"features": ["area", "y"]}, "target_reused", '"y" is also in features'),
        ({"features": ["area"], "exclude": ["area"]}, "no_features", "No column"),
        ({"target": "flat"}, "constant_target", "14.62"),
        ({"target": "city"}, "invalid_target", '"city" is category'),
        ({"target": "lone", "model": {"type": "auto"}}, "class_too_rare", '"c"'),
        ({"metric": "f1"}, "task_mismatch", "metric f1 is for classification"),
        ({"positive_class": 1}, "invalid_positive_class", "two classes"),
        ({"weights": "signed"}, "invalid_weights", "row 240 has -1"),
        ({"weights": "age"}, "invalid_weights", "has none"),
        ({"preprocessing": {"transforms": {"count": ["log"]}}}, "transform_undefined", "row 41"),
        ({"preprocessing": {"transforms": {"city": ["log"]}}}, "invalid_transform", '"city"'),
        ({"target": "count", "preprocessing": {"target": "log"}}, "transform_undefined", "row 41"),
        ({"cv": {"folds": 241}}, "too_few_rows", "only 240 rows"),
        ({"cv": {"method": "group", "column": "lift"}}, "too_few_groups", "2 distinct"),
        ({"cv": {"method": "group", "column": "city"}}, "invalid_cv_column", "is empty in row"),
        ({"cv": {"method": "time", "column": "lift"}}, "invalid_cv_column", "dates or numbers"),
        ({"cv": {"method": "none"}}, "needs_validation", "one value for alpha"),
        ({"test": {"fraction": 0.999}}, "too_few_rows", "0.999"),
        (
            {"model": {"type": "ridge", "alpha": WIDE_GRID, "degree": [1, 2]}},
            "too_many_candidates",
            "12,000",
        ),
    ],
)
def test_a_job_that_cannot_work(spec, code, words):
    with pytest.raises(InvalidInput, match=words) as refusal:
        checked(spec)
    assert refusal.value.code == code


@pytest.mark.parametrize(
    "spec",
    [
        {"modle": {}},
        {"model": {"type": "ridge", "alpha": "NaN"}},
        {"model": {"type": "ridge", "alpha": [-1]}},
        {"model": {"type": "ridge", "alpha": []}},
        {"model": {"type": "ridge", "alpha": True}},
        {"model": {"type": "ridge", "C": 1}},
        {"model": {"type": "ridge", "alpha": {"min": 2, "max": 1, "count": 3}}},
        {"cv": {"method": "group"}},
        {"cv": {"method": "loo", "folds": 3}},
        {"cv": {"repeats": 2, "shuffle": False}},
        {"test": {"fraction": 0.2, "dataset": "ds_1"}},
        {"name": "../x"},
        {"name": "m_1"},
    ],
)
def test_a_malformed_spec(spec):
    with pytest.raises(ValidationError):
        checked(spec)


def test_leave_one_out_with_no_closed_form_is_refused_when_too_slow():
    frame, loo = numeric_frame(100_000, 80), {"cv": {"method": "loo"}}
    assert checked(loo, frame).seconds < 10
    with pytest.raises(InvalidInput, match="k-fold instead of leave-one-out"):
        checked(loo | {"model": {"type": "lasso", "alpha": 0.1}, "timeout_seconds": 600}, frame)


def test_repeats_are_checked_without_building_their_folds():
    rows, repeats = 100_000, 60
    frame = numeric_frame(rows, 2)
    checked({}, frame)  # This loads the code that checking uses.
    tracemalloc.start()
    try:
        plan = checked({"cv": {"repeats": repeats}}, frame)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    folds_bytes = 8 * rows * repeats
    assert peak < folds_bytes / 2 < plan.memory


def test_rows_with_no_target_are_dropped_and_counted():
    frame, spec = numeric_frame(), {"model": {"type": "ridge"}}
    frame.loc[::10, "y"] = np.nan
    trained = run(spec, frame)
    assert "missing_target" in warning_codes(trained)
    assert trained.report["candidates"] == run(spec, frame.dropna()).report["candidates"]
    assert trained.cv_predictions["row"].to_pylist() == frame.dropna().index.tolist()
