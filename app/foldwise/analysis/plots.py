"""The points and curves that a report's charts need. They are kept, since a dataset may not be."""

from typing import Any, NotRequired, TypedDict

import numpy as np
import pyarrow as pa

from foldwise.core.arrays import Indices, Mask, Matrix, Tensor, Vector
from foldwise.metrics.ranking import Ranking
from foldwise.model.fitted import Model
from foldwise.terms.block import Block
from foldwise.terms.design import Design
from foldwise.tuning.outcome import Outcome
from foldwise.tuning.splits import some_rows

# More dots, colours or corners than these cannot be told apart on a chart.
_DOTS, COLOURS, _CORNERS = 600, 10, 150
_RANKED_ROWS = 10_000
_MESH, _PADDING = 80, 0.05
INTERVAL = 0.9
# Solvers leave the rows that lie on the margin within this of it.
_ON_MARGIN = 2e-3


class Predictions(TypedDict):
    actual: Vector
    predicted: Vector


class Roc(TypedDict):
    label: int
    false_rates: Vector
    true_rates: Vector


class Curve(TypedDict):
    """Some rows, and the fit along the one feature: the target, or each class's probability."""

    x: Vector
    y: Vector
    grid: Vector
    fitted: Matrix  # (lines, grid)
    band: NotRequired[Matrix]  # the interval's lower and upper bounds


class Boundary(TypedDict):
    """Some rows, and the model's outputs on a mesh over the two features."""

    points: Matrix  # (2, rows)
    labels: Indices
    grid: Matrix  # (2, mesh)
    outputs: Tensor  # (width, mesh of the second feature, mesh of the first)
    support: NotRequired[Mask]  # given where the model has a margin


class Plots(TypedDict, total=False):
    predictions: Predictions
    roc: list[Roc]
    curve: Curve
    boundary: Boundary


def collect_plots(outcome: Outcome, table: pa.Table) -> Plots:
    model, plots = outcome.model, Plots()
    classes = len(model.target.classes)
    if classes > COLOURS:
        return plots
    if outcome.held_out is not None and classes:
        plots["roc"] = _roc(outcome)
    elif outcome.held_out is not None:
        rows, outputs = _held_out(outcome, _DOTS)
        scoring = outcome.prepared.scoring
        predicted = np.ascontiguousarray(scoring.predicted(outputs))
        plots["predictions"] = Predictions(actual=scoring.target[rows], predicted=predicted)
    columns = model.schema.columns
    if len(columns) <= (2 if classes else 1) and all(c.type == "number" for c in columns):
        points, target, rows = _points(outcome, table)
        if target.size and len(points) == 1:
            plots["curve"] = _curve(model, points[0], target)
        elif target.size:
            plots["boundary"] = _boundary(model, points, target.astype(np.int64), rows)
    return plots


def _held_out(outcome: Outcome, most: int) -> tuple[Indices, Matrix]:
    assert outcome.held_out is not None
    rows = some_rows(outcome.prepared.size.rows, most)
    rows = rows[~np.isnan(outcome.held_out[0, rows, 0])]
    return rows, outcome.held_out[0, rows].astype(np.float64)


def _roc(outcome: Outcome) -> list[Roc]:
    """Rank each class against the rest, as the metric does."""
    rows, outputs = _held_out(outcome, _RANKED_ROWS)
    (rankings,) = outcome.scoring.take(rows).scored(outputs).rankings
    return [_rates(label, own) for label, own in rankings.items() if own.true[-1] and own.false[-1]]


def _rates(label: int, ranking: Ranking) -> Roc:
    false, true = (values / values[-1] for values in (ranking.false, ranking.true))
    kept = np.unique(np.searchsorted(false + true, np.linspace(0, 2, _CORNERS)))
    return Roc(label=label, false_rates=false[kept], true_rates=true[kept])


def _points(outcome: Outcome, table: pa.Table) -> tuple[Matrix, Vector, Indices]:
    """Return some complete rows' features, shape (features, rows), targets and dataset rows."""
    prepared = outcome.prepared
    rows = some_rows(prepared.size.rows, _DOTS)
    cells = table.select([column.name for column in prepared.size.schema.columns])
    sources = prepared.problem.design.source_rows[rows]
    points = np.array(cells.take(sources).columns)
    complete = ~np.isnan(points).any(axis=0)
    target = prepared.scoring.target[rows[complete]]
    return np.ascontiguousarray(points[:, complete]), target, sources[complete]


def _curve(model: Model, x: Vector, y: Vector) -> Curve:
    grid = np.linspace(x.min(), x.max(), 2 * _CORNERS)
    block = _block(model, [grid])
    prediction, classes = model.predict(block), len(model.target.classes)
    fitted: Any = prediction.values[None]
    if classes:
        chances = prediction.probabilities
        fitted = (np.eye(classes)[prediction.values.astype(int)] if chances is None else chances).T
    curve = Curve(x=x, y=y, grid=grid, fitted=np.ascontiguousarray(fitted))
    if model.intervals and model.intervals.supports(INTERVAL):
        curve["band"] = np.array(model.interval(block, fitted[0], INTERVAL))
    return curve


def _boundary(model: Model, points: Matrix, labels: Indices, rows: Indices) -> Boundary:
    low, high = points.min(axis=1), points.max(axis=1)
    # A log or a root may be undefined just outside the data.
    padding = 0 if len(model.schema.numbers) > 2 else _PADDING * (high - low)
    grid = np.ascontiguousarray(np.linspace(low - padding, high + padding, _MESH, axis=1))
    outputs = model.decision(_block(model, [axis.ravel() for axis in np.meshgrid(*grid)])).outputs
    surface = np.ascontiguousarray(outputs.T, np.float32).reshape(-1, _MESH, _MESH)
    boundary = Boundary(points=points, labels=labels, grid=grid, outputs=surface)
    own, distances = model.decision(_block(model, list(points)))
    if "support_rows" in model.values:
        boundary["support"] = np.isin(rows, model.values["support_rows"])
    elif distances is not None:
        favoured = np.arange(len(model.target.classes))[-len(surface) :]
        sides = np.where(labels[:, None] == favoured, 1, -1)
        boundary["support"] = (own * sides).min(axis=1) <= 1 + _ON_MARGIN
    return boundary


def _block(model: Model, values: list[Vector]) -> Block:
    names = [column.name for column in model.schema.columns]
    return Design(model.schema, pa.table(values, names=names)).read()
