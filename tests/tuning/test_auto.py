"""What `auto` tries at each size, and what it selects."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from foldwise.core.context import Budget
from foldwise.families import FAMILIES
from foldwise.tuning.auto import automatic_models
from foldwise.tuning.settling import settle
from foldwise.tuning.spec import JobSpec
from tests.support import as_table, numeric_frame, run
from tests.terms.tables import text_table


def chosen(report):
    return report["selected"]["type"], bool(report["selected"]["params"].get("kernel"))


def uniform(rows, columns, seed=0):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(random.uniform(-1, 1, (rows, columns))).add_prefix("x")
    return frame, random.normal(size=rows)


def test_a_straight_line_stays_a_linear_model():
    """Folds share rows, so now and then a chance gain of one per cent looks clear."""
    selected = [run({}, numeric_frame(1000, 4, seed)).report["selected"] for seed in range(5)]
    assert sum((s["type"], s["params"].get("degree")) == ("ridge", 1) for s in selected) >= 4
    assert selected[0]["rule"] == "readable"


def test_curves_are_preferred_to_a_kernel_that_adds_nothing():
    frame, noise = uniform(1000, 4)
    report = run({}, frame.assign(y=np.sin(6 * frame.x0) + (frame.x1 > 0) + 0.3 * noise)).report
    assert chosen(report) == ("additive", False)
    assert report["mean"]["mse"] < 0.3**2 * 1.2


def test_a_three_way_boundary_needs_the_kernel():
    frame, _ = uniform(1200, 5)
    report = run({}, frame.assign(y=frame.x0 * frame.x1 * frame.x2 > 0)).report
    assert chosen(report) == ("additive", True)
    assert report["mean"]["error_rate"] < 0.1


def test_text_gets_no_lasso_however_few_its_rows():
    def tried(table):
        spec = settle(JobSpec(target="y"), table, Budget()).spec
        return [model.type for model in spec.models]

    frame = numeric_frame(60, 10)
    notes = [f"flat {n} has a view of street {n % 7}" for n in range(60)]
    assert tried(as_table(frame)) == ["ridge", "lasso", "additive"]
    assert tried(text_table(frame.assign(review=notes))) == ["ridge", "additive"]


def test_the_best_score_wins_when_asked_for():
    report = run({"select": "best"}, numeric_frame(300, 3)).report
    assert report["selected"]["rule"] == "best"
    assert report["selected"]["index"] == report["best_index"]


def test_an_exposure_brings_count_models():
    frame, _ = uniform(1500, 2)
    years = np.random.default_rng(1).uniform(0.2, 3, len(frame))
    claims = np.random.default_rng(2).poisson(years * np.exp(np.sin(5 * frame.x0)))
    report = run({"exposure": "years"}, frame.assign(years=years, y=claims)).report
    assert {candidate["type"] for candidate in report["candidates"]} == {"poisson", "additive"}
    assert (report["metric"], report["selected"]["type"]) == ("poisson_deviance", "additive")


@pytest.mark.parametrize("classes", [0, 2, 10, 500])
@pytest.mark.parametrize("columns", [3, 60, 2000])
def test_the_additive_model_has_a_bounded_cost_at_every_size(columns, classes):
    spec = JobSpec(target="y")
    small = settle(spec, as_table(numeric_frame(20, columns)), Budget()).size
    for rows in 10**3, 10**5, 10**7:
        size = replace(small, rows=rows, classes=classes)
        models = automatic_models(spec, size)
        costs = [FAMILIES[m.type].cost(m, size) for m in models if m.type == "additive"]
        assert models
        assert costs or classes >= 10
        assert all(cost.seconds <= 400 and cost.memory <= Budget().memory for cost in costs)
