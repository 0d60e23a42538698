"""Coordinate descent on the dual, for a squared or squared hinge loss under a plain ridge.

Where terms are many for the rows, the rows are nearly orthogonal, and fitting one at a time
converges in tens of passes. Newton's method needs hundreds there: under a weak penalty each of its
steps changes which rows lie inside the margin.

With a multiplier u for each row, w = X'u, and a row's optimum is u = curvature · error / ridge. The
intercept asks that Σu = 0, which the method of multipliers brings about between passes.
"""

import numpy as np

from foldwise.core.arrays import Indices, Vector
from foldwise.core.compiler import compiled
from foldwise.losses import Squared, SquaredHinge
from foldwise.penalties import Penalty
from foldwise.solvers.sparse.objective import Objective, Point

_MOST_ROWS_A_TERM = 4
# Slower than this, as beside dense terms, Newton's method does better.
_MOST_PASSES_A_DIGIT = 25
# The intercept acts as a term with this share of a row's squared length.
_INTERCEPT_SHARE = 0.05
# Runs of so many rows are visited in a random order. Single rows would each wait on memory.
_RUN, _FEWEST_RUNS = 16, 1000


class Dual:
    """It keeps the multipliers from one penalty to the next."""

    def __init__(self, objective: Objective, start: Point) -> None:
        self._objective, rows = objective, objective.rows
        self._hinged = isinstance(objective.loss, SquaredHinge)
        target = 2 * objective.target - 1 if self._hinged else objective.target
        self._start, self._errors = start, target - start.scores[0]
        self._sides = target if self._hinged else np.zeros(rows.size)
        self._lengths = _squared_lengths(*rows.arrays)
        self._multipliers, self._weights = np.zeros(rows.size), np.zeros(rows.terms)
        self._run = int(np.clip(rows.size // _FEWEST_RUNS, 1, _RUN))
        self._random = np.random.default_rng(0)

    @staticmethod
    def suits(objective: Objective, penalty: Penalty) -> bool:
        plain = penalty.smooth and penalty.ridge > 0 and penalty.factors is None
        wide = objective.rows.size <= _MOST_ROWS_A_TERM * objective.rows.terms
        # Full terms make the rows far from orthogonal, and only the hinge is still worth a try.
        squared = isinstance(objective.loss, Squared) and not objective.rows.full.any()
        return plain and wide and (squared or isinstance(objective.loss, SquaredHinge))

    def minimise(self, ridge: float, tolerance: float) -> tuple[Point, bool]:
        objective, rows = self._objective, self._objective.rows
        softness = ridge / (objective.loss.largest_curvature * objective.weights)
        give = _INTERCEPT_SHARE * (self._lengths.mean() + softness.mean() / rows.size)
        fixed = self._errors, self._sides, self._lengths, softness
        converged = False
        for count in range(1, int(-np.log10(tolerance) * _MOST_PASSES_A_DIGIT)):
            order = self._random.permutation(np.arange(0, rows.size, self._run))
            gain = _sweep(
                *rows.arrays, order, self._run, *fixed, give, self._multipliers, self._weights
            )
            self._weights[0] += give * (total := self._multipliers.sum())
            # The longer it has taken, the more passes' gains are still to come.
            left = count * (gain + give * total**2)
            if converged := bool(left <= tolerance * abs(self._multipliers @ self._errors) / 2):
                break
        change, start = self._weights[:, None].copy(), self._start
        return objective.at(
            start.coefficients + change, start.scores + rows.scores(change)
        ), converged


@compiled
def _squared_lengths(starts: Indices, _indices: Indices, values: Vector) -> Vector:
    lengths = np.zeros(len(starts) - 1)
    for row in range(len(lengths)):
        for entry in range(starts[row] + np.uint64(1), starts[row + 1]):
            lengths[row] += values[entry] ** 2
    return lengths


@compiled
def _sweep(
    starts: Indices,
    indices: Indices,
    values: Vector,
    order: Indices,
    run: int,
    errors: Vector,
    sides: Vector,
    lengths: Vector,
    softness: Vector,
    give: float,
    multipliers: Vector,
    weights: Vector,
) -> float:
    """Fit each row in turn, and return the dual's gain. A row's first entry is the intercept's."""
    gain = 0.0
    for start in order:
        for row in range(start, min(start + run, len(errors))):
            first, last, old = starts[row] + np.uint64(1), starts[row + 1], multipliers[row]
            score = weights[0]
            for entry in range(first, last):
                score += values[entry] * weights[indices[entry]]
            slope, curvature = (
                errors[row] - score - softness[row] * old,
                lengths[row] + give + softness[row],
            )
            new = old + slope / curvature
            change = (new if new * sides[row] >= 0 else 0.0) - old
            if change != 0:
                multipliers[row] = old + change
                gain += change * (slope - curvature * change / 2)
                weights[0] += give * change
                for entry in range(first, last):
                    weights[indices[entry]] += change * values[entry]
    return gain
