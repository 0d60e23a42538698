"""What a model type provides. Tuning, diagnostics and serving know families by this alone."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

import numpy as np

from foldwise.core.arrays import Mask, Matrix, Tensor
from foldwise.core.context import Budget
from foldwise.core.options import Axes, Options, Params
from foldwise.core.tasks import Task
from foldwise.engines.problem import Problem
from foldwise.errors import Notice
from foldwise.terms.design import Block
from foldwise.terms.encoder import Encoder
from foldwise.terms.layout import Layout
from foldwise.terms.schema import Schema


class Scores(NamedTuple):
    """The scorer's values, each of shape (folds, candidates)."""

    train: Matrix
    validation: Matrix
    converged: Mask

    @classmethod
    def empty(cls, folds: int, candidates: int) -> "Scores":
        shape = folds, candidates
        return cls(np.full(shape, np.nan), np.full(shape, np.nan), np.ones(shape, bool))

    @classmethod
    def joined(cls, groups: Iterable[tuple[list[int], "Scores"]]) -> "Scores":
        """Join the scores of groups of candidates, each given with its ascending places."""
        places, parts = zip(*groups, strict=True)
        if len(parts) == 1:
            return cls(*parts[0])
        order = np.argsort(np.concatenate(places))
        return cls(*(np.hstack(own)[:, order] for own in zip(*parts, strict=True)))


@dataclass(frozen=True)
class Fit:
    """A candidate refitted on all the rows."""

    encoder: Encoder
    values: dict[str, Any]  # plain values and arrays: what the predictor needs, stored as is
    details: dict[str, Any]  # JSON for the model's description: coefficients, margin and so on
    notices: list[Notice] = field(default_factory=list)
    report: dict[str, Any] = field(default_factory=dict)  # JSON that joins the report


class Decision(NamedTuple):
    outputs: Matrix  # (rows, width), as `Scorer` describes them
    distances: Matrix | None = None  # from each separating surface


class Sweep(ABC):
    """One family's work on one problem. It may keep whatever later calls can share."""

    def __init__(self, problem: Problem, options: Any) -> None:
        self.problem = problem
        self.options = options

    def default_axis(self, name: str) -> list[float]:
        """Derive an omitted hyperparameter's values from the data, ascending on a log scale.

        Tuning widens them by the same step while the winner sits on an improving edge.
        """
        raise NotImplementedError(name)

    @abstractmethod
    def scores(self, candidates: Sequence[Params], folds: Sequence[int]) -> Scores:
        """Fit and score these candidates on these folds, advancing the context's progress."""

    @abstractmethod
    def held_out(self, candidate: Params) -> Tensor:
        """Return each row's outputs from the fold that holds it out, for a scored candidate.

        The shape is (repeats, rows, width), with NaN for a row that no fold holds out.
        """

    def outputs(self, candidates: Sequence[Params], fold: int) -> Tensor:
        """Return scored candidates' outputs on one fold's held-out rows, stacked."""
        repeat, rows = self.problem.folds.locate(fold)[0], self.problem.folds.validation(fold)
        return np.array([self.held_out(candidate)[repeat, rows] for candidate in candidates])

    @abstractmethod
    def refit(self, candidate: Params) -> Fit:
        """Fit on all the rows; raise TrainingFailed if no such model exists."""

    def path(self, candidates: Sequence[Params], selected: Params) -> dict[str, Any]:
        """Return JSON for the report on how the model changes along the candidates' penalty."""
        return {}


@dataclass(frozen=True)
class Size:
    """What is known of a job before it runs."""

    schema: Schema
    rows: int
    folds: int
    classes: int
    budget: Budget

    def terms(self, degree: int = 1) -> int:
        return Layout(self.schema, degree=degree).size


class Cost(NamedTuple):
    seconds: float  # on one core, within a factor of three or so
    memory: float  # bytes at the peak
    terms: int


class Family(ABC):
    options: ClassVar[type[Options]]
    task: ClassVar[Task]
    sweep: ClassVar[type[Sweep]]
    logits: ClassVar[bool] = False  # classifiers without them are calibrated on held-out outputs

    def start(self, problem: Problem, options: Any) -> Sweep:
        return self.sweep(problem, options)

    @abstractmethod
    def cost(self, options: Any, size: Size) -> Cost:
        """Estimate the whole sweep and the refit."""

    @abstractmethod
    def predictor(self, encoder: Encoder, values: dict[str, Any]) -> Callable[[Block], Decision]:
        """Return a fit's decision function. A row's result must not depend on its block."""

    def automatic(self, size: Size) -> Options | None:
        """Return what `auto` should try of this family on a table of this size, if anything."""
        return None

    def piece_axis(self, options: Any, size: Size) -> tuple[str, int] | None:
        """If the sweep fills `Problem.memo` and is worth spreading over workers, name the
        hyperparameter whose values share no work, and say how many values it starts with.
        """
        return None


def count_candidates(axes: Axes, derived: int) -> int:
    """Count the combinations, taking an omitted axis to have `derived` values."""
    return int(np.prod([float(derived if v is None else len(v)) for v in axes.values()]))
