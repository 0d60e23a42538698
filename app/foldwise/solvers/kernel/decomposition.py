"""A kernel machine of any size, along a path of costs, in bounded memory.

Each round picks the rows that are furthest from optimal, solves their small problem by SMO, and
passes the changes on to every row's residual. Only that last step needs long rows of the kernel,
and only for the rows that changed: they come from BLAS in blocks, and stay in a bounded cache.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from foldwise.core.arrays import Indices, Matrix, Vector
from foldwise.core.threads import ThreadPool
from foldwise.solvers.kernel import smo
from foldwise.solvers.kernel.dual import AIM, TOLERANCE, Dual, DualPath, grow, record, slopes
from foldwise.solvers.kernel.kernels import Kernel, Points, blocks
from foldwise.solvers.kernel.row_cache import RowCache

# Up to this many rows the whole kernel is 4 MB, and SMO on it beats any choice of rows.
_WHOLE = 1000
# A round takes the free rows, at first so many and then more each time, while their kernel
# stays in the processor's cache.
_FIRST_FREE, _GROWTH, _MOST_FREE = 256, 1.3, 1200
# To them it adds, from each side, the rows that most want to move: this many, or this share.
_FEWEST_NEW, _NEW_SHARE = 128, 0.3
# The rows left out soon matter more, so a round ends at this share of the gap.
_ROUND_GAP = 0.1
# Against the longest point: double precision cannot resolve a hard margin much narrower.
NARROWEST_MARGIN = 1e-5


class Resources(NamedTuple):
    """What a fit may use."""

    cache: float  # bytes of kernel rows
    pool: ThreadPool
    patience: int = 1  # multiplies the limit on steps
    at_once: int | None = None  # how many fits memory allows side by side


def solve(
    kernel: Kernel, points: Points, dual: Dual, costs: Vector, resources: Resources
) -> DualPath:
    """Solve for each of the ascending costs, which multiply the dual's bounds.

    The last may be infinite, which asks a classifier for its hard margin.
    """
    path = DualPath.empty(len(costs), len(points))
    growths = costs / np.concatenate([[1], costs[:-1]])
    # A well-scaled problem takes under 100 steps a row; a hopeless one is given up in seconds.
    limit = resources.patience * (1_000_000 + 1000 * len(points))
    if len(points) <= _WHOLE and costs[-1] < np.inf:
        smo.solve_path(kernel.between(points, points), dual, growths, limit, path)
        return path
    rounds = _Rounds(kernel, points, dual, resources)
    for place, growth in enumerate(growths):
        if growth < np.inf:
            grow(dual, growth)
            rounds.soft_margin(limit)
        elif not rounds.hard_margin(limit):
            path.gaps[place] = np.inf
            break
        limit = record(dual, path, place, limit)
    return path


class _Rounds:
    def __init__(self, kernel: Kernel, points: Points, dual: Dual, resources: Resources) -> None:
        self._kernel, self._points, self._dual, self._pool = kernel, points, dual, resources.pool
        linear = kernel.name == "linear"
        self._cache = None if linear else RowCache(kernel, points, resources.cache, resources.pool)
        self._square = np.empty(min(len(points), smo.MOST_ROWS) ** 2, points.norms.dtype)
        self._gains, self._costs = np.empty((2, len(points)))
        self._moved = np.zeros(len(points))  # how far each row has moved of late

    def soft_margin(self, limit: int) -> None:
        for _ in self._run(limit):
            pass

    def hard_margin(self, limit: int) -> bool:
        """Return False if the classes' convex hulls meet.

        The coefficients, scaled to sum to 1 in each class, are a point in each hull, and no margin
        is wider than those two are apart. Giving them their best common scale after each round
        makes that distance fall geometrically where the hulls overlap.
        """
        target, lower, upper, coefficients, residual, _ = self._dual
        narrowest = NARROWEST_MARGIN**2 * (self._kernel.diagonal(self._points.norms).max() or 1)
        # Coefficients sum to 4 / margin², so these bounds only keep a hopeless search finite.
        lower[target < 0], upper[target > 0] = -4 / narrowest, 4 / narrowest
        for _ in self._run(limit):
            total, square = coefficients @ target, coefficients @ (target - residual)
            if 4 * square <= narrowest * total**2:
                return False
            if total > 1.1 * square:
                coefficients *= total / square
                residual[:] = target - total / square * (target - residual)
        return True

    def _run(self, limit: int) -> Iterator[None]:
        """Yield after each round, until the dual is solved or the steps are spent."""
        dual, spent, room = self._dual, 0, float(_FIRST_FREE)
        while spent < limit:
            gain, cost = slopes(dual, self._gains, self._costs)
            if not gain - cost >= TOLERANCE:
                return
            rows = self._working_set(int(room))
            own, tolerance = dual.take(rows), max(AIM, _ROUND_GAP * (gain - cost))
            spent += smo.improve(self._kernel_among(rows), own, tolerance, spent, limit)
            changes = own.coefficients - dual.coefficients[rows]
            dual.coefficients[rows] = own.coefficients
            self._pass_on(rows, changes)
            self._moved *= 0.5
            self._moved[rows] += np.abs(changes)
            room = min(_GROWTH * room, _MOST_FREE)
            yield

    def _pass_on(self, rows: Indices, changes: Vector) -> None:
        residual, terms = self._dual.residual, self._points.terms
        if self._cache is None:  # a linear kernel's rows add up to one change of w
            residual -= terms @ (changes @ terms[rows]).astype(terms.dtype)
        else:
            self._cache.subtract(residual, rows, changes)

    def _kernel_among(self, rows: Indices) -> Matrix:
        points, out = self._points[rows], self._square[: len(rows) ** 2].reshape(len(rows), -1)
        spans = blocks(len(rows), len(rows))
        self._pool.map(lambda span: self._kernel.between(points[span], points, out[span]), spans)
        return out

    def _working_set(self, room: int) -> Indices:
        gains, costs = self._gains, self._costs
        free = np.flatnonzero((self._dual.coefficients != 0) & (gains == costs))
        free = free[_smallest(-self._moved[free], room)]
        gains[free], costs[free] = -np.inf, np.inf
        new = max(_FEWEST_NEW, int(_NEW_SHARE * len(free)))
        chosen = np.zeros(len(gains), bool)
        chosen[free] = chosen[_smallest(-gains, new)] = chosen[_smallest(costs, new)] = True
        return np.flatnonzero(chosen)


def _smallest(values: Vector, count: int) -> Indices | slice:
    return np.argpartition(values, count)[:count] if count < len(values) else slice(None)
