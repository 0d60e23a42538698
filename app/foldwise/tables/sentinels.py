"""Numbers that stand for a gap, such as -999: round, repeated, and far outside a column's others.

Only a column whose smallest or largest value looks like one is examined, so a clean table costs
nothing. docs/tables.md gives the rule, and `benchmarks/guesses.py` tries it on real tables.
"""

import re
from collections.abc import Callable, Sequence, Set
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from foldwise.core.arrays import Vector
from foldwise.tables.description import ColumnSummary

_CUSTOMARY = re.compile(
    r"-9|-?(9[9.]*9|9+[78]|777+|888+|999\.25"  # Surveys and instruments
    r"|3276[78]|65535|214748364[78]"  # The ends of integer types
    r"|1e\+[2-9]\d|3\.4028\d*e\+38|9\.9692\d*e\+36|1\.7976\d*e\+308)"  # Those of floats
)
_ROUND = r"-1|-?[1-9]00+"
_EITHER = re.compile(f"{_CUSTOMARY.pattern}|{_ROUND}")
_MOST_A_SIDE = 4
# A few distinct values may be doses or sizes, each many times the last.
_FEWEST_MEASURED = 10
_SAMPLE = 2000


class _Others(NamedTuple):
    """A column's values, less those that may be sentinels."""

    low: float
    high: float
    deviation: float
    distinct: int  # in a sample


class _Suspects(NamedTuple):
    sides: tuple[dict[float, int], ...]  # the lowest and the highest, inner first, with counts
    others: _Others


def find_sentinels(
    summaries: Sequence[ColumnSummary], written: Callable[[], pa.Table]
) -> dict[str, list[float]]:
    """Return each column's sentinels. One that is plain in one column needs less in the rest."""
    ends = {told["name"]: ends for told in summaries if (ends := _suspect_ends(told))}
    if not ends:
        return {}
    table = written()
    examined = {name: _examine(table.column(name), own) for name, own in ends.items()}
    suspects = {name: own for name, own in examined.items() if own}
    known = {value for own in suspects.values() for value in _judge(own, set())}
    return {name: found for name, own in suspects.items() if (found := _judge(own, known))}


def _suspect_ends(told: ColumnSummary) -> list[float]:
    ends = (told.get("min"), told.get("max")) if told["type"] == "number" else ()
    if ends == (-1, 1):  # Signs or scaled numbers, of which a table may have thousands.
        return []
    return [end for end in ends if isinstance(end, float) and _may_be_sentinel(end)]


def _may_be_sentinel(value: float) -> bool:
    return _is(_EITHER, value)


def _is(pattern: re.Pattern[str], value: float) -> bool:
    return bool(pattern.fullmatch(f"{value:.15g}"))


@np.errstate(all="ignore")
def _examine(cells: pa.ChunkedArray, ends: list[float]) -> _Suspects | None:
    first = np.unique(cells[:_SAMPLE].to_numpy())
    near = (np.count_nonzero(np.abs(first / end - 1) < 0.5) for end in ends)
    if min(near) > _MOST_A_SIDE:  # An ordinary end of the range, as 100 is of percentages.
        return None
    values: Vector = cells.drop_null().to_numpy()
    sides: tuple[dict[float, int], ...] = {}, {}
    for side, extreme, sign in zip(sides, (np.min, np.max), (-1, 1), strict=True):
        while len(values) and len(side) < _MOST_A_SIDE:
            if sign * (end := float(extreme(values))) < 0 or not _may_be_sentinel(end):
                break
            side[end] = len(values) - len(values := values[values != end])
    if not len(values):
        return None
    distinct = len(np.unique(values[:: 1 + len(values) // _SAMPLE]))
    others = _Others(float(values.min()), float(values.max()), float(values.std()), distinct)
    return _Suspects(tuple(dict(reversed(side.items())) for side in sides), others)


def _judge(suspects: _Suspects, known: Set[float]) -> list[float]:
    sentinels, others = [], suspects.others
    for side in suspects.sides:
        found: list[float] = []
        for value, count in side.items():
            if (count > 1 or found or value in known) and _is_far(value, others, value in known):
                found.append(value)
            else:  # It is data, and so is whatever lies within it.
                others = others._replace(low=min(others.low, value), high=max(others.high, value))
                found = []
        sentinels += found
    return sorted(sentinels)


def _is_far(value: float, others: _Others, known: bool) -> bool:
    low, high, deviation, distinct = others
    distance, span = max(low - value, value - high), high - low
    if value == -1:  # As often a direction, or a step of a scale.
        return low > 0 and distinct >= _FEWEST_MEASURED and (known or distance > span)
    sure = known or (_is(_CUSTOMARY, value) and distinct > 1)
    if not sure and distinct < _FEWEST_MEASURED:
        return False
    if value < 0 <= low:  # Nothing else is negative.
        return sure or distance > 3 * deviation
    if value < 0:
        return distance > (1 if sure else 3) * span
    return distance > max(span, high) * (1 if known else 2 if sure else 10)
