"""Some rows as a model reads them, before any statistic of the training rows is applied."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from foldwise.core.arrays import Indices, Matrix, Vector, cut
from foldwise.core.sparse import Sparse

# 4 MB of doubles: a block stays in cache between the steps that work on it.
BLOCK_CELLS = 500_000
# Below this, the work on a block no longer hides the cost of visiting each column.
_FEWEST_BLOCK_ROWS = 250


class Block(NamedTuple):
    """Numbers and codes are stored by column, and a gap in a number is NaN."""

    numbers: Matrix  # (schema.numbers, rows), float64, C order
    codes: Indices  # (schema.categories, rows), int32, C order
    sparse: tuple[Sparse, ...] = ()  # one for each of schema.sparse
    offset: Vector | None = None  # the sum of schema.offsets

    @property
    def rows(self) -> int:
        return int(self.numbers.shape[1])

    def take(self, span: slice) -> Block:
        sparse = tuple(own.take(np.arange(*span.indices(self.rows))) for own in self.sparse)
        offset = None if self.offset is None else self.offset[span]
        return Block(self.numbers[:, span].copy(), self.codes[:, span].copy(), sparse, offset)


def spans(rows: int, width: int, cells: int = BLOCK_CELLS) -> Iterator[slice]:
    """Cut `rows` into equal blocks of about `cells` values."""
    return cut(rows, max(_FEWEST_BLOCK_ROWS, cells // max(width, 1)))
