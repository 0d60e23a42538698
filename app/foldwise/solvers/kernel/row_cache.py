"""Long rows of a kernel matrix, computed as they are needed and kept while memory allows."""

import numpy as np

from foldwise.core.arrays import Indices, Matrix, Vector, cut
from foldwise.core.threads import ThreadPool
from foldwise.solvers.kernel.dual import subtract_rows
from foldwise.solvers.kernel.kernels import Kernel, Points, blocks

# The columns are cut into stripes, which threads share, and whose blocks stay in cache.
_STRIPE = 2048
# With fewer terms, computing a value again is cheaper than fresh memory to keep it in.
COSTLY_TERMS = 100
# A cheap row is kept once it has been asked for so many times; most go to a bound and stay there.
_CHEAP_REQUESTS = 4


class RowCache:
    """A ring: a block of new rows overwrites the oldest."""

    def __init__(self, kernel: Kernel, points: Points, memory: float, pool: ThreadPool) -> None:
        self._kernel, self._points, self._pool = kernel, points, pool
        size, dtype = len(points), points.norms.dtype
        self._capacity = int(min(memory // points.norms.nbytes, size))
        self._stripes = [
            (span, np.empty((self._capacity, span.stop - span.start), dtype))
            for span in cut(size, _STRIPE)
        ]
        self._slots, self._next = np.full(size, -1), 0
        cheap = points.terms.shape[1] < COSTLY_TERMS
        self._requests_left = np.full(size, _CHEAP_REQUESTS if cheap else 1)

    def subtract(self, residual: Vector, rows: Indices, changes: Vector) -> None:
        """Subtract `changes @ kernel[rows]`."""
        slots = self._slots[rows]
        held = np.where(slots >= 0, changes, 0.0)
        missing = np.flatnonzero(changes != held)
        missing = missing[np.argsort(self._requests_left[rows[missing]], kind="stable")]
        points, new, room = (
            self._points[rows[missing]],
            changes[missing],
            self._admit(rows[missing]),
        )

        def update(stripe: tuple[slice, Matrix]) -> None:
            span, kept = stripe
            own, columns = residual[span], self._points[span]
            subtract_rows(own, kept, slots, held)
            for part in blocks(len(points), len(columns)):
                values = self._kernel.between(points[part], columns)
                subtract_rows(own, values, np.arange(len(values)), new[part])
                place = kept[room][part]
                place[:] = values[: len(place)]

        self._pool.map(update, self._stripes)

    def _admit(self, rows: Indices) -> slice:
        """Return the slots for the first of these rows, which are the most asked for."""
        self._requests_left[rows] -= 1
        start = self._next if self._next < self._capacity else 0
        self._next = min(start + int(np.sum(self._requests_left[rows] <= 0)), self._capacity)
        self._slots[(self._slots >= start) & (self._slots < self._next)] = -1
        self._slots[rows[: self._next - start]] = np.arange(start, self._next)
        return slice(start, self._next)
