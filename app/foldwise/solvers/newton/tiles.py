"""A matrix of terms, stored for many passes over its rows.

Rows are cut into tiles that stay in cache between the product that gives their outputs and the
one that gives their gradient. A tile is stored by column, so that every loop runs along rows and
vectorises however few the terms. Term 0 is the intercept's 1. The dense terms follow, and then
the levels of categories, of which a row stores only the one that it has.

Values of the rows have shape (width, padded): the last tile is filled up with rows of zeros.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np
from numpy.typing import DTypeLike

from foldwise.core.arrays import Indices, Mask, Matrix, Tensor, Vector
from foldwise.core.compiler import compiled
from foldwise.core.threads import ThreadPool

# Half of a small L2 cache, in single precision.
_TILE_CELLS = 65_536
# Shorter tiles waste vector lanes; longer ones push a tile's outputs out of the L1 cache.
_FEWEST_TILE_ROWS, _MOST_TILE_ROWS = 64, 512
# A fifth of a millisecond of a pass, which is worth handing to another thread.
_SHARE_CELLS = 2_000_000
_MOST_SHARES = 8
# Each share of a Gram matrix keeps a square of its own: past this side, there are only two.
_LARGE_GRAM = 700
# BLAS multiplies a matrix by itself at full speed from about this many rows.
_BATCH_ROWS = 1024


@dataclass(frozen=True, eq=False)
class Tiles:
    dense: Tensor  # (tiles, 1 + dense terms, tile rows), single or double precision
    levels: Indices  # (tiles, categories, tile rows): each row's term, or `size` if it has none
    rows: int
    size: int  # all the terms, with the intercept
    pool: ThreadPool

    @classmethod
    def blank(
        cls, rows: int, dense: int, categories: int, size: int, dtype: DTypeLike, pool: ThreadPool
    ) -> Self:
        """Return tiles for the caller to fill with `put`."""
        count = -(-rows // min(max(_TILE_CELLS // dense, _FEWEST_TILE_ROWS), _MOST_TILE_ROWS))
        length = 16 * -(-rows // (16 * count))  # whole vectors
        count = -(-rows // length)
        values = np.empty((count, dense, length), dtype)
        values[-1] = 0
        return cls(values, np.full((count, categories, length), size, np.uint32), rows, size, pool)

    @classmethod
    def of(cls, columns: Matrix, pool: ThreadPool) -> Self:
        """Tile a matrix of shape (terms, rows)."""
        terms, rows = columns.shape
        tiles = cls.blank(rows, 1 + terms, 0, 1 + terms, np.float64, pool)
        no_levels = np.empty((0, rows), np.uint32)
        tiles.put(0, np.ascontiguousarray(columns, np.float64), np.zeros(terms), no_levels)
        return tiles

    @property
    def length(self) -> int:
        return int(self.dense.shape[2])

    @property
    def padded(self) -> int:
        return len(self.dense) * self.length

    def put(self, tile: int, columns: Matrix, centre: Vector, levels: Indices) -> None:
        """Store dense terms less their centre, and levels, from the start of this tile on."""
        _put(columns, centre, levels, self.dense[tile:], self.levels[tile:])

    def pad(self, values: Vector | Indices) -> Vector:
        padded = np.zeros(self.padded)
        padded[: self.rows] = values
        return padded

    def operands(self, coefficients: Tensor) -> tuple[Matrix, Matrix]:
        """Return coefficients as `forward` takes them: the dense ones in the tiles' precision, and
        all of them with a last 0 for "no level".
        """
        by_term = np.zeros((coefficients.size // self.size, self.size + 1))
        by_term[:, :-1] = coefficients.reshape(-1, self.size)
        return by_term[:, : self.dense.shape[1]].astype(self.dense.dtype, order="C"), by_term

    def outputs(self, models: Tensor) -> Tensor:
        """Return shape (models, width, padded), from models of shape (any, width, size)."""
        operands = self.operands(models)
        outputs = np.empty((len(operands[0]), self.padded))
        self.each(lambda *share: _outputs(self.dense, self.levels, *operands, outputs, *share))
        return outputs.reshape(*models.shape[:2], -1)

    def gram(self, chosen: Mask, factors: Matrix) -> Matrix:
        """Return A A', where A has a row for each `chosen[i, j]`: term j times `factors[i]`."""
        places = np.full((len(chosen), self.size + 1), -1)
        places[:, :-1][chosen] = np.arange(count := int(np.count_nonzero(chosen)))
        most = 2 if count > _LARGE_GRAM else _MOST_SHARES
        first, *others = self.each(lambda *share: self._gram(places, factors, *share), most)
        return sum(others, first)

    def columns(self) -> Matrix:
        """Return the whole matrix without the intercept, shape (size - 1, rows)."""
        columns = np.empty((self.size + 1, len(self.dense), self.length))
        columns[: self.dense.shape[1]] = self.dense.transpose(1, 0, 2)
        columns[self.dense.shape[1] :] = 0
        np.put_along_axis(columns, self.levels.transpose(1, 0, 2), 1.0, axis=0)
        return columns.reshape(self.size + 1, -1)[1:-1, : self.rows]

    def each[Result](
        self, work: Callable[[int, int], Result], most: int = _MOST_SHARES
    ) -> list[Result]:
        """Work on ranges of tiles, cut by shape alone: rounding never depends on the threads."""
        cells = self.dense.size + 8 * self.levels.size  # a level costs as much as 8 numbers
        count = min(len(self.dense), most, 2 * (cells // (2 * _SHARE_CELLS)))
        if count < 2:
            return [work(0, len(self.dense))]
        shares = pairwise(len(self.dense) * share // count for share in range(count + 1))
        return self.pool.map(lambda share: work(*share), shares)

    def _gram(self, places: Indices, factors: Matrix, first: int, last: int) -> Matrix:
        """BLAS multiplies the dense terms; a level costs only the rows that have it."""
        groups, terms = np.array(np.nonzero(places[:, : self.dense.shape[1]] >= 0))
        count, start = places.max() + 1, first * self.length
        dense = np.zeros((len(terms), len(terms)))
        sparse = np.zeros((count if count > len(terms) else 0, len(terms) + count))
        rows = start + np.flatnonzero(factors[:, start : last * self.length].any(axis=0))
        step = max(_BATCH_ROWS, 2 * len(terms))
        for own in (rows[at : at + step] for at in range(0, len(rows), step)):
            batch = _weighted(self.dense, own, groups, terms, factors)
            dense += batch @ batch.T
            if len(sparse):
                by_row = np.ascontiguousarray(batch.T, np.float64)
                _add_levels(self.levels, own, places, factors, by_row, sparse)
        if not len(sparse):
            return dense
        half, own_places = sparse[:, len(terms) :], places[groups, terms]
        half[:, own_places] = sparse[:, : len(terms)]
        half[np.ix_(own_places, own_places)] = dense / 2
        return np.asarray(half + half.T)


@compiled
def forward(tile: Matrix, levels: Indices, dense: Matrix, by_term: Matrix, out: Matrix) -> None:
    """Write one tile's outputs, shape (width, tile rows); `dense` has the tile's precision."""
    products = np.dot(dense, tile)
    for output in range(len(out)):
        for row in range(out.shape[1]):
            out[output, row] = products[output, row]
        for category in range(len(levels)):
            for row in range(out.shape[1]):
                out[output, row] += by_term[output, levels[category, row]]


@compiled
def backward(tile: Matrix, levels: Indices, values: Matrix, total: Matrix) -> None:
    """Add the products of one tile's terms with `values`, shape (width, tile rows)."""
    rounded = np.empty(values.shape, tile.dtype)
    for output in range(len(values)):
        for row in range(values.shape[1]):
            rounded[output, row] = values[output, row]
    products = np.dot(rounded, tile.T)
    for output in range(len(values)):
        for term in range(len(tile)):
            total[output, term] += products[output, term]
        # Rows outermost: adding to the same level twice in a row would stall the processor.
        for row in range(values.shape[1] if len(levels) else 0):
            for category in range(len(levels)):
                total[output, levels[category, row]] += rounded[output, row]


@compiled
def keep(values: Matrix, kept: Matrix, start: int) -> None:
    """Copy one tile's values into those of all the rows."""
    for output in range(len(kept)):
        out = kept[output, start:]
        for row in range(values.shape[1]):
            out[row] = values[output, row]


@compiled
def _outputs(
    tiles: Tensor,
    levels: Indices,
    dense: Matrix,
    by_term: Matrix,
    out: Matrix,
    first: int,
    last: int,
) -> None:
    own = np.empty((len(out), tiles.shape[2]))
    for tile in range(first, last):
        forward(tiles[tile], levels[tile], dense, by_term, own)
        keep(own, out, tile * tiles.shape[2])


@compiled
def _put(columns: Matrix, centre: Vector, codes: Indices, dense: Tensor, levels: Indices) -> None:
    length = dense.shape[2]
    for tile in range((columns.shape[1] + length - 1) // length):
        start = tile * length
        count = min(length, columns.shape[1] - start)
        for row in range(count):
            dense[tile, 0, row] = 1
        for term in range(len(columns)):
            values, middle = columns[term, start:], centre[term]
            for row in range(count):
                dense[tile, 1 + term, row] = values[row] - middle
        for category in range(len(codes)):
            for row in range(count):
                levels[tile, category, row] = codes[category, start + row]


@compiled
def _weighted(
    dense: Tensor, rows: Indices, groups: Indices, terms: Indices, factors: Matrix
) -> Matrix:
    """Return these rows' terms times their groups' factors, shape (terms, rows)."""
    _, width, length = dense.shape
    cells, out = dense.reshape(-1), np.empty((len(terms), len(rows)), dense.dtype)
    starts, own = np.empty(len(rows), np.uint64), np.empty((len(factors), len(rows)), dense.dtype)
    for i in range(len(rows)):
        starts[i] = rows[i] + rows[i] // length * (width - 1) * length
        for group in range(len(factors)):
            own[group, i] = factors[group, rows[i]]
    for place in range(len(terms)):
        values, factor = cells[terms[place] * length :], own[groups[place]]
        for i in range(len(rows)):
            out[place, i] = values[starts[i]] * factor[i]
    return out


@compiled
def _add_levels(
    levels: Indices, rows: Indices, places: Indices, factors: Matrix, dense: Matrix, sums: Matrix
) -> None:
    """Add to each level's sums its products with the dense terms, and half of those with levels."""
    _, categories, length = levels.shape
    terms = dense.shape[1]
    columns = np.empty(len(places) * categories, np.uint64)
    values = np.empty(len(columns))
    for row in range(len(dense)):
        count, tile, within = 0, rows[row] // length, rows[row] % length
        for group in range(len(places)):
            factor = factors[group, rows[row]]
            for category in range(categories if factor != 0 else 0):
                place = places[group, levels[tile, category, within]]
                if place < 0:
                    continue
                for term in range(terms):
                    sums[place, term] += factor * dense[row, term]
                for earlier in range(count):
                    sums[place, columns[earlier]] += factor * values[earlier]
                sums[place, terms + place] += factor * factor / 2
                columns[count], values[count] = terms + place, factor
                count += 1
