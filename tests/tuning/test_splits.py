"""Folds and test sets are scikit-learn's own."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import model_selection as sk
from sklearn.linear_model import Ridge
from sklearn.metrics import mean_squared_error

from foldwise.core.folds import Folds
from foldwise.tuning.spec import CVSpec
from foldwise.tuning.splits import make_folds, split_test
from tests.support import fold_scores, messy_frame, numeric_frame, oracle, pipeline, run

RIDGE = {"type": "ridge", "alpha": 1}
seeds = st.integers(0, 2**32 - 1)


def splits(rows, labels=None, keys=None, **cv):
    folds = make_folds(CVSpec(**cv).resolved(), rows, labels, keys)
    return [(folds.train(f).tolist(), folds.validation(f).tolist()) for f in range(len(folds))]


def theirs(splitter, rows, labels=None, groups=None):
    pairs = splitter.split(np.empty(rows), labels, groups)
    return [(sorted(train), sorted(validation)) for train, validation in pairs]


@given(st.integers(7, 90), st.integers(2, 7), st.integers(1, 3), seeds)
def test_repeated_k_fold(rows, folds, repeats, seed):
    splitter = sk.RepeatedKFold(n_splits=folds, n_repeats=repeats, random_state=seed)
    assert splits(rows, folds=folds, repeats=repeats, seed=seed) == theirs(splitter, rows)


@given(st.lists(st.integers(6, 30), min_size=2, max_size=5), st.integers(2, 6), seeds)
def test_stratified_k_fold(sizes, folds, seed):
    labels = np.random.default_rng(seed).permutation(np.repeat(range(len(sizes)), sizes))
    rows = len(labels)
    shuffled = sk.RepeatedStratifiedKFold(n_splits=folds, n_repeats=2, random_state=seed)
    assert splits(rows, labels, folds=folds, repeats=2, seed=seed) == theirs(shuffled, rows, labels)
    in_order = theirs(sk.StratifiedKFold(folds), rows, labels)
    assert splits(rows, labels, folds=folds, shuffle=False) == in_order


@given(st.integers(8, 90), st.integers(2, 7))
def test_time_folds_over_distinct_times(rows, folds):
    assert splits(rows, method="time", folds=folds) == theirs(sk.TimeSeriesSplit(folds), rows)


@given(st.lists(st.integers(0, 11), max_size=60))
def test_time_folds_keep_equal_times_together_and_never_look_ahead(more):
    times = np.array([*more, *range(6)])
    for train, validation in splits(len(times), keys=times, method="time", column="t"):
        assert times[train].max() < times[validation].min()


@given(st.integers(2, 700), st.booleans(), seeds)
def test_totals_over_runs_of_parts_make_up_each_training_set(size, ordered, seed):
    folds, values = Folds(np.arange(size)[None], size, ordered), np.arange(size) ** 2
    fold = seed % len(folds)
    entries = folds.with_runs(values, np.sum)[folds.training_entries(fold)]
    assert entries.sum() == values[folds.train(fold)].sum()
    assert len(entries) < 60


@given(seeds, st.booleans())
def test_the_test_set_is_that_of_train_test_split(seed, stratified):
    labels = np.arange(83) % 3 if stratified else None
    _, expected = sk.train_test_split(range(83), test_size=0.3, random_state=seed, stratify=labels)
    assert split_test(CVSpec(), 0.3, seed, 83, labels, None).tolist() == sorted(expected)


@pytest.mark.parametrize(
    ("method", "splitter"), [("group", sk.GroupKFold(5)), ("column", sk.LeaveOneGroupOut())]
)
def test_a_column_makes_the_folds_and_is_no_feature(method, splitter):
    frame = messy_frame()
    units = np.random.default_rng(1).choice(list("gfedcba"), len(frame))
    spec = {"model": RIDGE, "cv": {"method": method, "column": "unit"}}
    trained = run(spec, frame.assign(unit=units))
    expected, _ = oracle(frame, Ridge(1), cv=splitter, groups=units)
    np.testing.assert_allclose(fold_scores(trained)[0], expected, rtol=1e-8)


def test_test_rows_are_scored_by_a_fit_on_the_others():
    frame = messy_frame()
    trained = run({"model": RIDGE, "test": {"fraction": 0.25, "seed": 3}}, frame)
    rest, test = sk.train_test_split(frame, test_size=0.25, random_state=3)
    rest = rest.sort_index()
    fit = pipeline(rest, Ridge(1)).fit(rest.drop(columns="y"), rest["y"])
    expected = mean_squared_error(test["y"], fit.predict(test.drop(columns="y")))
    assert trained.report["test"]["mse"] == pytest.approx(expected, rel=1e-8)
    np.testing.assert_allclose(fold_scores(trained)[0], oracle(rest, Ridge(1))[0], rtol=1e-8)
    separate = run({"model": RIDGE, "test": {"dataset": "ds_other"}}, rest, test)
    assert separate.report["test"] == pytest.approx(trained.report["test"])


def test_test_rows_influence_nothing_but_their_score():
    frame, spec = messy_frame(), {"model": {"type": "lasso"}, "test": {"fraction": 0.25}}
    _, test = sk.train_test_split(frame.index, test_size=0.25, random_state=0)
    changed = frame.copy()
    changed.loc[test, ["area", "city", "year", "y"]] = 1e9, "Oslo", np.nan, -1e6
    before, after = run(spec, frame), run(spec, changed)
    assert after.description == before.description
    assert after.report["candidates"] == before.report["candidates"]
    assert after.report["test"] != before.report["test"]


def test_the_test_set_is_the_latest_rows_or_whole_groups():
    key = np.random.default_rng(0).permutation(np.repeat(np.arange(40), 5))
    frame = numeric_frame().assign(key=pd.Timestamp("2024") + pd.to_timedelta(key, "D"))
    for method in ("time", "group"):
        cv = {"method": method, "column": "key"}
        trained = run({"model": RIDGE, "cv": cv, "test": {"fraction": 0.2}}, frame)
        validated = key[trained.cv_predictions["row"].to_numpy()]
        assert trained.report["test_rows"] == 40
        assert set(np.unique(validated, return_counts=True)[1]) == {5}
        assert method == "group" or validated.max() == 31
