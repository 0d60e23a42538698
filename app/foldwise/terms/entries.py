"""A sparse column of numbers: a term for each index that training saw, scaled but not centred.

Centring moves only the intercept, so the model is the one that the same table gives written out.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import ClassVar, Self

import msgspec
import numpy as np
import pyarrow as pa

from foldwise.core.arrays import Indices, Matrix, Vector
from foldwise.core.compiler import compiled
from foldwise.core.sparse import Sparse
from foldwise.tables.columns import ColumnType
from foldwise.tables.sparse import rows_of
from foldwise.terms.base import Document, Feature, Scale, Settings
from foldwise.terms.sparse import SparseSource, find, hash_table
from foldwise.terms.summary import Summary


class Entries(SparseSource, frozen=True, tag="entries"):
    indices: bytes = b""  # ascending, as little-endian int32

    reads: ClassVar[tuple[ColumnType, ...]] = ("sparse",)

    @classmethod
    def settle(cls, feature: Feature, settings: Settings) -> Sequence[Self]:
        values = sum(len(chunk.values) for chunk in feature.cells.chunks)
        return [cls(feature.place, feature.column.name, values / len(feature.cells))]

    @cached_property
    def _indices(self) -> Indices:
        return np.frombuffer(self.indices, "<i4").astype(np.int32)

    @cached_property
    def _slots(self) -> Indices:
        return hash_table(self._indices)

    @property
    def size(self) -> int:
        return len(self._indices)

    def complete(self, cells: pa.ChunkedArray, weights: Vector) -> tuple[Self, Sparse]:
        rows = rows_of(cells)
        seen = pa.array(rows.indices[np.repeat(weights > 0, np.diff(rows.starts))]).unique()
        indices = np.sort(seen.to_numpy()).astype("<i4").tobytes()
        source = msgspec.structs.replace(self, indices=indices)
        return source, source._terms(rows)

    def read(self, cells: pa.ChunkedArray) -> Sparse:
        return self._terms(rows_of(cells))

    def learn(self, rows: Sparse, weights: Vector, scale: Scale) -> Vector:
        if scale == "none":
            return np.ones(self.size)
        return 1 / Summary(*_summarise(*rows, weights, self.size)).scaling(scale)[1]

    def weigh(self, rows: Sparse, factors: Vector) -> Sparse:
        return rows._replace(values=rows.values * factors.take(rows.indices))

    def term_name(self, term: int) -> str:
        return f"{self.name}{self._indices[term]}"

    def units(self, factors: Vector) -> Vector:
        return factors

    def describe(self, factors: Vector) -> Document:
        return {"kind": "sparse", "indices": self._indices, "factors": np.array(factors)}

    def _terms(self, rows: Sparse) -> Sparse:
        return rows.renumbered(_places(self._slots, self._indices, rows.indices))


@compiled
def _places(slots: Indices, known: Indices, indices: Indices) -> Indices:
    places = np.empty(len(indices), np.int32)
    for entry, index in enumerate(indices):
        places[entry] = find(slots, known, index)
    return places


@compiled
def _summarise(
    starts: Indices, indices: Indices, values: Vector, weights: Vector, terms: int
) -> Matrix:
    """Return the fields of a `Summary`, zeros included, measuring from each term's first value."""
    sums = np.zeros((terms, 7))  # count, origin, weight, total, squares, low, high
    for row in np.flatnonzero(weights):
        for entry in range(starts[row], starts[row + 1]):
            j, value = indices[entry], values[entry]
            if not sums[j, 0]:
                sums[j, 1] = sums[j, 5] = sums[j, 6] = value
            offset = value - sums[j, 1]
            sums[j, 0] += 1
            sums[j, 2] += weights[row]
            sums[j, 3] += weights[row] * offset
            sums[j, 4] += weights[row] * offset * offset
            sums[j, 5], sums[j, 6] = min(sums[j, 5], value), max(sums[j, 6], value)
    rows, weight, out = np.count_nonzero(weights), weights.sum(), np.zeros((6, terms))
    out[:2] = weight
    for j in np.flatnonzero(sums[:, 0]):
        count, origin, present, total, squares, low, high = sums[j]
        mean, absent = origin + total / present, weight - present if count < rows else 0.0
        out[2, j] = mean * present / weight
        out[3, j] = max(squares - total**2 / present, 0) + mean**2 * present * absent / weight
        out[4, j], out[5, j] = (min(low, 0), max(high, 0)) if count < rows else (low, high)
    return out
