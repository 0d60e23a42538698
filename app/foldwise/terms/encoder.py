"""Blocks to terms, with statistics learned from training rows alone."""

from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike

from foldwise.core.arrays import Indices, Matrix, Vector
from foldwise.core.compiler import compiled
from foldwise.core.sparse import Sparse, add_products
from foldwise.terms.base import Document, Statistics
from foldwise.terms.block import Block, spans
from foldwise.terms.design import Design
from foldwise.terms.layout import Layout
from foldwise.terms.schema import Schema
from foldwise.terms.summary import Summary, merge, summarise

_STATISTICS = [field.name for field in fields(Statistics)]


@dataclass(frozen=True, eq=False)
class Encoder(Statistics):
    """A layout's terms under one fold's statistics."""

    layout: Layout

    @classmethod
    def from_summary(cls, layout: Layout, numbers: Summary) -> Self:
        """Return the numbers' first scaling, which is all that dense terms of degree 1 need."""
        centre, divisor = numbers.scaling(layout.scale)
        return cls(
            layout,
            fill=numbers.mean,
            centre=centre,
            divisor=divisor,
            term_centre=np.zeros(layout.scaled),
            term_divisor=np.ones(layout.scaled),
            low=numbers.low,
            high=numbers.high,
        )

    def rescaled(self, design: Design, rows: Indices, weights: Vector) -> Self:
        """Learn the other statistics from these rows; `weights` covers the whole design."""
        layout = self.layout
        learned = replace(self, factors=design.factors(rows, weights[rows], layout.scale))
        if layout.degree == 1 or layout.scale == "none":
            return learned
        blocks = (rows[span] for span in spans(len(rows), layout.dense))
        parts = [summarise(self.dense(design.read(own)), weights[own]) for own in blocks]
        centre, divisor = (own[: layout.scaled] for own in merge(parts).scaling(layout.scale))
        return replace(learned, term_centre=centre, term_divisor=divisor)

    def summary(self, design: Design, rows: Indices, weights: Vector) -> Summary:
        """Summarise the terms of these rows."""
        blocks = (rows[span] for span in spans(len(rows), self.layout.size))
        return merge([summarise(self.columns(design.read(b)), weights[b]) for b in blocks])

    def columns(self, block: Block, out: Matrix | None = None) -> Matrix:
        """Return the terms with shape (terms, rows), in `out` if that is given."""
        if out is None:
            out = np.empty((self.layout.size, block.rows))
        for group, span in self.layout.groups:
            group.write(block, self, out[span])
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

    def dense(self, block: Block) -> Matrix:
        """Return the first `layout.dense` terms, with shape (terms, rows)."""
        out = np.empty((self.layout.dense, block.rows))
        for group, span in self.layout.dense_groups:
            group.write(block, self, out[span])
        return out

    def sparse(self, block: Block) -> Sparse:
        """Return the other terms, each at its place in the layout."""
        if not (groups := self.layout.sparse_groups):
            return Sparse.blank(block.rows)
        parts = [group.entries(block, self) for group, _ in groups]
        return Sparse.beside(parts, [span.start for _, span in groups])

    def scores(self, block: Block, coefficients: Matrix) -> Matrix:
        """Apply coefficients of shape (outputs, 1 + terms), at the cost of the terms present."""
        scores = row_products(np.ascontiguousarray(self.dense(block).T), coefficients)
        for group, span in self.layout.sparse_groups:
            add_products(*group.entries(block, self), coefficients, 1 + span.start, scores)
        return scores

    def describe(self) -> Document:
        """Return `numbers` and `terms` as docs/exports.md defines them."""
        schema = self.layout.schema
        numbers = [
            {"feature": schema.columns[number.column].name, **number.describe()}
            | {"fill": self.fill[j], "centre": self.centre[j], "divisor": self.divisor[j]}
            for j, number in enumerate(schema.numbers)
        ]
        terms = [term for group, _ in self.layout.groups for term in group.describe(self)]
        return {"numbers": numbers, "terms": terms}

    def to_plain(self) -> dict[str, Any]:
        layout = self.layout
        shape = {"scale": layout.scale, "degree": layout.degree, "drop_first": layout.drop_first}
        return {"layout": shape} | {name: getattr(self, name) for name in _STATISTICS}

    @classmethod
    def from_plain(cls, schema: Schema, plain: dict[str, Any]) -> Self:
        statistics = {name: plain[name] for name in _STATISTICS if name in plain}
        return cls(Layout(schema, **plain["layout"]), **statistics)


@compiled
def row_products(terms: Matrix, coefficients: Matrix) -> Matrix:
    """Unlike BLAS, this sums in the same order whatever the number of rows."""
    out = np.empty((len(terms), len(coefficients)))
    for row in range(len(terms)):
        for output in range(len(coefficients)):
            weights, total = coefficients[output, 1:], 0.0
            for term in range(terms.shape[1]):
                total += terms[row, term] * weights[term]
            out[row, output] = coefficients[output, 0] + total
    return out
