"""What a sparse fit costs, from the values that its rows hold."""

from foldwise.engines.base import Cost, Size
from foldwise.terms.layout import Layout

# Measured on one core: a pass over one value, and one over a row's score or a term's weight.
_VALUE_SECONDS, _VECTOR_SECONDS = 1.5e-9, 5e-9
# A path takes about so many passes, and so many more for each of its candidates.
_PATH_PASSES, _CANDIDATE_PASSES = 150, 8
# Each further class shares the fetching of a row.
_CLASS_SHARE = 0.5
# Before the terms are known: text has about one for so many values.
_VALUES_A_TERM = 10
# A value is held by row, by term and while being encoded; Newton's method keeps so many vectors.
_VALUE_BYTES, _VECTORS = 40, 20


def stored_values(layout: Layout, rows: int) -> float:
    return rows * (1 + layout.present)


def fit_bytes(layout: Layout, size: Size) -> float:
    vectors = 8 * _VECTORS * _width(size) * (_terms(layout, size) + size.rows)
    return _VALUE_BYTES * stored_values(layout, size.rows) + vectors


def sparse_cost(layout: Layout, candidates: float, size: Size) -> Cost:
    values, terms, width = stored_values(layout, size.rows), _terms(layout, size), _width(size)
    one_pass = _VALUE_SECONDS * values * (1 + _CLASS_SHARE * (width - 1))
    one_pass += _VECTOR_SECONDS * width * (terms + size.rows) + 3e-5
    seconds = (size.folds + 1) * (_PATH_PASSES + _CANDIDATE_PASSES * candidates) * one_pass
    kept = 12 * values + 8 * candidates * width * size.rows
    return Cost(seconds, kept + fit_bytes(layout, size), terms)


def _terms(layout: Layout, size: Size) -> int:
    unknown = sum(source.values_a_row for source in layout.schema.sparse if not source.size)
    return layout.size + int(size.rows * unknown / _VALUES_A_TERM)


def _width(size: Size) -> int:
    return size.classes if size.classes > 2 else 1
