"""The kernel part: one more Newton step, in a kernel's space, from where the smooths ended.

A row's coordinates are its position along each strong column, those columns' curves, and its score
from the smooths. On the curves the kernel is finest where a column matters most; on the score it
can bend the link. Each coordinate runs from 0 to 1 before the metric scales it.
"""

from typing import NamedTuple

import numpy as np

from foldwise.core.arrays import Indices, Matrix, Vector
from foldwise.core.threads import ThreadPool
from foldwise.solvers.additive.backfit import Backfit
from foldwise.solvers.additive.cells import Cells, fit_cells
from foldwise.solvers.additive.lookup import NO_COLUMN, Lookup, Table
from foldwise.solvers.additive.metric import (
    Metric,
    Neighbourhoods,
    Residuals,
    learn_metric,
    left_out,
)
from foldwise.solvers.additive.pairs import strengths

# The model holds each row about twice, and finding their cells takes time in the square of these.
MOST_ROWS = 400_000
_FEWEST_ROWS = 30
_MOST_COLUMNS, _MOST_CURVES, _MOST_SCORES = 48, 16, 10
# The first scales: of the columns together, and of the scores.
_COLUMNS_SCALE, _SCORES_SCALE = 12.0, 2.0
# A coordinate with less than this share of the distances is dropped.
_NEGLIGIBLE = 0.003
_TRIAL_NEIGHBOURHOODS = 12
# In log likelihood of left-out rows: what a kernel must gain, and what each scale adds by chance.
_LEAST_EVIDENCE, _CHANCE_EVIDENCE = 2.0, 0.1
# Where no smooth has this evidence the table may be noise, and the gain must be so many times more.
_CLEAR, _DOUBT = 6.0, 4
# Lengths to try for the step. Classes that the kernel separates need far more than Newton's 1.
_LENGTHS = np.array([0, 0.25, 0.5, 0.75, 1, 1.4, 2, 3, 4, 6])
_LEAST_CURVATURE = 0.05


class Coordinates(NamedTuple):
    """Some tables' values at a row, then an affine map of its scores."""

    tables: Lookup
    of_scores: Matrix  # (any, 1 + outputs), the constant first

    def of(self, positions: Matrix, scores: Matrix) -> Matrix:
        """Return shape (coordinates, rows). The scores leave out any offset."""
        count = len(self.tables.layout)
        points = np.zeros((count + len(self.of_scores), positions.shape[1]))
        self.tables.add(positions, np.arange(count), points)
        points[count:] = self.of_scores[:, :1] + self.of_scores[:, 1:] @ scores
        return points.astype(np.float32)

    def scaled(self, scales: Vector) -> Coordinates:
        """A scale of 0 drops its coordinate."""
        tables, last = self.tables.tables(), scales[len(self.tables.layout) :]
        kept = [t._replace(values=t.values * s) for t, s in zip(tables, scales, strict=False) if s]
        return Coordinates(Lookup.of(kept), (self.of_scores * last[:, None])[last > 0])


class KernelPart(NamedTuple):
    coordinates: Coordinates
    cells: Cells

    def predict(self, positions: Matrix, scores: Matrix) -> Matrix:
        return self.cells.predict(self.coordinates.of(positions, scores))

    def in_units(self, centre: float, unit: float) -> KernelPart:
        """Restate a part that was fitted to (target - centre) / unit."""
        slopes = self.coordinates.of_scores[:, 1:] / unit
        constants = self.coordinates.of_scores[:, 0] - centre * slopes.sum(axis=1)
        coordinates = self.coordinates._replace(of_scores=np.column_stack([constants, slopes]))
        return KernelPart(coordinates, self.cells._replace(unit=unit))


def fit_kernel_part(fit: Backfit, barred: set[int], pool: ThreadPool) -> KernelPart | None:
    """Return None if it would not help. It ignores the `barred` columns, even in the score."""
    total = len(fit.rows.target)
    rows = np.random.default_rng(0).permutation(total)[:MOST_ROWS]
    scores = (fit.scores if fit.rows.offset is None else fit.scores - fit.rows.offset)[:, rows]
    coordinates, scales = _coordinates(fit, scores, barred)
    if total < _FEWEST_ROWS or not len(scales):
        return None
    positions = fit.rows.positions.take(rows, axis=1)
    points = coordinates.of(positions, scores)
    residuals = [_residuals(fit, output, rows) for output in range(len(scores))]
    neighbourhoods = Neighbourhoods(points, residuals)
    metric = learn_metric(neighbourhoods, residuals, scales)
    if not (length := _step_length(fit, rows, neighbourhoods, metric, residuals)):
        return None
    spreads = metric.scales * np.minimum(points.std(axis=1), 0.5)
    kept = spreads >= _NEGLIGIBLE * spreads.sum()
    coordinates = coordinates.scaled(metric.scales * kept)
    residuals = [Residuals(length * values, noise) for values, noise in residuals]
    metric = metric._replace(scales=metric.scales[kept])
    cells = fit_cells(coordinates.of(positions, scores), metric, residuals, pool)
    return KernelPart(coordinates, cells)


def _coordinates(fit: Backfit, scores: Matrix, barred: set[int]) -> tuple[Coordinates, Vector]:
    """Return them with their first scales, which follow the columns' strengths."""
    strength = sum((strengths(fit, output) for output in range(len(scores))), np.zeros(1))
    order = np.argsort(-strength[: len(fit.masses)], kind="stable").tolist()
    columns = [c for c in order if c not in barred and np.count_nonzero(fit.masses[c]) > 1]
    tables, scales = [], []
    for place, column in enumerate(columns[:_MOST_COLUMNS]):
        weight = (strength[column] + 1e-4 * strength.mean() + 1e-30) ** 0.25
        for values, share in _column_coordinates(fit, column, place < _MOST_CURVES):
            tables.append(Table(column, NO_COLUMN, values[:, None]))
            scales.append(weight * share)
    scales = [_COLUMNS_SCALE * scale / sum(scales) for scale in scales]
    low, width = scores.min(axis=1), np.ptp(scores, axis=1)
    widest = [k for k in np.argsort(-width)[:_MOST_SCORES] if width[k] > 1e-9 and not barred]
    of_scores = np.column_stack([-low, np.eye(len(low))])[widest] / width[widest, None]
    scales += [_SCORES_SCALE / len(widest) for _ in widest]
    return Coordinates(Lookup.of(tables), of_scores), np.array(scales)


def _column_coordinates(fit: Backfit, column: int, curve: bool) -> list[tuple[Vector, float]]:
    """Return each one's values at the nodes, and its share of the column's first scale."""
    mass, nodes = fit.masses[column], np.arange(float(fit.nodes.sizes[column]))
    if fit.nodes.knots_of(column) is None:
        found = [(nodes, 0.3)]
    else:
        found = [(np.append(nodes[:-1] / max(nodes[-2], 1), 0.5), 1.0)]
        found += [(1.0 * (nodes == nodes[-1]), 0.3)] if mass[-1] else []
    if curve and np.count_nonzero(mass) > 2:
        smooths = [output.smooths[column] for output in fit.outputs]
        effects = np.hstack([smooth.table(smooth.coefficients) for smooth in smooths])
        effects -= mass @ effects / mass.sum()
        # The classes' curves, in the one mixture that varies most.
        effect = effects @ np.linalg.eigh(effects.T @ (effects * mass[:, None]))[1][:, -1]
        found += [(effect / np.ptp(effect), 0.5)] if np.ptp(effect) > 1e-9 else []
    return found


def _residuals(fit: Backfit, output: int, rows: Indices) -> Residuals:
    _, descent, curvature, _ = fit.working(output)
    weights = fit.rows.weights[rows]
    # Rows that the smooths are sure of would otherwise go unheard beside one that they got wrong.
    least = _LEAST_CURVATURE * curvature.mean() * weights
    curvature = np.maximum(curvature[rows], least)
    values = descent[rows] / curvature
    return Residuals(values, (np.mean(values**2 * curvature) + 1e-30) / curvature)


def _step_length(
    fit: Backfit,
    rows: Indices,
    neighbourhoods: Neighbourhoods,
    metric: Metric,
    residuals: list[Residuals],
) -> float:
    """Return the length that gives left-out rows the least loss, or 0 if it gains too little."""
    tried, steps = [], []
    for trial in range(min(_TRIAL_NEIGHBOURHOODS, -(-2 * len(rows) // neighbourhoods.size))):
        near, points = neighbourhoods.draw(trial % len(residuals), metric.scales)
        own = (Residuals(values[near], noise[near]) for values, noise in residuals)
        steps.append(np.array([left_out(points, metric, one) for one in own]))
        tried.append(rows[near])
    chosen, step = np.concatenate(tried), np.hstack(steps)
    scores, target, weights = (
        fit.scores[:, chosen],
        fit.rows.target[chosen],
        fit.rows.weights[chosen],
    )

    def gains(step: Matrix) -> Vector:
        losses = [fit.loss.values(scores + length * step, target) @ weights for length in _LENGTHS]
        return np.asarray(losses[0] - np.array(losses))

    # The smooths have seen the left-out rows, so undoing their shrinkage gains even on noise.
    lines = np.column_stack([np.ones(len(chosen)), scores.T])
    gain = gains(step - (lines @ np.linalg.lstsq(lines, step.T)[0]).T).max()
    evidence = gain * len(np.unique(chosen)) / len(chosen) / fit.working(0).dispersion
    found = any(s.evidence > _CLEAR for output in fit.outputs for s in output.smooths)
    if evidence < (_LEAST_EVIDENCE + _CHANCE_EVIDENCE * len(metric.scales)) * (
        1 if found else _DOUBT
    ):
        return 0.0
    # They also make a short step look better than Newton's, which for a squared loss is exact.
    best = float(_LENGTHS[gains(step).argmax()])
    return float(best >= 0.5) if fit.loss.link == "identity" else best
