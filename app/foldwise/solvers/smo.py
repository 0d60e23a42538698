"""Sequential minimal optimisation over a kernel matrix that fits in the processor's cache.

Both kernel machines have the dual

    minimise b'Kb / 2 - y'b + epsilon |b|_1   with   sum(b) = 0,   lower <= b <= upper,

where a classifier has y = ±1, epsilon = 0 and one of each row's bounds at 0. With the residual
r = y - Kb, raising b_i gains r_i ∓ epsilon and lowering b_j costs r_j ∓ epsilon. The *gap* is
the best gain less the least cost: b is optimal when it is 0 or less. Each step moves the pair that
the second-order rule of Fan, Chen and Lin (2005) picks.
"""

from typing import NamedTuple

import numpy as np

from foldwise.solvers.arrays import Indices, Matrix, Vector, compiled

# LIBSVM's, for a target of unit spread.
TOLERANCE = 1e-3
# Steps aim a little lower, so that the exact residual agrees when they think they are done.
AIM = 0.9 * TOLERANCE
# A row's number takes the place of a float32's last 12 bits, which turns an argmax into the
# maximum of integers, and that vectorises. Choosing a pair needs no more than the 11 bits left.
MOST_ROWS = 2**12
_ROW_BITS = MOST_ROWS - 1
# Two equal rows have no curvature between them: their step then runs to a bound.
_FLATTEST = 1e-12
# A step that ends a rounding error short of a bound has reached it.
_NEARLY = 1 - 1e-12


class Dual(NamedTuple):
    """A problem and how far its solution has come. The solvers change the arrays in place."""

    target: Vector
    epsilon: float
    lower: Vector
    upper: Vector
    coefficients: Vector
    residual: Vector


class Path(NamedTuple):
    """A solution for each cost, and the evidence for it."""

    coefficients: Matrix  # (costs, rows)
    fitted: Matrix  # Kb, without the intercept
    intercepts: Vector
    gaps: Vector  # infinite where no hard margin exists
    iterations: Indices

    @classmethod
    def empty(cls, costs: int, rows: int) -> "Path":
        matrices, vectors = np.zeros((2, costs, rows)), np.zeros((2, costs))
        return cls(matrices[0], matrices[1], vectors[0], vectors[1], np.zeros(costs, np.int64))


@compiled
def solve_path(kernel: Matrix, dual: Dual, growths: Vector, limit: int, path: Path) -> None:
    """Fill the path: the bounds grow by each factor in turn, for `limit` iterations each."""
    rows, changes = np.empty(len(kernel), np.int64), np.empty(len(kernel))
    for row in range(len(rows)):
        rows[row] = row
    for place in range(len(growths)):
        grow(dual, growths[place])
        left = limit
        while left > 0 and gap(dual) >= TOLERANCE:
            left -= descend(kernel, dual, rows, AIM, left, changes)
            subtract_rows(dual.residual, kernel, rows, changes)
        limit = record(dual, path, place, limit - left, limit)


@compiled
def grow(dual: Dual, factor: float) -> None:
    """Widen the bounds. Rows at one tend to stay there, so where those are many, scale them all."""
    bounded = free = 0
    for i in range(len(dual.target)):
        value = dual.coefficients[i]
        if value != 0:
            inside = dual.lower[i] < value < dual.upper[i]
            free, bounded = free + inside, bounded + (not inside)
    scale = factor if bounded > 0.5 * free else 1.0
    for i in range(len(dual.target)):
        dual.lower[i] *= factor
        dual.upper[i] *= factor
        dual.coefficients[i] *= scale
        dual.residual[i] = dual.target[i] - scale * (dual.target[i] - dual.residual[i])


@compiled
def record(dual: Dual, path: Path, place: int, iterations: int, limit: int) -> int:
    """Enter the solution in the path, and return the next cost's limit of iterations."""
    gain, cost = _extremes(dual)
    total, free = 0.0, 0
    for i in range(len(dual.target)):
        value = path.coefficients[place, i] = dual.coefficients[i]
        path.fitted[place, i] = dual.target[i] - dual.residual[i]
        if value != 0 and dual.lower[i] < value < dual.upper[i]:
            total += dual.residual[i] - (dual.epsilon if value > 0 else -dual.epsilon)
            free += 1
    if free:
        path.intercepts[place] = total / free
    elif gain > -np.inf or cost < np.inf:  # one is infinite where the rows are of one class
        path.intercepts[place] = (
            cost if gain == -np.inf else gain if cost == np.inf else (gain + cost) / 2
        )
    path.gaps[place], path.iterations[place] = gain - cost, iterations
    # A higher cost is harder still, so after a failure it gets a token effort.
    return limit if gain - cost < TOLERANCE else limit // 10


@compiled
def gap(dual: Dual) -> float:
    gain, cost = _extremes(dual)
    return gain - cost


@compiled
def _extremes(dual: Dual) -> tuple[float, float]:
    gain, cost = -np.inf, np.inf
    for i in range(len(dual.target)):
        rise, fall = offsets(dual.coefficients[i], dual.lower[i], dual.upper[i], dual.epsilon)
        gain, cost = max(gain, dual.residual[i] + rise), min(cost, dual.residual[i] + fall)
    return gain, cost


@compiled
def offsets(value: float, lower: float, upper: float, epsilon: float) -> tuple[float, float]:
    """Return what turns a row's residual into its gain and its cost; infinity bars the move."""
    rise = epsilon if value < 0 else -epsilon
    fall = -epsilon if value > 0 else epsilon
    return rise if value < upper else -np.inf, fall if value > lower else np.inf


@compiled
def descend(
    kernel: Matrix, dual: Dual, rows: Indices, tolerance: float, limit: int, changes: Vector
) -> int:
    """Optimise over these rows, whose kernel this is, and return the iterations spent.

    The steps keep a residual of their own, in the kernel's precision. The caller brings the dual's
    up to date from `changes`, so that rounding does not pile up.
    """
    work = np.empty((4, len(rows)), kernel.dtype)
    residual, rise, fall, diagonal = work[0], work[1], work[2], work[3]
    values, lower, upper, epsilon = dual.coefficients, dual.lower, dual.upper, dual.epsilon
    i, iterations, unit = 0, 0, 1e-300
    for j in range(len(rows)):
        row = rows[j]
        residual[j], diagonal[j], changes[j] = dual.residual[row], kernel[j, j], values[row]
        rise[j], fall[j] = offsets(values[row], lower[row], upper[row], epsilon)
        unit = max(unit, diagonal[j])
        i = j if residual[j] + rise[j] > residual[i] + rise[i] else i
    while iterations < limit:
        iterations += 1
        gain = residual[i] + rise[i]
        j, widest = _partner(residual, fall, diagonal, kernel[i], i, gain, unit)
        if not widest >= tolerance:
            break
        up, down = rows[i], rows[j]
        curvature = max(diagonal[i] + diagonal[j] - 2.0 * kernel[i, j], _FLATTEST * unit)
        ceiling = 0.0 if values[up] < 0 else upper[up]
        floor = 0.0 if values[down] > 0 else lower[down]
        headroom, legroom = ceiling - values[up], values[down] - floor
        step = min((gain - residual[j] - fall[j]) / curvature, min(headroom, legroom))
        values[up] = ceiling if step >= headroom * _NEARLY else values[up] + step
        values[down] = floor if step >= legroom * _NEARLY else values[down] - step
        rise[i], fall[i] = offsets(values[up], lower[up], upper[up], epsilon)
        rise[j], fall[j] = offsets(values[down], lower[down], upper[down], epsilon)
        i = _advance(residual, rise, kernel[i], kernel[j], step, gain)
    for i in range(len(rows)):
        changes[i] = values[rows[i]] - changes[i]
    return iterations


@compiled
def _partner(
    residual: Vector, fall: Vector, diagonal: Vector, row: Vector, i: int, gain: float, unit: float
) -> tuple[int, float]:
    """Return the row whose fall, against row i's rise, helps most; and the widest gap to row i."""
    real = residual.dtype.type
    gain, own, two, scale = real(gain), diagonal[i], real(2), real(1 / unit)
    best = widest = np.int32(0)
    for j in range(len(residual)):
        slope = np.float32(gain - (residual[j] + fall[j]))
        curvature = np.float32((own + diagonal[j] - two * row[j]) * scale)
        curvature = curvature if curvature > np.float32(_FLATTEST) else np.float32(_FLATTEST)
        benefit = np.float32(slope * abs(slope) / curvature).view(np.int32)
        best = max(best, np.int32(benefit & ~_ROW_BITS | j))
        widest = max(widest, np.float32(slope).view(np.int32))
    return best & _ROW_BITS, np.int32(widest).view(np.float32)


@compiled
def _advance(
    residual: Vector, rise: Vector, up: Vector, down: Vector, step: float, level: float
) -> int:
    """Take a step, and return the row with the best gain, which is known to be near `level`."""
    step, level = residual.dtype.type(step), residual.dtype.type(level)
    best = np.int32(-(2**31))
    for i in range(len(residual)):
        value = residual[i] = residual[i] - step * (up[i] - down[i])
        bits = np.float32(value + rise[i] - level).view(np.int32)
        ordered = bits ^ ((bits >> 31) & 0x7FFFFFFF)  # negative floats sort backwards
        best = max(best, np.int32(ordered & ~_ROW_BITS | i))
    return best & _ROW_BITS


@compiled
def subtract_rows(residual: Vector, kernel: Matrix, rows: Indices, changes: Vector) -> None:
    """Subtract `changes @ kernel[rows]` in double precision."""
    for i in range(len(rows)):
        change, row = changes[i], kernel[rows[i]]
        if change != 0:
            for j in range(len(residual)):
                residual[j] -= change * row[j]
