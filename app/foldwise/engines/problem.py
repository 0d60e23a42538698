"""Everything that an engine is given."""

import threading
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from typing import Any, Literal, Protocol

import numpy as np

from foldwise.core.arrays import Indices, Matrix, Tensor, Vector, cut
from foldwise.core.context import Context
from foldwise.core.folds import Folds
from foldwise.core.tasks import Label
from foldwise.losses import Loss
from foldwise.terms.base import Scale
from foldwise.terms.block import Block
from foldwise.terms.design import Design
from foldwise.terms.encoder import Encoder
from foldwise.terms.layout import Layout
from foldwise.terms.summary import Summary, merge, summarise

# Blocks of 1 MB are read ten at a time: shuffled folds' rows then share their trip from memory.
_BLOCK_CELLS = 125_000
_BLOCKS_TOGETHER = 10
_FEWEST_ROWS = 100


class Scorer(Protocol):
    """Scores a model's outputs on the selection metric.

    Outputs have shape (candidates, rows, width). The width is 1 for regression (the fitted
    target) and for two classes (positive for the later class); with more classes there is a
    score for each, and the largest wins. Where a family has `logits`, that is what they are.
    """

    @property
    def loss(self) -> Literal["squared", "log_loss", "error"] | None:
        """The row loss whose weighted mean is the score, if an engine can add it up by itself."""

    @property
    def deviance(self) -> Loss | None:
        """The loss of which the score is twice the weighted mean, if there is one."""

    def __call__(self, outputs: Tensor, rows: Indices) -> Vector:
        """Return a score for each candidate on these rows, NaN where it is undefined."""

    def losses(self, outputs: Tensor, rows: Indices) -> Tensor:
        """For regression: each row's loss, shape (candidates, rows), whose mean is the score."""


@dataclass(frozen=True, eq=False)
class Problem:
    """Make a variant with `dataclasses.replace`, which starts it with empty caches."""

    design: Design
    target: Vector  # what is fitted: the (log) target, or each row's place in `classes`
    weights: Vector  # positive; they act as repeated rows in fits, scaling and scores
    folds: Folds
    scorer: Scorer
    context: Context
    scale: Scale = "standard"
    classes: tuple[Label, ...] = ()
    class_weight: Literal["balanced"] | tuple[float, ...] | None = None
    penalty_factors: Mapping[str, float] = field(default_factory=dict)  # by column
    monotone: Mapping[str, int] = field(default_factory=dict)  # 1 if the output must rise, or -1
    _summaries: dict[int, Tensor] = field(default_factory=dict, init=False)
    _lock: threading.Lock = field(default_factory=threading.Lock, init=False)

    @cached_property
    def labels(self) -> Indices:
        return self.target.astype(np.int64)

    @property
    def width(self) -> int:
        """How many outputs a model gives for a row."""
        return len(self.classes) if len(self.classes) > 2 else 1

    @cached_property
    def offset(self) -> Vector | None:
        """What is added to each row's output. An exposure's logarithm is part of it."""
        return self.design.offset

    @property
    def extras(self) -> frozenset[str]:
        """Which of the fields that only some families accept are in use."""
        given = {"penalty_factors": self.penalty_factors, "monotone": self.monotone}
        return frozenset(
            n for n, used in {"offset": self.offset is not None, **given}.items() if used
        )

    @cached_property
    def target_less_offset(self) -> Vector:
        """What a squared loss fits."""
        return self.target if self.offset is None else self.target - self.offset

    def with_offset(self, outputs: Tensor, rows: Indices) -> Tensor:
        """Complete outputs of shape (..., rows, width)."""
        return outputs if self.offset is None else outputs + self.offset[rows, None]

    def score(self, outputs: Tensor, rows: Indices) -> Vector:
        """Score outputs that lack their offsets."""
        return self.scorer(self.with_offset(outputs, rows), rows)

    def fit_weights(self, rows: Indices) -> Vector:
        """Return the rows' weights times their classes', which `balanced` takes from these rows."""
        weights = self.weights[rows]
        if self.class_weight is None:
            return weights
        labels = self.labels[rows]
        if self.class_weight != "balanced":
            return np.asarray(weights * np.array(self.class_weight)[labels])
        totals = np.bincount(labels, weights)
        return np.asarray(weights * (totals.sum() / np.count_nonzero(totals) / totals[labels]))

    def layout(self, degree: int = 1, drop_first: bool = False) -> Layout:
        return Layout(self.design.schema, self.scale, degree, drop_first)

    def encoder(self, layout: Layout, fold: int | None) -> Encoder:
        """Learn the preprocessing from the fold's training rows.

        The first call for a repeat makes one pass over the design, on the job's threads; after
        it, an encoder of degree 1 costs nothing.
        """
        encoder = Encoder.from_summary(layout, self.summary(fold))
        if layout.degree == 1 and not layout.schema.sparse:
            return encoder
        return encoder.rescaled(self.design, self.folds.train(fold), self.weights)

    def summary(self, fold: int | None) -> Summary:
        repeat = 0 if fold is None else self.folds.locate(fold)[0]
        with self._lock:
            if repeat not in self._summaries:
                list(self.scan(repeat, lambda part, rows, block: None, width=0))
        return merge(self._summaries[repeat][self.folds.training_entries(fold)])

    def scan[Result](
        self,
        repeat: int,
        visit: Callable[[int, Indices, Block], Result],
        width: int,
        fewest_rows: int = _FEWEST_ROWS,
    ) -> Iterator[tuple[int, Result]]:
        """Visit each part's rows in blocks, on the job's threads, and yield (part, result).

        `width` is how many values a visit makes of a row. The first scan also summarises the
        numbers, while it has them in cache.
        """
        numbers = len(self.design.schema.numbers)
        parts = 0 if repeat in self._summaries else self.folds.size
        summaries: list[list[Any]] = [[] for _ in range(parts)]

        def work(blocks: list[tuple[int, Indices]]) -> list[tuple[int, Matrix | None, Result]]:
            read = self.design.read_together([rows for _, rows in blocks])
            return [
                (
                    part,
                    summarise(block.numbers, self.weights[rows]) if summaries else None,
                    visit(part, rows, block),
                )
                for (part, rows), block in zip(blocks, read, strict=True)
            ]

        width = max(width, numbers, 1)
        size = max(fewest_rows, _BLOCK_CELLS // width)
        blocks = self.folds.blocks(repeat, size)
        together = max(1, _BLOCKS_TOGETHER * _BLOCK_CELLS // (size * width))
        stretches = [blocks[span] for span in cut(len(blocks), together)]
        for part, summary, result in chain.from_iterable(self.context.pool.stream(work, stretches)):
            if summaries:
                summaries[part].append(summary)
            yield part, result
        if summaries:
            empty = [np.zeros((len(Summary._fields), numbers))]
            merged = np.array([merge(own or empty) for own in summaries])
            self._summaries[repeat] = self.folds.with_runs(merged, merge)
