"""Words that stand for a value, or for the lack of one."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from foldwise.tables.kinds import Kind

GAP_WORDS = (
    *("NA", "N/A", "N.A.", "NaN", "-NaN", "NaT", "<NA>", "NULL", "(null)", "None", "nil", r"\N"),
    *("missing", "?", ".", "-", "--", "–", "—"),
    *("#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!"),
)
# In a target these are gaps too. The others may well name a class: "None" of a severity, or "-".
NO_CLASS_WORDS = tuple(
    word for word in GAP_WORDS if word not in ("None", "nil", "missing", "-", "--", "–", "—")
)
# Only "true" and "false" make a column boolean; the rest are understood in one that is.
TRUTH = dict.fromkeys(("true", "t", "yes", "y", "1", "1.0"), True)
TRUTH |= dict.fromkeys(("false", "f", "no", "n", "0", "0.0"), False)

_KINDS = {"": Kind.EMPTY, "true": Kind.BOOLEAN, "false": Kind.BOOLEAN}
_KINDS |= {word.lower(): Kind.GAP_WORD for word in GAP_WORDS}
_KINDS |= {sign + word: Kind.INFINITE for sign in ("", "+", "-") for word in ("inf", "infinity")}
# Past this many cells, building a lookup table for Arrow costs less than a Python loop.
_MANY_CELLS = 200


def word_kind(cell: str) -> Kind:
    return _KINDS.get(cell.lower(), Kind.WORD)


def word_kinds(cells: pa.Array) -> NDArray[np.int8]:
    if len(cells) < _MANY_CELLS:
        return np.array([word_kind(cell) for cell in cells.to_pylist()], np.int8)
    places = pc.index_in(pc.ascii_lower(cells), pa.array(list(_KINDS))).fill_null(-1)
    return np.asarray(np.take([*_KINDS.values(), Kind.WORD], places.to_numpy()), np.int8)
