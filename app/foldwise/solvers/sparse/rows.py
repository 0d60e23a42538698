"""A sparse design matrix, and the products that Newton's method needs of it.

Coefficients have shape (terms, width), so that a term's weights for all the classes share a cache
line. Values for each row have shape (width, rows), as the losses give them.
"""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from foldwise.core.arrays import Indices, Mask, Matrix, Vector, cut
from foldwise.core.compiler import compiled
from foldwise.core.sparse import Sparse
from foldwise.core.threads import ThreadPool

# A pass over this many values takes two milliseconds, which pays for handing it to a thread.
_PART_VALUES, _MOST_PARTS = 1_500_000, 8
# Of so many rows, the terms that at least so many have are common; up to so many terms.
_SAMPLE_ROWS, _FEWEST_ROWS, _MOST_COMMON = 4000, 20, 200


class Rows:
    def __init__(self, matrix: Sparse, terms: int, pool: ThreadPool | None = None) -> None:
        self.matrix, self.terms, self.size = matrix, terms, matrix.rows
        self._pool = pool or ThreadPool()
        # Unsigned indices spare each access the test for a negative one.
        self.arrays = matrix.starts.view(np.uint64), matrix.indices.view(np.uint32), matrix.values
        parts = min(1 + len(matrix.values) // _PART_VALUES, _MOST_PARTS)
        self._parts = list(cut(self.size, -(-self.size // parts)))

    @cached_property
    def by_term(self) -> tuple[Indices, Indices, Vector]:
        """The same arrays for the transpose."""
        columns = self.matrix.to_scipy(self.terms).tocsc()
        return columns.indptr.astype(np.uint64), columns.indices.astype(np.uint32), columns.data

    @cached_property
    def full(self) -> Mask:
        """The terms that every row has, the intercept's aside."""
        full: Mask = np.bincount(self.matrix.indices, minlength=self.terms) == self.size
        full[0] = False
        return full

    @cached_property
    def common_cosines(self) -> tuple[Indices, Matrix]:
        """The commonest terms of the first rows, and the cosines between them there."""
        first = self.matrix.take(np.arange(min(self.size, _SAMPLE_ROWS)))
        counts = np.bincount(first.indices[first.values != 0], minlength=self.terms)
        common = np.flatnonzero(counts >= min(_FEWEST_ROWS, self.size))
        common = common[np.argsort(-counts[common], kind="stable")[:_MOST_COMMON]]
        block = first.to_scipy(self.terms)[:, common].toarray()
        block /= abs(block).max(axis=0)  # so that no square overflows
        products = block.T @ block
        lengths = np.sqrt(products.diagonal())
        return common, products / np.outer(lengths, lengths)

    @cached_property
    def _rough(self) -> tuple[Indices, Indices, Vector]:
        """The Hessian only steers, so single precision serves, and is fetched a quarter quicker."""
        values = self.matrix.values
        fits = max(values.max(), -values.min()) < np.finfo(np.float32).max
        return *self.arrays[:2], values.astype(np.float32) if fits else values

    def scores(self, coefficients: Matrix) -> Matrix:
        """Return (X @ coefficients).T."""
        out = np.empty((coefficients.shape[1], self.size))
        self._pool.map(
            lambda part: _scores(*self.arrays, part.start, part.stop, coefficients, out),
            self._parts,
        )
        return out

    def sums(self, gradient: Matrix, curvature: Matrix) -> tuple[Matrix, Matrix]:
        """Return X.T @ gradient.T and (X²).T @ curvature.T: the gradient and Hessian's diagonal."""
        width = len(gradient)
        both = self._total(_sums, self.arrays, 2 * width, gradient, curvature)
        return both[:, :width].copy(), both[:, width:].copy()

    def hessian_times(self, curvature: Matrix, shares: Matrix, vector: Matrix) -> Matrix:
        """A row's Hessian is diag(curvature) - curvature sharesᵀ, and one output has no shares."""
        if vector.shape[1] == 1:
            return self._total(_hessian_times, self._rough, 1, curvature[0], vector[:, 0])
        return self._total(
            _coupled_hessian_times, self._rough, len(shares), curvature, shares, vector
        )

    def _total(
        self, kernel: Callable[..., None], arrays: Any, width: int, *arguments: Matrix
    ) -> Matrix:
        def add_up(part: slice) -> Matrix:
            out = np.zeros((self.terms, width))
            kernel(*arrays, part.start, part.stop, *arguments, out)
            return out

        total, *others = self._pool.map(add_up, self._parts)
        for other in others:
            total += other
        return total


@compiled
def _scores(
    starts: Indices,
    indices: Indices,
    values: Vector,
    first: int,
    last: int,
    coefficients: Matrix,
    out: Matrix,
) -> None:
    width, flat, totals = len(out), coefficients.ravel(), np.empty(len(out))
    for row in range(first, last):
        if width == 1:
            total = 0.0
            for entry in range(starts[row], starts[row + 1]):
                total += values[entry] * flat[indices[entry]]
            out[0, row] = total
        else:
            totals[:] = 0.0
            for entry in range(starts[row], starts[row + 1]):
                term, value = indices[entry], values[entry]
                for k in range(width):
                    totals[k] += value * coefficients[term, k]
            out[:, row] = totals


@compiled
def _sums(
    starts: Indices,
    indices: Indices,
    values: Vector,
    first: int,
    last: int,
    gradient: Matrix,
    curvature: Matrix,
    out: Matrix,
) -> None:
    width = len(gradient)
    for row in range(first, last):
        for k in range(width):
            slope, second = gradient[k, row], curvature[k, row]
            if slope != 0 or second != 0:
                for entry in range(starts[row], starts[row + 1]):
                    term, value = indices[entry], values[entry]
                    out[term, np.uint64(k)] += value * slope
                    out[term, np.uint64(width + k)] += value * value * second


@compiled
def _hessian_times(
    starts: Indices,
    indices: Indices,
    values: Vector,
    first: int,
    last: int,
    curvature: Vector,
    vector: Vector,
    out: Matrix,
) -> None:
    """Each row is fetched once for both of its products."""
    flat = out.reshape(len(out))
    for row in range(first, last):
        if curvature[row] > 0:
            total = 0.0
            for entry in range(starts[row], starts[row + 1]):
                total += values[entry] * vector[indices[entry]]
            total *= curvature[row]
            for entry in range(starts[row], starts[row + 1]):
                flat[indices[entry]] += values[entry] * total


@compiled
def _coupled_hessian_times(
    starts: Indices,
    indices: Indices,
    values: Vector,
    first: int,
    last: int,
    curvature: Matrix,
    shares: Matrix,
    vector: Matrix,
    out: Matrix,
) -> None:
    width = len(curvature)
    totals = np.empty(width)
    for row in range(first, last):
        totals[:] = 0.0
        for entry in range(starts[row], starts[row + 1]):
            term, value = indices[entry], values[entry]
            for k in range(width):
                totals[k] += value * vector[term, k]
        mean = 0.0
        for k in range(width):
            mean += shares[k, row] * totals[k]
        for k in range(width):
            totals[k] = curvature[k, row] * (totals[k] - mean)
        for entry in range(starts[row], starts[row + 1]):
            term, value = indices[entry], values[entry]
            for k in range(width):
                out[term, k] += value * totals[k]
