"""A datetime's terms: the days since 1970, and the cycles of the calendar that vary."""

from collections.abc import Sequence
from typing import ClassVar, Literal, Self, get_args

import pyarrow as pa
import pyarrow.compute as pc

from foldwise.tables.columns import Column, ColumnType
from foldwise.terms.base import Document, Feature, Settings
from foldwise.terms.categories import Category, settle_levels
from foldwise.terms.numbers import Number

Calendar = Literal["month", "weekday"]

MICROSECONDS_A_DAY = 86_400_000_000
_WEEKDAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")
_LEVELS_OF = {"month": pc.month, "weekday": pc.day_of_week}


class Days(Number, frozen=True, tag="days"):
    """The days since 1970, with their fraction."""

    reads: ClassVar[tuple[ColumnType, ...]] = ("datetime",)

    @classmethod
    def settle(cls, feature: Feature, settings: Settings) -> Sequence[Self]:
        return [cls(feature.place, f"days({feature.column.name})", flags_gaps=feature.has_gaps())]

    def read(self, cells: pa.ChunkedArray, column: Column, first_row: int) -> pa.ChunkedArray:
        ticks = cells.cast(pa.int64()).cast(pa.float64(), safe=False)
        return pc.divide(ticks, MICROSECONDS_A_DAY)


class Cycle(Category, frozen=True, kw_only=True, tag="cycle"):
    """The month, 1 to 12, or the weekday, with Monday as 0."""

    calendar: Calendar

    reads: ClassVar[tuple[ColumnType, ...]] = ("datetime",)

    @classmethod
    def settle(cls, feature: Feature, settings: Settings) -> Sequence[Self]:
        cells, cycles = feature.training_cells(), []
        for calendar in get_args(Calendar):
            levels, _ = settle_levels(_LEVELS_OF[calendar](cells), max_levels=13)
            if len(set(levels) - {None}) > 1:
                name = f"{calendar}({feature.column.name})"
                cycles.append(cls(feature.place, name, levels, calendar=calendar))
        return cycles

    def read(self, cells: pa.ChunkedArray, column: Column) -> pa.ChunkedArray:
        return _LEVELS_OF[self.calendar](cells)

    def label(self, level: str | bool | int) -> str:
        return _WEEKDAYS[int(level)] if self.calendar == "weekday" else str(level)

    def describe(self) -> Document:
        return {"calendar": self.calendar}
