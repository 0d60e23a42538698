"""An additive model at work: its outputs, and each part's share of them."""

from typing import Any

import numpy as np

from foldwise.core.arrays import Indices, Matrix, Tensor, Vector
from foldwise.engines.base import Decision
from foldwise.engines.sparse.scores import SparseScores
from foldwise.solvers.additive.lookup import NO_COLUMN
from foldwise.solvers.additive.model import AdditiveFit
from foldwise.terms.block import Block
from foldwise.terms.encoder import Encoder
from foldwise.terms.schema import Schema

# Looking a row up in a table takes about as long as reading this many bytes in turn.
_BYTES_A_TABLE = 64


def column_sources(schema: Schema, width: int) -> list[int]:
    """Return the source of each column of a fit, as a place among numbers, categories and sparse.

    A sparse source gives a score for each output, and these follow the numbers.
    """
    numbers, dense = len(schema.numbers), len(schema.numbers) + len(schema.categories)
    scores = [dense + place for place in range(len(schema.sparse)) for _ in range(width)]
    return [*range(numbers), *scores, *range(numbers, dense)]


class AdditivePredictor:
    def __init__(self, encoder: Encoder, values: dict[str, Any]) -> None:
        self.fit = AdditiveFit.from_plain(values)
        self.intercepts, self._schema = self.fit.intercepts, encoder.layout.schema
        self._scores = None
        if self._schema.sparse:
            self._scores = SparseScores(encoder, np.ascontiguousarray(values["coefficients"]))
        self.parts, self._slots = self._arrange()

    def __call__(self, block: Block) -> Decision:
        return Decision(np.ascontiguousarray(self.fit.scores(self._numbers(block), block.codes).T))

    def contributions(self, block: Block) -> Tensor:
        """Return shape (width, parts, rows)."""
        fit, shape = self.fit, (len(self.intercepts), len(self.parts), block.rows)
        positions, out = fit.nodes.locate(self._numbers(block), block.codes), np.zeros(shape)
        fit.smooths.add(positions, self._slots, out.reshape(shape[0] * shape[1], block.rows))
        if fit.kernel:
            out[:, -1] = fit.kernel.predict(positions, fit.smooth_scores(positions))
        return out

    @property
    def unread_bytes(self) -> int:
        """How much of the fit a row leaves alone: most of each table, and all but two cells."""
        unread = self.fit.smooths.values.nbytes - _BYTES_A_TABLE * len(self.fit.outputs)
        if self.fit.kernel:
            cells = self.fit.kernel.cells
            unread += cells.landmarks[2:].nbytes + cells.coefficients[2:].nbytes
        return max(unread, 0)

    def knots(self, number: int) -> Vector:
        knots = self.fit.nodes.knots_of(number)
        assert knots is not None
        return knots

    def _numbers(self, block: Block) -> Matrix:
        return np.vstack([block.numbers, self._scores.of(block)]) if self._scores else block.numbers

    def _arrange(self) -> tuple[list[tuple[int, ...]], Indices]:
        """Return the parts that any class has, and each smooth's place among all the classes'."""
        sources = column_sources(self._schema, len(self.intercepts))
        owners = [
            tuple(sorted({sources[column] for column in columns if column != NO_COLUMN}))
            for columns in self.fit.smooths.layout[:, :2].tolist()
        ]
        parts = [
            *sorted(set(owners), key=lambda part: (len(part), part)),
            *[()] * bool(self.fit.kernel),
        ]
        places = {part: place for place, part in enumerate(parts)}
        own = np.array([places[owner] for owner in owners], np.int64)
        return parts, self.fit.outputs * len(parts) + own
