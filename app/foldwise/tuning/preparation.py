"""From a spec and a table to a problem. Whatever is wrong with either is found here."""

from dataclasses import dataclass, replace
from typing import Any, Literal

import msgspec
import numpy as np
import pyarrow as pa

from foldwise.core.arrays import Indices, Vector
from foldwise.core.context import Context
from foldwise.core.folds import Folds
from foldwise.engines.base import Size
from foldwise.engines.problem import Problem
from foldwise.errors import InvalidInput, Notice, quoted
from foldwise.metrics.scored import Costs
from foldwise.metrics.scoring import Scoring
from foldwise.model.fitted import Labelled
from foldwise.model.target import Target, check_learnable, settle_target
from foldwise.tables import read_as
from foldwise.tables.columns import Column
from foldwise.terms.design import Design
from foldwise.terms.schema import Schema, settle_schema
from foldwise.tuning.defaults import resolve, resolve_task
from foldwise.tuning.roles import assign_roles, read_keys, read_weights
from foldwise.tuning.spec import JobSpec
from foldwise.tuning.splits import make_folds, split_test


@dataclass(frozen=True)
class Prepared:
    spec: JobSpec  # with its defaults resolved
    target: Target
    weights: Column | None
    problem: Problem
    scoring: Scoring  # the problem's scorer
    size: Size
    test: Labelled | None
    notices: list[Notice]


def prepare(
    spec: JobSpec, table: pa.Table, test_table: pa.Table | None, context: Context
) -> Prepared:
    spec = spec.model_copy(update={"cv": spec.cv.resolved()})
    roles = assign_roles(spec, table)
    task = resolve_task(spec, roles.target, table)
    log = spec.preprocessing.target == "log"
    target = settle_target(roles.target, table.column(spec.target), task, log)
    values, weights = target.read(table), read_weights(table, roles.weights)
    fitted = target.fitted(values)
    rows, test_rows = _split(spec, table, target, values, weights)

    settling = None if len(rows) == table.num_rows else rows
    transforms, max_levels = spec.preprocessing.transforms, spec.preprocessing.max_levels
    schema = settle_schema(table, roles.features, settling, transforms, max_levels)
    design = Design(schema, table)
    labels = values[rows].astype(np.int64) if target.classes else None
    folds = make_folds(spec.cv, len(rows), labels, read_keys(table, spec, rows))
    shares: Any = np.zeros(0) if labels is None else np.bincount(labels, weights[rows])
    target = _with_positive(target, spec, shares)
    size = Size(schema, len(rows), len(folds), len(target.classes), context.budget)
    spec = resolve(spec, task, size, shares)

    scoring = _scoring(spec, target, values[rows], weights[rows])
    problem = Problem(
        design.take(rows),
        fitted[rows],
        scoring.weights,
        folds,
        scoring,
        context,
        spec.preprocessing.scale,
        target.classes,
        _class_weight(spec, target),
    )
    test = None
    if test_rows is not None:
        test = Labelled(design.take(test_rows), values[test_rows], weights[test_rows])
    elif test_table is not None:
        test = read_labelled(test_table, schema, target, roles.weights)
    notices = roles.notices + _dropped(spec, values, weights) + _rare(target, labels, folds, spec)
    return Prepared(spec, target, roles.weights, problem, scoring, size, test, notices)


def read_labelled(
    source: object, schema: Schema, target: Target, weights: Column | None
) -> Labelled:
    """Read rows as the training table was read. `source` is anything that `read_as` takes."""
    columns = {c.name: c for c in (*schema.columns, target.column, weights) if c is not None}
    batches = read_as(source, list(columns.values()))
    table = pa.Table.from_batches(batches, pa.schema(c.field() for c in columns.values()))
    values, row_weights = target.read(table), read_weights(table, weights)
    rows = _usable(values, row_weights)
    if not rows.size:
        raise InvalidInput("too_few_rows", f'No row to score has a "{target.column.name}".')
    return Labelled(Design(schema, table).take(rows), values[rows], row_weights[rows])


def variant(
    problem: Problem, rows: Indices, folds: Folds, weights: Vector | None = None
) -> Problem:
    """Return the same problem on some of its rows, with other folds and perhaps weights."""
    assert isinstance(problem.scorer, Scoring)
    scoring = problem.scorer.take(rows)
    if weights is not None:
        scoring = replace(scoring, weights=weights)
    design, target = problem.design.take(rows), problem.target[rows]
    return replace(
        problem, design=design, target=target, weights=scoring.weights, folds=folds, scorer=scoring
    )


def _scoring(spec: JobSpec, target: Target, values: Vector, weights: Vector) -> Scoring:
    assert spec.metric
    costs = Costs(**spec.costs.model_dump()) if spec.costs else None
    return Scoring(
        values,
        weights,
        costs,
        metric=spec.metric,
        log_target=target.log,
        classes=len(target.classes),
        positive=target.positive,
        # From this probability, a false alarm is expected to cost less than a miss.
        threshold=costs.false_positive / sum(costs) if costs else spec.threshold,
    )


def _usable(values: Vector, weights: Vector) -> Indices:
    return np.flatnonzero(~np.isnan(values) & (weights > 0))


def _split(
    spec: JobSpec, table: pa.Table, target: Target, values: Vector, weights: Vector
) -> tuple[Indices, Indices | None]:
    """Return the table's training rows, and those set aside as the test set."""
    rows = _usable(values, weights)
    check_learnable(target, values, rows)
    if spec.test is None or spec.test.fraction is None:
        return rows, None
    labels = values[rows].astype(np.int64) if target.classes else None
    keys = read_keys(table, spec, rows)
    test = split_test(spec.cv, spec.test.fraction, spec.test.seed, len(rows), labels, keys)
    training = np.delete(rows, test)
    check_learnable(target, values, training)
    return training, rows[test]


def _with_positive(target: Target, spec: JobSpec, shares: Vector) -> Target:
    """The positive class is the one named, else the rarer, else the later."""
    positive = int(len(shares) != 2 or shares[1] <= shares[0])
    for field in ("positive_class", "threshold", "costs"):
        if getattr(spec, field) is not None and len(target.classes) != 2:
            raise InvalidInput(
                f"invalid_{field}",
                f'{field} is for two classes, but "{spec.target}" has '
                f"{len(target.classes) or 'none'}. Remove it.",
            )
    if spec.positive_class is not None:
        positive = target.place(spec.positive_class, "positive_class")
    return msgspec.structs.replace(target, positive=positive)


def _class_weight(spec: JobSpec, target: Target) -> Literal["balanced"] | tuple[float, ...] | None:
    if not isinstance(spec.class_weight, dict):
        return spec.class_weight
    given = {target.place(label, "class_weight"): w for label, w in spec.class_weight.items()}
    return tuple(given.get(place, 1.0) for place in range(len(target.classes)))


def _dropped(spec: JobSpec, values: Vector, weights: Vector) -> list[Notice]:
    reasons = {
        "missing_target": (np.isnan(values), f'have no "{spec.target}"'),
        "zero_weight": (weights == 0, "have a weight of 0"),
    }
    return [
        Notice(code=code, message=f"{rows.sum():,} of {len(rows):,} rows {why} and were dropped.")
        for code, (rows, why) in reasons.items()
        if rows.any()
    ]


def _rare(target: Target, labels: Indices | None, folds: Folds, spec: JobSpec) -> list[Notice]:
    if labels is None or spec.cv.method != "kfold":
        return []
    rare = [target.classes[place] for place in np.flatnonzero(np.bincount(labels) < folds.size)]
    message = (
        f"Too few rows to appear in each of the {folds.size} folds: class {quoted(rare)}. Scores "
        "say little about it; add rows, or lower cv.folds."
    )
    return [Notice(code="rare_class", message=message)] if rare else []
