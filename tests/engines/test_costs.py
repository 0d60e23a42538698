"""Estimates against the work that a sweep is counted to do, priced at the estimates' own rates."""

from collections import Counter

import numpy as np
import pytest

from foldwise.core.context import Budget, Context
from foldwise.engines.gram import engine as gram
from foldwise.engines.newton import cost as newton
from foldwise.engines.sparse import cost as sparse
from foldwise.families import FAMILIES
from foldwise.solvers.newton.objective import TiledLoss
from foldwise.solvers.sparse.rows import Rows
from foldwise.terms.design import Design
from foldwise.tuning.outcome import tune
from foldwise.tuning.preparation import prepare
from foldwise.tuning.spec import JobSpec
from tests.support import as_table, classified_frame, numeric_frame


@pytest.fixture
def count(monkeypatch):
    """`count(owner, name, amount)` adds up `amount(*arguments)` over the calls."""

    def watch(owner, name, amount):
        real = getattr(owner, name)

        def counted(*arguments, **keywords):
            watch.totals[name] += amount(*arguments)
            return real(*arguments, **keywords)

        monkeypatch.setattr(owner, name, counted)

    watch.totals = Counter()
    return watch


def estimate_and_run(model, cv, frame):
    spec = JobSpec.model_validate({"target": "y", "model": model, "cv": cv})
    prepared = prepare(spec, as_table(frame), None, Context(Budget(threads=1)))
    tune(prepared)
    return FAMILIES[model["type"]].cost(prepared.spec.model, prepared.size).seconds


@pytest.mark.parametrize(
    ("rows", "columns", "cv"),
    [
        (20_000, 100, {}),
        (60, 400, {}),
        (300, 20, {"method": "loo"}),
        (300, 20, {"folds": 300}),
        (300, 20, {"folds": 300, "shuffle": False}),
    ],
)
def test_least_squares(count, rows, columns, cv):
    rank = min(rows, columns)
    count(Design, "read_together", lambda d, groups: sum(len(d.source_rows[g]) for g in groups))
    count(np.linalg, "eigh", lambda matrix: 1)
    model = {"type": "ridge", "alpha": [0.1, 1, 10]}
    estimate = estimate_and_run(model, cv, numeric_frame(rows, columns))
    a_row = columns * (1 / gram.CELLS_A_SECOND + rank / gram.PRODUCTS_A_SECOND)
    a_decomposition = gram.SECONDS_A_FOLD + 5 * columns * rank**2 / gram.PRODUCTS_A_SECOND
    counted = count.totals["read_together"] * a_row + count.totals["eigh"] * a_decomposition
    assert counted / 3 < estimate < 3 * counted


@pytest.mark.parametrize("cv", [{}, {"folds": 20}, {"method": "loo"}])
def test_newtons_method(count, cv):
    count(TiledLoss, "_pass", lambda *_: 1)
    estimate = estimate_and_run({"type": "logistic"}, cv, classified_frame(200, 8))
    # On so small a table, a pass costs Python's share alone.
    counted = count.totals["_pass"] * newton.SECONDS_A_STEP
    assert counted / 3 < estimate < 3 * counted


def test_sparse_terms_beside_correlated_numbers(count, monkeypatch):
    monkeypatch.setattr("foldwise.engines.sparse.engine._LARGE_VALUES", 0)
    random, frame = np.random.default_rng(1), numeric_frame(3000, 40)
    numbers = frame.columns.drop("y")
    frame[numbers] = frame[numbers].cumsum(axis=1).cumsum(axis=1)
    frame["who"] = np.char.add("p", random.integers(0, 1500, len(frame)).astype(str))
    for name in "scores", "sums", "hessian_times":
        count(Rows, name, lambda *_: 1)
    estimate_and_run({"type": "ridge", "alpha": np.geomspace(1e-2, 1e4, 10).tolist()}, {}, frame)
    estimated = 6 * (sparse._PATH_PASSES + 10 * sparse._CANDIDATE_PASSES)
    assert estimated / 3 < count.totals.total() < estimated
