"""What new rows hold that training never saw: other levels, gaps, numbers far out of range."""

from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from foldwise.errors import Notice, quoted
from foldwise.features.design import Block
from foldwise.features.encoder import Encoder
from foldwise.features.schema import UNSEEN, Category
from foldwise.solvers.arrays import Indices, Mask, Vector

# Half the training range again on each side: even with a dozen training rows, that is three
# standard deviations from the mean of a normal column.
_MARGIN = 0.5
# With these, all the warnings fit in a header of the size that proxies allow.
_COLUMNS_NAMED = 5
_LEVELS_NAMED = 3


class Expectations:
    """What a model's training rows give reason to expect of each number."""

    def __init__(self, encoder: Encoder) -> None:
        self.encoder, self.schema = encoder, encoder.layout.schema
        margin = _MARGIN * (encoder.high - encoder.low)
        self._low, self._high = (encoder.low - margin)[:, None], (encoder.high + margin)[:, None]
        gappy = [number.flags_gaps for number in self.schema.numbers]
        self._complete = ~np.array(gappy, bool)[:, None]

    def unexpected(self, block: Block) -> Mask:
        numbers = block.numbers
        unexpected: Mask = (numbers < self._low) | (numbers > self._high)
        unexpected |= np.isnan(numbers) & self._complete
        return unexpected


@dataclass
class _Sighting:
    first_row: int
    remark: str
    rows: int = 0
    levels: dict[str, None] = field(default_factory=dict)


class Surprises:
    """Those of one request, gathered block by block."""

    def __init__(self, expectations: Expectations) -> None:
        self._expectations = expectations
        self._sightings: dict[tuple[str, str], _Sighting] = {}
        self._unnamed: set[tuple[str, str]] = set()

    def look(self, block: Block, first_row: int, cells: pa.Table | None = None) -> None:
        """`cells` are the block's rows as they were read, if they may hold unseen levels."""
        schema = self._expectations.schema
        if np.count_nonzero(unexpected := self._expectations.unexpected(block)):
            for j in np.flatnonzero(unexpected.any(axis=1)).tolist():
                if schema.numbers[j].transform is None:
                    self._number(j, block.numbers[j], unexpected[j], first_row)
        if cells is not None:
            for category, codes in zip(schema.categories, block.codes, strict=True):
                if (rows := np.flatnonzero(codes == UNSEEN)).size:
                    self._levels(category, cells, rows, first_row)

    def overflowed(self, rows: Indices, first_row: int) -> None:
        remark = "Their values are too large to compute with, so the prediction is null."
        self._sight("no_prediction", "No finite prediction exists", remark, rows, first_row)

    def notices(self) -> list[Notice]:
        notices = [
            Notice(code=code, message=_message(subject, sighting))
            for (code, subject), sighting in self._sightings.items()
        ]
        if self._unnamed:
            codes = ", ".join(sorted({code for code, _ in self._unnamed}))
            message = f"{len(self._unnamed):,} more warnings of these kinds are left out: {codes}."
            notices.append(Notice(code="more_warnings", message=message))
        return notices

    def _number(self, j: int, values: Vector, unexpected: Mask, first_row: int) -> None:
        encoder, schema = self._expectations.encoder, self._expectations.schema
        column, gaps = schema.columns[schema.numbers[j].column], np.isnan(values)
        show = _day if column.type == "datetime" else "{:g}".format
        name = f"Column {quoted([column.name])}"
        if (rows := np.flatnonzero(unexpected & gaps)).size:
            remark = f"It never was in training, whose mean of {show(encoder.fill[j])} stands in."
            self._sight("unseen_gap", f"{name} is empty", remark, rows, first_row)
        if (rows := np.flatnonzero(unexpected & ~gaps)).size:
            remark = (
                f"That row has {show(values[rows[0]])}, where training had {show(encoder.low[j])} "
                f"to {show(encoder.high[j])}. Check the unit; nothing validates such predictions."
            )
            self._sight("out_of_range", f"{name} is far out of range", remark, rows, first_row)

    def _levels(self, category: Category, cells: pa.Table, rows: Indices, first_row: int) -> None:
        subject = f"Column {quoted([category.name])} has a level that training never saw"
        remark = "All that column's terms are 0 there."
        sighting = self._sight("unseen_level", subject, remark, rows, first_row)
        if sighting and len(sighting.levels) < _LEVELS_NAMED:
            name = self._expectations.schema.columns[category.column].name
            for level in cells.column(name).take(rows).unique()[:_LEVELS_NAMED].to_pylist():
                sighting.levels["(missing)" if level is None else f"{level!s:.40}"] = None

    def _sight(
        self, code: str, subject: str, remark: str, rows: Indices, first_row: int
    ) -> _Sighting | None:
        key = code, subject
        if key not in self._sightings:
            if len(self._sightings) >= _COLUMNS_NAMED:
                self._unnamed.add(key)
                return None
            self._sightings[key] = _Sighting(first_row + int(rows[0]), remark)
        self._sightings[key].rows += len(rows)
        return self._sightings[key]


def _message(subject: str, sighting: _Sighting) -> str:
    where = f"row {sighting.first_row:,}"
    if sighting.rows > 1:
        where = f"{sighting.rows:,} rows, first in {where}"
    levels = f", such as {quoted(list(sighting.levels)[:_LEVELS_NAMED])}" if sighting.levels else ""
    return f"{subject} in {where}{levels}. {sighting.remark}"


def _day(days: float) -> str:
    return str(np.datetime64(int(days // 1), "D"))
