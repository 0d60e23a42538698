"""Everything that a sweep is given."""

import threading
from collections.abc import Hashable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, Protocol, TypeAlias

import numpy as np

from foldwise.families.context import Context
from foldwise.families.folds import Folds
from foldwise.features.design import Design, spans
from foldwise.features.encoder import Encoder
from foldwise.features.layout import Layout, Scale
from foldwise.features.summary import Summary, merge, summarise_slices
from foldwise.solvers.arrays import Indices, Tensor, Vector

Label: TypeAlias = str | bool | int | float


class Scorer(Protocol):
    """Scores a model's outputs on the selection metric.

    Outputs have shape (candidates, rows, width). The width is 1 for regression (the fitted
    target) and for two classes (positive for the later class); with more classes there is a
    score for each, and the largest wins. Where a family has `logits`, that is what they are.
    """

    @property
    def loss(self) -> Literal["squared", "log_loss", "error"] | None:
        """The row loss whose weighted mean is the score, if a sweep can add it up by itself."""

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
    # Plain values and arrays that a sweep need not compute again. Those of a job's pieces,
    # computed on any worker, merge into the job's own.
    memo: dict[Hashable, Any] = field(default_factory=dict, init=False)
    _summaries: dict[int, Tensor] = field(default_factory=dict, init=False)
    _lock: threading.Lock = field(default_factory=threading.Lock, init=False)

    @cached_property
    def labels(self) -> Indices:
        return self.target.astype(np.int64)

    @property
    def width(self) -> int:
        """How many outputs a model gives for a row."""
        return len(self.classes) if len(self.classes) > 2 else 1

    def fit_weights(self, rows: Indices) -> Vector:
        """Return the rows' weights times their classes', which `balanced` takes from these rows."""
        weights = self.weights[rows]
        if self.class_weight is None:
            return weights
        labels = self.labels[rows]
        if self.class_weight != "balanced":
            return weights * np.array(self.class_weight)[labels]
        totals = np.bincount(labels, weights)
        return weights * (totals.sum() / np.count_nonzero(totals) / totals[labels])

    def layout(self, degree: int = 1, drop_first: bool = False) -> Layout:
        return Layout(self.design.schema, self.scale, degree, drop_first)

    def encoder(self, layout: Layout, fold: int | None) -> Encoder:
        """Learn the preprocessing from the fold's training rows.

        The first call for a repeat makes one pass over the design, on the job's threads; after
        it, an encoder of degree 1 costs nothing.
        """
        encoder = Encoder.from_summary(layout, self.summary(fold))
        if layout.degree == 1:
            return encoder
        return encoder.rescaled(self.design, self.folds.train(fold), self.weights)

    def summary(self, fold: int | None) -> Summary:
        if fold is None:
            return merge(self._part_summaries(0))
        repeat, _ = self.folds.locate(fold)
        return merge(self._part_summaries(repeat)[self.folds.training_parts(fold)])

    def _part_summaries(self, repeat: int) -> Tensor:
        with self._lock:
            if repeat not in self._summaries:
                self._summaries[repeat] = self._summarise_parts(repeat)
            return self._summaries[repeat]

    def _summarise_parts(self, repeat: int) -> Tensor:
        if self.folds.leave_one_out:
            numbers = self.design.read().numbers
            return np.array(summarise_slices(numbers, self.weights, range(self.design.size + 1)))

        def summarise(span: slice) -> Tensor:
            rows, bounds = self.folds.by_part(repeat, span)
            numbers = self.design.read(rows).numbers
            return np.array(summarise_slices(numbers, self.weights[rows], bounds.tolist()))

        blocks = spans(self.design.size, len(self.design.schema.numbers))
        summaries = np.array(self.context.map(summarise, blocks))
        return np.array([merge(part) for part in summaries.transpose(1, 0, 2, 3)])
