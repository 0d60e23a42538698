"""Cross-validate one model's grid, widening it while the winner sits on an improving edge."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from foldwise.core.arrays import Matrix, Vector
from foldwise.core.options import FLEXIBILITY, Options, Params, key_of
from foldwise.engines.base import Size
from foldwise.engines.problem import Problem
from foldwise.families import FAMILIES
from foldwise.metrics.definitions import METRICS
from foldwise.metrics.scoring import Scoring
from foldwise.terms.block import spans
from foldwise.tuning.compatibility import has_log_link
from foldwise.tuning.cross_validate import Sweep

_MOST_WIDENINGS = 4
# Each widening adds this share of the first grid's length.
_WIDENING = 0.25
# On folds of fewer rows, the mean of the folds' rmse drifts towards the mae.
_FEWEST_FOLD_ROWS = 5


@dataclass(frozen=True, eq=False)
class Candidate:
    search: Search
    params: Params
    train: Vector  # a score for each fold
    validation: Vector
    converged: bool
    mean: float
    std_error: float
    train_mean: float
    pooled: float | None  # given where a fold is too small for the metric; it then decides

    @property
    def type(self) -> str:
        return self.search.options.type

    @property
    def score(self) -> float:
        return self.mean if self.pooled is None else self.pooled

    @property
    def loss(self) -> float:
        """Lower is better; infinite for a candidate that may not win."""
        usable = self.converged and np.isfinite(self.score)
        return METRICS[self.search.scoring.metric].sign * self.score if usable else np.inf


class Search:
    def __init__(self, problem: Problem, options: Options) -> None:
        assert isinstance(problem.scorer, Scoring)
        self.options, self.family = options, FAMILIES[options.type]
        self.log_link = has_log_link(options, len(problem.classes))
        log_target = self.log_link or problem.scorer.log_target
        self.scoring = replace(problem.scorer, logits=self.family.logits, log_target=log_target)
        self.problem = replace(problem, scorer=self.scoring)
        kind = self.family.engine(options, Size.of(problem))
        engine = kind(self.family, options, self.problem)
        self.sweep = Sweep(self.problem, engine)
        given = options.axes()
        self.derived = [name for name, values in given.items() if values is None]
        self.axes: dict[str, list[Any]] = {
            name: values or options.axis(name).default(engine) for name, values in given.items()
        }
        self._scored: dict[Hashable, Candidate] = {}

    @property
    def scored(self) -> list[Candidate]:
        """The candidates that are finished, even if `run` has failed."""
        return list(self._scored.values())

    def run(self) -> list[Candidate]:
        """Return the candidates in the grid's order."""
        steps = {name: max(1, round(_WIDENING * len(self.axes[name]))) for name in self.derived}
        candidates = self.score(self.options.grid(self.axes))
        for _ in range(_MOST_WIDENINGS):
            best = min(candidates, key=lambda candidate: candidate.loss)
            sides = {name: self.improving_edge(best, name) for name in self.derived}
            axes = self.axes | {n: _widen(self.axes[n], s, steps[n]) for n, s in sides.items() if s}
            settled = [name for name, side in sides.items() if side != FLEXIBILITY[name]]
            grid = [p for p in self.options.grid(axes) if self._worth_trying(p, best, settled)]
            if axes == self.axes or len(grid) > self.problem.context.budget.candidates:
                break
            self.axes, candidates = axes, self.score(grid)
        return candidates

    def score(self, grid: Sequence[Params]) -> list[Candidate]:
        if new := [params for params in grid if key_of(params) not in self._scored]:
            self._scored |= zip(map(key_of, new), self._cross_validate(new), strict=True)
        return [self._scored[key_of(params)] for params in grid]

    def improving_edge(self, best: Candidate, name: str) -> int:
        """Return -1 or 1 if the score is still improving at that end of the axis, else 0."""
        values = sorted(value for value in set(self.axes[name]) if not isinstance(value, str))
        if len(values) < 2 or best.params.get(name) not in (values[0], values[-1]):
            return 0
        side, neighbour = (-1, values[1]) if best.params[name] == values[0] else (1, values[-2])
        inner = self._scored.get(key_of(self.options.canonical(best.params | {name: neighbour})))
        if inner is None or not np.isfinite(best.loss):
            return 0
        # Scores that rise to 1 are judged by what they still lack.
        size = best.loss if METRICS[self.scoring.metric].sign > 0 else 1 + best.loss
        return side if inner.loss - best.loss > self.sweep.engine.least_gain * size else 0

    def _worth_trying(self, params: Params, best: Candidate, settled: list[str]) -> bool:
        """More flexible values on an axis that has no use for them are slow, and overfit."""
        rises = (FLEXIBILITY[name] * (params[name] - best.params[name]) > 0 for name in settled)
        return key_of(params) in self._scored or not any(rises)

    def _cross_validate(self, grid: list[Params]) -> list[Candidate]:
        folds = self.problem.folds
        if not len(folds):
            none, nan = np.empty(0), np.nan
            return [Candidate(self, p, none, none, True, nan, nan, nan, None) for p in grid]
        self.problem.context.expect(len(grid) * len(folds))
        scores = self.sweep.scores(grid)
        train, validation = self.scoring.finish(scores.train, scores.validation, folds)
        defined = ~np.isnan(validation).all(axis=1)
        pooled: Sequence[float | None] = [None] * len(grid)
        metric = self.scoring.definition
        # The mean of small folds' roots is not the root of the mean.
        small = metric.exponent > 1 and folds.parts.shape[1] < _FEWEST_FOLD_ROWS * folds.size
        if small or (metric.needs_variety and not defined.all()):
            pooled = self._pooled(grid, scores.validation)
        columns = (
            grid,
            train.T,
            validation.T,
            scores.converged.tolist(),
            *(values.tolist() for values in mean_and_error(validation)),
            mean_and_error(train)[0].tolist(),
            pooled,
        )
        return [Candidate(self, *fields) for fields in zip(*columns, strict=True)]

    def _pooled(self, grid: list[Params], raw: Matrix) -> list[float]:
        scoring, folds = self.scoring, self.problem.folds
        if scoring.classes:
            pools = (scoring.pooled(self.sweep.held_out(params)) for params in grid)
            return [pool(out[None], np.arange(len(out))).item() for pool, out in pools]
        weights = folds.sums(scoring.weights)[1]
        rows = scoring.take(np.flatnonzero(folds.parts[0] >= folds.ordered))
        return list(
            scoring.definition.finish(weights @ raw / weights.sum(), rows.variances).tolist()
        )


def mean_and_error(scores: Matrix) -> tuple[Vector, Vector]:
    """Summarise each column of shape (folds, any), over the folds that define any score."""
    undefined = np.isnan(scores).all(axis=1)
    scores = scores[~undefined] if undefined.any() else scores
    folds, squares = len(scores), np.zeros(scores.shape[1])
    with np.errstate(all="ignore"):
        mean = scores.sum(axis=0) / folds
        # By blocks: under leave-one-out, a copy of the scores is larger than the table.
        for span in spans(*scores.shape):
            deviations = scores[span] - mean
            squares += np.einsum("ij,ij->j", deviations, deviations)
        return mean, np.sqrt(squares / folds / (folds - 1))


def _widen(values: list[float], side: int, steps: int) -> list[float]:
    factors = (values[1] / values[0]) ** (side * np.arange(1, steps + 1))
    return sorted([*values, *(values[-1 if side > 0 else 0] * factors).tolist()])
