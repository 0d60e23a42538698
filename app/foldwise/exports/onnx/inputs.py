"""A graph's inputs, one for each feature, and the numbers and codes that are read from them."""

from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime, timedelta
from typing import Any

import numpy as np
import onnx

from foldwise.exports.levels import Coding
from foldwise.exports.onnx.graph import DOUBLE, INTEGER, ML, STRING, Graph, Value
from foldwise.tables import Column
from foldwise.terms.base import Document
from foldwise.terms.calendar import TURNS
from foldwise.terms.categories import UNSEEN

_MILLISECONDS_AN_HOUR = 3_600_000
# The Gregorian calendar repeats after 400 years. One such era began on 1 March of the year 0.
_DAYS_AN_ERA, _DAYS_BEFORE_1970 = 146_097, 719_468


class Inputs:
    """Each value has shape (rows, 1). A date comes as days since 1970."""

    def __init__(self, graph: Graph, columns: Mapping[str, Column]) -> None:
        self.graph, self._columns = graph, columns

    def declared(self) -> list[onnx.ValueInfoProto]:
        declare = onnx.helper.make_tensor_value_info
        return [declare(name, self._kind(name), ["n", 1]) for name in self._columns]

    def constant(self, value: float) -> Value:
        """Return it for every row."""
        shape = Value(self.graph, next(iter(self._columns))).then("Shape")
        return self.graph("Expand", value, shape)

    def cells(self, feature: str) -> Value:
        """Return a number or a date, with NaN for whatever is a gap."""
        cells = Value(self.graph, feature)
        for gap in _gap_numbers(self._columns[feature]):
            cells = cells.then("Equal", gap).then("Where", np.nan, cells)
        return cells

    def number(self, entry: Document) -> Value:
        cells = self.cells(entry["feature"])
        if entry.get("calendar") == "time":
            milliseconds = _milliseconds(cells) % (24 * _MILLISECONDS_AN_HOUR)
            return or_at_gaps(cells, np.nan, milliseconds.to(DOUBLE) / float(_MILLISECONDS_AN_HOUR))
        return cells.then(entry["transform"].title()) if entry["transform"] else cells

    def codes(self, coding: Coding) -> Value:
        if coding.calendar:
            return self._cycle(coding)
        usual = coding.spellings(self._columns[coding.feature])
        # ONNX cannot trim text, and a space at one end is the commonest untidiness.
        known = {own: code for text, code in usual.items() for own in (f" {text}", f"{text} ")}
        known |= usual
        lookup = {"keys_strings": list(known), "values_int64s": list(known.values())}
        cells = Value(self.graph, coding.feature)
        return cells.then("LabelEncoder", domain=ML, default_int64=UNSEEN, **lookup)

    def _cycle(self, coding: Coding) -> Value:
        calendar: Any = coding.calendar
        cells, turn, known = self.cells(coding.feature), TURNS[calendar], coding.codes()
        steps = _floored(_milliseconds(cells), _MILLISECONDS_AN_HOUR)
        steps = steps if calendar == "hour" else _floored(steps, 24)
        steps = _months(steps) if calendar == "month" else steps
        places = or_at_gaps(cells, len(turn), steps % len(turn))
        return places.among([known.get(level, UNSEEN) for level in (*turn, None)])

    def _kind(self, feature: str) -> int:
        return DOUBLE if self._columns[feature].type in ("number", "datetime") else STRING


def or_at_gaps(cells: Value, at_gaps: Any, otherwise: Value) -> Value:
    return cells.then("IsNaN").then("Where", at_gaps, otherwise)


def _gap_numbers(column: Column) -> list[float]:
    if column.type != "datetime":
        return column.missing_numbers
    days = []
    for text in column.missing:
        with suppress(ValueError, TypeError):
            days.append((datetime.fromisoformat(text) - datetime(1970, 1, 1)) / timedelta(days=1))
    return days


def _milliseconds(days: Value) -> Value:
    """Rounded, since 7:00 as a fraction of a day may fall just short of the hour."""
    known = or_at_gaps(days, 0.0, days)
    return (known * (24.0 * _MILLISECONDS_AN_HOUR) + 0.5).then("Floor").to(INTEGER)


def _floored(integers: Value, divisor: int) -> Value:
    """ONNX's own division rounds towards 0, which is wrong before 1970."""
    return (integers - integers % divisor) / divisor


def _months(days: Value) -> Value:
    """Count months from January, by Howard Hinnant's `civil_from_days`."""
    day = (days + _DAYS_BEFORE_1970) % _DAYS_AN_ERA
    year = (day - day / 1460 + day / 36_524 - day / (_DAYS_AN_ERA - 1)) / 365
    since_march = day - (year * 365 + year / 4 - year / 100)
    return (since_march * 5 + 2) / 153 + 2
