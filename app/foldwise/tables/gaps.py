"""Making gaps of the values that a column lists as `missing`."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from foldwise.tables import arrays
from foldwise.tables.arrays import DOUBLE, TEXT, TIME
from foldwise.tables.columns import numbers_among
from foldwise.tables.dates import parse_dates
from foldwise.tables.kinds import Kind


def blanked(cells: pa.Array, missing: Sequence[str]) -> pa.Array:
    """Numbers and dates match by value, and text in any case. Cells may be raw or read."""
    if not missing:
        return cells
    if cells.type == DOUBLE:
        gaps = np.isin(arrays.doubles(cells), numbers_among(missing))
    elif cells.type == TIME:
        dates = parse_dates(pa.array(missing, TEXT))
        gaps = np.isin(arrays.doubles(cells).view(np.int64), dates.values[dates.kinds == Kind.DATE])
    elif cells.type == TEXT:
        numerals = [own(n) for n in numbers_among(missing) for own in (arrays.spell, repr)]
        spellings = pc.utf8_lower(pa.array([*missing, *numerals], TEXT))
        found = pc.is_in(pc.utf8_lower(arrays.tidied(cells)), spellings)
        gaps = found.to_numpy(zero_copy_only=False)
    else:
        return cells
    return arrays.masked(cells, ~gaps) if gaps.any() else cells
