"""Each warning comes where it is true, and not on tables that only look alike."""

import json
import re

import numpy as np
import pandas as pd
import pytest

from foldwise.tables import read_table
from tests.analysis.problems import problem
from tests.support import messy_frame, numeric_frame, run, warning_codes

LINEAR, LOGISTIC = {"model": {"type": "linear"}}, {"model": {"type": "logistic", "C": 1}}
RIDGE = {"model": {"type": "ridge", "alpha": 1}}
random = np.random.default_rng


def message(trained, code):
    [found] = [w["message"] for w in trained.report["warnings"] if w["code"] == code]
    return found


def advised_folds(text):
    return json.loads(re.search(r"\{.*\}", text)[0])


def two_classes(rows=400, rare=0.4):
    frame = numeric_frame(rows, noise=2)
    return frame.assign(y=np.where(frame.y > frame.y.quantile(1 - rare), "yes", "no"))


@pytest.mark.parametrize("spec", [RIDGE, {"model": {"type": "lasso"}}])
@pytest.mark.parametrize("seed", range(5))
def test_an_ordinary_table_raises_nothing(spec, seed):
    assert not warning_codes(run(spec | {"cv": {"shuffle": False}}, messy_frame(seed=seed)))


LEAKS = {
    "copy": lambda y: y,
    "other units": lambda y: 1e6 - 0.2 * y,
    "rounded": lambda y: y.round(),
    "noisy copy": lambda y: y + random(1).normal(0, 0.02, len(y)),
    "exponential": np.exp,
    "square": np.square,
    "with gaps": lambda y: y.where(random(1).random(len(y)) > 0.2),
    "bands": lambda y: pd.qcut(y, 3, ["low", "middle", "high"]).astype(str),
    "threshold": lambda y: y > 1,
}


@pytest.mark.parametrize("leak", LEAKS)
def test_a_function_of_the_target_is_named(leak):
    frame = numeric_frame(300, 20)
    trained = run(RIDGE, frame.assign(later=LEAKS[leak](frame.y)))
    assert message(trained, "leakage").startswith('"later" and the target "y"')
    assert "leakage" in trained.report["diagnosis"]["advice"][0]


FORMULAS = {
    "sum": lambda a, b: a + b,
    "rounded difference": lambda a, b: (a - b).round(1),
    "weighted": lambda a, b: 0.3 * a + 0.7 * b,
    "product": lambda a, b: (a * b).round(2),
    "ratio": lambda a, b: a / b**2,
}


@pytest.mark.parametrize("formula", FORMULAS)
def test_columns_that_make_up_the_target_are_named(formula):
    a, b, noise = random(0).uniform(10, 90, (3, 300))
    frame = numeric_frame(300, 20).assign(a=a, b=b, y=FORMULAS[formula](a, b))
    assert message(run(RIDGE, frame), "leakage").startswith('"a", "b" and the target')
    noisy = frame.assign(y=frame.y + noise * frame.y.std() / 500)
    assert "leakage" not in warning_codes(run(RIDGE, noisy))


@pytest.mark.parametrize(("spec", "values"), [(RIDGE, 300), (RIDGE, 5), (LOGISTIC, 2)])
def test_a_row_number_that_sorts_the_target_is_named(spec, values):
    frame = numeric_frame(300).assign(y=np.arange(300) ** 2 * values // 300**2, row=range(300))
    assert message(run(spec, frame), "leakage").startswith('"row" and')


CLASS_LEAKS = {
    "relabelled": lambda yes: np.where(yes, "closed", "open"),
    "finer": lambda yes: np.char.add(
        np.where(yes, "a", "b"), random(1).choice(list("xyz"), len(yes))
    ),
    "amount": lambda yes: yes * random(1).uniform(10, 500, len(yes)),
    "source": lambda yes: np.where(yes, 1, -1) * random(1).exponential(size=len(yes)),
    "only known afterwards": lambda yes: np.where(yes, random(1).normal(size=len(yes)), np.nan),
}


@pytest.mark.parametrize("leak", CLASS_LEAKS)
@pytest.mark.parametrize(("rows", "rare"), [(400, 0.4), (20_000, 0.002)])
def test_a_column_that_tells_the_class_is_named(leak, rows, rare):
    frame = two_classes(rows, rare)
    trained = run(LOGISTIC, frame.assign(later=CLASS_LEAKS[leak](frame.y.to_numpy() == "yes")))
    assert message(trained, "leakage").startswith('"later" and')


@pytest.mark.parametrize("rows", [20, 200, 2000])
@pytest.mark.parametrize("seed", range(3))
def test_a_strong_cause_is_no_leak(rows, seed):
    x, z, noise = random(seed).normal(size=(3, rows))
    for y in (x + 0.1 * noise, 10 * (z > 0) + noise, np.exp(x) + 0.2 * noise):
        frame = pd.DataFrame({"x": x, "flag": z > 0, "y": y})
        assert "leakage" not in warning_codes(run(RIDGE, frame))


def test_sorted_rows_matter_only_unshuffled():
    frame = numeric_frame().sort_values("y")
    assert not warning_codes(run(LINEAR, frame))
    assert "cv.shuffle" in message(run(LINEAR | {"cv": {"shuffle": False}}, frame), "ordered_rows")


def test_stratified_folds_mind_the_order_of_features_and_not_of_classes():
    spec, frame = LOGISTIC | {"cv": {"shuffle": False}}, two_classes()
    assert not warning_codes(run(spec, frame.sort_values("y", kind="stable")))
    assert '"x0"' in message(run(spec, frame.sort_values("x0")), "ordered_rows")


@pytest.mark.parametrize("exclude", [[], ["booked"]])
def test_a_date_suggests_time_folds(exclude):
    frame = numeric_frame().assign(booked=pd.date_range("2024-01-01", periods=200))
    text = message(run(RIDGE | {"exclude": exclude}, frame), "time_column")
    assert "2024-01-01 to 2024-07-18" in text
    assert not warning_codes(run(RIDGE | {"cv": advised_folds(text)}, frame))


def visits(name, label, effect):
    frame, unit = numeric_frame(400), random(1).permutation(400) % 50
    y = frame.y + effect * random(2).normal(size=50)[unit]
    return frame.assign(**{name: [label(own) for own in unit], "y": y})


@pytest.mark.parametrize(
    ("name", "label"), [("patient_id", int), ("customerID", str), ("hôtel", "H{:03}".format)]
)
def test_a_repeating_id_suggests_group_folds(name, label):
    frame = visits(name, label, effect=4)
    folds = advised_folds(message(run(RIDGE, frame), "repeated_units"))
    assert folds == {"method": "group", "column": name}
    assert not warning_codes(run(RIDGE | {"cv": folds}, frame))


def test_other_columns_are_no_units():
    frame = visits("shelf", "S{:03}".format, effect=0)
    frame = frame.assign(row_id=range(400), paid=np.arange(400) % 30, kind_id=np.arange(400) % 3)
    assert not warning_codes(run(RIDGE, frame))


def test_a_model_that_ignores_the_rare_class_is_called_out():
    frame = problem("rare class", 2000, 3, None, None, None).frame(0)
    trained = run(LOGISTIC | {"metric": "accuracy"}, frame)
    diagnosis = trained.report["diagnosis"]
    assert trained.report["mean"]["accuracy"] > 0.94
    assert 'never predicts class "1"' in message(trained, "imbalance")
    assert "never predicts" in diagnosis["reason"]
    assert "says little" in diagnosis["reason"]
    assert diagnosis["verdict"] == "underfitting"
    assert "class_weight" not in diagnosis["next_spec"]
    followed = run(diagnosis["next_spec"], frame)
    assert not warning_codes(followed)
    assert followed.report["diagnosis"]["verdict"] == "good_fit"
    assert not any("Keep" in advice for advice in diagnosis["advice"])
    weighted = run(LOGISTIC | {"class_weight": "balanced", "metric": "balanced_accuracy"}, frame)
    assert warning_codes(weighted) == {"weighted_probabilities"}


def test_an_accuracy_far_above_the_constant_is_not_belittled():
    frame = two_classes()
    frame.loc[::25, "y"] = "maybe"
    text = message(run(LOGISTIC, frame), "imbalance")
    assert '"maybe"' in text
    assert "says little" not in text


@pytest.mark.parametrize(
    ("model", "columns", "expected"),
    [
        ({"type": "ridge", "alpha": [300, 1000, 3000]}, 5, "alpha some smaller"),
        ({"type": "ridge", "alpha": [1e-4, 1e-3, 1e-2]}, 100, "alpha some larger"),
        ({"type": "lasso", "alpha": {"min": 0.5, "max": 2, "count": 100}}, 5, "alpha some smaller"),
        ({"type": "ridge", "alpha": [0, 300, 1000]}, 5, None),
        ({"type": "ridge", "alpha": [1e-3, 1e-2, 1e-1]}, 5, None),
        ({"type": "ridge", "alpha": 1000}, 5, None),
        ({"type": "linear", "degree": [1, 2, 3]}, 5, None),
    ],
)
def test_an_edge_is_named_where_a_wider_grid_would_help(model, columns, expected):
    trained = run({"model": model}, numeric_frame(200, columns))
    if expected:
        assert expected in message(trained, "grid_edge")
    else:
        assert not warning_codes(trained)


def test_the_highest_degree_is_an_edge():
    frame = problem("wave", 200, 1, 0.2, None, None).frame(0)
    trained = run({"model": {"type": "linear", "degree": [1, 2, 3]}}, frame)
    assert "degree some larger" in message(trained, "grid_edge")


def test_the_edge_of_a_model_that_was_not_selected_is_no_matter():
    x = random(0).uniform(-1, 1, 2000)
    trained = run({}, pd.DataFrame({"x": x, "y": 3 * x**3 + random(1).normal(size=2000)}))
    report = trained.report
    assert report["candidates"][report["best_index"]]["params"]["degree"] == 3
    assert report["selected"]["type"] == "additive"
    assert "grid_edge" not in warning_codes(trained)


def test_a_row_that_sways_the_score_is_named():
    frame = numeric_frame(500)
    frame.loc[3, "y"], frame.loc[41, "y"] = np.nan, 100
    trained = run(LINEAR, frame)
    assert "In row 42 the target is 100" in message(trained, "outliers")
    assert trained.report["diagnosis"]["confidence"] == "low"


@pytest.mark.parametrize(
    ("file", "target", "kind", "expected"),
    [
        ("ames", "price", "ridge", {"outliers"}),
        ("diamonds", "price", "ridge", {"negative_predictions"}),
        ("lending_club", "Class", "logistic", {"imbalance"}),
        ("penguins_raw", "Species", "logistic", {"time_column", "repeated_units"}),
    ],
)
def test_real_tables_raise_what_is_true_of_them(reference, file, target, kind, expected):
    trained = run(
        {"target": target, "model": {"type": kind}}, read_table(reference / f"{file}.csv")
    )
    assert warning_codes(trained) - {"text_left_out"} == expected
