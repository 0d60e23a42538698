"""What a report says, checked against the model's own predictions."""

import re

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import precision_score, recall_score

from foldwise.model.fitted import Model
from foldwise.reports.effect_charts import effect_charts
from tests.reports.support import card, page_of, rows_of, words_of
from tests.support import classified_frame, messy_frame, numeric_frame, predict, run
from tests.terms.tables import reviews, text_table


def number(text):
    return float(text.replace("−", "-").replace(",", "").strip("×%"))


def test_a_regression_leads_with_its_error_and_the_columns_that_matter():
    frame = numeric_frame(300, 30).iloc[:, ::-1]
    trained = run({"model": "linear"}, frame.assign(y=20_000 * frame["y"]))
    page, rows = page_of(trained), trained.cv_predictions.to_pandas()
    error, share = re.search(r"off by ([\d,]+); explains ([\d.]+)%", page).groups()
    squares = np.square(rows["target"] - rows["prediction"]).mean()
    assert number(error) == pytest.approx(squares**0.5, rel=0.01)
    assert number(share) == pytest.approx(100 - 100 * squares / rows["target"].var(), abs=1.5)
    assert [row[0] for row in rows_of(card(page, "What matters"))[:3]] == ["x0", "x1", "x2"]
    assert [row[0] for row in rows_of(card(page, "Coefficients"))[2:5]] == ["x0", "x1", "x2"]


def test_a_level_that_one_row_has_does_not_lead():
    frame = numeric_frame(400, 25).assign(roof=["tile", "slate"] * 199 + ["tin", "gold"])
    frame.loc[399, "y"] += 40
    page = page_of(run({"model": {"type": "lasso", "alpha": [0.001, 0.003]}}, frame))
    for title in ("What matters", "Coefficients", "Terms kept across folds"):
        names = [row[0] for row in rows_of(card(page, title)) if row[0].startswith(("x", "roof"))]
        assert names[:3] == ["x0", "x1", "x2"]


def test_an_accuracy_that_a_constant_has_is_not_praised():
    frame = numeric_frame(200, 2).assign(y=["bad"] * 10 + ["good"] * 190)
    page = page_of(run({"model": {"type": "logistic", "C": 0.01}}, frame))
    assert "Right on 95% of rows, no better than a constant." in page


def test_a_kernel_part_that_was_left_out_is_not_claimed():
    trained = run({"model": {"type": "additive", "kernel": True}}, numeric_frame(100, 2))
    assert "no_kernel_part" in [warning["code"] for warning in trained.report["warnings"]]
    assert not re.search("with (a|its) kernel part|kernel part adds", page_of(trained))


def test_a_page_about_the_earlier_class_speaks_for_it_throughout():
    frame = classified_frame(400, 3)
    frame["y"] = np.where(frame["y"], "bad", "good")  # A high x0 is bad.
    costs = {"false_positive": 1, "false_negative": 4}
    trained = run({"model": "logistic", "positive_class": "bad", "costs": costs}, frame)
    page, rows = page_of(trained), trained.cv_predictions.to_pandas()
    header, _, x0, *_ = rows_of(card(page, "Coefficients"))
    assert header[1] == "For “bad”"
    assert number(x0[1]) > 0
    said = re.search(r"Finds ([\d.]+)% of the “bad” ones, and ([\d.]+)% of its flags", page)
    scores = [
        f(rows["target"], rows["prediction"], pos_label="bad")
        for f in (recall_score, precision_score)
    ]
    assert [number(share) / 100 for share in said.groups()] == pytest.approx(scores, abs=0.005)
    assert "The threshold of 0.2 flags" in card(page, "Precision and recall against the threshold")
    assert "false negative 4" in card(page, "Cost against the threshold")
    assert "the probability of “bad”" in card(page, "Calibration")


@pytest.mark.parametrize(
    "spec",
    [
        {"model": "linear", "preprocessing": {"target": "log"}},
        {"model": "gamma"},
        {"model": {"type": "additive", "loss": "poisson", "pairs": 0}},
    ],
)
def test_effects_on_a_logarithm_are_factors_of_the_prediction(spec):
    frame = messy_frame()
    trained = run(spec, frame)
    page = page_of(trained)
    factors = {row[0]: number(row[-1]) for row in rows_of(card(page, "city"))}
    paris, lyon = predict(trained, frame.iloc[[0, 0]].assign(city=["Paris", "Lyon"])).values
    assert factors["Paris"] / factors["Lyon"] == pytest.approx(paris / lyon, abs=0.01)
    assert "own units" not in page
    assert "Calibration" not in page


def test_curves_and_every_kind_of_pair_are_drawn_the_right_way_round():
    random = np.random.default_rng(0)
    a, b = random.uniform(-1, 1, (2, 1500))
    c, d = random.choice(["p", "q"], 1500), random.choice(["r", "s", "t"], 1500)
    y = 3 * a * b + 2 * a * (c == "p") + 2 * (c == "q") * (d == "t") + random.normal(0, 0.1, 1500)
    model = {"type": "additive", "pairs": [["a", "b"], ["a", "c"], ["c", "d"]]}
    trained = run({"model": model}, pd.DataFrame({"a": a, "b": b, "c": c, "d": d, "y": y}))
    cards = effect_charts(Model.from_plain(trained.model), trained.description).cards
    cards = {own.title: own for own in cards}

    def points(mark):
        return np.array(re.findall(r"([-\d.]+) ([-\d.]+)", mark.path), float)

    # On the screen, y grows downwards.
    slopes = {m.hint: -np.polyfit(*points(m).T, 1)[0] for m in cards["a × c"].marks if m.hint}
    assert slopes["p"] > 0 > slopes["q"]
    raised = [mark for mark in cards["a × b"].marks if mark.style == "area c0"][-1]
    assert np.corrcoef(points(raised).T)[0, 1] < -0.8
    grid = cards["c × d"]
    cells = {row.name: [number(cell.text) for cell in row.cells] for row in grid.rows}
    assert grid.columns == ["p", "q"]
    assert np.diff(cells["t"]) - np.diff(cells["r"]) == pytest.approx([2], abs=0.1)


def test_a_far_row_does_not_squeeze_a_curve_and_is_named():
    frame = numeric_frame(400, 2)
    frame.loc[0, ["x0", "y"]] = 500, 1000
    curve = card(page_of(run({"model": "linear"}, frame)), "x0")
    assert "A few rows reach 500." in curve
    assert max(map(float, re.findall(r'class="tick".*?>(.*?)<', curve))) < 10


def test_long_names_and_many_classes_are_shown_whole():
    frame = classified_frame(440, 2, classes=22)
    names = [f"{'a long question ' * 5}{part}" for part in (1, 2)]
    page = page_of(
        run({"model": {"type": "logistic", "C": 1}}, frame.set_axis([*names, "y"], axis=1))
    )
    assert [row[0] for row in rows_of(card(page, "What matters"))] == names
    assert np.shape(rows_of(card(page, "Confusion matrix, held out"))) == (23, 23)
    assert "The 10 of 22 classes" in card(page, names[0])


def test_the_degree_curve_says_how_alpha_was_chosen():
    page = page_of(run({"model": {"type": "ridge", "degree": [1, 2]}}, numeric_frame(80, 2)))
    assert "Each degree is shown at its own best alpha" in words_of(page)


@pytest.mark.parametrize("kind", [2, "number"])
def test_the_words_that_matter_are_named(kind):
    model = "logistic" if kind == 2 else "ridge"
    page = page_of(run({"model": model}, text_table(reviews(kind))))
    titles = re.findall("<h3>(review: words .*?)</h3>", page)
    raising, lowering = ([row[0] for row in rows_of(card(page, title))] for title in titles)
    assert raising[0] == "good"
    assert {"awful", "not good"} <= set(lowering[:3])
