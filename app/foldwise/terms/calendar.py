"""A datetime's terms: its trend, its time of day, and the cycles that training saw repeat.

All are computed from ticks: microseconds since 1970 as doubles, with NaN for a gap.
"""

from collections.abc import Sequence
from typing import ClassVar, Literal, NamedTuple, Self, get_args

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from foldwise.core.arrays import Indices, Vector
from foldwise.tables.columns import Column, ColumnType
from foldwise.tables.dates import DAY, HOUR, MONTHS, WEEKDAYS
from foldwise.terms.base import Document, Feature, Settings
from foldwise.terms.categories import Category, Level
from foldwise.terms.numbers import Number

Calendar = Literal["month", "weekday", "hour"]

# Each cycle's levels in turn, from the first moment of 1970.
TURNS: dict[Calendar, tuple[int, ...]] = {
    "month": tuple(range(1, 13)),
    "weekday": (3, 4, 5, 6, 0, 1, 2),
    "hour": tuple(range(24)),
}
# The share of rows whose level must recur: one seen in a single turn memorises that stretch of the
# rows. On real series, months help as soon as a few recur and tell the season from the trend.
_SHARES_REPEATED: dict[Calendar, float] = {"month": 0.25, "weekday": 0.75, "hour": 0.75}
_FEWEST_ROWS_AN_HOUR = 5


class Moment(Number, frozen=True):
    """A number that is made of a datetime."""

    reads: ClassVar[tuple[ColumnType, ...]] = ("datetime",)

    def of(self, ticks: Vector) -> Vector:
        raise NotImplementedError

    def read(self, cells: pa.ChunkedArray, column: Column, first_row: int) -> pa.ChunkedArray:
        return pa.chunked_array([self.of(_ticks(cells))])


class Days(Moment, frozen=True, tag="days"):
    """The days since 1970, with their fraction."""

    @classmethod
    def settle(cls, feature: Feature, settings: Settings) -> Sequence[Self]:
        if not _Training.of(feature).has_trend():
            return []
        return [cls(feature.place, f"days({feature.column.name})", flags_gaps=feature.has_gaps())]

    def of(self, ticks: Vector) -> Vector:
        return ticks / DAY

    def show(self, value: float) -> str:
        return str(np.datetime64(int(value // 1), "D"))


class Hours(Moment, frozen=True, tag="hours"):
    """The hours since midnight, with their fraction."""

    @classmethod
    def settle(cls, feature: Feature, settings: Settings) -> Sequence[Self]:
        column, training = feature.column, _Training.of(feature)
        alone = not training.has_trend()
        if not (alone or training.has_times()):
            return []
        flags_gaps = alone and feature.has_gaps()
        return [cls(feature.place, f"time({column.name})", flags_gaps=flags_gaps)]

    def of(self, ticks: Vector) -> Vector:
        return ticks % DAY / HOUR

    def show(self, value: float) -> str:
        return "{:02}:{:02}".format(*divmod(int(60 * value + 1e-6), 60))

    def describe(self) -> Document:
        return {**super().describe(), "calendar": "time"}


class Cycle(Category, frozen=True, kw_only=True, tag="cycle"):
    """The month, 1 to 12; the weekday, with Monday as 0; or the hour, 0 to 23."""

    calendar: Calendar

    reads: ClassVar[tuple[ColumnType, ...]] = ("datetime",)

    @classmethod
    def settle(cls, feature: Feature, settings: Settings) -> Sequence[Self]:
        name, gap = feature.column.name, (None,) * feature.has_gaps()
        training = _Training.of(feature)
        return [
            cls(feature.place, f"{calendar}({name})", (*levels, *gap), calendar=calendar)
            for calendar in get_args(Calendar)
            if (levels := training.levels(calendar))
        ]

    @property
    def turn(self) -> tuple[Level, ...]:
        """All the cycle's levels, from the first moment of 1970, and then the gap."""
        return (*TURNS[self.calendar], None)

    def places(self, ticks: Vector) -> Indices:
        """Return each time's place in `turn`."""
        gaps, length = np.isnan(ticks), len(TURNS[self.calendar])
        steps = _steps(np.where(gaps, 0, ticks).astype(np.int64), self.calendar)
        return np.where(gaps, length, steps % length)

    def read(self, cells: pa.ChunkedArray, column: Column) -> pa.ChunkedArray:
        return pa.chunked_array([pa.array(self.turn, pa.int8()).take(self.places(_ticks(cells)))])

    def label(self, level: str | bool | int) -> str:
        return WEEKDAYS[int(level)].title() if self.calendar == "weekday" else str(level)

    def show(self, level: int) -> str:
        return MONTHS[level - 1].title() if self.calendar == "month" else self.label(level)

    def describe(self) -> Document:
        return {"calendar": self.calendar}


class _Training(NamedTuple):
    """When the training rows fell, to the hour."""

    hours: Indices  # the start of each hour that has a row
    rows: Indices  # how many it has
    on_the_hour: bool  # or all at the same minute past it
    clock: bool

    @classmethod
    def of(cls, feature: Feature) -> Self:
        ticks = feature.training_cells().drop_null().cast(pa.int64()).to_numpy()
        past = ticks - (starts := ticks // HOUR * HOUR)
        hours, rows = (own.to_numpy() for own in pc.value_counts(starts).flatten())
        return cls(hours, rows, bool((past == past[:1]).all()), feature.column.clock)

    def levels(self, calendar: Calendar) -> list[int]:
        """Return a cycle's levels, or none if these rows cannot teach it."""
        turn, steps = TURNS[calendar], _steps(self.hours, calendar)
        rows = np.bincount(steps % len(turn), self.rows, len(turn))
        turns = np.bincount(np.unique(steps) % len(turn), minlength=len(turn))
        levels = sorted(turn[place] for place in np.flatnonzero(turns))
        repeats = self.clock or rows[turns > 1].sum() >= _SHARES_REPEATED[calendar] * rows.sum()
        too_few = calendar == "hour" and rows.sum() < _FEWEST_ROWS_AN_HOUR * len(levels)
        if len(levels) < 2 or not repeats or too_few:
            return []
        return [] if calendar == "weekday" and _are_monthly(steps) else levels

    def has_trend(self) -> bool:
        """In a log of under two weeks, a trend cannot be told from the weekend."""
        if self.clock:
            return False
        short = len(self.hours) and np.ptp(self.hours) < 14 * DAY
        return not (short and self.levels("hour") and not self.levels("weekday"))

    def has_times(self) -> bool:
        """Whether the time of day says more than the trend and the `hour` cycle do."""
        if len(np.unique(self.hours // DAY)) < 2:
            return False
        varies = len(np.unique(self.hours % DAY)) > 1
        return not self.on_the_hour or (varies and not self.levels("hour"))


def _ticks(cells: pa.ChunkedArray) -> Vector:
    return np.asarray(cells.cast(pa.int64()).cast(pa.float64(), safe=False).to_numpy())


def _steps(ticks: Indices, calendar: Calendar) -> Indices:
    """Count the whole months, days or hours since 1970."""
    if calendar == "month":
        return ticks.view("M8[us]").astype("M8[M]").astype(np.int64)
    return ticks // (DAY if calendar == "weekday" else HOUR)


def _are_monthly(days: Indices) -> bool:
    """Whether all are their month's first day or all its last, whose weekday means nothing."""
    dates = days.astype("M8[D]")
    return any(
        (own == own.astype("M8[M]")).all() for own in (dates, dates + np.timedelta64(1, "D"))
    )
