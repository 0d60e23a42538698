"""The JSON export's levels as lookup tables, for formats that cannot run the service's reader."""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from foldwise.tables import Column
from foldwise.tables.words import TRUTH
from foldwise.terms.base import Document
from foldwise.terms.categories import Level

# Drops the zeros that pad a numeral at either end, and a point that nothing follows.
PLAIN_NUMERAL = r"^\+?(-?)0*([0-9]+?)(?:\.0*|(\.[0-9]*?[1-9])0*)?$", r"\1\2\3"


class Coding(NamedTuple):
    """A category, or a date's cycle. A cell's code is its group's place, or -1 if it has none."""

    feature: str
    calendar: str | None
    groups: Sequence[Sequence[Level]]

    def codes(self) -> dict[Level, int]:
        return {level: code for code, levels in enumerate(self.groups) for level in levels}

    def spellings(self, column: Column) -> dict[str, int]:
        """Return the code of each level as it was written, and of its commonest other spellings."""
        codes = self.codes()
        others = {own: code for level, code in codes.items() for own in _spellings(level, column)}
        return others | {level: code for level, code in codes.items() if isinstance(level, str)}


def codings(terms: Sequence[Document]) -> list[Coding]:
    """Gather the `level` terms, which come after all others, by their category."""
    levels = (term for term in terms if term["kind"] == "level")
    by_source = groupby(levels, lambda term: (term["feature"], term["calendar"]))
    return [Coding(*source, [term["levels"] for term in own]) for source, own in by_source]


def _spellings(level: Level, column: Column) -> Iterator[str]:
    if level is None:
        yield from ("", *(case for word in column.missing for case in _cases(word)))
    elif isinstance(level, bool):
        yield from (case for word in TRUTH if TRUTH[word] is level for case in _cases(word))
    else:
        text, key = str(level), column.level_key(str(level))
        plain = re.sub(*PLAIN_NUMERAL, text) if column.by_value else text
        alike = (*_cases(text), plain, f"{text}.", text.removesuffix("."))
        yield from (own for own in alike if column.level_key(own) == key)
        if plain.isdecimal():  # pandas holds whole numbers as floats once one is missing.
            yield f"{plain}.0"


def _cases(text: str) -> tuple[str, ...]:
    return text, text.lower(), text.upper(), text.title(), text.capitalize()
