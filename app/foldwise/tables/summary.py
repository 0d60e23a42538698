"""Each stored column's gaps, and its range or commonest levels."""

import heapq
import math

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from foldwise.tables.arrays import doubles
from foldwise.tables.columns import ColumnType
from foldwise.tables.description import ColumnSummary, Level
from foldwise.tables.levels import Settled
from foldwise.tables.sparse import rows_of

_COMMONEST, _LONGEST_LEVEL = 5, 200


class Summary:
    __slots__ = ("_high", "_last_index", "_low", "_missing", "_rows", "_true", "_values")

    def __init__(self) -> None:
        self._rows = self._missing = self._true = self._values = self._last_index = 0
        self._low, self._high = math.inf, -math.inf

    def add(self, values: pa.Array, kind: ColumnType) -> None:
        self._rows += len(values)
        self._missing += values.null_count
        if values.null_count == len(values):
            return
        if kind == "boolean":
            self._true += values.true_count
        elif kind == "sparse":
            _, indices, present = rows_of(values)
            self._values += len(present)
            self._last_index = int(indices.max(initial=self._last_index))
            self._widen(float(present.min(initial=0)), float(present.max(initial=0)))
        elif kind == "number" and not values.null_count:
            numbers = doubles(values)
            self._widen(float(numbers.min()), float(numbers.max()))
        elif kind in ("number", "datetime"):
            extent = pc.min_max(values if kind == "number" else values.view(pa.int64()))
            self._widen(extent["min"].as_py(), extent["max"].as_py())

    def describe(self, settled: Settled) -> ColumnSummary:
        column = settled.column
        told = ColumnSummary(name=column.name, type=column.type, missing=self._missing)
        if self._low <= self._high:
            shown = _clock if column.clock else _date if column.type == "datetime" else float
            told["min"], told["max"] = shown(self._low), shown(self._high)
        if column.missing:
            told["missing_values"] = list(column.missing)
        if column.decimal != "point":
            told["decimal"] = column.decimal
        if column.day_first is not None:
            told["day_first"] = column.day_first
        if column.type == "sparse":
            told["values"] = self._values
            told["first_index"], told["last_index"] = column.first_index, self._last_index
        if column.type == "boolean":
            false = self._rows - self._missing - self._true
            counts = [Level(value=True, count=self._true), Level(value=False, count=false)]
            told["commonest"] = sorted(counts, key=lambda level: -level["count"])
        if levels := settled.levels:
            commonest = heapq.nsmallest(_COMMONEST, levels, lambda level: (-levels[level], level))
            told["levels"] = len(levels)
            told["commonest"] = [
                Level(value=v[:_LONGEST_LEVEL], count=levels[v]) for v in commonest
            ]
        return told

    def _widen(self, low: float, high: float) -> None:
        self._low, self._high = min(self._low, low), max(self._high, high)


def _date(microseconds: float) -> str:
    text = str(np.datetime64(int(microseconds), "us"))
    return text.removesuffix(".000000").removesuffix("T00:00:00")


def _clock(microseconds: float) -> str:
    return _date(microseconds).partition("T")[2] or "00:00:00"
