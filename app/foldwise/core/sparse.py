"""Compressed sparse rows as three plain arrays, which kernels take and which cost nothing to make.

scipy's matrices take longer to construct than a row takes to predict.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from foldwise.core.arrays import Indices, Matrix, Vector
from foldwise.core.compiler import compiled


class Sparse(NamedTuple):
    """Row i holds `values[starts[i]:starts[i + 1]]`, in the columns that `indices` gives."""

    starts: Indices  # int64, from 0
    indices: Indices  # int32, none twice in a row
    values: Vector  # float64

    @classmethod
    def blank(cls, rows: int) -> Sparse:
        return cls(np.zeros(rows + 1, np.int64), np.empty(0, np.int32), np.empty(0))

    @classmethod
    def beside(cls, parts: Sequence[Sparse], firsts: Sequence[int]) -> Sparse:
        """Join the same rows side by side, each part's columns starting at its `firsts`."""
        starts = np.sum([part.starts for part in parts], axis=0)
        joined = cls(starts, np.empty(starts[-1], np.int32), np.empty(starts[-1]))
        ends = starts[:-1].copy()
        for part, first in zip(parts, firsts, strict=True):
            _append(*part, first, ends, joined.indices, joined.values)
        return joined

    @property
    def rows(self) -> int:
        return len(self.starts) - 1

    def take(self, rows: Indices) -> Sparse:
        return Sparse(*_take(*self, rows))

    def renumbered(self, indices: Indices) -> Sparse:
        """Give each value a new column, and drop those whose column is -1."""
        return Sparse(*_kept(self.starts, indices, self.values))

    def to_scipy(self, width: int) -> sparse.csr_array:
        return sparse.csr_array((self.values, self.indices, self.starts), (self.rows, width))


@compiled
def add_products(
    starts: Indices, indices: Indices, values: Vector, weights: Matrix, first: int, out: Matrix
) -> None:
    """Add rows @ weights[:, first:].T to `out`, shape (rows, outputs)."""
    for output in range(len(weights)):
        own = weights[output, first:]
        for row in range(len(out)):
            total = 0.0
            for entry in range(starts[row], starts[row + 1]):
                total += values[entry] * own[indices[entry]]
            out[row, output] += total


@compiled
def _take(
    starts: Indices, indices: Indices, values: Vector, rows: Indices
) -> tuple[Indices, Indices, Vector]:
    bounds = np.zeros(len(rows) + 1, np.int64)
    for i, row in enumerate(rows):
        bounds[i + 1] = bounds[i] + starts[row + 1] - starts[row]
    taken_indices, taken_values = np.empty(bounds[-1], np.int32), np.empty(bounds[-1])
    for i, row in enumerate(rows):
        for k in range(bounds[i + 1] - bounds[i]):
            taken_indices[bounds[i] + k] = indices[starts[row] + k]
            taken_values[bounds[i] + k] = values[starts[row] + k]
    return bounds, taken_indices, taken_values


@compiled
def _kept(starts: Indices, indices: Indices, values: Vector) -> tuple[Indices, Indices, Vector]:
    bounds, kept = np.zeros_like(starts), indices >= 0
    for row in range(len(starts) - 1):
        bounds[row + 1] = bounds[row] + kept[starts[row] : starts[row + 1]].sum()
    return bounds, indices[kept], values[kept]


@compiled
def _append(
    starts: Indices,
    indices: Indices,
    values: Vector,
    first: int,
    ends: Indices,
    out_indices: Indices,
    out_values: Vector,
) -> None:
    for row in range(len(ends)):
        end = ends[row]
        for entry in range(starts[row], starts[row + 1]):
            out_indices[end], out_values[end] = first + indices[entry], values[entry]
            end += 1
        ends[row] = end
