"""Sequential minimal optimisation of a dual whose kernel fits in the processor's cache.

Each step moves the pair that the second-order rule of Fan, Chen and Lin (2005) picks. Where that
proves slow, Newton's method takes over.
"""

import numpy as np

from foldwise.core.arrays import Matrix, Vector
from foldwise.core.compiler import compiled
from foldwise.solvers.kernel.active_set import MOST_MEMBERS, newton
from foldwise.solvers.kernel.dual import (
    AIM,
    TOLERANCE,
    Dual,
    DualPath,
    count_free,
    grow,
    offsets,
    record,
    slopes,
    subtract_rows,
)

# A row's number takes the place of a float32's last 11 bits, which turns an argmax into the
# maximum of integers, and that vectorises. Choosing a pair needs no more than the 12 bits left.
MOST_ROWS = 2**11
_ROW_BITS = MOST_ROWS - 1
# Two equal rows have no curvature between them: their step then runs to a bound.
_FLATTEST = 1e-12
# A step that ends a rounding error short of a bound has reached it.
_NEARLY = 1 - 1e-12
# Steps for each row in one burst: enough for a well-conditioned problem.
_BURST = 4
# Newton's method costs about as much as this many steps, times the square of the free rows. It
# starts once SMO has spent as much, so that the wrong choice at most doubles the work.
_NEWTON_STEPS = 0.25
# It reports back after this many times the work so far: a hard margin may have been ruled out.
_NEWTON_RUN = 20


@compiled
def solve_path(kernel: Matrix, dual: Dual, growths: Vector, limit: int, path: DualPath) -> None:
    """Fill the path: the bounds grow by each factor in turn, for `limit` steps each."""
    gains, costs = np.empty(len(kernel)), np.empty(len(kernel))
    for place in range(len(growths)):
        grow(dual, growths[place])
        spent = int(np.int64(0))  # a literal 0 would have numba compile `improve` twice
        while spent < limit:
            gain, cost = slopes(dual, gains, costs)
            if not gain - cost >= TOLERANCE:
                break
            spent += improve(kernel, dual, AIM, spent, limit)
        limit = record(dual, path, place, limit)


@compiled
def improve(kernel: Matrix, dual: Dual, tolerance: float, spent: int, limit: int) -> int:
    """Make a burst of steps towards this gap, and return their number.

    Steps keep a residual of their own, in the kernel's precision. The dual's is brought up to date
    afterwards, so that rounding does not pile up.
    """
    rows, changes = np.empty(len(kernel), np.int64), np.empty(len(kernel))
    for i in range(len(kernel)):
        rows[i], changes[i] = i, -dual.coefficients[i]
    unit = _typical(kernel)
    steps = _descend(kernel, unit, dual, tolerance, _BURST * len(kernel))
    for i in range(len(kernel)):
        changes[i] += dual.coefficients[i]
    subtract_rows(dual.residual, kernel, rows, changes)
    free = count_free(dual)
    slow = steps == _BURST * len(kernel) and spent + steps > _NEWTON_STEPS * free**2
    if slow and free < MOST_MEMBERS:
        most = _NEWTON_RUN * (spent + steps)
        steps += newton(kernel, unit, dual, tolerance, min(limit - spent, most))
    return max(steps, len(kernel))  # so that a limit on steps bounds the bursts too


@compiled
def _typical(kernel: Matrix) -> float:
    """Return a mean of the diagonal that neither an outlier nor a 0 sways."""
    total = 0.0
    for i in range(len(kernel)):
        total += np.sqrt(np.sqrt(np.sqrt(kernel[i, i])))
    return float((total / len(kernel)) ** 8) if total > 0 else 1.0


@compiled
def _descend(kernel: Matrix, unit: float, dual: Dual, tolerance: float, limit: int) -> int:
    work = np.empty((4, len(kernel)), kernel.dtype)
    residual, rise, fall, diagonal = work[0], work[1], work[2], work[3]
    _, lower, upper, values, exact, epsilon = dual
    i = int(np.int64(0))
    for j in range(len(kernel)):
        residual[j], diagonal[j] = exact[j], kernel[j, j]
        rise[j], fall[j] = offsets(values[j], lower[j], upper[j], epsilon)
        i = j if residual[j] + rise[j] > residual[i] + rise[i] else i
    for steps in range(limit):
        gain = residual[i] + rise[i]
        j, widest = _partner(residual, fall, diagonal, kernel[i], i, gain, unit)
        slope = gain - residual[j] - fall[j]
        if not (widest >= tolerance and slope > 0):
            return steps
        curvature = max(diagonal[i] + diagonal[j] - 2.0 * kernel[i, j], _FLATTEST * unit)
        ceiling = 0.0 if values[i] < 0 else upper[i]
        floor = 0.0 if values[j] > 0 else lower[j]
        headroom, legroom = ceiling - values[i], values[j] - floor
        step = min(slope / curvature, min(headroom, legroom))
        values[i] = ceiling if step >= headroom * _NEARLY else values[i] + step
        values[j] = floor if step >= legroom * _NEARLY else values[j] - step
        rise[i], fall[i] = offsets(values[i], lower[i], upper[i], epsilon)
        rise[j], fall[j] = offsets(values[j], lower[j], upper[j], epsilon)
        i = _advance(residual, rise, kernel[i], kernel[j], step, gain)
    return limit


@compiled
def _partner(
    residual: Vector, fall: Vector, diagonal: Vector, row: Vector, i: int, gain: float, unit: float
) -> tuple[int, float]:
    """Return the row whose fall, against row i's rise, helps most; and the widest gap to row i."""
    real = residual.dtype.type
    level, own, two, scale = real(gain), diagonal[i], real(2), real(1 / unit)
    best = widest = np.int32(0)
    for j in range(len(residual)):
        slope = np.float32(level - (residual[j] + fall[j]))
        curvature = np.float32((own + diagonal[j] - two * row[j]) * scale)
        curvature = curvature if curvature > np.float32(_FLATTEST) else np.float32(_FLATTEST)
        benefit = np.float32(slope * abs(slope) / curvature).view(np.int32)
        best = max(best, np.int32(benefit & ~_ROW_BITS | j))
        widest = max(widest, np.float32(slope).view(np.int32))
    return int(best & _ROW_BITS), float(np.int32(widest).view(np.float32))


@compiled
def _advance(
    residual: Vector, rise: Vector, up: Vector, down: Vector, step: float, level: float
) -> int:
    """Take a step, and return the row with the best gain, which is known to be near `level`."""
    length, origin = residual.dtype.type(step), residual.dtype.type(level)
    best = np.int32(-(2**31))
    for i in range(len(residual)):
        value = residual[i] = residual[i] - length * (up[i] - down[i])
        bits = np.float32(value + rise[i] - origin).view(np.int32)
        ordered = bits ^ ((bits >> 31) & 0x7FFFFFFF)  # negative floats sort backwards
        best = max(best, np.int32(ordered & ~_ROW_BITS | i))
    return int(best & _ROW_BITS)
