"""What a kind of term provides.

A `Source` is settled once from a column, without the target, and stored with the model. It reads
cells into a block, as numbers, level codes or sparse rows. `Terms` turn a block into columns of
the design matrix, with `Statistics` that each fold learns from its own training rows.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal, NamedTuple, Self

import msgspec
import pyarrow as pa

from foldwise.core.arrays import Indices, Matrix, Vector
from foldwise.core.sparse import Sparse
from foldwise.tables.columns import Column, ColumnType
from foldwise.terms.block import Block

Scale = Literal["standard", "minmax", "none"]
Transform = Literal["log", "sqrt", "exp"]
type Document = dict[str, Any]
# The columns that some neighbouring terms multiply together, and how many such terms there are.
type Run = tuple[tuple[int, ...], int]


class Settings(NamedTuple):
    """What a job's spec says of its terms."""

    transforms: Mapping[str, Sequence[Transform]]
    max_levels: int


class Feature(NamedTuple):
    """A column to settle terms from."""

    place: int  # among the schema's columns
    column: Column
    cells: pa.ChunkedArray  # of the whole table
    rows: Indices | None  # those that train; None means all

    def training_cells(self) -> pa.ChunkedArray:
        return self.cells if self.rows is None else self.cells.take(self.rows)

    def has_gaps(self) -> bool:
        return bool(self.cells.null_count and self.training_cells().null_count)


class Source(msgspec.Struct, frozen=True, omit_defaults=True, tag_field="kind"):
    """A subclass's tag and fields are stored with its models, so they never change meaning."""

    column: int
    name: str

    reads: ClassVar[tuple[ColumnType, ...]] = ()

    @classmethod
    def settle(cls, feature: Feature, settings: Settings) -> Sequence[Self]:
        """Return the sources of this kind that a column gives, if any."""
        raise NotImplementedError


@dataclass(frozen=True, eq=False, kw_only=True)
class Statistics:
    """All that is learned from a fold's training rows."""

    fill: Vector  # for each number's gaps
    centre: Vector
    divisor: Vector
    term_centre: Vector  # the second scaling, of numbers and their products
    term_divisor: Vector
    low: Vector  # the numbers' range
    high: Vector
    factors: Sequence[Vector] = field(default=())  # for the terms of each sparse source


class Names(Sequence[str]):
    """Names that are made when asked for, since there may be millions."""

    def __init__(self, size: int, name: Callable[[int], str]) -> None:
        self._terms, self._name = range(size), name

    def __len__(self) -> int:
        return len(self._terms)

    def __getitem__(self, term: Any) -> Any:
        chosen = self._terms[term]
        return list(map(self._name, chosen)) if isinstance(term, slice) else self._name(chosen)


class Terms(ABC):
    """Neighbouring columns of the design matrix, all of one kind."""

    size: int

    @abstractmethod
    def names(self) -> Sequence[str]: ...

    @abstractmethod
    def runs(self) -> list[Run]:
        """Say which of the schema's columns the terms come from, in order."""

    @abstractmethod
    def write(self, block: Block, statistics: Statistics, out: Matrix) -> None:
        """Fill `out`, of shape (size, rows)."""

    @abstractmethod
    def describe(self, statistics: Statistics) -> list[Document]:
        """Return the terms as the JSON export has them, from which every export is built."""


class SparseTerms(Terms):
    """Terms of which a row has only a few, however many there are."""

    @abstractmethod
    def entries(self, block: Block, statistics: Statistics) -> Sparse:
        """Return the terms that are not 0."""

    def write(self, block: Block, statistics: Statistics, out: Matrix) -> None:
        out[:] = self.entries(block, statistics).to_scipy(self.size).toarray().T
