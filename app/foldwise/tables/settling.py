"""Settling each column's type, and how its cells are read, from all that has been seen of it."""

import re
from collections.abc import Sequence
from itertools import islice

from foldwise.errors import InvalidInput, quoted
from foldwise.tables.cells import Census, Seen, misfit
from foldwise.tables.columns import Column, ColumnType, Mark
from foldwise.tables.formats.raw import RawTable, Request
from foldwise.tables.kinds import DATES, NUMBERS, Kind
from foldwise.tables.levels import Finding, Settled, are_counts, is_id, may_be_id, settle_labels
from foldwise.tables.tally import Tally

_FAMILIES: dict[ColumnType, frozenset[Kind]] = {
    "number": NUMBERS,
    "datetime": DATES,
    "boolean": frozenset({Kind.BOOLEAN}),
}
_WHOLE = frozenset({Kind.NUMBER, Kind.CODE})
# With a smaller share of other cells, those are slips; with a larger, the column is a mixture.
_SLIPS = 0.1
_MEASURE = re.compile(r"[-+]?[0-9][0-9.,]{0,20}(?P<unit> [^\s\d]\S{0,10}|(?!th)[a-z°µ]{1,3}[23]?)")
# What each kind of cell proves about the file's decimal mark, where the mark in doubt is a comma
# and where it is a point. A plain 2.5 does not prove that 1,234 is over a thousand.
_PROOFS: dict[Kind, dict[Kind, Mark]] = {
    Kind.UNSURE_COMMA: {
        Kind.COMMA: "comma",
        Kind.COMMA_GROUPED: "comma",
        Kind.POINT_GROUPED: "point",
    },
    Kind.UNSURE_POINT: {
        Kind.POINT: "point",
        Kind.POINT_GROUPED: "point",
        Kind.COMMA_GROUPED: "comma",
    },
}
_POINT_KINDS = frozenset({Kind.POINT, Kind.POINT_GROUPED})
_COMMA_KINDS = frozenset({Kind.COMMA, Kind.COMMA_GROUPED})


def settle(raw: RawTable, tallies: Sequence[Tally], request: Request) -> list[Settled]:
    types = [_majority(tally) for tally in tallies]
    numbers = (t.census for t, kind in zip(tallies, types, strict=True) if kind == "number")
    in_file: set[Kind] = set().union(*numbers)
    if raw.decimal:
        in_file.add(Kind.POINT if raw.decimal == "point" else Kind.COMMA)
    settler = _Settler(request, in_file)
    settled = list(map(settler.column, raw.names, tallies, types))
    return [
        _unnamed(own, tally, place == 0, request) if own.column.name in request.unnamed else own
        for place, (own, tally) in enumerate(zip(settled, tallies, strict=True))
    ]


def _majority(tally: Tally) -> ColumnType | None:
    """Return the type of over half of the filled cells, if that is not words."""
    if len(tally.census) == 1 and Kind.NUMBER in tally.census:
        return "number"
    filled = _filled(tally.census)
    return next((t for t, kinds in _FAMILIES.items() if 2 * tally.count(kinds) > filled), None)


def _filled(census: Census) -> int:
    return sum(seen.cells for kind, seen in census.items() if kind != Kind.GAP_WORD)


class _Settler:
    def __init__(self, request: Request, in_file: set[Kind]) -> None:
        self._options, self._in_file = request.options, in_file
        self._semicolons = request.form.get("separator") == ";"
        commas = bool(in_file & _COMMA_KINDS) and not in_file & _POINT_KINDS
        self._usual_mark: Mark = "comma" if commas else "point"

    def column(self, name: str, tally: Tally, majority: ColumnType | None) -> Settled:
        if asked := self._options.types.get(name):
            return self._of_type(name, tally, asked, asked)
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
        return self._of_type(name, tally, majority, None)

    def _of_type(
        self, name: str, tally: Tally, kind: ColumnType, asked: ColumnType | None
    ) -> Settled:
        """A cell that does not fit is reported when it is read."""
        if kind == "number":
            units = tuple(tally.units.values())
            findings = (Finding("mixed_units", quoted(units, 3)),) if len(units) > 1 else ()
            return Settled(self._number(name, tally.census), findings)
        if kind == "datetime":
            return Settled(Column(name, kind, day_first=self._day_first(name, tally.census)))
        return (
            Settled(Column(name, kind)) if kind == "boolean" else settle_labels(name, tally, asked)
        )

    def _number(self, name: str, census: Census) -> Column:
        if mark := self._options.decimal:
            return Column(name, "number", mark, grouped=True)
        own: list[Mark] = ["point"] if census.keys() & _POINT_KINDS else []
        own += ["comma"] if census.keys() & _COMMA_KINDS else []
        unsure = sorted(census.keys() & _PROOFS.keys())
        marks = own or ([] if len(unsure) > 1 else self._file_marks(unsure))
        if unsure and len(marks) != 1:
            raise misfit(Column(name, "number"), unsure[0], census[unsure[0]])
        if marks == ["comma"]:
            grouped = Kind.COMMA_GROUPED in census or Kind.UNSURE_POINT in census
            return Column(name, "number", "comma", grouped)
        return Column(
            name, "number", "point", Kind.POINT_GROUPED in census or Kind.UNSURE_COMMA in census
        )

    def _file_marks(self, unsure: list[Kind]) -> list[Mark]:
        """Return the decimal marks that the other columns speak for."""
        if not unsure:
            return [self._usual_mark]
        marks = {mark for kind, mark in _PROOFS[unsure[0]].items() if kind in self._in_file}
        if unsure[0] == Kind.UNSURE_POINT and not marks:
            continental = self._semicolons or Kind.COMMA in self._in_file
            return [] if continental else ["point"]
        return list(marks)

    def _day_first(self, name: str, census: Census) -> bool | None:
        if self._options.day_first is not None:
            return self._options.day_first
        day, month = census.get(Kind.DAY_FIRST), census.get(Kind.MONTH_FIRST)
        if day and month:
            raise InvalidInput(
                "mixed_dates",
                f"Column {quoted([name])} has the day first in {_cell(day)} and the month first "
                f"in {_cell(month)}. Write all its dates one way, best as 2024-12-31.",
            )
        return bool(day) if day or month else None


def _are_codes(census: Census) -> bool:
    return Kind.CODE in census and census.keys() & NUMBERS <= _WHOLE


def _as_codes(name: str, tally: Tally) -> Settled:
    """Codes have one length. Where lengths differ, the zero may be a slip in a number."""
    settled = settle_labels(name, tally, None)
    if len({len(level) for level in settled.levels or () if level.isdecimal()}) < 2:
        return settled
    finding = Finding("numbers_as_codes", _cell(tally.census[Kind.CODE]))
    return settled._replace(findings=(*settled.findings, finding))


def _as_mixture(name: str, tally: Tally, majority: ColumnType) -> Settled:
    settled = settle_labels(name, tally, None)
    fitting = _FAMILIES[majority] | {Kind.GAP_WORD}
    other = min((s for kind, s in tally.census.items() if kind not in fitting), key=lambda s: s.row)
    finding = Finding("mixed_column", f"mostly {majority}s, but {_cell(other)}")
    return settled._replace(findings=(*settled.findings, finding))


def _as_words(name: str, tally: Tally) -> Settled:
    """Point out a column such as "12 kg", which its owner surely takes for numbers."""
    settled, first = settle_labels(name, tally, None), tally.census.get(Kind.WORD)
    if not (first and (measure := _MEASURE.fullmatch(first.text))):
        return settled
    measures = [_MEASURE.fullmatch(level) for level in islice(tally.levels(), 100)]
    if sum(bool(other and other["unit"] == measure["unit"]) for other in measures) < 3:
        return settled
    return settled._replace(findings=(*settled.findings, Finding("units_in_cells", _cell(first))))


def _unnamed(settled: Settled, tally: Tally, first: bool, request: Request) -> Settled:
    column = settled.column
    if column.name in request.options.types:
        return settled
    if not tally.census:
        return Settled(column, kept=False)
    whole = column.type == "number" and are_counts(tally.levels())
    if first and (whole or column.type == "text"):
        return Settled(column, (Finding("index_column"),), kept=False)
    return settled._replace(findings=(*settled.findings, Finding("unnamed_column")))


def _cell(seen: Seen) -> str:
    return f"row {seen.row} ({quoted([seen.text])})"
