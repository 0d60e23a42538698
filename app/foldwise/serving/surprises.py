"""What new rows hold that training never saw: other levels, gaps, numbers far out of range."""

from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from foldwise.core.arrays import Indices, Mask, Matrix, Vector
from foldwise.core.compiler import compiled
from foldwise.errors import Notice, quoted
from foldwise.model.drift import Tally
from foldwise.terms.block import Block
from foldwise.terms.calendar import Cycle
from foldwise.terms.categories import UNSEEN, Category
from foldwise.terms.encoder import Encoder

# Half the training range again on each side: even with a dozen training rows, that is three
# standard deviations from the mean of a normal column.
_MARGIN = 0.5
_WARNINGS_NAMED = 5
_LEVELS_NAMED = 3


class Expectations:
    """What a model's training rows give reason to expect of each number."""

    def __init__(self, encoder: Encoder) -> None:
        self.encoder, self.schema = encoder, encoder.layout.schema
        margin = _MARGIN * (encoder.high - encoder.low)
        self._low, self._high = encoder.low - margin, encoder.high + margin
        self.firsts = self.schema.first_numbers()
        flagged = {number.column for number in self.schema.numbers if number.flags_gaps}
        gappy = [number.column in flagged for number in self.schema.numbers]
        self._complete = ~np.array(gappy, bool)

    def unexpected(self, block: Block) -> Mask | None:
        """Return shape (numbers, rows), or None if all is as expected."""
        found, cells = _unexpected(block.numbers, self._low, self._high, self._complete)
        return cells if found else None


@compiled
def _unexpected(numbers: Matrix, low: Vector, high: Vector, complete: Mask) -> tuple[bool, Mask]:
    cells, found = np.empty(numbers.shape, np.bool_), False
    for j in range(len(numbers)):
        values, own, least, most, no_gaps = numbers[j], cells[j], low[j], high[j], complete[j]
        for row in range(len(values)):
            value = values[row]
            own[row] = (value < least) | (value > most) | (no_gaps & (value != value))
            found |= own[row]
    return found, cells


@dataclass
class _Sighting:
    subject: str
    remark: str
    first_row: int
    rows: int = 0
    levels: dict[str, None] = field(default_factory=dict)

    def message(self) -> str:
        where = f"row {self.first_row:,}"
        if self.rows > 1:
            where = f"{self.rows:,} rows, first in {where}"
        levels = f": {quoted(list(self.levels)[:_LEVELS_NAMED])}" if self.levels else ""
        more = " and others" * (len(self.levels) > _LEVELS_NAMED)
        return f"{self.subject} in {where}{levels}{more}. {self.remark}"


class Surprises:
    """Those of one request, gathered block by block."""

    def __init__(self, expectations: Expectations) -> None:
        self.set_aside: list[Notice] = []  # The reader says here what it left out of a file.
        self.tally: Tally | None = None  # given where the rows are to be checked for drift
        self._expectations = expectations
        self._sightings: dict[tuple[str, str], _Sighting] = {}

    def look(self, block: Block, first_row: int, cells: pa.Table | None = None) -> None:
        """`cells` are the block's rows as they were read, if they may hold unseen levels."""
        schema = self._expectations.schema
        if (unexpected := self._expectations.unexpected(block)) is not None:
            for j in np.flatnonzero(unexpected.any(axis=1)).tolist():
                if self._expectations.firsts[schema.numbers[j].column] == j:
                    self._number(j, block.numbers[j], unexpected[j], first_row)
        if cells is not None:
            self._blank_rows(cells, first_row)
            for category, codes in zip(schema.categories, block.codes, strict=True):
                if not (rows := np.flatnonzero(codes == UNSEEN)).size:
                    continue
                if isinstance(category, Cycle):
                    self._cycle(category, cells, rows, first_row)
                else:
                    self._levels(category, cells, rows, first_row)

    def overflowed(self, rows: Indices, first_row: int) -> None:
        remark = "The values there are too large to compute with, so the prediction is null."
        self._sight(("no_prediction", ""), "Nothing finite results", remark, rows + first_row)

    def notices(self) -> list[Notice]:
        whole = self.set_aside + _drift(self.tally) if self.tally else self.set_aside
        if not self._sightings:
            return whole
        # Those on whole rows name no column. They come first, and so are never left out.
        ranked = sorted(self._sightings.items(), key=lambda item: bool(item[0][1]))
        named, others = ranked[:_WARNINGS_NAMED], ranked[_WARNINGS_NAMED:]
        notices = [Notice(code=code, message=sighting.message()) for (code, _), sighting in named]
        if others:
            names = quoted(list(dict.fromkeys(name for (_, name), _ in others)), _WARNINGS_NAMED)
            message = f"{len(others):,} more such warning(s) were left out, on {names}."
            notices.append(Notice(code="more_warnings", message=message))
        return whole + notices

    def _blank_rows(self, cells: pa.Table, first_row: int) -> None:
        """The reader keeps these, so that answers line up with a sheet's rows."""
        columns = [cells.column(column.name) for column in self._expectations.schema.columns]
        if len(columns) > 1 and all(column.null_count for column in columns):
            blank = np.all([column.is_null().to_numpy() for column in columns], axis=0)
            if (rows := np.flatnonzero(blank)).size:
                remark = "Remove such rows, or ignore their predictions."
                self._sight(("empty_row", ""), "Every feature is empty", remark, rows + first_row)

    def _number(self, j: int, values: Vector, unexpected: Mask, first_row: int) -> None:
        encoder, schema = self._expectations.encoder, self._expectations.schema
        column, gaps = schema.columns[schema.numbers[j].column], np.isnan(values)
        show = schema.numbers[j].show
        name = f"Column {quoted([column.name])}"
        if (rows := np.flatnonzero(unexpected & gaps)).size:
            remark = "It never was in training, so the model takes it to be average."
            self._sight(("unseen_gap", column.name), f"{name} is empty", remark, rows + first_row)
        if (rows := np.flatnonzero(unexpected & ~gaps)).size:
            subject = f"{name} is far outside its training range"
            remark = (
                f"That row has {show(values[rows[0]])}, and training had {show(encoder.low[j])} "
                f"to {show(encoder.high[j])}. Check the unit: the model is untested out there."
            )
            self._sight(("out_of_range", column.name), subject, remark, rows + first_row)

    def _levels(self, category: Category, cells: pa.Table, rows: Indices, first_row: int) -> None:
        subject = f"Column {quoted([category.name])} has a level that training never saw"
        remark = "Check the spelling: the model knows nothing of such a level's effect."
        sighting = self._sight(("unseen_level", category.name), subject, remark, rows + first_row)
        if len(sighting.levels) <= _LEVELS_NAMED:
            name = self._expectations.schema.columns[category.column].name
            for level in cells.column(name).take(rows).unique()[: _LEVELS_NAMED + 1].to_pylist():
                sighting.levels["(missing)" if level is None else f"{level!s:.40}"] = None

    def _cycle(self, cycle: Cycle, cells: pa.Table, rows: Indices, first_row: int) -> None:
        column, part = self._expectations.schema.columns[cycle.column], cycle.calendar
        levels = cycle.read(cells.column(column.name).take(rows), column)
        # A gap has its own warning.
        if not (rows := rows[levels.is_valid().to_numpy()]).size:
            return
        article = "an" if part == "hour" else "a"
        subject = f"Column {quoted([column.name])} has {article} {part} that training never saw"
        remark = f"The model knows nothing of that {part}'s effect: train on rows that cover it."
        sighting = self._sight(("unseen_level", cycle.name), subject, remark, rows + first_row)
        sighting.levels |= dict.fromkeys(map(cycle.show, levels.drop_null().unique().to_pylist()))

    def _sight(self, key: tuple[str, str], subject: str, remark: str, rows: Indices) -> _Sighting:
        """`key` is the warning's code and its column."""
        sighting = self._sightings.setdefault(key, _Sighting(subject, remark, int(rows[0])))
        sighting.rows += len(rows)
        return sighting


def _drift(tally: Tally) -> list[Notice]:
    drift = tally.drift()
    names = [column["name"] for column in drift["columns"] if column["drifted"]]
    moved = [f"column {quoted(names, _WARNINGS_NAMED)}"] if names else []
    moved += ["the predictions"] * drift["predictions"]["drifted"]
    message = (
        f"These {tally.rows:,} rows differ from the training rows in {' and in '.join(moved)}. "
        "Check how they were made; POST /models/{model}/drift gives each column's distance."
    )
    return [Notice(code="drift", message=message)] if moved else []
