"""Column names: tidying a header, and finding a model's columns in one."""

import difflib
import re
from collections import Counter
from collections.abc import Sequence

from foldwise.errors import InvalidInput, quoted
from foldwise.tables.arrays import tidy

# What pandas calls a column that has no name.
_PLACEHOLDER = re.compile(r"Unnamed: \d+|__index_level_\d+__")


def settle_names(header: Sequence[str]) -> tuple[list[str], set[str]]:
    """Return a name for every column, and those names that had to be made up."""
    names, unnamed = _filled(header)
    if len(set(names)) < len(names):
        raise _repeated(next(name for name, count in Counter(names).items() if count > 1), names)
    return names, unnamed


def match_names(header: Sequence[str], wanted: Sequence[str]) -> dict[str, int]:
    """Find each wanted name: as it is spelt, or else whatever its case and spacing."""
    names, _ = _filled(header)
    exact: dict[str, list[int]] = {}
    for place, name in enumerate(names):
        exact.setdefault(name, []).append(place)
    found = {name: exact.pop(name, []) for name in wanted}
    if not all(found.values()):
        loose: dict[str, list[int]] = {}
        for name, places in exact.items():
            loose.setdefault(name_key(name), []).extend(places)
        found = {name: places or loose.pop(name_key(name), []) for name, places in found.items()}
    if missing := [name for name, places in found.items() if not places]:
        raise _missing(missing, [names[place] for places in exact.values() for place in places])
    for places in found.values():
        if len(places) > 1:
            raise _repeated(names[places[0]], names)
    return {name: places[0] for name, places in found.items()}


def name_key(name: str) -> str:
    return " ".join(name.split()).casefold()


def made_up_names(count: int) -> list[str]:
    return [f"column_{place}" for place in range(1, count + 1)]


def suggestion(name: str, names: Sequence[str]) -> str:
    if close := difflib.get_close_matches(name[:200], [n[:200] for n in names[:1000]], n=1):
        return f"Did you mean {quoted(close)}?"
    return f"It has {quoted(names)}."


def _filled(header: Sequence[str]) -> tuple[list[str], set[str]]:
    names = [" ".join(tidy(name).splitlines()) for name in header]
    unnamed = set()
    for place, name in enumerate(names):
        if not name or _PLACEHOLDER.fullmatch(name):
            names[place] = f"column_{place + 1}"
            unnamed.add(names[place])
    return names, unnamed


def _repeated(name: str, names: Sequence[str]) -> InvalidInput:
    places = [p + 1 for p, other in enumerate(names) if other == name]
    places += [p + 1 for p, o in enumerate(names) if o != name and name_key(o) == name_key(name)]
    return InvalidInput(
        "duplicate_column",
        f"Columns {places[0]} and {places[1]} are both named {quoted([name])}. Rename or remove "
        "one of them.",
    )


def _missing(missing: Sequence[str], others: Sequence[str]) -> InvalidInput:
    unused = f" Its other columns are {quoted(others)}." if others else ""
    return InvalidInput(
        "missing_column",
        f"The table has no column {quoted(missing)}, which the model needs.{unused} Add what is "
        "missing, with empty cells where a value is not known.",
    )
