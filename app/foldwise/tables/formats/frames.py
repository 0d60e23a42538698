"""What pandas and Spark put in an Arrow table, read as it would be from the same frame's CSV."""

import json
import re
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from foldwise.tables.arrays import DOUBLE, TEXT, TIME
from foldwise.tables.dates import MONTHS, WEEKDAYS
from foldwise.tables.numbers import EXACT_BELOW

_INDEX = re.compile(r"__index_level_\d+__")
_FREQUENCY = re.compile(r"\d*(?P<unit>[A-Za-z]+)(?:-(?P<end>[A-Z]+))?")
_MONTHS_LONG = {"M": 1, "Q": 3, "Y": 12, "A": 12}
_UNITS = {"D": "D", "h": "h", "H": "h", "min": "m", "T": "m", "s": "s", "S": "s"}
_UNITS |= {unit: unit for unit in ("ms", "us", "ns")}


def index_first(names: list[str]) -> list[int]:
    """Return the places of the columns, with a nameless index first. pandas stores it last."""
    return sorted(range(len(names)), key=lambda place: not _INDEX.fullmatch(names[place]))


def categoricals(schema: pa.Schema) -> set[str]:
    """Parquet keeps no dictionary of integers, so there only pandas' own notes tell."""
    names = {field.name for field in schema if pa.types.is_dictionary(field.type)}
    try:
        noted = (schema.pandas_metadata or {}).get("columns", ())
        return names | {own["field_name"] for own in noted if own["pandas_type"] == "categorical"}
    except ValueError, LookupError, TypeError, AttributeError:
        return names


def as_shown(batch: pa.RecordBatch) -> pa.RecordBatch:
    """Replace the columns whose stored value is not the one that their owner sees."""
    for place, field in enumerate(batch.schema):
        if field.type != DOUBLE and (cells := _shown(batch.column(place), field)) is not None:
            batch = batch.set_column(place, field.name, cells)
    return batch


def _shown(cells: pa.Array, field: pa.Field) -> pa.Array | None:
    kind, notes = field.type, field.metadata or {}
    if pa.types.is_timestamp(kind) and kind.tz:
        return pc.local_timestamp(cells)
    if pa.types.is_decimal(kind):
        return _long_integers(cells)
    if getattr(kind, "extension_name", None) == "pandas.period":  # pandas is loaded here.
        return _period_starts(cells.storage, kind.__arrow_ext_serialize__())
    if notes.get(b"ARROW:extension:name") == b"pandas.period":
        return _period_starts(cells, notes.get(b"ARROW:extension:metadata", b""))
    return None


def _long_integers(decimals: pa.Array) -> pa.Array | None:
    """Databases export ids as decimals. Those too long for a double keep their digits as text."""
    if decimals.type.precision - decimals.type.scale <= 15:
        return None
    if (pc.max(pc.abs(decimals.cast(DOUBLE))).as_py() or 0) < EXACT_BELOW:
        return None
    text = pc.replace_substring_regex(decimals.cast(TEXT), r"\.0*$|E-\d+$", "")
    return text if pc.all(pc.equal(pc.floor(decimals), decimals)).as_py() else None


def _period_starts(ordinals: pa.Array, notes: bytes) -> pa.Array | None:
    """A period is stored as a count of periods since the one that ends first in 1970."""
    counts, gaps = ordinals.fill_null(0).to_numpy(), ordinals.is_null().to_numpy(False)
    try:
        frequency: Any = _FREQUENCY.fullmatch(json.loads(notes)["freq"])
        unit, end = frequency["unit"], (frequency["end"] or "dec").lower()
        if unit in _MONTHS_LONG:
            early = 11 - MONTHS.index(end)
            starts = (_MONTHS_LONG[unit] * counts - early).astype("M8[M]")
        elif unit == "W":
            starts = (7 * counts - 10 + (WEEKDAYS.index(end) + 1) % 7).astype("M8[D]")
        else:
            starts = counts.astype(f"M8[{_UNITS[unit]}]")
    except ValueError, LookupError, TypeError:
        return None
    return pa.array(np.asarray(starts, "M8[us]"), TIME, mask=gaps)
