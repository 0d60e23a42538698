"""Newton's method on the free rows of a kernel machine's dual.

Where the kernel is nearly singular, as a linear or a smooth one is, SMO's steps grow in number
with C. Here the *members* move together, straight to their optimum or until one meets a bound and
leaves; at the optimum, the row that most wants to move joins. That takes a few steps for each
row that changes sides, whatever C is.

`factor` is the upper Cholesky factor of the members' kernel, plus a constant, which changes
nothing while the coefficients sum to 0, and a small ridge, which shortens steps but leaves the
optimum where it is.
"""

import numpy as np

from foldwise.core.arrays import Indices, Matrix, Vector
from foldwise.core.compiler import compiled
from foldwise.solvers.kernel.dual import Dual, slopes, subtract_rows
from foldwise.solvers.linalg import cholesky

# The factor is then 8 MB.
MOST_MEMBERS = 1000
# In rounding errors of the kernel's values: enough to keep the factor real.
_RIDGE = 100


@compiled
def newton(kernel: Matrix, unit: float, dual: Dual, tolerance: float, limit: int) -> int:
    """Optimise the dual, given its whole kernel and a typical value of that.

    The work is limited, and returned, as the number of SMO's steps that take as long.
    """
    _, lower, upper, values, residual, _ = dual
    size, most = len(values), min(len(values), MOST_MEMBERS)
    factor, members = np.empty((most, most)), np.empty(most, np.int64)
    gains, costs, sides = np.empty(size), np.empty(size), np.zeros(size)  # 0 for no member
    count, work = int(np.int64(0)), 0  # a literal 0 would have numba compile its callees twice
    gain, cost = slopes(dual, gains, costs)
    for i in range(size):
        if values[i] != 0 and lower[i] < values[i] < upper[i] and count < most:
            _join(kernel, factor, members, count, i, unit)
            sides[i], count = 1.0 if values[i] > 0 else -1.0, count + 1
    while work < limit and gain - cost >= tolerance:
        moved, changes = np.empty(count, np.int64), np.empty(count)
        for k in range(count):
            moved[k], changes[k] = members[k], -values[members[k]]
        level, count = _settle(dual, factor, members, count, sides)
        for k in range(len(moved)):
            changes[k] += values[moved[k]]
        subtract_rows(residual, kernel, moved, changes)
        work += 10 + len(moved) + (1 + len(moved) - count) * len(moved) ** 2 // size
        gain, cost = slopes(dual, gains, costs)
        rises = gain - level >= level - cost if count else True
        i = 0
        while i < size - 1 and (gains[i] != gain if rises else costs[i] != cost):
            i += 1
        if sides[i] == 0:
            if count == most:
                break
            _join(kernel, factor, members, count, i, unit)
            sides[i] = 1.0 if values[i] > 0 or (values[i] == 0 and rises) else -1.0
            count += 1
    return work


@compiled
def _settle(
    dual: Dual, factor: Matrix, members: Indices, count: int, sides: Vector
) -> tuple[float, int]:
    """Move the members, each on its side of 0; return their common slope and how many remain."""
    _, lower, upper, values, residual, epsilon = dual
    slope, step = np.empty(len(values)), np.empty(count)
    for k in range(count):
        slope[members[k]] = residual[members[k]] - epsilon * sides[members[k]]
    while count:
        for k in range(count):
            step[k] = slope[members[k]]
        level, length, blocked, bound = _direction(factor, step[:count]), 1.0, -1, 0.0
        for k in range(count):
            i = members[k]
            end = (upper[i] if step[k] > 0 else lower[i]) if step[k] * sides[i] > 0 else 0.0
            if abs(end - values[i]) < length * abs(step[k]):
                length, blocked, bound = abs((end - values[i]) / step[k]), k, end
        for k in range(count):
            i = members[k]
            values[i] = min(max(values[i] + length * step[k], lower[i]), upper[i])
            slope[i] += length * (level - slope[i])
        if blocked < 0:
            return level, count
        values[members[blocked]], sides[members[blocked]] = bound, 0.0
        cholesky.remove(factor, members, count, blocked)
        count -= 1
    return 0.0, count


@compiled
def _direction(factor: Matrix, step: Vector) -> float:
    """Turn slopes into the Newton step that sums to 0, and return the slope that it leaves."""
    count, first = len(step), step[0]
    ones = np.empty(count)
    for k in range(count):
        step[k], ones[k] = step[k] - first, 1.0
    cholesky.forward(factor, step)
    cholesky.forward(factor, ones)
    cross = square = total = 0.0
    for k in range(count):
        cross, square = cross + step[k] * ones[k], square + ones[k] ** 2
    for k in range(count):
        step[k] -= cross / square * ones[k]
    cholesky.backward(factor, step)
    for k in range(count):
        total += step[k]
    for k in range(count):
        step[k] -= total / count
    return float(first + cross / square)


@compiled
def _join(
    kernel: Matrix, factor: Matrix, members: Indices, count: int, row: int, unit: float
) -> None:
    column = np.empty(count)
    for k in range(count):
        column[k] = kernel[row, members[k]] + unit
    jitter = _RIDGE * np.finfo(kernel.dtype).eps
    cholesky.append(factor, column, np.float64(kernel[row, row]) + unit, np.float64(jitter))
    members[count] = row
