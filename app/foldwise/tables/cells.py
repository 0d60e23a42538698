"""From a column's raw cells to its values: the one way, for uploads and predictions alike."""

import re
from datetime import datetime
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from foldwise.errors import InvalidInput, quoted
from foldwise.tables import arrays
from foldwise.tables.arrays import BOOLEAN, DOUBLE, TEXT, TIME
from foldwise.tables.columns import ARROW_TYPES, Column
from foldwise.tables.dates import DAY, MINUTE, parse_dates
from foldwise.tables.gaps import blanked
from foldwise.tables.kinds import Kind, Parsed
from foldwise.tables.numbers import EXACT_BELOW, parse_numbers, sure_mark
from foldwise.tables.shapes import ZERO, text_bytes, with_ascii_digits
from foldwise.tables.sparse import SPARSE, checked
from foldwise.tables.words import TRUTH, word_kinds

# A cast that fails costs ten times one that works, so a few cells are looked at first.
_GLANCE = 8
_WHOLE = re.compile(r"-?[0-9]{1,15}")
_ISO_DATE = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}([T ][0-9:.]+)?")
_FIRST_TICK, _LAST_TICK = np.array([datetime.min, datetime.max], "M8[us]").astype(np.int64)
_TYPED_KINDS = {DOUBLE: Kind.NUMBER, BOOLEAN: Kind.BOOLEAN, TIME: Kind.DATE, SPARSE: Kind.SPARSE}


class Seen(NamedTuple):
    """How many cells are of one kind, and the first of them."""

    cells: int
    row: int = 0
    text: str = ""

    @property
    def shown(self) -> str:
        return f"row {self.row} ({quoted([self.text])})"


Census = dict[Kind, Seen]


def examine_as(raw: pa.Array, column: Column) -> Typed | Spelled:
    """Make cells of any type ready to be read as this column's were."""
    raw = blanked(raw, column.missing)
    if column.holds_labels:
        return Typed(raw, arrays.without_empties(arrays.tidied(arrays.as_text(raw))), Kind.WORD)
    cells = examine(raw)
    return Spelled(cells.raw) if isinstance(cells, Typed) and not cells.suits(column) else cells


def examine(raw: pa.Array) -> Typed | Spelled:
    if raw.type == TEXT:
        return _cast(arrays.without_empties(raw)) or Spelled(raw)
    if raw.type == DOUBLE and not np.isfinite(numbers := arrays.doubles(raw)).all():
        if np.isinf(raw.to_numpy(zero_copy_only=False)).any():
            return Spelled(raw)
        raw = arrays.masked(raw, np.isfinite(numbers))
    if raw.type == TIME and not _on_the_calendar(raw):
        return Spelled(raw)
    return Typed(raw, raw, _TYPED_KINDS[raw.type])


class Typed(NamedTuple):
    """Cells of one kind, which the format or a plain cast has typed."""

    raw: pa.Array
    values: pa.Array
    kind: Kind

    def census(self) -> Census:
        filled = len(self.values) - self.values.null_count
        return {self.kind: Seen(filled)} if filled else {}

    def suits(self, column: Column) -> bool:
        # The cast took any 1.234 for a fraction, which this column would not.
        miscast = self.kind == Kind.POINT and column.decimal == "comma"
        return self.values.type == ARROW_TYPES[column.type] and not miscast

    def read(self, column: Column, first_row: int) -> pa.Array:
        if not self.suits(column):
            return Spelled(self.raw).read(column, first_row)
        if self.kind == Kind.SPARSE:
            return checked(self.values, column.name, first_row)
        return self.values if column.holds_labels else _finished(self.values, column)


class Spelled:
    """Cells as text. Each distinct spelling is parsed once."""

    def __init__(self, raw: pa.Array) -> None:
        self.raw = arrays.as_text(raw)
        encoded = (self.raw.fill_null("") if self.raw.null_count else self.raw).dictionary_encode()
        self.spellings = arrays.tidied(encoded.dictionary)
        self._as_written = encoded.dictionary
        self._places = encoded.indices.to_numpy()
        self.counts = np.bincount(self._places, minlength=len(self.spellings))
        self._words = word_kinds(self.spellings)
        self._parsed: dict[str, Parsed] = {}

    def census(self) -> Census:
        kinds = self._words
        for as_type in ("number", "datetime"):
            if not kinds.all() and self._has_digits():
                kinds = np.where(kinds, kinds, self._parse(as_type).kinds)
        kinds = np.where(kinds == Kind.DATE_IF_ASKED, Kind.WORD, kinds)
        totals = np.bincount(kinds, self.counts)
        return {
            Kind(kind): self._first(kinds == kind)._replace(cells=int(totals[kind]))
            for kind in np.flatnonzero(totals).tolist()
            if kind != Kind.EMPTY
        }

    def read(self, column: Column, first_row: int) -> pa.Array:
        if column.holds_labels:
            return self.respelled({})
        if column.type == "boolean":
            truths = [TRUTH.get(cell.lower()) for cell in self.spellings.to_pylist()]
            values, fits = np.array(truths, bool), np.array([t is not None for t in truths], bool)
            kinds = self._words
        elif column.type == "sparse":  # Only a gap can be spelt, and it holds no value.
            kinds, fits = self._words, np.zeros(len(self._words), bool)
        else:
            kinds = (parsed := self._parse(column.type)).kinds
            usual, other = _readings(column)
            values = np.where(other[kinds], parsed.others, parsed.values)
            if column.type == "datetime" and column.format == 1:  # Its calendar is UTC's.
                values -= parsed.zones.astype(np.int64) * MINUTE
            fits = (usual | other)[kinds]
        gaps = (self._words == Kind.EMPTY) | (self._words == Kind.GAP_WORD)
        if (wrong := ~(fits | gaps)).any():
            cell, kind = self._first(wrong), Kind(kinds[wrong.argmax()])
            raise misfit(column, kind, cell._replace(row=cell.row + first_row))
        if column.type == "sparse":
            return checked(pa.nulls(len(self.raw), SPARSE), column.name, first_row)
        distinct = pa.array(values, ARROW_TYPES[column.type], mask=gaps)
        return _finished(distinct, column).take(self._places)

    @property
    def units(self) -> dict[str, str]:
        """Map each currency or percent sign among the numbers, or none, to a cell that has it."""
        return self._parsed["number"].units if "number" in self._parsed else {}

    @property
    def zones(self) -> set[int]:
        """The offsets from UTC among the times, in minutes."""
        if (parsed := self._parsed.get("datetime")) is None or not parsed.zones.any():
            return set()
        return set(np.unique(parsed.zones[parsed.kinds >= Kind.DATE]).tolist())

    def respelled(self, usual: dict[str, str]) -> pa.Array:
        """Return the cells as labels, with some spellings replaced."""
        labels = self.spellings
        if usual:
            labels = pa.array([usual.get(cell, cell) for cell in labels.to_pylist()], TEXT)
        same = labels.equals(self._as_written)
        return arrays.without_empties(self.raw if same else labels.take(self._places))

    @cached_property
    def _numerals(self) -> pa.Array:
        return with_ascii_digits(self.spellings)

    def _has_digits(self) -> bool:
        return bool((text_bytes(self._numerals)[0] - np.uint8(ZERO) < 10).any())

    def _parse(self, as_type: str) -> Parsed:
        if as_type not in self._parsed:
            parse = parse_numbers if as_type == "number" else parse_dates
            self._parsed[as_type] = parse(self._numerals)
        return self._parsed[as_type]

    def _first(self, chosen: NDArray[np.bool_]) -> Seen:
        """Spellings stand in order of appearance, so the first chosen one is the earliest."""
        place = int(chosen.argmax())
        return Seen(1, int((self._places == place).argmax()), self.spellings[place].as_py())


def misfit(column: Column, kind: Kind, cell: Seen) -> InvalidInput:
    """Say why a cell cannot be read as one of this column's."""
    name, where = quoted([column.name]), f"row {cell.row} has {quoted([cell.text])}"
    if kind in (Kind.UNSURE_POINT, Kind.UNSURE_COMMA):
        return InvalidInput(
            "ambiguous_number",
            f"In column {name}, {where}, where the mark may be a decimal mark or stand between "
            "thousands. Name the decimal mark with decimal=point or decimal=comma.",
        )
    if kind == Kind.UNSURE_ORDER:
        return InvalidInput(
            "ambiguous_date",
            f"In column {name}, {where}, which may have the day or the month first. Say which "
            "with day_first=true or day_first=false, or write dates as 2024-12-31.",
        )
    if kind in (Kind.DAY_FIRST, Kind.MONTH_FIRST):
        return InvalidInput(
            "invalid_cell",
            f"Column {name} has dates with the {'day' if column.day_first else 'month'} first, "
            f"but {where}. Fix the cell, or set day_first={str(not column.day_first).lower()}.",
        )
    holds = {"number": "finite numbers", "datetime": "dates", "boolean": "true and false"}
    holds["sparse"] = 'objects such as {"3": 0.5}'
    held = "times of day" if column.clock else holds[column.type]
    return InvalidInput(
        "invalid_cell",
        f"Column {name} holds {held}, but {where}. Fix or empty the cell, list it in missing= if "
        f"it is a gap, or upload the training table with types={column.name:.80}:category.",
    )


def _finished(values: pa.Array, column: Column) -> pa.Array:
    if column.clock:  # Of a whole date, it takes the time.
        times = arrays.doubles(values).view(np.int64) % DAY
        values = pa.array(times, TIME, mask=values.is_null().to_numpy(zero_copy_only=False))
    return blanked(values, column.missing)


def _readings(column: Column) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """Return, for each kind, whether the column takes its first reading, and its other one."""
    usual, other = np.zeros((2, len(Kind)), bool)
    if column.type == "datetime":
        usual[[Kind.DATE, Kind.CLOCK, Kind.DATE_IF_ASKED]] = True, column.clock, column.periods
        usual[Kind.DAY_FIRST] = column.day_first is not False
        other[Kind.MONTH_FIRST] = column.day_first is not True
        usual[Kind.UNSURE_ORDER] = column.day_first is True
        other[Kind.UNSURE_ORDER] = column.day_first is False
        return usual, other
    usual[[Kind.NUMBER, Kind.CODE]] = usual[Kind.POINT : Kind.UNSURE_POINT] = True
    if column.decimal == "point":
        usual[Kind.UNSURE_POINT], usual[Kind.UNSURE_COMMA] = True, column.grouped
    else:
        other[Kind.UNSURE_COMMA], other[Kind.UNSURE_POINT] = True, column.grouped
    return usual, other


def _cast(text: pa.Array) -> Typed | None:
    """Read bare numbers and ISO dates at Arrow's speed, where no rule of ours could differ."""
    first = [cell for cell in text[:_GLANCE].to_pylist() if cell]
    try:
        if all(map(_WHOLE.fullmatch, first)):
            if _only_whole(text):
                return _finite(text, Kind.NUMBER)
        elif all(map(_ISO_DATE.fullmatch, first)):
            if _on_the_calendar(times := text.cast(TIME)):
                return Typed(text, times, Kind.DATE)
        elif "point" in map(sure_mark, first):
            return _finite(text, Kind.POINT)
    except pa.ArrowInvalid:
        pass
    return None


def _finite(text: pa.Array, kind: Kind) -> Typed | None:
    values = text.cast(DOUBLE)
    largest = np.abs(arrays.doubles(values)).max(initial=0)
    return Typed(text, values, kind) if largest < EXACT_BELOW else None


def _on_the_calendar(times: pa.Array) -> bool:
    """Databases write year 0, or the largest time there is, where they mean "never"."""
    ticks = arrays.doubles(times).view(np.int64)
    return bool(ticks.min(initial=0) >= _FIRST_TICK and ticks.max(initial=0) <= _LAST_TICK)


def _only_whole(text: pa.Array) -> bool:
    """Whether no cell has a decimal point or a leading zero."""
    data, offsets = text_bytes(text)
    if not len(data):
        return True
    padded = (data.take(offsets[:-1], mode="clip") == ZERO) & (offsets[1:] - offsets[:-1] > 1)
    return not (padded.any() or (data == ord(".")).any())
