"""Datetimes on the short way from a request to a block: those that are spelt as ISO 8601 has it."""

import re
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Any

import numpy as np

from foldwise.core.arrays import Indices, Matrix
from foldwise.tables import Column
from foldwise.terms.calendar import Cycle, Moment
from foldwise.terms.categories import UNSEEN, Coder
from foldwise.terms.schema import Schema

_ISO = re.compile(
    r"\d{4}-\d\d-\d\d([T ]([01]\d|2[0-3]):\d\d(:\d\d(\.\d{1,6})?)?(?P<zone>Z|[-+]\d\d:\d\d)?)?",
    re.ASCII,
)
_EPOCH, _TICK = datetime(1970, 1, 1), timedelta(microseconds=1)


class NotPlain(Exception):
    """The table must go to the reader."""


class PlainDates:
    def __init__(self, schema: Schema, coders: Sequence[Coder]) -> None:
        self._columns = schema.columns
        self.moments = {j: own for j, own in enumerate(schema.numbers) if isinstance(own, Moment)}
        rows = {own.column: j for j, own in self.moments.items()}
        self._cycles = [
            (place, own, rows[own.column], np.array([coders[place].code(v) for v in own.turn]))
            for place, own in enumerate(schema.categories)
            if isinstance(own, Cycle)
        ]

    def to_ticks(self, number: int, cells: list[Any]) -> list[float | None]:
        """Read the cells of one of `moments`."""
        column = self._columns[self.moments[number].column]
        return [None if cell is None else _ticks(cell, column) for cell in cells]

    def finish(self, numbers: Matrix, codes: Indices) -> None:
        """Write the cycles' codes, and then the numbers over their ticks."""
        for place, cycle, row, known in self._cycles:
            codes[place] = known[cycle.places(numbers[row])]
        if UNSEEN in codes:  # The warning needs the cells.
            raise NotPlain
        for row, moment in self.moments.items():
            numbers[row] = moment.of(numbers[row])


def _ticks(cell: object, column: Column) -> float:
    text = f"1970-01-01T{cell}" if column.clock else cell
    if not (isinstance(text, str) and (found := _ISO.fullmatch(text))) or column.missing:
        raise NotPlain
    if found["zone"] and column.format == 1:
        raise NotPlain
    try:
        return (datetime.fromisoformat(text.removesuffix(found["zone"] or "")) - _EPOCH) / _TICK
    except ValueError:
        raise NotPlain from None
