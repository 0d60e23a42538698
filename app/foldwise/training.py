"""A whole job, from a spec and a table to what is stored."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from foldwise.analysis.findings import add_findings
from foldwise.analysis.plots import Plots, collect_plots
from foldwise.analysis.report import (
    build_report,
    describe,
    fold_table,
    prediction_table,
    score_folds,
)
from foldwise.analysis.studies import add_diagnostics
from foldwise.core.context import Budget, Context
from foldwise.families import FAMILIES
from foldwise.model.answers import Description, Report
from foldwise.model.profile import with_profile
from foldwise.tables import read_table
from foldwise.tuning.outcome import tune
from foldwise.tuning.pieces import compute_piece
from foldwise.tuning.preparation import prepare
from foldwise.tuning.spec import JobSpec


class Trained(NamedTuple):
    model: dict[str, Any]  # plain values and arrays, for `Model.from_plain`
    description: Description
    report: Report
    folds: pa.Table
    cv_predictions: pa.Table
    plots: Plots


def train(
    spec: JobSpec,
    table: pa.Table,
    test_table: pa.Table | None,
    budget: Budget,
    progress: Callable[[int, int], None] = lambda done, total: None,
    pieces: Iterable[dict[Any, Any]] = (),
) -> Trained:
    context = Context(budget, spec.timeout_seconds, progress)
    outcome = tune(prepare(spec, table, test_table, context), pieces)
    problem = outcome.prepared.problem
    model = with_profile(outcome.model, problem.design, problem.weights, outcome.held_out)
    outcome = replace(outcome, model=model)
    scores = score_folds(outcome)
    report = add_findings(build_report(outcome, scores), outcome, table)
    return Trained(
        outcome.model.to_plain(),
        describe(outcome),
        add_diagnostics(report, outcome),
        fold_table(outcome, scores),
        prediction_table(outcome),
        collect_plots(outcome, table),
    )


def train_piece(
    spec: JobSpec, table: pa.Table, test_table: pa.Table | None, budget: Budget, index: int
) -> dict[Any, Any]:
    prepared = prepare(spec, table, test_table, Context(budget, spec.timeout_seconds))
    return compute_piece(prepared, index)


def warm_up(types: Iterable[str] = ("auto", *FAMILIES)) -> None:
    """Load these types' compiled kernels, or compile them, by training on a tiny table.

    Its target needs a pair and a kernel part, so that the default job meets little new code.
    A third level and a third class have kernels of their own.
    """
    random = np.random.default_rng(0)
    x, z, noise = random.normal(size=(3, 150))
    kind = np.array(["a", "b", "c"])[np.digitize(z, [-0.5, 0.5])]
    columns = {"x": x, "z": np.where(z > 1.5, np.nan, z), "kind": kind}
    signal = np.tanh(x * z) + np.sin(2 * (x + z)) + 0.1 * noise
    targets = [("regression", np.exp(signal)), ("classification", signal > 0)]
    grades = np.array(["low", "middle", "high"])[np.digitize(signal, [-0.5, 0.5])]
    for name in types:
        task = FAMILIES[name].task if name in FAMILIES else None
        for own, target in targets + [("classification", grades)] * (name == "auto"):
            if task in (own, None):
                lists = {key: cells.tolist() for key, cells in (columns | {"y": target}).items()}
                spec = JobSpec.model_validate({"target": "y", "model": name, "cv": {"folds": 2}})
                train(spec, read_table({"columns": lists}), None, Budget(threads=1))
