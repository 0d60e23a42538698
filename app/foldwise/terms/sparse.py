"""Columns that give very many terms, of which a row has few."""

from collections.abc import Sequence

import pyarrow as pa

from foldwise.core.arrays import Vector
from foldwise.core.sparse import Sparse
from foldwise.terms.base import Document, Run, Scale, Source, SparseTerms, Statistics
from foldwise.terms.block import Block


class SparseSource(Source, frozen=True, tag="sparse"):
    """It learns a factor for each term. Nothing is centred, which would fill the zeros in."""

    @property
    def size(self) -> int:
        raise NotImplementedError

    def names(self) -> Sequence[str]:
        raise NotImplementedError

    def read(self, cells: pa.ChunkedArray) -> Sparse:
        raise NotImplementedError

    def learn(self, rows: Sparse, weights: Vector, scale: Scale) -> Vector:
        """Return each term's factor, from the rows whose weight is not 0."""
        raise NotImplementedError

    def weigh(self, rows: Sparse, factors: Vector) -> Sparse:
        """Turn rows as they were read into terms."""
        raise NotImplementedError

    def describe(self, factors: Vector) -> Document:
        """Return one entry of the JSON export for all the terms."""
        raise NotImplementedError


class Weighted(SparseTerms):
    """The terms of the schema's sparse source at `place`."""

    def __init__(self, source: SparseSource, place: int) -> None:
        self.source, self.place, self.size = source, place, source.size

    def names(self) -> Sequence[str]:
        return self.source.names()

    def runs(self) -> list[Run]:
        return [((self.source.column,), self.size)]

    def entries(self, block: Block, statistics: Statistics) -> Sparse:
        return self.source.weigh(block.sparse[self.place], statistics.factors[self.place])

    def describe(self, statistics: Statistics) -> list[Document]:
        return [self.source.describe(statistics.factors[self.place])]
