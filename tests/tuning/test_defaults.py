"""What the service chooses where a spec is silent, and what it says of its choice."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest

from foldwise.core.context import Budget
from foldwise.errors import InvalidInput
from foldwise.plan import check
from foldwise.tuning.spec import JobSpec
from tests.support import as_table, numeric_frame, run, warning_codes

BY_TIME = {"model": "ridge", "cv": {"method": "time"}}


def checked(spec, frame, memory=2**32):
    spec = JobSpec.model_validate({"target": "y"} | spec)
    return check(spec, as_table(frame), None, Budget(memory=memory))


def daily(rows=200):
    return numeric_frame(rows).assign(day=pd.date_range("2023-01-01", periods=rows))


@pytest.mark.parametrize(
    ("short", "long"),
    [
        ("lasso", {"type": "lasso"}),
        ("auto", {"type": "auto"}),
        (["ridge", {"type": "svr"}], [{"type": "ridge"}, {"type": "svr"}]),
    ],
)
def test_a_name_stands_for_its_type(short, long):
    assert JobSpec(target="y", model=short) == JobSpec(target="y", model=long)


def test_the_one_date_orders_time_folds():
    frame = daily()[::-1].assign(exported=pd.Timestamp("2024-01-01"))
    trained = run(BY_TIME, frame)
    held_out = trained.cv_predictions.to_pandas()
    first_days = frame.day.iloc[held_out.row].groupby(held_out.fold.to_numpy()).min()
    assert first_days.is_monotonic_increasing
    assert trained.report["cv"]["column"] == "day"


def test_of_several_dates_none_is_guessed():
    with pytest.raises(InvalidInput, match=r'"day", "paid".*cv\.column'):
        checked(BY_TIME, daily().assign(paid=daily().day[::-1].to_numpy()))


def test_a_date_that_orders_the_folds_carries_the_trend():
    frame = daily(600)
    frame["y"] += np.arange(600) / 10
    spec = {"model": "ridge", "cv": {"method": "time", "column": "day"}}
    assert run(spec, frame).report["pooled"]["r2"] > 0.8
    features = run(spec | {"exclude": ["day"]}, frame).description["features"]
    assert "day" not in [feature["name"] for feature in features]


@pytest.mark.parametrize("model", ["auto", "ridge"])
def test_a_date_as_the_target_is_refused_with_a_remedy_that_works(model):
    frame = numeric_frame(60, 2).assign(y=pd.date_range("2024-01-01", periods=60))
    with pytest.raises(InvalidInput, match="the days until it"):
        run({"model": model}, frame)


@pytest.mark.parametrize(
    ("spec", "codes", "warned"),
    [
        ({}, [1, 2, 3], True),
        ({"task": "regression"}, [1, 2, 3], False),
        ({"model": "ridge"}, [1, 2, 3], False),
        ({}, [0.5, 1, 1.5], False),
        ({}, range(30), False),
    ],
)
def test_classes_in_code_are_pointed_out(spec, codes, warned):
    trained = run(spec, numeric_frame(60, 2).assign(y=np.resize(codes, 60)))
    assert ("coded_classes" in warning_codes(trained)) == warned


def test_proportions_are_no_classes():
    with pytest.raises(InvalidInput, match='"y" holds proportions'):
        checked({"model": "logistic"}, numeric_frame(220).assign(y=np.arange(220) % 11 / 10))


def test_submission_builds_no_folds():
    frame, spec = numeric_frame(100_000, 1), {"model": "ridge", "cv": {"repeats": 60}}
    tracemalloc.start()
    checked(spec, frame)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10 * 8 * len(frame)
    with pytest.raises(InvalidInput, match="repeats"):
        checked(spec, frame, memory=2**28)
