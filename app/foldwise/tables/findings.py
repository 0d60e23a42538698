"""What was found in the columns, as a few warnings of bounded length."""

import re
from collections.abc import Iterable

from foldwise.errors import Notice, quoted
from foldwise.tables.description import ColumnSummary
from foldwise.tables.levels import Settled

_MOST_NAMED = 10
_DATE_NAME = re.compile(
    r"(?<![a-z])(date|datum|fecha|day|when|at|timestamp|created|updated)(?![a-z])", re.IGNORECASE
)
# 1954 to 2064 as a spreadsheet's count of days, and 1900 to 2100 written as 20241231.
_DATE_NUMBERS = (20_000, 60_000), (19_000_101, 21_001_231)
_MESSAGES = {
    "text_column": "Ids, which training leaves out: {}. To train on one, upload "
    "with types=COLUMN:category or types=COLUMN:number.",
    "empty_column": "No values, so left out of training: {}.",
    "index_column": "Set aside as a row index, since it comes first and has no name: {}. To keep "
    "it, give it a name.",
    "unnamed_column": "No name in the header, so named by position: {}.",
    "levels_merged": "Spellings of one level were merged: {}. To keep them apart, upload with "
    "types=COLUMN:category.",
    "levels_kept_apart": "Short codes that differ only in case stay separate levels: {}. If they "
    "mean the same, spell them one way.",
    "mixed_column": "Read as labels, because of cells of another kind: {}. If those cells are "
    "slips, fix or empty them.",
    "numbers_as_codes": "Read as labels, because of a leading zero or very many digits: {}. If "
    "they are quantities, upload with types=COLUMN:number.",
    "named_as_codes": "Read as labels, because the name says that the numbers are codes: {}. If "
    "they are quantities, upload with types=COLUMN:number.",
    "missing_values": "Read as gaps, since they are round, repeated and far from the column's "
    "other values: {}. If they are real, upload with missing=none; or list the gaps yourself, as "
    "in missing=-999,-200.",
    "units_in_cells": "Read as labels, because a unit follows each number: {}. To train on the "
    "numbers, move the unit to the column's name.",
    "dates_as_numbers": "Read as plain numbers, though they look like dates: {}. To train on "
    "month and weekday too, save them as 2024-12-31.",
    "short_years": "Read as day, month and year: {}. If the year comes first, write it with four "
    "digits.",
    "month_and_year": "Read as month and year: {}. If the number is a day, add the year.",
    "mixed_zones": "Times in several zones were read as written, each by its own clock: {}. To "
    "order them as they happened, convert them to one zone.",
    "mixed_units": "Numbers in different units were read without converting them: {}. Convert "
    "them to one unit.",
}


def warnings_about(columns: Iterable[Settled], summaries: Iterable[ColumnSummary]) -> list[Notice]:
    found: dict[str, list[str]] = {}
    for settled in columns:
        for code, detail in settled.findings:
            name = quoted([settled.column.name])
            found.setdefault(code, []).append(f"{name} ({detail})" if detail else name)
    if dates := [quoted([told["name"]]) for told in summaries if _counts_days(told)]:
        found["dates_as_numbers"] = dates
    return [
        Notice(code=code, message=_MESSAGES[code].format(_listed(named)))
        for code, named in found.items()
    ]


def _counts_days(told: ColumnSummary) -> bool:
    low, high = told.get("min"), told.get("max")
    if not (isinstance(low, float) and isinstance(high, float)):
        return False
    in_range = any(first <= low and high <= last for first, last in _DATE_NUMBERS)
    return in_range and bool(_DATE_NAME.search(told["name"]))


def _listed(named: list[str]) -> str:
    more = f" and {len(named) - _MOST_NAMED:,} more" if len(named) > _MOST_NAMED else ""
    return ", ".join(named[:_MOST_NAMED]) + more
