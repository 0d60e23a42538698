"""What a model reads from a table: its sources, settled without the target."""

import functools
import operator
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import msgspec
import numpy as np
import pyarrow as pa

from foldwise.core.arrays import Indices
from foldwise.core.sparse import Sparse
from foldwise.tables.columns import Column
from foldwise.terms.base import Feature, Settings, Source, Transform
from foldwise.terms.block import Block
from foldwise.terms.calendar import Cycle, Days, Hours
from foldwise.terms.categories import Category, Coder
from foldwise.terms.entries import Entries
from foldwise.terms.numbers import Number
from foldwise.terms.offsets import Offset
from foldwise.terms.sparse import SparseSource
from foldwise.terms.text import Words

# Every kind of source. Each is a `Number`, a `Category` or a `SparseSource`.
KINDS: tuple[type[Source], ...] = (Number, Category, Days, Hours, Cycle, Words, Entries)


def _any(form: type[Source]) -> Any:
    return functools.reduce(operator.or_, (k for k in KINDS if issubclass(k, form)), form)


if TYPE_CHECKING:
    AnyNumber = Number
    AnyCategory = Category
    AnySparse = SparseSource
else:
    AnyNumber, AnyCategory, AnySparse = map(_any, (Number, Category, SparseSource))


class Schema(msgspec.Struct, frozen=True):
    """In `numbers`, those that a degree expands come first."""

    columns: list[Column]
    numbers: list[AnyNumber]
    categories: list[AnyCategory]
    sparse: list[AnySparse] = []
    offsets: list[Offset] = []

    @property
    def sources(self) -> list[Source]:
        return [*self.numbers, *self.categories, *self.sparse]

    def first_numbers(self) -> dict[int, int]:
        """Map each column to the number that stands for it: no transform, and no time of a date."""
        return {own.column: j for j, own in reversed(list(enumerate(self.numbers)))}

    def coders(self) -> list[Coder]:
        return [Coder(category, self.columns[category.column]) for category in self.categories]

    def blank(self, rows: int) -> Block:
        """Return rows of gaps and first levels."""
        numbers = np.full((len(self.numbers), rows), np.nan)
        codes = np.zeros((len(self.categories), rows), np.int32)
        offset = np.zeros(rows) if self.offsets else None
        return Block(numbers, codes, (Sparse.blank(rows),) * len(self.sparse), offset)

    def with_offset(self, column: Column, exposure: bool, sign: int) -> Schema:
        """The column joins those that new rows need, unless it is a feature too."""
        columns = self.columns if column in self.columns else [*self.columns, column]
        offsets = [*self.offsets, Offset(columns.index(column), column.name, exposure, sign)]
        return msgspec.structs.replace(self, columns=columns, offsets=offsets)


def settle_schema(
    table: pa.Table,
    columns: Sequence[Column],
    rows: Indices | None,
    transforms: Mapping[str, Sequence[Transform]],
    max_levels: int,
) -> Schema:
    """Settle each column's sources from these rows of the table; None means all of them."""
    settings, sources = Settings(transforms, max_levels), list[Source]()
    for place, column in enumerate(columns):
        feature = Feature(place, column, table.column(column.name), rows)
        for kind in KINDS:
            if column.type in kind.reads:
                sources += kind.settle(feature, settings)
    numbers = [source for source in sources if isinstance(source, Number)]
    return Schema(
        list(columns),
        sorted(numbers, key=lambda number: not number.expands),
        [source for source in sources if isinstance(source, Category)],
        [source for source in sources if isinstance(source, SparseSource)],
    )


def name_kinds(schema: dict[str, Any]) -> None:
    """Upgrade a schema stored in format 1, where a column's type implied its sources' kinds."""
    for form, usual, of_dates in (
        ("numbers", "number", "days"),
        ("categories", "category", "cycle"),
    ):
        for source in schema[form]:
            is_date = schema["columns"][source["column"]]["type"] == "datetime"
            source["kind"] = of_dates if is_date else usual
