"""Steps of a pipeline that take numbers and level codes from a pandas DataFrame.

The pipeline must load where Foldwise is not installed, so no step is a function of ours: each is
one of scikit-learn's, numpy's or the standard library's, or calls a method of what it is given.
"""

import re
import unicodedata
from collections.abc import Callable, Sequence
from functools import partial
from itertools import groupby
from operator import itemgetter, methodcaller
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.pipeline import FeatureUnion, Pipeline, make_pipeline, make_union
from sklearn.preprocessing import FunctionTransformer

from foldwise.exports.levels import PLAIN_NUMERAL, Coding
from foldwise.tables import Column
from foldwise.terms.calendar import TURNS
from foldwise.terms.categories import UNSEEN

type Step = BaseEstimator | Callable[[Any], Any]

_ZONE = r"(:\d\d(?:\.\d+)?)(?:Z|[-+]\d\d:?\d\d)$", r"\1"
_ON_ONE_DAY = (r"^(?=\d:)", "0"), (r"^(?=\d\d:)", "1970-01-01T")
_UNITS = {"month": "M", "weekday": "D", "hour": "h"}
_AS_DOUBLES = methodcaller("to_numpy", dtype=np.float64, na_value=np.nan)
_AS_TIMES = methodcaller("to_numpy", dtype="datetime64[us]", na_value=np.datetime64("NaT", "us"))
_AS_COLUMN = methodcaller("reshape", -1, 1)


def chain(*steps: Step) -> Pipeline:
    return make_pipeline(*(FunctionTransformer(step) if callable(step) else step for step in steps))


def numbers(wanted: Sequence[tuple[Column, str | None]]) -> FeatureUnion:
    """Read each column and calendar: a number, days since 1970, or hours since midnight."""
    runs = []
    for are_dates, run in groupby(wanted, lambda own: own[0].type == "datetime"):
        if are_dates:
            runs += [_moments(*own) for own in run]
        else:
            columns = [column for column, _ in run]
            gaps = {c.name: dict.fromkeys(c.missing_numbers, np.nan) for c in columns if c.missing}
            blank = [methodcaller("replace", gaps)] if gaps else []
            runs.append(chain(itemgetter([c.name for c in columns]), *blank, _AS_DOUBLES))
    return make_union(*runs)


def codes(column: Column, coding: Coding) -> Pipeline:
    return _cycle(column, coding) if coding.calendar else _labels(column, coding)


def _moments(column: Column, calendar: str | None) -> Pipeline:
    if calendar == "time":
        return chain(*_times(column), *_elapsed("h"), methodcaller("__mod__", 24))
    return chain(*_times(column), *_elapsed("D"))


def _cycle(column: Column, coding: Coding) -> Pipeline:
    calendar: Any = coding.calendar
    unit, turn, known = _UNITS[calendar], TURNS[calendar], coding.codes()
    return chain(
        *_times(column),
        methodcaller("astype", f"datetime64[{unit}]"),
        *_elapsed(unit),
        methodcaller("__mod__", len(turn)),
        partial(np.nan_to_num, nan=len(turn)),
        methodcaller("astype", np.int64),
        partial(np.take, [known.get(level, UNSEEN) for level in (*turn, None)]),
    )


def _times(column: Column) -> list[Step]:
    """Through their text, times lose their zone and keep their clock."""
    edits = [(rf"^{re.escape(value)}( 00:00:00)?$", "NaT") for value in column.missing]
    edits += [_ZONE] * (column.format > 1) + [*_ON_ONE_DAY] * column.clock
    respell = [methodcaller("astype", "string"), *(_each(partial(re.sub, *e)) for e in edits)]
    return [itemgetter(column.name), *(respell if edits else []), _AS_TIMES, _AS_COLUMN]


def _elapsed(unit: Any) -> list[Step]:
    since_1970 = methodcaller("__sub__", np.datetime64(0, unit))
    return [since_1970, methodcaller("__truediv__", np.timedelta64(1, unit))]


def _labels(column: Column, coding: Coding) -> Pipeline:
    """Look each cell up among the usual spellings, and again by its key where there is one."""
    lookups = [_lookup([], coding.spellings(column))]
    levels = {own: code for own, code in coding.codes().items() if isinstance(own, str)}
    if column.by_value:
        plain = partial(re.sub, *PLAIN_NUMERAL)
        lookups.append(_lookup([plain], {plain(own): code for own, code in levels.items()}))
    if column.folded:
        tidy = partial(unicodedata.normalize, "NFKC"), partial(re.sub, r"\s+", " ")
        fold = *tidy, str.casefold, methodcaller("removesuffix", ".")
        key = column.level_key
        caseless = {
            key(own): c for own, c in levels.items() if key(own.upper()) == key(own.lower())
        }
        lookups.append(_lookup(fold, caseless))
    return chain(
        itemgetter(column.name),
        methodcaller("astype", "string"),
        methodcaller("fillna", ""),
        methodcaller("astype", "category"),  # So that each spelling is worked on once.
        _each(str.strip),
        make_union(*lookups),
        methodcaller("max", axis=1, keepdims=True),
    )


def _lookup(edits: Sequence[Callable[[str], str]], known: dict[str, int]) -> Pipeline:
    found = _each(known), methodcaller("to_numpy", dtype=np.float64)
    return chain(*map(_each, edits), *found, partial(np.nan_to_num, nan=UNSEEN), _AS_COLUMN)


def _each(change: Callable[[str], str] | dict[str, int]) -> Step:
    return methodcaller("map", change, na_action="ignore")
