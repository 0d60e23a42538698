"""A model's score as a sum of parts, from which come contributions, effects and importance.

Sources are numbered as `Schema.sources` lists them. A part is the sources that it depends on: one
for a curve or a set of levels, several for an interaction, and none for a kernel on all of them.
"""

from typing import Protocol, runtime_checkable

import numpy as np
from scipy import sparse

from foldwise.core.arrays import Indices, Matrix, Tensor, Vector
from foldwise.terms.block import Block
from foldwise.terms.encoder import Encoder
from foldwise.terms.layout import Layout
from foldwise.terms.schema import Schema

type Part = tuple[int, ...]

_CURVE_POINTS = 41


@runtime_checkable
class Explainer(Protocol):
    """A family's predictor that has these members gets `explain=true`, `/effects` and importance.

    For every row, the intercepts and the contributions add up to the predictor's outputs.
    """

    parts: list[Part]
    intercepts: Vector  # (width,)

    def contributions(self, block: Block) -> Tensor:
        """Return shape (width, parts, rows)."""

    def knots(self, number: int) -> Vector:
        """Return the ascending values, in the data's units, at which to show a number's curve."""


class LinearExplainer:
    """A number's part holds its powers, its transforms and the flag of its gaps."""

    def __init__(self, encoder: Encoder, coefficients: Matrix) -> None:
        self._encoder, layout = encoder, encoder.layout
        self.intercepts = coefficients[:, 0]
        self.parts, self.owners = _parts_of_terms(layout)
        self._weights = coefficients[:, 1:]
        # Row k · parts + p holds output k's weights for the dense terms of part p.
        width, dense = len(coefficients), np.arange(layout.dense)
        rows = (np.arange(width)[:, None] * len(self.parts) + self.owners[dense]).ravel()
        entries = self._weights[:, dense].ravel(), (rows, np.tile(dense, width))
        self._dense = sparse.csr_array(entries, (width * len(self.parts), layout.dense))

    def contributions(self, block: Block) -> Tensor:
        shape = len(self.intercepts), len(self.parts), block.rows
        result: Tensor = (self._dense @ self._encoder.dense(block)).reshape(shape)
        starts, terms, values = self._encoder.sparse(block)
        cells = self.owners[terms] * block.rows + np.repeat(np.arange(block.rows), np.diff(starts))
        for own, weights in zip(result, self._weights, strict=True):
            np.add.at(own.reshape(-1), cells, weights[terms] * values)
        return result

    def knots(self, number: int) -> Vector:
        low, high = self._encoder.low[number], self._encoder.high[number]
        return np.unique(np.linspace(low, high, _CURVE_POINTS))


def columns_of(parts: list[Part], schema: Schema) -> list[tuple[int, ...]]:
    """Return each part's columns. A date's several sources are one column."""
    columns = [source.column for source in schema.sources]
    return [tuple(sorted({columns[source] for source in part})) for part in parts]


def untransformed(schema: Schema) -> list[int]:
    """Return, for each number, the one that it is a transform of, or itself."""
    plain = {own.column: j for j, own in enumerate(schema.numbers) if not own.transform}
    return [plain[own.column] if own.transform else j for j, own in enumerate(schema.numbers)]


def _parts_of_terms(layout: Layout) -> tuple[list[Part], Indices]:
    schema, base = layout.schema, untransformed(layout.schema)
    count = len(schema.sources)
    places: dict[Part, int] = {}
    main = [places.setdefault((own,), len(places)) for own in (*base, *range(len(base), count))]
    products = [
        places.setdefault(tuple(sorted(set(monomial))), len(places))
        for monomial in layout.polynomial.monomials()[len(base) :]
    ]
    sizes = [*(layout.level_terms >= 0).sum(axis=1), *(own.size for own in schema.sparse)]
    owners = main[: len(base)] + products + [main[number] for number in layout.flagged]
    spread = np.repeat(np.array(main[len(base) :], np.int64), np.array(sizes, np.int64))
    return list(places), np.concatenate([np.array(owners, np.int64), spread])
