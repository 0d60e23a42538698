"""Any smooth loss under any penalty, by Newton's method over a fold's rows.

A fold's training rows are encoded once, into tiles, and every candidate is fitted on those: each
penalty starts from the last, with its gradient and its Hessian. One more pass scores them all.
"""

from collections.abc import Callable, Hashable, Iterator, Sequence
from itertools import groupby
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from foldwise.core.arrays import Indices, Matrix, Tensor, Vector
from foldwise.core.options import Params, key_of
from foldwise.engines.base import Cost, Fit, Path, PathFit, Size
from foldwise.engines.linear_engine import LinearEngine
from foldwise.engines.linear_model import LinearFamily, Uncertainty
from foldwise.engines.newton.cost import WARM_FOLDS, newton_cost
from foldwise.engines.newton.resources import folds_at_once, precision_for, worth_threads
from foldwise.engines.newton.tile_scores import outputs_of, score_tiles
from foldwise.engines.newton.tiling import TiledEncoder, Tiling
from foldwise.engines.newton.unpenalised import examine
from foldwise.engines.problem import Problem
from foldwise.losses import Loss
from foldwise.penalties import Penalty
from foldwise.solvers.newton.objective import TiledLoss
from foldwise.solvers.newton.penalty_path import Minima, follow, row_space
from foldwise.solvers.newton.tiles import Tiles
from foldwise.solvers.newton.warm_start import WarmStart
from foldwise.terms.layout import Layout

# What another Newton step could gain, as a share of the objective. The solver then takes that
# step, so a fold's scores have about five digits in single precision and seven in double.
_SINGLE_TOLERANCE, _DOUBLE_TOLERANCE, _FINAL_TOLERANCE = 1e-7, 1e-10, 1e-15
# A warm start has seen the held-out rows, so stopping early would bias their scores.
_WARM_TOLERANCE = 1e-12
# Up to this many held-out outputs of a path are kept, rather than computed again when asked for.
_KEPT_OUTPUTS = 4_000_000
# The score of what a fold never saw: a probability or a rate of 0, to machine precision.
NEVER = -100.0

Outputs = tuple[int, ...]  # those of the model that one loss decides
WarmStarts = dict[Outputs, WarmStart]


class Training(NamedTuple):
    """A fold's training rows, with their weights in a fit."""

    terms: TiledEncoder
    tiles: Tiles
    rows: Indices
    target: Vector
    weights: Vector
    offset: Vector | None

    def loss(self, function: Loss, target: Vector | Indices) -> TiledLoss:
        return TiledLoss.of(function, self.tiles, target, self.weights, self.offset)


class _Plan(NamedTuple):
    """How one path is fitted on every fold."""

    tiling: Tiling
    dtype: DTypeLike
    warm_starts: WarmStarts


class NewtonEngine(LinearEngine):
    centred: ClassVar[bool] = True

    def __init__(self, family: LinearFamily, options: Any, problem: Problem) -> None:
        super().__init__(family, options, problem)
        self._tilings: dict[Layout, Tiling] = {}
        self._encoders: dict[tuple[Tiling, int | None], TiledEncoder] = {}
        self._plans: dict[Hashable, _Plan] = {}  # by each path's first candidate

    @classmethod
    def layout_cost(cls, options: Any, layout: Layout, candidates: float, size: Size) -> Cost:
        return newton_cost(layout, candidates, size)

    def losses(self, data: Training) -> dict[Outputs, TiledLoss]:
        """Return the separate losses to minimise. Counts that are all 0 have no minimum."""
        if not data.target.any():
            return {}
        return {(0,): data.loss(self.loss, data.target)}

    def blank(self, data: Training, candidates: int) -> Minima:
        """Return the coefficients of any outputs that no loss decides."""
        minima = Minima.empty(candidates, self.problem.width, data.tiles.size)
        minima.coefficients[..., 0] = NEVER
        return minima

    def largest_useful_lasso(self) -> float:
        tiling = self.tiling(self.layout_at(min(self.options.axes()["degree"])))
        data = self.training(tiling, None, precision_for(self.problem, tiling.layout, 1.0))
        (loss,) = self.losses(data).values()
        gradient = loss.at(loss.intercept_only()).gradient[:, tiling.places[1:]]
        return Penalty(0, 0, *self.term_rules(tiling.layout)).largest_useful_lasso(gradient)

    def prepare(self, paths: Sequence[Path], repeat: int) -> int:
        self._plans = {key_of(path[0]): self._plan(path) for path in paths}
        problem, plans = self.problem, self._plans.values()
        if not any(worth_threads(problem, plan.tiling.layout) for plan in plans):
            return 1
        return min(folds_at_once(problem, plan.tiling, plan.dtype) for plan in plans)

    def fit_fold(self, paths: Sequence[Path], fold: int, keep: Callable[[PathFit], None]) -> None:
        problem, rows = self.problem, self.problem.folds.validation(fold)
        for (tiling, dtype), own in groupby(paths, lambda p: self._plans[key_of(p[0])][:2]):
            trained = self._train(list(own), fold, tiling, dtype)
            tiles = self._held_out_tiles(tiling, fold, rows)
            for path, minima, train in trained:
                found = minima.coefficients
                kept = problem.folds.parts.size * len(path) * problem.width <= _KEPT_OUTPUTS
                scores = train, score_tiles(problem, tiles, rows, found), minima.converged
                outputs = outputs_of(tiles, found) if kept else None
                keep(PathFit(path, fold, *scores, outputs, found[..., tiling.places]))
            del tiles  # before the next are made

    def predict(self, fits: Sequence[PathFit]) -> Iterator[tuple[Indices, Tensor]]:
        if fits[0].outputs is not None:
            yield from super().predict(fits)
            return
        tiling = self.tiling(self.layout(fits[0].candidates[0]))
        for fit in fits:
            rows = self.problem.folds.validation(fit.fold)
            tiles = self._held_out_tiles(tiling, fit.fold, rows)
            yield rows, outputs_of(tiles, fit.models[..., tiling.order])

    def refit(self, candidate: Params, fits: Sequence[PathFit]) -> Fit:
        data = self.training(self.tiling(self.layout(candidate)))
        start = None
        if fits and self.starts_from_folds(candidate):
            start = np.mean([fit.models[0] for fit in fits], axis=0)[:, data.terms.tiling.order]
        return self.finish(data, candidate, self.solve(data, [candidate], _FINAL_TOLERANCE, start))

    def starts_from_folds(self, candidate: Params) -> bool:
        """Without a penalty, a fold's coefficients may have run toward infinity."""
        return self.is_penalised(candidate) and 0 not in self.problem.penalty_factors.values()

    def solve(
        self,
        data: Training,
        path: Path,
        tolerance: float,
        start: Matrix | None = None,
        warm_starts: WarmStarts | None = None,
    ) -> Minima:
        minima, penalties = self.blank(data, len(path)), self.tile_penalties(data, path)
        rotates = penalties[0].smooth and penalties[0].factors is None and not warm_starts
        if rotation := row_space(data.tiles) if rotates else None:
            data, start = data._replace(tiles=rotation.tiles), None
        for outputs, loss in self.losses(data).items():
            if warm_starts and outputs in warm_starts:
                own = warm_starts[outputs].follow(loss, penalties)
            else:
                own = follow(
                    loss, penalties, tolerance, start if start is None else start[[*outputs]]
                )
            found = own.coefficients
            minima.coefficients[:, outputs] = rotation.restore(found) if rotation else found
            minima.converged[:] &= own.converged
            minima.unbounded[:] |= own.unbounded
        return minima

    def finish(self, data: Training, candidate: Params, minima: Minima) -> Fit:
        """Describe the fit on all the rows, or say why there is none."""
        if self.is_penalised(candidate) or self.problem.monotone:
            return self.plain_fit(data, minima)
        (loss,) = self.losses(data).values()
        uncertainty, notices = examine(loss, minima.coefficients[0], data.terms)
        fit = self.plain_fit(data, minima, uncertainty)
        fit.notices[:] = notices or fit.notices
        return fit

    def plain_fit(
        self, data: Training, minima: Minima, uncertainty: Uncertainty | None = None
    ) -> Fit:
        coefficients = data.terms.from_tiles(minima.coefficients[0])
        return self.described(data.terms.encoder, coefficients, minima.converged[0], uncertainty)

    def tile_penalties(self, data: Training, path: Path) -> list[Penalty]:
        penalties = self.penalties(path, float(data.weights.sum()))
        if penalties[0].factors is None and penalties[0].signs is None:
            return penalties
        return [penalty.take(data.terms.tiling.order[1:] - 1) for penalty in penalties]

    def tiling(self, layout: Layout) -> Tiling:
        if layout not in self._tilings:
            self._tilings[layout] = Tiling(layout)
        return self._tilings[layout]

    def training(
        self, tiling: Tiling, fold: int | None = None, dtype: DTypeLike = np.float64
    ) -> Training:
        problem, terms = self.problem, self._encoder(tiling, fold)
        rows = problem.folds.train(fold)
        tiles = terms.tiles(problem.design, rows, dtype, problem.context.pool)
        offset = None if problem.offset is None else problem.offset[rows]
        return Training(terms, tiles, rows, problem.target[rows], problem.fit_weights(rows), offset)

    def uses_newton(self, path: Path) -> bool:
        """Only Newton's method is worth single precision or a warm start."""
        return True

    def _plan(self, path: Path) -> _Plan:
        problem, folds, tiling = self.problem, self.problem.folds, self.tiling(self.layout(path[0]))
        if not self.uses_newton(path):
            return _Plan(tiling, np.float64, {})
        weight = float(problem.weights.sum())
        weakest = self.family.penalty(path[-1], weight).strength / weight
        dtype = precision_for(problem, tiling.layout, weakest * self._least_factor)
        near = folds.size >= WARM_FOLDS and not folds.ordered
        # With few folds of many rows, single precision saves more than a warm start would.
        pays = folds.leave_one_out or dtype == np.float64
        if not (near and pays) or tiling.layout.size > problem.design.size:
            return _Plan(tiling, dtype, {})
        data = self.training(tiling)
        penalties = self.tile_penalties(data, path)
        warm_starts = {
            outputs: WarmStart(loss, penalties, _WARM_TOLERANCE)
            for outputs, loss in self.losses(data).items()
            if WarmStart.suits(loss, penalties)
        }
        return _Plan(tiling, np.float64, warm_starts)

    @property
    def _least_factor(self) -> float:
        return min([1.0, *self.problem.penalty_factors.values()])

    def _train(
        self, paths: list[Path], fold: int, tiling: Tiling, dtype: DTypeLike
    ) -> list[tuple[Path, Minima, Vector]]:
        """Also score the training rows. A path that fails in single precision is done in double."""
        single, trained, failed = dtype == np.float32, [], []
        data = self.training(tiling, fold, dtype)
        for path in paths:
            tolerance = _SINGLE_TOLERANCE if single else _DOUBLE_TOLERANCE
            minima = self.solve(
                data, path, tolerance, None, self._plans[key_of(path[0])].warm_starts
            )
            if single and not minima.converged.all():
                failed.append(path)
            else:
                scores = score_tiles(self.problem, data.tiles, data.rows, minima.coefficients)
                trained.append((path, minima, scores))
        del data
        return trained + (self._train(failed, fold, tiling, np.float64) if failed else [])

    def _held_out_tiles(self, tiling: Tiling, fold: int, rows: Indices) -> Tiles:
        """A held-out value may be any distance from the training rows: too far for single."""
        design, pool = self.problem.design, self.problem.context.pool
        return self._encoder(tiling, fold).tiles(design, rows, np.float64, pool)

    def _encoder(self, tiling: Tiling, fold: int | None) -> TiledEncoder:
        if (key := (tiling, fold)) not in self._encoders:
            self._encoders[key] = TiledEncoder.learn(self.problem, tiling, fold, self.centred)
        return self._encoders[key]
