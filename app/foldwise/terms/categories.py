"""Categories: a code for each cell, and a 0/1 term for each level."""

from collections.abc import Sequence
from typing import ClassVar, Self

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from foldwise.core.arrays import Indices, Matrix, Vector
from foldwise.core.compiler import compiled
from foldwise.core.sparse import Sparse
from foldwise.tables.columns import Column, ColumnType
from foldwise.terms.base import Document, Feature, Run, Settings, Source, SparseTerms, Statistics
from foldwise.terms.block import Block

type Level = str | bool | int | None

UNSEEN = -1
# How many levels a category keeps by default: as dense terms, and as sparse ones.
FEW_LEVELS, MANY_LEVELS = 100, 10_000


class Category(Source, frozen=True, tag="category"):
    """A category or boolean column. A subclass makes levels of other cells.

    A value's code is its place in `levels`; all the `pooled` ones share the code after those.
    """

    levels: tuple[Level, ...]
    pooled: tuple[Level, ...] = ()

    reads: ClassVar[tuple[ColumnType, ...]] = ("category", "boolean")

    @classmethod
    def settle(cls, feature: Feature, settings: Settings) -> Sequence[Self]:
        levels = settle_levels(feature.training_cells(), settings.max_levels)
        return [cls(feature.place, feature.column.name, *levels)]

    @property
    def size(self) -> int:
        return len(self.levels) + bool(self.pooled)

    def read(self, cells: pa.ChunkedArray, column: Column) -> pa.ChunkedArray:
        """Return each cell's level."""
        return cells

    def narrowed(self, counts: Indices) -> tuple[Self, Indices]:
        """Pool all but the commonest few levels; also return each code's new one."""
        ranked = np.argsort(-counts[: len(self.levels)], kind="stable")
        kept, rare = np.sort(ranked[: FEW_LEVELS - 1]), ranked[FEW_LEVELS - 1 :]
        codes = np.full(self.size, len(kept), np.int32)
        codes[kept] = np.arange(len(kept))
        levels, pooled = (tuple(self.levels[j] for j in own.tolist()) for own in (kept, rare))
        return msgspec.structs.replace(self, levels=levels, pooled=pooled + self.pooled), codes

    def labels(self) -> list[str]:
        labels = ["(missing)" if level is None else self.label(level) for level in self.levels]
        return [f"{self.name}={label}" for label in labels + ["(other)"] * bool(self.pooled)]

    def label(self, level: str | bool | int) -> str:
        return str(level).lower() if isinstance(level, bool) else str(level)

    def describe(self) -> Document:
        """Say how a cell becomes a level."""
        return {"calendar": None}


def settle_levels(
    cells: pa.ChunkedArray, max_levels: int
) -> tuple[tuple[Level, ...], tuple[Level, ...]]:
    """Return the levels that get a code of their own, sorted with missing last, and the rest."""
    counts = pa.Table.from_struct_array(pc.value_counts(cells.drop_null()))
    ranked = counts.sort_by([("counts", "descending"), ("values", "ascending")])
    levels = ranked.column("values").to_pylist()
    missing = [None] if cells.null_count else []
    room = max_levels - len(missing)
    kept = room if len(levels) <= room else room - 1
    return (*sorted(levels[:kept]), *missing), tuple(levels[kept:])


class Coder:
    """Gives each value of one category its code."""

    def __init__(self, category: Category, column: Column) -> None:
        self._category = category
        self.column = column
        self._codes = {self._key(level): len(category.levels) for level in category.pooled}
        self._codes |= {self._key(level): code for code, level in enumerate(category.levels)}

    def code(self, level: Level) -> int:
        return self._codes.get(self._key(level), UNSEEN)

    def codes(self, cells: pa.ChunkedArray) -> Indices:
        encoded = self._category.read(cells, self.column).dictionary_encode("encode")
        encoded = encoded.combine_chunks()
        known = np.array([self.code(level) for level in encoded.dictionary.to_pylist()], np.int32)
        return np.asarray(known.take(encoded.indices.to_numpy()))

    def _key(self, level: Level) -> Level:
        return self.column.level_key(level) if isinstance(level, str) else level


class Levels(SparseTerms):
    """The terms of all the categories. One of two levels needs none, nor the first if dropped."""

    def __init__(
        self, categories: Sequence[Category], columns: Sequence[Column], drop_first: bool
    ) -> None:
        self._categories, self._columns = categories, columns
        sizes = [category.size for category in categories]
        self._firsts = [int(drop_first or size <= 2) for size in sizes]
        has_term = np.zeros((len(sizes), max(sizes, default=0) + 1), bool)
        for row, first, size in zip(has_term, self._firsts, sizes, strict=True):
            row[first:size] = True
        self.size = int(has_term.sum())
        # Each code's term or -1, shape (categories, codes). The last column is for UNSEEN.
        self.places: Indices = np.where(
            has_term, np.cumsum(has_term).reshape(has_term.shape) - 1, -1
        )

    def names(self) -> list[str]:
        return [label for category, first in self._each() for label in category.labels()[first:]]

    def runs(self) -> list[Run]:
        return [((own.column,), max(own.size - first, 0)) for own, first in self._each()]

    def write(self, block: Block, statistics: Statistics, out: Matrix) -> None:
        _one_hot(block.codes, self.places, out)

    def entries(self, block: Block, statistics: Statistics) -> Sparse:
        return Sparse(*_entries(block.codes, self.places))

    def describe(self, statistics: Statistics) -> list[Document]:
        terms = []
        for category, first in self._each():
            feature = self._columns[category.column].name
            groups = [*((level,) for level in category.levels), category.pooled]
            terms += [
                {"name": name, "kind": "level", "feature": feature, **category.describe()}
                | {"levels": groups[code]}
                for code, name in enumerate(category.labels()[first:], first)
            ]
        return terms

    def _each(self) -> list[tuple[Category, int]]:
        """Pair each category with the first of its codes that has a term."""
        return list(zip(self._categories, self._firsts, strict=True))


@compiled
def _one_hot(codes: Indices, places: Indices, out: Matrix) -> None:
    out.fill(0.0)
    for j in range(len(codes)):
        for row in range(out.shape[1]):
            term = places[j, codes[j, row]]
            if term >= 0:
                out[term, row] = 1.0


@compiled
def _entries(codes: Indices, places: Indices) -> tuple[Indices, Indices, Vector]:
    starts, indices = np.zeros(codes.shape[1] + 1, np.int64), np.empty(codes.size, np.int32)
    count = 0
    for row in range(codes.shape[1]):
        for j in range(len(codes)):
            term = places[j, codes[j, row]]
            if term >= 0:
                indices[count] = term
                count += 1
        starts[row + 1] = count
    return starts, indices[:count], np.ones(count)
