"""Blocks to terms, with statistics learned from training rows alone."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike

from foldwise.core.arrays import Indices, Matrix, Vector
from foldwise.core.compiler import compiled
from foldwise.terms.design import Block, Design, spans
from foldwise.terms.layout import Layout
from foldwise.terms.schema import Schema
from foldwise.terms.summary import Summary, merge, summarise

_STATISTICS = ("fill", "centre", "divisor", "term_centre", "term_divisor", "low", "high")


@dataclass(frozen=True, eq=False)
class Encoder:
    """Fill gaps and scale the numbers; past degree 1, expand them and scale again."""

    layout: Layout
    fill: Vector
    centre: Vector
    divisor: Vector
    term_centre: Vector
    term_divisor: Vector
    low: Vector  # the numbers' range in training
    high: Vector

    @classmethod
    def from_summary(cls, layout: Layout, numbers: Summary) -> Self:
        """Return the first scaling alone, which at degree 1 is all there is."""
        second = np.zeros(layout.scaled), np.ones(layout.scaled)
        first = numbers.scaling(layout.scale)
        return cls(layout, numbers.mean, *first, *second, numbers.low, numbers.high)

    def rescaled(self, design: Design, rows: Indices, weights: Vector) -> Self:
        """Learn the second scaling from these rows; `weights` covers the whole design."""
        layout = self.layout
        if layout.degree == 1 or layout.scale == "none":
            return self
        centre, divisor = self.summary(design, rows, weights).scaling(layout.scale)
        scaled = slice(layout.scaled)
        return replace(self, term_centre=centre[scaled], term_divisor=divisor[scaled])

    def summary(self, design: Design, rows: Indices, weights: Vector) -> Summary:
        """Summarise the terms of these rows."""
        blocks = (rows[span] for span in spans(len(rows), self.layout.size))
        return merge([summarise(self.columns(design.read(b)), weights[b]) for b in blocks])

    def columns(self, block: Block, out: Matrix | None = None) -> Matrix:
        """Return the terms with shape (terms, rows), in `out` if that is given."""
        layout = self.layout
        if out is None:
            out = np.empty((layout.size, block.rows))
        _scale(block.numbers, self.fill, self.centre, self.divisor, out)
        if layout.degree > 1:
            _expand(layout.products, self.term_centre, self.term_divisor, out)
        if layout.size > layout.scaled:
            _flag(*block, layout.flagged, layout.level_terms, out[layout.scaled :])
        return out

    def terms(self, block: Block) -> Matrix:
        """Return the terms with shape (rows, terms), in C order."""
        return np.ascontiguousarray(self.columns(block).T)

    def matrix(self, design: Design, rows: Indices, dtype: DTypeLike = np.float64) -> Matrix:
        """Return the terms of many rows at once, in C order."""
        matrix = np.empty((len(rows), self.layout.size), dtype)
        for span in spans(len(rows), self.layout.size):
            matrix[span] = self.columns(design.read(rows[span])).T
        return matrix

    def to_plain(self) -> dict[str, Any]:
        layout = self.layout
        shape = {"scale": layout.scale, "degree": layout.degree, "drop_first": layout.drop_first}
        return {"layout": shape} | {name: getattr(self, name) for name in _STATISTICS}

    @classmethod
    def from_plain(cls, schema: Schema, plain: dict[str, Any]) -> Self:
        return cls(Layout(schema, **plain["layout"]), *(plain[name] for name in _STATISTICS))


@compiled
def _scale(numbers: Matrix, fill: Vector, centre: Vector, divisor: Vector, out: Matrix) -> None:
    for j in range(len(numbers)):
        gap, middle, factor = fill[j], centre[j], 1 / divisor[j]
        for row in range(numbers.shape[1]):
            value = numbers[j, row]
            out[j, row] = ((value if value == value else gap) - middle) * factor


@compiled
def _expand(products: Indices, centre: Vector, divisor: Vector, out: Matrix) -> None:
    first = len(centre) - len(products)
    for j in range(len(products)):
        left, right, product = out[products[j, 0]], out[products[j, 1]], out[first + j]
        for row in range(len(product)):
            product[row] = left[row] * right[row]
    for j in range(len(centre)):
        term, middle, factor = out[j], centre[j], 1 / divisor[j]
        for row in range(len(term)):
            term[row] = (term[row] - middle) * factor


@compiled
def _flag(
    numbers: Matrix, codes: Indices, flagged: Indices, level_terms: Indices, out: Matrix
) -> None:
    out.fill(0.0)
    for j in range(len(flagged)):
        for row in range(out.shape[1]):
            out[j, row] = np.isnan(numbers[flagged[j], row])
    for j in range(len(codes)):
        for row in range(out.shape[1]):
            term = level_terms[j, codes[j, row]]
            if term >= 0:
                out[len(flagged) + term, row] = 1.0
