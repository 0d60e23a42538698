"""Copies of a row share a fold, unless chance explains them."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import classified_frame, fold_scores, numeric_frame, run, warning_codes

MEMORISER = {"model": {"type": "svm", "C": 100, "gamma": 2}}
RIDGE = {"model": {"type": "ridge", "alpha": 1}}
KFOLD = {"cv": {"method": "kfold"}}
random = np.random.default_rng


def noise(rows=150, share=0.5):
    return numeric_frame(rows, 6).assign(y=random(5).random(rows) < share)


def test_noise_in_triplicate_has_no_signal():
    frame = pd.concat([noise()] * 3, ignore_index=True)
    trained = run(MEMORISER | {"test": {"fraction": 0.3}}, frame)
    assert trained.report["diagnosis"]["verdict"] == "no_signal"
    assert max(trained.report["mean"]["accuracy"], trained.report["test"]["accuracy"]) < 0.65
    assert "copies_grouped" in warning_codes(trained)


def test_a_given_method_is_kept_with_a_warning():
    trained = run(MEMORISER | KFOLD, pd.concat([noise()] * 3, ignore_index=True))
    assert trained.report["mean"]["accuracy"] > 0.9
    assert "copies" in warning_codes(trained)
    assert trained.report["diagnosis"]["confidence"] == "low"


def test_an_oversampled_class_is_not_found_by_memory():
    frame = noise(300, share=0.1)
    frame = pd.concat([frame, frame[frame.y].sample(240, replace=True, random_state=0)])
    assert run(MEMORISER, frame).report["mean"]["balanced_accuracy"] < 0.6


def test_a_small_class_of_copies_is_seen_in_a_large_table():
    frame = noise(30_000, share=0.002)
    trained = run({"model": {"type": "logistic", "C": 1}}, pd.concat([frame, frame[frame.y]]))
    assert "copies_grouped" in warning_codes(trained)


@given(st.integers(0, 100), st.sampled_from([60, 4000]), st.booleans(), st.booleans())
def test_copies_share_a_fold_and_a_side_of_the_test_split(seed, rows, classes, shuffle):
    origins = random(seed).integers(rows, size=rows)
    frame = (classified_frame if classes else numeric_frame)(rows, seed=seed)
    frame = frame.assign(x4=frame.x4.where(frame.x3 > 0), kind=np.where(frame.x0 > 0, "a", "b"))
    spec = {"model": {"type": "logistic", "C": 1}} if classes else RIDGE
    spec = spec | {"cv": {"folds": 3, "shuffle": shuffle}, "test": {"fraction": 0.25}}
    held_out = run(spec, frame.iloc[origins]).cv_predictions.to_pandas()
    validated = origins[held_out.row]
    assert set(held_out.groupby(validated).fold.nunique()) == {1}
    assert not set(validated) & set(np.delete(origins, held_out.row))


def few_categories(rows):
    x = random(0).integers(3, size=(4, rows))
    return pd.DataFrame({f"x{j}": own.astype(str) for j, own in enumerate(x)} | {"y": x[0] + x[1]})


def survey(rows):
    """Twenty answers that go together, so that all-yes and all-no are common."""
    x = random(0).normal(size=(21, rows)) + 3 * random(1).normal(size=rows) > 0
    return pd.DataFrame({f"x{j}": own for j, own in enumerate(x[1:])} | {"y": 1.0 * x[0]})


def schools(rows):
    """The features describe the school, and the target the pupil."""
    frame = numeric_frame(50).iloc[np.arange(rows) % 50]
    return frame.assign(y=1.0 * (frame.y + random(1).normal(0, 3, rows) > 0))


def a_few_copies(rows):
    return numeric_frame(rows).iloc[np.append(np.arange(rows), np.arange(rows // 100))]


@pytest.mark.parametrize("table", [few_categories, survey, schools, a_few_copies])
@pytest.mark.parametrize("rows", [400, 5000])
def test_rows_that_repeat_by_chance_or_seldom_train_as_before(table, rows):
    chosen, given = run(RIDGE, table(rows)), run(RIDGE | KFOLD, table(rows))
    np.testing.assert_array_equal(fold_scores(chosen), fold_scores(given))
    assert "copies" not in warning_codes(given)


def test_one_measurement_is_enough_to_tell_copies():
    frame = pd.concat([noise()[["x0", "y"]]] * 3)
    assert "copies_grouped" in warning_codes(run({"model": "logistic"}, frame))
