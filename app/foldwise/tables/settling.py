"""Settling each column's type, and how its cells are read, from all that has been seen of it."""

import re
from collections.abc import Sequence
from itertools import islice, takewhile

from msgspec.structs import replace

from foldwise.errors import quoted
from foldwise.tables.cells import Census
from foldwise.tables.columns import FORMAT, Column, ColumnType, ungrouped
from foldwise.tables.conventions import Conventions
from foldwise.tables.formats.raw import RawTable, Request
from foldwise.tables.kinds import DATES, NUMBERS, Kind
from foldwise.tables.levels import (
    Finding,
    Settled,
    are_counts,
    is_id,
    may_be_code,
    may_be_id,
    settle_labels,
)
from foldwise.tables.tally import Tally
from foldwise.tables.words import word_kind

_FAMILIES: dict[ColumnType, frozenset[Kind]] = {
    "number": NUMBERS,
    "datetime": DATES,
    "boolean": frozenset({Kind.BOOLEAN}),
    "sparse": frozenset({Kind.SPARSE}),
}
_WHOLE = frozenset({Kind.NUMBER, Kind.CODE})
# With a smaller share of other cells, those are slips; with a larger, the column is a mixture.
_SLIPS = 0.1
_MEASURE = re.compile(r"[-+]?[0-9][0-9.,]{0,20}(?P<unit> [^\s\d]\S{0,10}|(?!th)[a-z°µ]{1,3}[23]?)")
_MOST_SHIFTS = 24
_MAYBE_DAY_LAST = re.compile(r"[A-Za-z.]+-([0-2]\d|3[01])")
_MAYBE_YEAR_FIRST = re.compile(r"\d\d[-/.]\d\d[-/.][0-3]\d(?!\d)")


def settle(raw: RawTable, tallies: Sequence[Tally], request: Request) -> list[Settled]:
    types = [_majority(tally) for tally in tallies]
    numbers = (t.census for t, kind in zip(tallies, types, strict=True) if kind == "number")
    in_file: set[Kind] = set().union(*numbers)
    if raw.decimal:
        in_file.add(Kind.POINT if raw.decimal == "point" else Kind.COMMA)
    conventions, plan = Conventions(request, in_file), list[Settled]()
    missing = request.options.missing or ()
    for name, tally, majority in zip(raw.names, tallies, types, strict=True):
        asked = request.options.types.get(name)
        if (asked or majority) == "sparse":
            settled = Settled(Column(name, "sparse", first_index=raw.first_index))
        elif asked:
            settled = _of_type(name, tally, asked, conventions)
        elif majority == "number" and (coded := _coded(name, tally, name in raw.categories)):
            settled = coded
        else:
            settled = _guessed(name, tally, majority, conventions)
        if name in request.unnamed and not asked:
            settled = _unnamed(settled, tally, plan)
        column = replace(
            settled.column, missing=missing, periods=asked == "datetime", format=FORMAT
        )
        plan.append(settled._replace(column=column))
    return plan


def counted(raw: RawTable, request: Request) -> set[int]:
    """Return the columns whose spellings decide their type, even if they are all numbers."""
    leading = set(takewhile(request.unnamed.__contains__, raw.names[:2]))
    return {
        place
        for place, name in enumerate(raw.names)
        if request.options.types.get(name) in ("category", "text")
        or may_be_id(name)
        or may_be_code(name)
        or name in raw.categories
        or name in leading
    }


def _majority(tally: Tally) -> ColumnType | None:
    """Return the type of at least half of the filled cells, if that is not words."""
    if len(tally.census) == 1 and Kind.NUMBER in tally.census:
        return "number"
    if _are_months(tally):
        return None
    filled = max(_filled(tally.census), 1)
    return next((t for t, kinds in _FAMILIES.items() if 2 * tally.count(kinds) >= filled), None)


def _are_months(tally: Tally) -> bool:
    """10.2024 is a month if all the cells are like it, and no measure would be written so."""
    if tally.census.keys() - {Kind.GAP_WORD} != {Kind.POINT_OR_MONTH}:
        return False
    cells = [cell for cell in tally.levels() if cell[0].isdigit()]
    starts = {cell.partition(".")[0] for cell in cells}
    padded = any(start.startswith("0") for start in starts)
    return padded or (len(starts) > 2 and not all(cell.endswith("0") for cell in cells))


def _coded(name: str, tally: Tally, declared: bool) -> Settled | None:
    """Numbers are labels if the file says so, or if their name does and they repeat."""
    if declared and Kind.WORD in tally.census:
        return settle_labels(name, tally, None)
    if Kind.CODE in tally.census or not (declared or may_be_code(name)):
        return None
    levels = {cell: n for cell, n in tally.levels().items() if word_kind(cell) != Kind.GAP_WORD}
    codes = [level if declared else ungrouped(level) for level in levels]
    if not (codes and are_counts(code.removeprefix("-") for code in codes)):
        return None
    if declared:
        return settle_labels(name, tally, None)
    # A bare "code" may be a score, unless its values have one length or repeat often.
    doubtful = name.lower() == "code" and len(set(map(len, codes))) > 1
    # Two values train the same either way.
    if not 2 < len(codes) <= sum(levels.values()) / (10 if doubtful else 2):
        return None
    settled = settle_labels(name, tally, None).noting("named_as_codes")
    return settled._replace(column=replace(settled.column, grouped=True))


def _filled(census: Census) -> int:
    return sum(seen.cells for kind, seen in census.items() if kind != Kind.GAP_WORD)


def _guessed(
    name: str, tally: Tally, majority: ColumnType | None, conventions: Conventions
) -> Settled:
    if not (filled := _filled(tally.census)):
        return Settled(Column(name, "text"), (Finding("empty_column"),))
    if majority is None:
        timed = _are_months(tally) or _are_times(tally)
        return _of_type(name, tally, "datetime", conventions) if timed else _as_words(name, tally)
    others = filled - tally.count(_FAMILIES[majority])
    if majority == "number" and _are_codes(tally.census):
        return _as_codes(name, tally)
    if others > max(1, _SLIPS * filled) or (others and majority == "boolean"):
        return _as_mixture(name, tally, majority)
    if majority == "number" and may_be_id(name) and is_id(name, tally):
        return Settled(Column(name, "text"), (Finding("text_column"),))
    return _of_type(name, tally, majority, conventions)


def _are_times(tally: Tally) -> bool:
    """Whether all are times of day, but not a few shifts, which are best learned as labels."""
    if tally.census.keys() - {Kind.GAP_WORD} != {Kind.CLOCK}:
        return False
    levels = tally.levels()
    return not 0 < len(levels) <= min(_MOST_SHIFTS, sum(levels.values()) / 2)


def _of_type(name: str, tally: Tally, kind: ColumnType, conventions: Conventions) -> Settled:
    """A cell that does not fit is reported when it is read."""
    if kind == "number":
        return Settled(conventions.number(name, tally.census), _mixed_units(tally.units))
    if kind == "datetime":
        findings = _short_years(tally.census) + _mixed_zones(tally.zones)
        return Settled(conventions.datetime(name, tally.census), findings)
    return Settled(Column(name, kind)) if kind == "boolean" else settle_labels(name, tally, kind)


def _mixed_units(units: dict[str, str]) -> tuple[Finding, ...]:
    """A bare 5 beside $5 is dollars too, but 0.5 beside 12% may well be 50%."""
    cells = [cell for unit, cell in units.items() if unit or "%" in units]
    return (Finding("mixed_units", quoted(cells, 3)),) if len(cells) > 1 else ()


def _short_years(census: Census) -> tuple[Finding, ...]:
    if (first := census.get(Kind.DATE)) and _MAYBE_DAY_LAST.fullmatch(first.text):
        return (Finding("month_and_year", first.shown),)
    first = census.get(Kind.DAY_FIRST)
    doubtful = first and _MAYBE_YEAR_FIRST.match(first.text)
    return (Finding("short_years", first.shown),) if first and doubtful else ()


def _mixed_zones(zones: frozenset[int]) -> tuple[Finding, ...]:
    """One place has two offsets, an hour apart."""
    spread = max(zones, default=0) - min(zones, default=0)
    return (Finding("mixed_zones", f"{spread / 60:g} hours apart"),) if spread > 60 else ()


def _are_codes(census: Census) -> bool:
    return Kind.CODE in census and census.keys() & NUMBERS <= _WHOLE


def _as_codes(name: str, tally: Tally) -> Settled:
    """Codes have one length. Where lengths differ, the zero may be a slip in a number."""
    settled = settle_labels(name, tally, None)
    if len({len(level) for level in settled.levels or () if level.isdecimal()}) < 2:
        return settled
    return settled.noting("numbers_as_codes", tally.census[Kind.CODE].shown)


def _as_mixture(name: str, tally: Tally, majority: ColumnType) -> Settled:
    settled = settle_labels(name, tally, None)
    fitting = _FAMILIES[majority] | {Kind.GAP_WORD}
    other = min((s for kind, s in tally.census.items() if kind not in fitting), key=lambda s: s.row)
    return settled.noting("mixed_column", f"mostly {majority}s, but {other.shown}")


def _as_words(name: str, tally: Tally) -> Settled:
    """Point out a column such as "12 kg", which its owner surely takes for numbers."""
    settled, first = settle_labels(name, tally, None), tally.census.get(Kind.WORD)
    if not (first and (measure := _MEASURE.fullmatch(first.text))):
        return settled
    measures = [_MEASURE.fullmatch(level) for level in islice(tally.levels(), 100)]
    if sum(bool(other and other["unit"] == measure["unit"]) for other in measures) < 3:
        return settled
    return settled.noting("units_in_cells", first.shown)


def _unnamed(settled: Settled, tally: Tally, before: list[Settled]) -> Settled:
    """A frame that was saved, read and saved again starts with two indexes."""
    column = settled.column
    if not tally.census:
        return Settled(column, kept=False)
    levels = tally.levels()
    whole = column.type == "number" and are_counts(levels)
    first = not before and (whole or column.type == "text")
    second = len(before) == 1 and not before[0].kept and whole and set(levels.values()) == {1}
    if first or second:
        return Settled(column, (Finding("index_column"),), kept=False)
    return settled.noting("unnamed_column")
