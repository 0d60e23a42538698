"""Blocks to terms, with statistics learned from training rows alone."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike

from foldwise.features.design import Block, Design, spans
from foldwise.features.layout import Layout
from foldwise.features.schema import Schema
from foldwise.features.summary import Summary, merge, summarise
from foldwise.solvers.arrays import Indices, Matrix, Vector, compiled

_STATISTICS = ("fill", "centre", "divisor", "term_centre", "term_divisor")


@dataclass(frozen=True, eq=False)
class Encoder:
    """Fill gaps and scale the numbers; past degree 1, expand them and scale again."""

    layout: Layout
    fill: Vector
    centre: Vector
    divisor: Vector
    term_centre: Vector
    term_divisor: Vector

    @classmethod
    def from_summary(cls, layout: Layout, numbers: Summary) -> Self:
        """Return the first scaling alone, which at degree 1 is all there is."""
        second = np.zeros(layout.scaled), np.ones(layout.scaled)
        return cls(layout, numbers.mean, *numbers.scaling(layout.scale), *second)

    def rescaled(self, design: Design, rows: Indices, weights: Vector) -> Self:
        """Learn the second scaling from these rows; `weights` covers the whole design."""
        layout = self.layout
        if layout.degree == 1 or layout.scale == "none":
            return self
        blocks = []
        for span in spans(len(rows), layout.size):
            terms = self.terms(design.read(rows[span]))[:, : layout.scaled]
            blocks.append(summarise(np.ascontiguousarray(terms.T), weights[rows[span]]))
        centre, divisor = merge(blocks).scaling(layout.scale)
        return replace(self, term_centre=centre, term_divisor=divisor)

    def terms(self, block: Block, out: Matrix | None = None) -> Matrix:
        """Return shape (rows, terms), in `out` if given, which may have further columns."""
        layout = self.layout
        if out is None:
            out = np.empty((block.rows, layout.size))
        _scale(block.numbers, self.fill, self.centre, self.divisor, out)
        if layout.degree > 1:
            _expand(layout.products, self.term_centre, self.term_divisor, out)
        if layout.size > layout.scaled:
            _flag(*block, layout.flagged, layout.level_terms, layout.scaled, layout.size, out)
        return out

    def matrix(self, design: Design, rows: Indices, dtype: DTypeLike = np.float64) -> Matrix:
        """Return the terms of many rows at once, in C order."""
        matrix = np.empty((len(rows), self.layout.size), dtype)
        for span in spans(len(rows), self.layout.size):
            matrix[span] = self.terms(design.read(rows[span]))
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
    for row in range(numbers.shape[1]):
        for j in range(len(numbers)):
            value = numbers[j, row]
            out[row, j] = ((value if value == value else fill[j]) - centre[j]) / divisor[j]


@compiled
def _expand(products: Indices, centre: Vector, divisor: Vector, out: Matrix) -> None:
    first = len(centre) - len(products)
    for row in range(len(out)):
        terms = out[row]
        for j in range(len(products)):
            terms[first + j] = terms[products[j, 0]] * terms[products[j, 1]]
        for j in range(len(centre)):
            terms[j] = (terms[j] - centre[j]) / divisor[j]


@compiled
def _flag(
    numbers: Matrix,
    codes: Indices,
    flagged: Indices,
    level_terms: Indices,
    first: int,
    last: int,
    out: Matrix,
) -> None:
    for row in range(len(out)):
        out[row, first:last] = 0.0
        for j in range(len(flagged)):
            out[row, first + j] = np.isnan(numbers[flagged[j], row])
        for j in range(len(codes)):
            term = level_terms[j, codes[j, row]]
            if term >= 0:
                out[row, first + len(flagged) + term] = 1.0
