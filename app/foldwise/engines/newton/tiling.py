"""Some rows' terms as tiles, and coefficients between the tiles' terms and the encoder's."""

from dataclasses import dataclass, replace

import msgspec
import numpy as np
from numpy.typing import DTypeLike

from foldwise.core.arrays import Indices, Tensor, Vector
from foldwise.core.threads import ThreadPool
from foldwise.engines.problem import Problem
from foldwise.solvers.newton.tiles import Tiles
from foldwise.terms.block import Block
from foldwise.terms.design import Design
from foldwise.terms.encoder import Encoder
from foldwise.terms.layout import Layout

# A category with this few terms is quicker as 0/1 columns than as a level for each row.
_FEW_TERMS = 2
# 1 MB of doubles, which stays in cache from reading to storing.
_BLOCK_CELLS = 125_000


class Tiling:
    """Where one layout's terms go: the dense ones first, then the larger categories' levels."""

    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        counts = (layout.level_terms >= 0).sum(axis=1)
        self.few = counts <= _FEW_TERMS
        kept = [own for own, few in zip(layout.schema.categories, self.few, strict=True) if few]
        self.dense = replace(layout, schema=msgspec.structs.replace(layout.schema, categories=kept))
        first_level = 1 + layout.scaled + len(layout.flagged)
        as_level = np.append(np.zeros(first_level, bool), np.repeat(~self.few, counts))
        # The intercept and the layout's terms in the tiles' order, and each one's place in it.
        self.order = np.argsort(as_level, kind="stable")
        self.places = np.argsort(self.order)
        terms = layout.level_terms[~self.few]
        places = np.append(self.places[first_level:], len(self.places))
        self.level_places = places[terms].astype(np.uint32)

    def row_bytes(self, dtype: DTypeLike) -> int:
        return (1 + self.dense.size) * np.dtype(dtype).itemsize + 4 * len(self.level_places)


@dataclass(frozen=True, eq=False)
class TiledEncoder:
    """Centring moves only the intercept, and keeps the digits of terms that are far from 0."""

    tiling: Tiling
    encoder: Encoder
    centre: Vector  # of the dense terms

    @classmethod
    def learn(
        cls, problem: Problem, tiling: Tiling, fold: int | None, centred: bool
    ) -> TiledEncoder:
        layout, centre = tiling.layout, np.zeros(tiling.dense.size)
        encoder = problem.encoder(layout, fold)
        if centred and layout.scale == "none":
            means = encoder.fill
            if layout.degree > 1:
                rows = problem.folds.train(fold)
                means = encoder.summary(problem.design, rows, problem.weights).mean
            centre[: layout.scaled] = means[: layout.scaled]
        return cls(tiling, encoder, centre)

    def tiles(self, design: Design, rows: Indices, dtype: DTypeLike, pool: ThreadPool) -> Tiles:
        tiling, dense = self.tiling, replace(self.encoder, layout=self.tiling.dense)
        shape = len(rows), 1 + dense.layout.size, len(tiling.level_places), len(tiling.places)
        tiles = Tiles.blank(*shape, dtype, pool)
        step = max(1, _BLOCK_CELLS // (shape[1] + shape[2]) // tiles.length)
        categories = np.arange(len(tiling.level_places))[:, None]

        def fill(first: int, last: int) -> None:
            for tile in range(first, last, step):
                own = rows[tile * tiles.length : min(tile + step, last) * tiles.length]
                numbers, codes, *_ = design.read(own)
                levels = tiling.level_places[categories, codes[~tiling.few]]
                tiles.put(
                    tile, dense.columns(Block(numbers, codes[tiling.few])), self.centre, levels
                )

        tiles.each(fill)
        return tiles

    def from_tiles(self, coefficients: Tensor) -> Tensor:
        """Restate coefficients, along the last axis, for the encoder's own terms."""
        restated = coefficients.take(self.tiling.places, axis=-1)
        restated[..., 0] -= coefficients[..., 1 : 1 + len(self.centre)] @ self.centre
        return restated
