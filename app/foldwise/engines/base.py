"""What a model type provides: a `Family` declares it, and an `Engine` fits it.

Tuning, diagnostics and serving know model types by these alone. No engine loops over folds:
`tuning/cross_validate.py` does.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from foldwise.core.arrays import Indices, Mask, Matrix, Tensor, Vector
from foldwise.core.context import Budget
from foldwise.core.options import Axes, Options, Params
from foldwise.core.tasks import Task
from foldwise.engines.problem import Problem
from foldwise.errors import Notice
from foldwise.losses import Loss
from foldwise.terms.block import Block
from foldwise.terms.encoder import Encoder
from foldwise.terms.layout import Layout
from foldwise.terms.schema import Schema

# Candidates that are fitted together on a fold, in the order that suits their engine.
type Path = list[Params]


class PathFit(NamedTuple):
    """One path fitted on one fold, in plain values and arrays, so that any worker can compute it.

    Each field after `fold` has an entry for each candidate.
    """

    candidates: Path
    fold: int
    train: Vector  # the scorer's values
    validation: Vector
    converged: Mask
    outputs: Tensor | None = None  # for the held-out rows, without offsets: see `Engine.predict`
    models: Any = None  # an array or list of whatever else the engine wants back

    def only(self, place: int) -> PathFit:
        own = slice(place, place + 1)
        rest = (None if values is None else values[own] for values in self[2:])
        return PathFit(self.candidates[own], self.fold, *rest)  # type: ignore[arg-type]


@dataclass(frozen=True)
class Fit:
    """A candidate refitted on all the rows."""

    encoder: Encoder
    values: dict[str, Any]  # plain values and arrays: what the predictor needs, stored as is
    details: dict[str, Any]  # JSON for the model's description: coefficients, margin and so on
    notices: list[Notice] = field(default_factory=list)
    report: dict[str, Any] = field(default_factory=dict)  # JSON that joins the report


class Decision(NamedTuple):
    outputs: Matrix  # (rows, width), as `Scorer` describes them, without offsets
    distances: Matrix | None = None  # from each separating surface


@dataclass(frozen=True)
class Size:
    """What is known of a job before it runs."""

    schema: Schema
    rows: int
    folds: int
    classes: int
    budget: Budget
    leave_one_out: bool = False
    extras: frozenset[str] = frozenset()  # which of `Family.accepts` the job uses

    @classmethod
    def of(cls, problem: Problem) -> Self:
        design, folds = problem.design, problem.folds
        counts = design.size, len(folds), len(problem.classes)
        budget = problem.context.budget
        return cls(design.schema, *counts, budget, folds.leave_one_out, problem.extras)

    def terms(self, degree: int = 1) -> int:
        return Layout(self.schema, degree=degree).size


class Cost(NamedTuple):
    seconds: float  # on one core, within a factor of three or so
    memory: float  # bytes at the peak
    terms: int
    shared_seconds: float = 0.0  # the part that all folds share, which each piece would repeat


class Engine(ABC):
    """One family's work on one problem. It may keep whatever later calls can share."""

    # Hyperparameters whose values share no work, so that a job can be cut between them.
    independent: ClassVar[tuple[str, ...]] = ()
    # A default grid is widened while its last step gains this share of the score.
    least_gain: ClassVar[float] = 1e-4
    # A job is cut for a cluster only into pieces that take this many seconds on one core.
    shortest_piece: ClassVar[float] = 12.0
    # Whether a single fold keeps all the threads busy. If not, a piece has a fold for each.
    fills_threads: ClassVar[bool] = False
    # If true, it is asked for fold 0 alone, and answers with scores of shape (candidates, folds).
    all_folds_at_once: ClassVar[bool] = False

    def __init__(self, family: Any, options: Any, problem: Problem) -> None:
        self.family, self.options, self.problem = family, options, problem

    @classmethod
    def suits(cls, options: Any, size: Size) -> bool:
        return True

    @classmethod
    def takes_sparse(cls, options: Any) -> bool:
        """Whether it can fit this model on the terms of sparse and text columns."""
        return False

    @classmethod
    def takes_text(cls, options: Any) -> bool:
        """Whether this model should get free text, and thousands of levels, by default."""
        return cls.takes_sparse(options)

    @classmethod
    @abstractmethod
    def cost(cls, options: Any, size: Size) -> Cost:
        """Estimate the whole sweep and the refit."""

    def paths(self, candidates: Sequence[Params]) -> list[Path]:
        """Group the candidates. Those of a path have the same values on the `independent` axes."""
        return [[candidate] for candidate in candidates]

    def prepare(self, paths: Sequence[Path], repeat: int) -> int:
        """Do the work that a repeat's folds share, and say how many may then be fitted at once."""
        return self.problem.context.budget.threads

    @abstractmethod
    def fit_fold(self, paths: Sequence[Path], fold: int, keep: Callable[[PathFit], None]) -> None:
        """Fit and score these paths on one fold, and hand over each result as it is ready."""

    def predict(self, fits: Sequence[PathFit]) -> Iterator[tuple[Indices, Tensor]]:
        """Yield blocks of the rows that these folds hold out, with their outputs.

        The fits are of one path and one repeat. An engine that does not keep `outputs` computes
        them here, from `models`.
        """
        for fit in fits:
            assert fit.outputs is not None
            yield self.problem.folds.validation(fit.fold), fit.outputs

    @abstractmethod
    def refit(self, candidate: Params, fits: Sequence[PathFit]) -> Fit:
        """Fit on all the rows, or raise TrainingFailed. `fits` are its own, on any folds."""

    def report(
        self, candidates: Sequence[Params], selected: Params, models: Callable[[Params], list[Any]]
    ) -> dict[str, Any]:
        """Return JSON on the search. `models` gives a candidate's entry on each fold."""
        return {}


class Family(ABC):
    """A model type's declaration."""

    options: ClassVar[type[Options]]
    task: ClassVar[Task | None]  # None follows the target
    engines: ClassVar[tuple[type[Engine], ...]]  # the first that suits a job does it
    logits: ClassVar[bool] = False  # classifiers without them are calibrated on held-out outputs

    def engine(self, options: Any, size: Size) -> type[Engine]:
        return next(engine for engine in self.engines if engine.suits(options, size))

    def cost(self, options: Any, size: Size) -> Cost:
        return self.engine(options, size).cost(options, size)

    def loss(self, options: Any, classes: int) -> Loss | None:
        """Return the loss that it minimises, if that is among `losses`; it decides the link."""
        return None

    def accepts(self, options: Any) -> frozenset[str]:
        """Return which it can take of the spec's `offset`, `penalty_factors` and `monotone`."""
        return frozenset()

    @abstractmethod
    def predictor(self, encoder: Encoder, values: dict[str, Any]) -> Callable[[Block], Decision]:
        """Return a fit's decision function. A row's result must not depend on its block."""


def count_candidates(axes: Axes, derived: int) -> int:
    """Count the combinations, taking an omitted axis to have `derived` values."""
    return int(np.prod([float(derived if v is None else len(v)) for v in axes.values()]))
