"""An additive model at work: its outputs, and each part's share of them."""

import numpy as np

from foldwise.core.arrays import Indices, Tensor, Vector
from foldwise.engines.base import Decision
from foldwise.solvers.additive.lookup import NO_COLUMN
from foldwise.solvers.additive.model import AdditiveFit
from foldwise.terms.block import Block


class AdditivePredictor:
    def __init__(self, fit: AdditiveFit) -> None:
        self.fit, self.intercepts = fit, fit.intercepts
        self.parts, self._slots = self._arrange()

    def __call__(self, block: Block) -> Decision:
        return Decision(np.ascontiguousarray(self.fit.scores(block.numbers, block.codes).T))

    def contributions(self, block: Block) -> Tensor:
        """Return shape (width, parts, rows)."""
        fit, shape = self.fit, (len(self.intercepts), len(self.parts), block.rows)
        positions, out = fit.nodes.locate(block.numbers, block.codes), np.zeros(shape)
        fit.smooths.add(positions, self._slots, out.reshape(shape[0] * shape[1], block.rows))
        if fit.kernel:
            out[:, -1] = fit.kernel.predict(positions, fit.smooth_scores(positions))
        return out

    def knots(self, number: int) -> Vector:
        knots = self.fit.nodes.knots_of(number)
        assert knots is not None
        return knots

    def _arrange(self) -> tuple[list[tuple[int, ...]], Indices]:
        """Return the parts that any class has, and each smooth's place among all the classes'."""
        owners: list[tuple[int, ...]] = [
            (first,) if second == NO_COLUMN else (first, second)
            for first, second in self.fit.smooths.layout[:, :2].tolist()
        ]
        parts = [
            *sorted(set(owners), key=lambda part: (len(part), part)),
            *[()] * bool(self.fit.kernel),
        ]
        places = {part: place for place, part in enumerate(parts)}
        own = np.array([places[owner] for owner in owners], np.int64)
        return parts, self.fit.outputs * len(parts) + own
