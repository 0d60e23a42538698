"""A seeded sample of a job's rows, small enough that examining it costs milliseconds."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from foldwise.core.arrays import Indices, Matrix, Vector
from foldwise.core.folds import Folds
from foldwise.engines.problem import Problem
from foldwise.terms.block import Block
from foldwise.terms.encoder import Encoder
from foldwise.terms.layout import Layout
from foldwise.terms.summary import Summary, summarise
from foldwise.tuning.splits import some_rows

# Enough rows to see a gain of a few per cent; a wide table gets fewer, to bound the values read.
_MOST_ROWS, _FEWEST_ROWS, _MOST_CELLS = 2500, 500, 1_000_000
# To reach the fewest rows, it may read up to this many times that bound.
_MOST_EXCESS = 10
_MOST_PARTS = 5
# A number target is cut into this many bands, which can follow any simple shape.
_BANDS = 8


@dataclass(frozen=True, eq=False)
class Sample:
    problem: Problem
    rows: Indices  # of the problem, ascending
    block: Block
    layout: Layout
    terms: Matrix  # (terms, rows) in float32, each with mean 0 and variance 1 or 0

    @classmethod
    def draw(cls, problem: Problem, times: int = 1) -> Self:
        layout = Layout(problem.design.narrowed().schema)
        affordable = _MOST_CELLS // max(layout.size, 1)
        fewest = min(_FEWEST_ROWS, _MOST_EXCESS * affordable + 1)
        count = max(times * min(affordable, _MOST_ROWS), fewest)
        return cls.of(problem, layout, some_rows(problem.design.size, count))

    @classmethod
    def of(cls, problem: Problem, layout: Layout, rows: Indices) -> Self:
        block = problem.design.narrowed().read(rows)
        return cls(problem, rows, block, layout, _standardised(layout, block))

    @cached_property
    def folds(self) -> Folds:
        return merged(self.problem.folds, self.rows, _MOST_PARTS)

    @cached_property
    def by_target(self) -> Indices:
        """The sample's rows by rising target; ties are shuffled, to hide the table's order."""
        shuffled = np.random.default_rng(0).permutation(len(self.rows))
        return shuffled[np.argsort(self.problem.target[self.rows[shuffled]])]

    @cached_property
    def relevance(self) -> Vector:
        """The share of each term's variance that the class, or the target's band, explains."""
        count = len(self.rows)
        bands: Indices = np.empty(count, np.int64)
        bands[self.by_target] = np.arange(count) * _BANDS // count
        if self.problem.classes:
            bands = self.problem.labels[self.rows] % _BANDS
        members = (bands == np.arange(_BANDS)[:, None]).astype(np.float32)
        members /= np.sqrt(count * np.maximum(members.sum(axis=1, keepdims=True), 1))
        return np.asarray(np.square(self.terms @ members.T).sum(axis=1))


def merged(folds: Folds, rows: Indices, most: int) -> Folds:
    """Return the first repeat's folds on these rows. Whole parts merge, so groups stay whole."""
    present, parts = np.unique(folds.parts[0, rows], return_inverse=True)
    size = min(len(present), most + folds.ordered)
    parts = parts * size // len(present) if folds.ordered else parts % size
    return Folds(parts[None], size, folds.ordered)


def _standardised(layout: Layout, block: Block) -> Matrix:
    summary = Summary(*summarise(block.numbers, np.ones(block.rows)))
    terms = Encoder.from_summary(layout, summary).columns(block).astype(np.float32)
    flags = terms[layout.scaled :]
    shares = flags.mean(axis=1, keepdims=True)
    flags -= shares
    flags /= np.sqrt(np.maximum(shares * (1 - shares), 1e-12))
    return terms
