"""Settling each column's type, and how its cells are read, from all that has been seen of it."""

import re
from collections.abc import Sequence
from itertools import islice

from foldwise.errors import quoted
from foldwise.tables.cells import Census
from foldwise.tables.columns import Column, ColumnType
from foldwise.tables.conventions import Conventions
from foldwise.tables.formats.raw import RawTable, Request
from foldwise.tables.kinds import DATES, NUMBERS, Kind
from foldwise.tables.levels import Finding, Settled, are_counts, is_id, may_be_id, settle_labels
from foldwise.tables.tally import Tally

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
_MAYBE_YEAR_FIRST = re.compile(r"\d\d[-/.]\d\d[-/.][0-3]\d(?!\d)")


def settle(raw: RawTable, tallies: Sequence[Tally], request: Request) -> list[Settled]:
    types = [_majority(tally) for tally in tallies]
    numbers = (t.census for t, kind in zip(tallies, types, strict=True) if kind == "number")
    in_file: set[Kind] = set().union(*numbers)
    if raw.decimal:
        in_file.add(Kind.POINT if raw.decimal == "point" else Kind.COMMA)
    conventions, plan = Conventions(request, in_file), []
    for name, tally, majority in zip(raw.names, tallies, types, strict=True):
        asked = request.options.types.get(name)
        if (asked or majority) == "sparse":
            plan.append(Settled(Column(name, "sparse", first_index=raw.first_index)))
            continue
        if asked:
            plan.append(_of_type(name, tally, asked, conventions))
            continue
        settled = _guessed(name, tally, majority, conventions)
        plan.append(_unnamed(settled, tally, not plan) if name in request.unnamed else settled)
    return plan


def _majority(tally: Tally) -> ColumnType | None:
    """Return the type of at least half of the filled cells, if that is not words."""
    if len(tally.census) == 1 and Kind.NUMBER in tally.census:
        return "number"
    filled = max(_filled(tally.census), 1)
    return next((t for t, kinds in _FAMILIES.items() if 2 * tally.count(kinds) >= filled), None)


def _filled(census: Census) -> int:
    return sum(seen.cells for kind, seen in census.items() if kind != Kind.GAP_WORD)


def _guessed(
    name: str, tally: Tally, majority: ColumnType | None, conventions: Conventions
) -> Settled:
    if not (filled := _filled(tally.census)):
        return Settled(Column(name, "text"), (Finding("empty_column"),))
    if majority is None:
        return _as_words(name, tally)
    others = filled - tally.count(_FAMILIES[majority])
    if majority == "number" and _are_codes(tally.census):
        return _as_codes(name, tally)
    if others > max(1, _SLIPS * filled) or (others and majority == "boolean"):
        return _as_mixture(name, tally, majority)
    if majority == "number" and may_be_id(name) and is_id(name, tally):
        return Settled(Column(name, "text"), (Finding("text_column"),))
    return _of_type(name, tally, majority, conventions)


def _of_type(name: str, tally: Tally, kind: ColumnType, conventions: Conventions) -> Settled:
    """A cell that does not fit is reported when it is read."""
    if kind == "number":
        return Settled(conventions.number(name, tally.census), _mixed_units(tally.units))
    if kind == "datetime":
        return Settled(conventions.datetime(name, tally.census), _short_years(tally.census))
    return Settled(Column(name, kind)) if kind == "boolean" else settle_labels(name, tally, kind)


def _mixed_units(units: dict[str, str]) -> tuple[Finding, ...]:
    """A bare 5 beside $5 is dollars too, but 0.5 beside 12% may well be 50%."""
    cells = [cell for unit, cell in units.items() if unit or "%" in units]
    return (Finding("mixed_units", quoted(cells, 3)),) if len(cells) > 1 else ()


def _short_years(census: Census) -> tuple[Finding, ...]:
    first = census.get(Kind.DAY_FIRST)
    doubtful = first and _MAYBE_YEAR_FIRST.match(first.text)
    return (Finding("short_years", first.shown),) if first and doubtful else ()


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


def _unnamed(settled: Settled, tally: Tally, first: bool) -> Settled:
    column = settled.column
    if not tally.census:
        return Settled(column, kept=False)
    whole = column.type == "number" and are_counts(tally.levels())
    if first and (whole or column.type == "text"):
        return Settled(column, (Finding("index_column"),), kept=False)
    return settled.noting("unnamed_column")
