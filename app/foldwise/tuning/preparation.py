"""From a settled job to the problem that its searches solve."""

from dataclasses import dataclass, replace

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
from foldwise.model.target import Target
from foldwise.tables import read_as
from foldwise.tables.columns import Column
from foldwise.terms.design import Design
from foldwise.terms.schema import Schema
from foldwise.tuning.compatibility import has_log_link, tweedie_power
from foldwise.tuning.defaults import explain_inferred
from foldwise.tuning.roles import read_weights
from foldwise.tuning.settling import settle, usable_rows
from foldwise.tuning.spec import JobSpec
from foldwise.tuning.splits import make_folds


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
    keys: Indices | None  # of the problem's rows, as `make_folds` takes them

    @property
    def groups(self) -> Indices | None:
        """A number for each row, if rows that share one are a single observation."""
        return self.keys if self.spec.cv.method in ("kfold", "group") else None


def prepare(
    spec: JobSpec, table: pa.Table, test_table: pa.Table | None, context: Context
) -> Prepared:
    job = settle(spec, table, context.budget, seek_copies=True)
    spec, target, size, rows = job.spec, job.target, job.size, job.rows
    design = Design.for_training(size.schema, table, rows, job.weights[rows])
    size = replace(size, schema=design.schema)
    labels = job.values[rows].astype(np.int64) if target.classes else None
    folds = make_folds(spec.cv, len(rows), labels, job.keys)

    training = design.take(rows)
    scoring = _scoring(spec, target, job.values[rows], job.weights[rows], training.offset)
    # The output rises with the later class, which need not be the positive one.
    signs = {"increasing": 2 * target.positive - 1, "decreasing": 1 - 2 * target.positive}
    problem = Problem(
        training,
        job.fitted[rows],
        scoring.weights,
        folds,
        scoring,
        context,
        spec.preprocessing.scale,
        target.classes,
        job.class_weight,
        spec.penalty_factors,
        {name: signs[way] for name, way in spec.monotone.items()},
    )
    test, weights = None, job.roles.weights
    if (held := job.test_rows) is not None:
        test = Labelled(design.take(held), job.values[held], job.weights[held])
    elif test_table is not None:
        test = read_labelled(test_table, size.schema, target, weights)
    notices = job.notices + explain_inferred(spec, scoring.target)
    notices += _rare(target, labels, folds, spec)
    return Prepared(spec, target, weights, problem, scoring, size, test, notices, job.keys)


def labelled_columns(schema: Schema, target: Target, weights: Column | None) -> list[Column]:
    """Return what rows need in order to be scored, each column once."""
    return list({c.name: c for c in (*schema.columns, target.column, weights) if c}.values())


def read_labelled(
    source: object, schema: Schema, target: Target, weights: Column | None
) -> Labelled:
    """Read rows as the training table was read. `source` is anything that `read_as` takes."""
    columns = labelled_columns(schema, target, weights)
    table = pa.Table.from_batches(read_as(source, columns), pa.schema(c.field() for c in columns))
    values, row_weights = target.read(table), read_weights(table, weights)
    rows = usable_rows(values, row_weights)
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


def _scoring(
    spec: JobSpec, target: Target, values: Vector, weights: Vector, offset: Vector | None
) -> Scoring:
    assert spec.metric
    classes = len(target.classes)
    costs = Costs(**spec.costs.model_dump()) if spec.costs else None
    return Scoring(
        values,
        weights,
        costs,
        tweedie_power(spec, classes),
        offset,
        metric=spec.metric,
        log_target=target.log or all(has_log_link(options, classes) for options in spec.models),
        classes=classes,
        positive=target.positive,
        # From this probability, a false alarm is expected to cost less than a miss.
        threshold=costs.false_positive / sum(costs) if costs else spec.threshold,
    )


def _rare(target: Target, labels: Indices | None, folds: Folds, spec: JobSpec) -> list[Notice]:
    if labels is None or spec.cv.method != "kfold":
        return []
    rare = [target.classes[place] for place in np.flatnonzero(np.bincount(labels) < folds.size)]
    message = (
        f"Too few rows to appear in each of the {folds.size} folds: class {quoted(rare)}. Scores "
        "say little about it; add rows, or lower cv.folds."
    )
    return [Notice(code="rare_class", message=message)] if rare else []
