"""The problem that both kernel machines solve:

    minimise b'Kb / 2 - y'b + epsilon |b|_1   with   sum(b) = 0,   lower <= b <= upper.

A classifier has y = ±1, epsilon = 0 and one of each row's bounds at 0. With the residual
r = y - Kb, raising b_i gains r_i ∓ epsilon and lowering b_j costs r_j ∓ epsilon. The *gap* is
the best gain less the least cost: b is optimal when it is 0 or less. A row is *free* if it is
neither 0 nor at a bound.
"""

from typing import NamedTuple

import numpy as np

from foldwise.core.arrays import Indices, Matrix, Vector
from foldwise.core.compiler import compiled

# LIBSVM's gap, for a target of unit spread.
TOLERANCE = 1e-3
# Steps aim a little lower, so that the exact residual agrees when they think they are done.
AIM = 0.9 * TOLERANCE


class Dual(NamedTuple):
    """A problem and how far its solution has come. The solvers change the arrays in place."""

    target: Vector
    lower: Vector
    upper: Vector
    coefficients: Vector
    residual: Vector
    epsilon: float

    @classmethod
    def start(cls, target: Vector, lower: Vector, upper: Vector, epsilon: float = 0.0) -> Dual:
        return cls(target, lower, upper, np.zeros(len(target)), target.copy(), epsilon)

    def take(self, rows: Indices) -> Dual:
        """Return a copy of the problem that these rows have while the others stay put."""
        target, lower, upper, values, residual = (own[rows] for own in self[:5])
        return Dual(target, lower, upper, values, residual, self.epsilon)


class DualPath(NamedTuple):
    """A solution for each cost, and the evidence for it."""

    coefficients: Matrix  # (costs, rows)
    fitted: Matrix  # Kb, without the intercept
    intercepts: Vector
    gaps: Vector  # infinite where no hard margin exists

    @classmethod
    def empty(cls, costs: int, rows: int) -> DualPath:
        return cls(
            np.zeros((costs, rows)), np.zeros((costs, rows)), np.zeros(costs), np.zeros(costs)
        )


@compiled
def offsets(value: float, lower: float, upper: float, epsilon: float) -> tuple[float, float]:
    """Return what turns a row's residual into its gain and its cost; infinity bars the move."""
    rise = epsilon if value < 0 else -epsilon
    fall = -epsilon if value > 0 else epsilon
    return rise if value < upper else -np.inf, fall if value > lower else np.inf


@compiled
def slopes(dual: Dual, gains: Vector, costs: Vector) -> tuple[float, float]:
    """Write each row's gain and cost, and return the best gain and the least cost, or NaN."""
    gain, cost, total = -np.inf, np.inf, 0.0
    _, lower, upper, values, residual, epsilon = dual
    for i in range(len(values)):
        rise, fall = offsets(values[i], lower[i], upper[i], epsilon)
        gains[i], costs[i] = residual[i] + rise, residual[i] + fall
        gain, cost, total = max(gain, gains[i]), min(cost, costs[i]), total + residual[i]
    return (gain, cost) if abs(total) < np.inf else (np.nan, np.nan)


@compiled
def count_free(dual: Dual) -> int:
    _, lower, upper, values, _, _ = dual
    free = 0
    for i in range(len(values)):
        free += (values[i] != 0) & (lower[i] < values[i]) & (values[i] < upper[i])
    return free


@compiled
def grow(dual: Dual, factor: float) -> None:
    """Widen the bounds. Rows at one tend to stay there, so where those are many, scale them all."""
    target, lower, upper, values, residual, _ = dual
    support = 0
    for i in range(len(values)):
        support += values[i] != 0
    scale = factor if support > 1.5 * count_free(dual) else 1.0
    for i in range(len(values)):
        lower[i], upper[i], values[i] = lower[i] * factor, upper[i] * factor, values[i] * scale
        residual[i] = target[i] - scale * (target[i] - residual[i])


@compiled
def record(dual: Dual, path: DualPath, place: int, limit: int) -> int:
    """Enter the solution in the path, and return the next cost's limit of steps."""
    gains, costs = np.empty(len(dual.target)), np.empty(len(dual.target))
    gain, cost = slopes(dual, gains, costs)
    total, free = 0.0, 0
    for i in range(len(gains)):
        path.coefficients[place, i] = dual.coefficients[i]
        path.fitted[place, i] = dual.target[i] - dual.residual[i]
        if gains[i] == costs[i]:
            total, free = total + gains[i], free + 1
    path.intercepts[place] = total / free if free else (gain + cost) / 2
    path.gaps[place] = gain - cost
    # A higher cost is harder still, so after a failure it gets a token effort.
    return limit if gain - cost < TOLERANCE else limit // 10


@compiled
def subtract_rows(residual: Vector, kernel: Matrix, rows: Indices, changes: Vector) -> None:
    """Subtract `changes @ kernel[rows]` in double precision, four rows to a pass."""
    places, factors, count = np.zeros(len(rows) + 3, np.int64), np.zeros(len(rows) + 3), 0
    for i in range(len(rows)):
        if changes[i] != 0:
            factors[count] = changes[i]
            places[count] = places[count + 1] = places[count + 2] = places[count + 3] = rows[i]
            count += 1
    for i in range(0, count, 4):
        p, q, r, s = places[i], places[i + 1], places[i + 2], places[i + 3]
        a, b, c, d = factors[i], factors[i + 1], factors[i + 2], factors[i + 3]
        for j in range(len(residual)):
            residual[j] -= a * kernel[p, j] + b * kernel[q, j] + c * kernel[r, j] + d * kernel[s, j]
