"""What a model reads from a table: its numbers and categories, settled without the target."""

from collections.abc import Callable, Mapping, Sequence
from typing import Literal, TypeAlias

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from foldwise.core.arrays import Indices, Mask, Vector
from foldwise.errors import InvalidInput
from foldwise.tables.columns import Column

Transform = Literal["log", "sqrt", "exp"]
Level: TypeAlias = str | bool | int | None

UNSEEN = -1
MICROSECONDS_A_DAY = 86_400_000_000
_WEEKDAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")
_CALENDAR = {"month": pc.month, "weekday": pc.day_of_week}
# The square of e^300 is still a finite double, so its variance is too.
_LARGEST_EXPONENT = 300
_DOMAINS: dict[str, tuple[str, Callable[[Vector], Mask]]] = {
    "log": ("above 0", lambda values: values <= 0),
    "sqrt": ("of 0 or more", lambda values: values < 0),
    "exp": (f"up to {_LARGEST_EXPONENT}", lambda values: values > _LARGEST_EXPONENT),
}


class Number(msgspec.Struct, frozen=True, omit_defaults=True):
    """A number column, a transform of one, or a datetime as days since 1970."""

    column: int
    name: str
    transform: Transform | None = None
    flags_gaps: bool = False


class Category(msgspec.Struct, frozen=True, omit_defaults=True):
    """A category or boolean column, or a datetime's month or weekday.

    A value's code is its place in `levels`; all the `pooled` ones share the code after those.
    """

    column: int
    name: str
    levels: tuple[Level, ...]
    pooled: tuple[Level, ...] = ()
    calendar: Literal["month", "weekday"] | None = None

    @property
    def size(self) -> int:
        return len(self.levels) + bool(self.pooled)

    def labels(self) -> list[str]:
        labels = [self._label(level) for level in self.levels]
        return [f"{self.name}={label}" for label in labels + ["(other)"] * bool(self.pooled)]

    def _label(self, level: Level) -> str:
        if level is None:
            return "(missing)"
        if self.calendar == "weekday":
            return _WEEKDAYS[int(level)]
        return str(level).lower() if isinstance(level, bool) else str(level)


class Schema(msgspec.Struct, frozen=True):
    """In `numbers` the transforms come last, since a degree expands only the others."""

    columns: list[Column]
    numbers: list[Number]
    categories: list[Category]

    def coders(self) -> list["Coder"]:
        return [Coder(category, self.columns[category.column]) for category in self.categories]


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
        encoded = _levels_of(cells, self._category.calendar).dictionary_encode("encode")
        encoded = encoded.combine_chunks()
        known = np.array([self.code(level) for level in encoded.dictionary.to_pylist()], np.int32)
        return np.asarray(known.take(encoded.indices.to_numpy()))

    def _key(self, level: Level) -> Level:
        return self.column.level_key(level) if isinstance(level, str) else level


def settle_schema(
    table: pa.Table,
    columns: Sequence[Column],
    rows: Indices | None,
    transforms: Mapping[str, Sequence[Transform]],
    max_levels: int,
) -> Schema:
    """Settle levels and gaps from these rows of the table; None means all of them."""
    numbers, transformed, categories = [], [], []
    for index, column in enumerate(columns):
        cells = table.column(column.name)
        if rows is not None and (column.type != "number" or cells.null_count):
            cells = cells.take(rows)
        if column.type in ("number", "datetime"):
            name = column.name if column.type == "number" else f"days({column.name})"
            numbers.append(Number(index, name, flags_gaps=cells.null_count > 0))
        else:
            categories.append(Category(index, column.name, *_settle_levels(cells, max_levels)))
        if column.type == "datetime":
            categories += _varying_calendar(index, column.name, cells)
        for transform in dict.fromkeys(transforms.get(column.name, ())):
            transformed.append(Number(index, f"{transform}({column.name})", transform))
    return Schema(list(columns), numbers + transformed, categories)


def transformed(values: Vector, transform: Transform, column: str, first_row: int = 1) -> Vector:
    """Apply a transform, leaving gaps as NaN."""
    domain, outside = _DOMAINS[transform]
    if (wrong := np.flatnonzero(outside(values))).size:
        raise InvalidInput(
            "transform_undefined",
            f'The {transform} of column "{column}" needs values {domain}, but row '
            f"{wrong[0] + first_row} has {values[wrong[0]]:g}. Fix the cell, or train without "
            "that transform.",
        )
    result: Vector = getattr(np, transform)(values)
    return result


def _levels_of(cells: pa.ChunkedArray, calendar: str | None) -> pa.ChunkedArray:
    return cells if calendar is None else _CALENDAR[calendar](cells)


def _settle_levels(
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


def _varying_calendar(index: int, name: str, cells: pa.ChunkedArray) -> list[Category]:
    categories = []
    for calendar in ("month", "weekday"):
        levels, _ = _settle_levels(_levels_of(cells, calendar), max_levels=13)
        if len(set(levels) - {None}) > 1:
            categories.append(Category(index, f"{calendar}({name})", levels, calendar=calendar))
    return categories
