"""What sources share that give very many terms, of which a row has few."""

from typing import Self

import numpy as np
import pyarrow as pa

from foldwise.core.arrays import Indices, Vector
from foldwise.core.compiler import compiled
from foldwise.core.sparse import Sparse
from foldwise.terms.base import Document, Names, Run, Scale, Source, SparseTerms, Statistics
from foldwise.terms.block import Block

# 2^64 over the golden ratio: multiplying by it spreads neighbouring keys evenly.
_SPREAD = np.uint64(0x9E3779B97F4A7C15)


class SparseSource(Source, frozen=True, dict=True, tag="sparse"):
    """It learns a factor for each term. Nothing is centred, which would fill the zeros in.

    `settle` only estimates its cost, so that submitting a job stays quick. Its terms are found by
    `complete`, in the pass that also reads the training table.
    """

    values_a_row: float = 0.0

    @property
    def size(self) -> int:
        raise NotImplementedError

    def complete(self, cells: pa.ChunkedArray, weights: Vector) -> tuple[Self, Sparse]:
        """Find the terms in the rows whose weight is not 0, and read all the rows."""
        raise NotImplementedError

    def read(self, cells: pa.ChunkedArray) -> Sparse:
        raise NotImplementedError

    def learn(self, rows: Sparse, weights: Vector, scale: Scale) -> Vector:
        """Return each term's factor, from the rows whose weight is not 0. A factor may be 0."""
        raise NotImplementedError

    def weigh(self, rows: Sparse, factors: Vector) -> Sparse:
        """Turn rows as they were read into terms."""
        raise NotImplementedError

    def term_name(self, term: int) -> str:
        raise NotImplementedError

    def units(self, factors: Vector) -> Vector:
        """Return what turns each term's weight into the coefficient that users read."""
        return np.ones(self.size)

    def describe(self, factors: Vector) -> Document:
        """Return one entry of the JSON export for all the terms."""
        raise NotImplementedError


class Weighted(SparseTerms):
    """The terms of the schema's sparse source at `place`."""

    def __init__(self, source: SparseSource, place: int) -> None:
        self.source, self.place, self.size = source, place, source.size

    def names(self) -> Names:
        return Names(self.size, self.source.term_name)

    def runs(self) -> list[Run]:
        return [((self.source.column,), self.size)]

    def entries(self, block: Block, statistics: Statistics) -> Sparse:
        return self.source.weigh(block.sparse[self.place], statistics.factors[self.place])

    def describe(self, statistics: Statistics) -> list[Document]:
        name = self.source.name
        return [
            {"name": name, "feature": name} | self.source.describe(statistics.factors[self.place])
        ]


def largest(weights: Vector, most: int) -> Indices:
    """Return the places of at most so many weights that are not 0, the largest first."""
    places = np.flatnonzero(weights)
    if len(places) > most:
        places = np.sort(places[np.argpartition(-abs(weights[places]), most)[:most]])
    return places[np.argsort(-abs(weights[places]), kind="stable")]


@compiled
def hash_table(keys: Indices) -> Indices:
    """Return slots for `find`, each a key's place or -1. A binary search is five times slower."""
    size = 2
    while size < 2 * len(keys):
        size *= 2
    slots = np.full(size, -1, np.int32)
    for place, key in enumerate(keys):
        slots[_slot(slots, keys, key)] = place
    return slots


@compiled
def find(slots: Indices, keys: Indices, key: int) -> int:
    """Return the key's place among the keys, or -1."""
    return int(slots[_slot(slots, keys, key)])


@compiled
def _slot(slots: Indices, keys: Indices, key: int) -> int:
    mask = len(slots) - 1
    slot = int(np.int64((np.uint64(key) * _SPREAD) >> np.uint64(32))) & mask
    while slots[slot] >= 0 and keys[slots[slot]] != key:
        slot = (slot + 1) & mask
    return slot
