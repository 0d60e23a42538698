"""Backfitting: a sweep fits each smooth in turn to what the others leave.

A sweep is one Newton step of the loss, taken block by block, and costs two passes over the rows
for each smooth. Correlated columns would make that crawl, so the sweep's steps are then rescaled
together, by the least squares in as many unknowns as there are smooths. Each class has its own
smooths, and the classes take turns.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from foldwise.core.arrays import Mask, Matrix, Vector, cut
from foldwise.core.compiler import compiled
from foldwise.losses.base import Loss
from foldwise.solvers.additive.bases import CURVE_SHARES, curve_basis
from foldwise.solvers.additive.lookup import accumulate
from foldwise.solvers.additive.nodes import Nodes
from foldwise.solvers.additive.smooths import (
    Curve,
    Levels,
    Smooth,
    Step,
    Working,
    estimate_variances,
)

# The share of the target's variance that the columns are first expected to explain.
_FIRST_SHARE = 0.3
# The k-th of m columns stands out if its evidence is this much more than log(m / k).
_LEAST_EVIDENCE = 1.5
# Until then each keeps its own variances, which start too small to show a column's evidence.
_OWN_SWEEPS = 2
# Under a link, curvatures are raised until no working residual exceeds this.
_LARGEST_RESIDUAL = 4.0
_LEAST_CURVATURE = 1e-9
# With the target's variance as 1: a fit this exact is at the precision of its steps.
_LEAST_DISPERSION = 1e-12
_MOST_HALVINGS = 8
_BLOCK_ROWS = 8192


class Rows(NamedTuple):
    positions: Matrix  # (columns, rows), in single precision
    target: Vector
    weights: Vector  # with a mean of 1
    offset: Vector | None


@dataclass
class Output:
    intercept: float
    smooths: list[Smooth]  # one for each column, in order, then the pairs

    @property
    def freedom(self) -> float:
        return 1 + sum(float(smooth.freedom.sum()) for smooth in self.smooths)


class Backfit:
    def __init__(self, rows: Rows, nodes: Nodes, loss: Loss, monotone: Mapping[int, int]) -> None:
        self.rows, self.nodes, self.loss = rows, nodes, loss
        constants = best_constants(rows, loss)
        self.outputs = [Output(constant, []) for constant in constants.tolist()]
        self.scores = constants[:, None] + (0 * rows.target if rows.offset is None else rows.offset)
        self._sweeps = 0
        self.masses = [self._mass(column) for column in range(len(nodes.sizes))]
        bases = {
            c: curve_basis(k, m)
            for c, m in enumerate(self.masses)
            if (k := nodes.knots_of(c)) is not None
        }
        variance = _FIRST_SHARE / max(len(self.masses), 1)
        for output in self.outputs:
            output.smooths = [
                Curve(column, bases[column], variance * CURVE_SHARES, monotone.get(column, 0))
                if column in bases
                else Levels(column, len(mass), variance)
                for column, mass in enumerate(self.masses)
            ]

    def working(self, output: int) -> Working:
        return self._linearise(output)[0]

    def sweep(self, damping: float = 1.0) -> None:
        """Damped steps let correlated columns share an effect that the first would take whole."""
        for output in range(len(self.outputs)):
            self._sweep(output, damping)
        self._sweeps += 1

    def _sweep(self, place: int, damping: float) -> None:
        output = self.outputs[place]
        working, value = self._linearise(place)
        if self._sweeps:
            _learn_variances(output.smooths, working.dispersion, self._sweeps > _OWN_SWEEPS)
        steps, changes = [], np.zeros((len(output.smooths), len(working.descent)), np.float32)
        for smooth, change in zip(output.smooths, changes, strict=True):
            if self.loss.link != "identity" or not self._sweeps:
                smooth.weigh(working)
            full = smooth.solve(smooth.sums(working.positions, working.descent), working.dispersion)
            steps.append(Step(damping * full.coefficients, damping * full.intercept))
            take_step(smooth, steps[-1], working, change)
        slopes, curvatures = _penalty_along(output.smooths, steps, working.dispersion)
        lengths = np.ones(len(steps))
        if damping == 1:
            free = np.array([not smooth.monotone for smooth in output.smooths], bool)
            lengths[free] += _extra_lengths(changes, working, slopes + curvatures, curvatures, free)
        change = lengths.astype(np.float32) @ changes
        penalty = float(slopes @ lengths), float(curvatures @ lengths**2)
        lengths *= self._backtrack(place, change, value, *penalty)
        for smooth, step, length in zip(output.smooths, steps, lengths.tolist(), strict=True):
            smooth.coefficients += length * step.coefficients
            output.intercept += length * step.intercept

    def _linearise(self, output: int) -> tuple[Working, float]:
        """Return the loss's quadratic model, and its value."""
        positions, target, weights, _ = self.rows
        value, gradients, curvatures = self.loss.derivatives(self.scores, target, weights)
        descent, curvature = -gradients[output], curvatures[output]
        if self.loss.link != "identity":
            least = np.abs(descent) / _LARGEST_RESIDUAL + _LEAST_CURVATURE * curvature.mean()
            curvature = np.maximum(curvature, least + 1e-30)
        # The gradient's variance over the curvature. Unequal weights raise it, as they should: they
        # say which rows matter, and add no evidence. For classes the model gives the variance.
        if self.loss.link == "logit":
            dispersion = weights @ curvature / curvature.sum()
        else:
            unspent = max(1 - self.outputs[output].freedom / len(target), 0.1)
            dispersion = max(descent @ descent / curvature.sum() / unspent, _LEAST_DISPERSION)
        return Working(positions, descent, curvature, float(dispersion)), value

    def _backtrack(
        self, output: int, change: Vector, value: float, slope: float, curvature: float
    ) -> float:
        """Move the scores by the largest share of `change` that lowers the penalised loss."""
        start = self.scores[output].copy()
        for share in 0.5 ** np.arange(_MOST_HALVINGS):
            self.scores[output] = start + share * change
            if self.loss.link == "identity":  # Its quadratic model is exact.
                return 1.0
            moved = self.loss.values(self.scores, self.rows.target) @ self.rows.weights
            if moved + share * slope + share**2 * curvature / 2 <= value:
                return float(share)
        self.scores[output] = start
        return 0.0

    def _mass(self, column: int) -> Vector:
        table, positions = np.zeros((self.nodes.sizes[column], 1)), self.rows.positions[column]
        accumulate(self.rows.weights, positions, positions, table)
        return table[:, 0]


def best_constants(rows: Rows, loss: Loss) -> Vector:
    """A class that these rows lack counts as a small part of one, which keeps its score finite."""
    _, target, weights, offset = rows
    if loss.link == "logit":
        lacking = np.setdiff1d(np.arange(max(loss.width, 2)), target)
        target, weights = np.append(target, lacking), np.append(weights, 0.1 + 0 * lacking)
        offset = None if offset is None else np.append(offset, 0 * lacking)
    return loss.best_constant(target, weights, offset)


def take_step(smooth: Smooth, step: Step, working: Working, change: Vector) -> None:
    """Write the step's change in the scores into `change`, of zeros, and update the residuals."""
    smooth.spread(working.positions, step, change)
    _subtract_product(working.descent, working.curvature, change)


def _learn_variances(smooths: list[Smooth], dispersion: float, share: bool) -> None:
    """Columns with no more evidence than chance would give share their variances, as in a ridge.

    Many weak effects are then all kept, shrunk, and noise is shrunk to nothing. Each alone, most
    would be dropped and the luckiest overfitted.
    """
    for smooth in smooths:
        smooth.learn(dispersion)
    for kind in (Curve, Levels) if share else ():
        own = sorted((s for s in smooths if type(s) is kind), key=lambda s: -s.evidence)
        chance = _LEAST_EVIDENCE + np.log(len(own) / np.arange(1, len(own) + 1))
        clear = np.flatnonzero([smooth.evidence for smooth in own] > chance)
        if weak := own[clear.max(initial=-1) + 1 :]:
            shared = estimate_variances(weak, dispersion)
            for smooth in weak:
                smooth.variances = shared


def _penalty_along(
    smooths: list[Smooth], steps: list[Step], dispersion: float
) -> tuple[Vector, Vector]:
    """Return the penalty's slope and curvature along each step, before it is taken."""
    slopes, curvatures = np.empty((2, len(steps)))
    for place, (smooth, step) in enumerate(zip(smooths, steps, strict=True)):
        weighted = dispersion * smooth.precision * step.coefficients
        slopes[place], curvatures[place] = (
            weighted @ smooth.coefficients,
            weighted @ step.coefficients,
        )
    return slopes, curvatures


def _extra_lengths(
    changes: Matrix, working: Working, slopes: Vector, curvatures: Vector, free: Mask
) -> Vector:
    """Return how much further along each free step the joint minimum lies."""
    gram, cross = np.diag(curvatures), -slopes
    for span in cut(changes.shape[1], _BLOCK_ROWS):
        root = np.sqrt(working.curvature[span])
        weighted = changes[:, span] * root.astype(np.float32)
        gram += weighted @ weighted.T
        cross += weighted @ (working.descent[span] / root).astype(np.float32)
    # A ridge above the rounding of single precision, which is all that parts copies of a column.
    gram[np.diag_indices_from(gram)] += 1e-5 * gram.diagonal() + 1e-20 * working.dispersion
    return np.asarray(np.linalg.solve(gram[np.ix_(free, free)], cross[free]))


@compiled
def _subtract_product(values: Vector, left: Vector, right: Vector) -> None:
    for row in range(len(values)):
        values[row] -= left[row] * right[row]
