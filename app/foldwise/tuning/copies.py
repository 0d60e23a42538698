"""Rows that are copies of each other: from oversampling, a join, or an export appended twice.

A model that meets a row in training and again in validation is scored on its memory. But rows of
a few categories repeat by chance, as new rows will, so copies count only if chance cannot explain
them. Rows are compared by a 64-bit hash, the sum of their cells' hashes.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from foldwise.core.arrays import Indices, Mask, Vector
from foldwise.errors import Notice
from foldwise.tables import columns_of
from foldwise.tables.sparse import SPARSE, rows_of
from foldwise.tuning.splits import some_rows

# Copies can move a score once they are this share of the rows, or of a class, and this many.
_LEAST_SHARE, _FEWEST_ROWS = 0.05, 10
# Of n rows, this many times √n hold about 20 pairs of copies at that share.
_SCREENED = 30
# A row's copy is no accident if chance would give it fewer than this many.
_UNLIKELY = 0.05
# Equal pairs must also be this many times as common as the nearly equal pairs predict.
_EXCESS = 10
# A number with this many values, and one for every other distinct row, is a measurement.
_FEWEST_VALUES = 50


class Copies(NamedTuple):
    groups: Indices  # a number for each row, which its copies share

    def notice(self, grouped: bool) -> Notice:
        rows = len(self.groups)
        fact = (
            f"{rows - self.groups.max() - 1:,} of {rows:,} rows are copies of other rows, far more "
            "than chance explains."
        )
        if grouped:
            effect = (
                "Copies share a fold and a side of the test split, so that no model is scored on "
                "rows that it trained on. To split them like other rows, set cv.method to kfold."
            )
            return Notice(code="copies_grouped", message=f"{fact} {effect}")
        effect = (
            "These folds score the model on rows that it trained on, so the scores may be far too "
            "good. Leave cv.method out to keep copies together, or remove them."
        )
        return Notice(code="copies", message=f"{fact} {effect}")


def find_copies(
    table: pa.Table, names: Sequence[str], rows: Indices, labels: Indices | None
) -> Copies | None:
    """Return the copies among these rows of the table, if they matter.

    `names` are the features and, last, the target. A sample is examined first, which on most
    tables is the end of it.
    """
    columns = _Columns(table, names)
    strata = np.zeros(len(rows), np.int64) if labels is None else labels
    sample, fractions = _sample(strata)
    if len(sample) < len(rows) and not _matter(columns, rows[sample], strata[sample], fractions):
        return None
    if not _matter(columns, rows, strata, 1.0):
        return None
    _, first, groups = np.unique(columns.row_hashes(rows), return_index=True, return_inverse=True)
    return Copies(first.argsort().argsort()[groups])


class _Columns:
    def __init__(self, table: pa.Table, names: Sequence[str]) -> None:
        self._table, self._names = table, names
        self.count = len(names)

    def holds_numbers(self, place: int) -> bool:
        return bool(self._table.field(self._names[place]).type == pa.float64())

    def measures(self, place: int) -> bool:
        """Whether its values may be too many for two rows to share one by chance."""
        column = columns_of(pa.schema([self._table.field(self._names[place])]))[0]
        return column.type in ("number", "text", "sparse")

    def hashes(self, place: int, rows: Indices) -> Any:
        cells = self._table.column(self._names[place]).take(rows).combine_chunks()
        if self.holds_numbers(place):
            bits = (cells.to_numpy(zero_copy_only=False) + 0.0).view(np.uint64)  # -0 is 0
        elif cells.type == SPARSE:
            starts, indices, values = rows_of(cells)
            entries = _mixed(values.view(np.uint64) + _mixed(indices.astype(np.uint64)))
            bits = np.diff(np.append(np.uint64(0), np.cumsum(entries))[starts])
        else:
            bits = cells.dictionary_encode("encode").indices.to_numpy().astype(np.uint64)
        # From another start for each column.
        return _mixed(bits + np.uint64(0x9E3779B97F4A7C15 * (place + 1) % 2**64))

    def row_hashes(self, rows: Indices) -> Any:
        return sum(self.hashes(place, rows) for place in range(self.count))


def _mixed(bits: Any) -> Any:
    """SplitMix64's mixing."""
    for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB):
        bits = (bits ^ (bits >> np.uint64(shift))) * np.uint64(factor)
    return bits ^ (bits >> np.uint64(31))


def _sample(strata: Indices) -> tuple[Indices, Vector]:
    """Return some rows of each class, and the fraction of the class that they are."""
    sizes = np.bincount(strata)
    wanted = np.minimum(sizes, _SCREENED * np.sqrt(sizes)).astype(np.int64)
    if len(sizes) == 1:
        return some_rows(len(strata), wanted[0]), wanted / sizes
    members = (np.flatnonzero(strata == label) for label in range(len(sizes)))
    drawn = [own[some_rows(len(own), most)] for own, most in zip(members, wanted, strict=True)]
    return np.sort(np.concatenate(drawn)), wanted / np.maximum(sizes, 1)


def _matter(columns: _Columns, rows: Indices, strata: Indices, fractions: Vector | float) -> bool:
    """A sample that holds a fraction of the rows also holds only that fraction of their copies."""
    needed = _LEAST_SHARE * np.bincount(strata) * np.where(fractions < 1, fractions / 4, 1)
    needed = np.maximum(needed, np.where(fractions < 1, 1, _FEWEST_ROWS))

    def enough(copied: Mask) -> bool:
        return bool((np.bincount(strata, copied) >= needed).any())

    hashes = np.zeros(len(rows), np.uint64)
    for place in range(columns.count):
        hashes += columns.hashes(place, rows)
        # After 1, 2, 4... columns: one or two measurements usually tell all the rows apart.
        if not place & (place + 1) and 2 * np.sum(np.diff(np.sort(hashes)) == 0) < needed.min():
            return False
    copies = _repeats(hashes) - 1
    if not enough(copies > 0):
        return False
    expected_copies, expected_pairs = _by_chance(columns, rows, hashes)
    unexplained = (copies > 0) & (expected_copies < _UNLIKELY)
    return enough(unexplained) and int(copies.sum()) / 2 > _EXCESS * expected_pairs


def _by_chance(columns: _Columns, rows: Indices, hashes: Any) -> tuple[Vector, float]:
    """Return each row's expected copies, and the expected number of equal pairs.

    Independent features would give a row some copies. Real ones are not independent, so rows that
    differ in one column alone count too: as many could have happened to agree in that column.
    """
    count, equal = len(rows), _repeats(hashes)
    distinct = (1 / equal).sum()
    independent, from_near, pairs = np.full(count, float(count)), np.zeros(count), 0.0
    for place in range(columns.count):
        cells = columns.hashes(place, rows)
        alike, near = _repeats(cells), _repeats(hashes - cells) - equal
        agreeing, differing = alike - equal, count - alike
        if place < columns.count - 1:
            # A row's own copies do not make a measurement's value any likelier.
            values = (1 / alike).sum()
            measured = columns.measures(place) and values >= max(_FEWEST_VALUES, distinct / 2)
            independent *= (agreeing if measured else alike) / count
        from_near = np.maximum(from_near, near * agreeing / np.maximum(differing, 1))
        pairs = max(pairs, near.sum() / 2 * agreeing.sum() / max(differing.sum(), 1))
    return np.maximum(independent, from_near), pairs


def _repeats(hashes: Any) -> Indices:
    """Return how many times each value occurs."""
    codes = pa.array(hashes).dictionary_encode().indices.to_numpy()
    return np.asarray(np.bincount(codes)[codes])
