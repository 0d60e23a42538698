"""The sweep that logistic regression and the linear SVM share; each supplies its losses.

A fold's training rows are encoded once, into tiles, and every candidate is fitted on those: each
C starts from the last, with its gradient and its Hessian. One more pass scores them all.
"""

from abc import abstractmethod
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from foldwise.core.arrays import Indices, Tensor, Vector
from foldwise.core.options import Params
from foldwise.core.threads import ThreadPool
from foldwise.engines.base import Fit, Scores, Sweep
from foldwise.engines.linear_model import (
    PATH_POINTS,
    Uncertainty,
    describe_coefficients,
    describe_path,
)
from foldwise.engines.newton.cost import folds_at_once, pool_for, precision_for
from foldwise.engines.newton.tile_scores import outputs_of, score_tiles
from foldwise.engines.newton.tiling import TiledEncoder, Tiling
from foldwise.engines.problem import Problem
from foldwise.errors import Notice
from foldwise.losses import Loss
from foldwise.solvers.newton.guide import Guide
from foldwise.solvers.newton.objective import Penalty, TiledLoss
from foldwise.solvers.newton.penalty_path import Path, follow, row_space
from foldwise.solvers.newton.tiles import Tiles
from foldwise.terms.layout import Layout

# What another Newton step could gain, as a share of the objective. The solver then takes that
# step, so a fold's scores have about five digits in single precision and seven in double.
_SINGLE_TOLERANCE, _DOUBLE_TOLERANCE, _FINAL_TOLERANCE = 1e-7, 1e-10, 1e-15
# What is left of a start that has seen the held-out rows flatters them, so less may be left.
_GUIDED_TOLERANCE = 1e-12
# With this many folds, each is close enough to the fit on all the rows to start from it.
_GUIDED_FOLDS = 20
# Up to this many held-out outputs are kept, rather than computed again when asked for.
_KEPT_OUTPUTS = 4_000_000


class Training(NamedTuple):
    """A fold's training rows, with their weights in a fit."""

    terms: TiledEncoder
    tiles: Tiles
    rows: Indices
    labels: Indices
    weights: Vector

    def loss(self, function: Loss, target: Indices) -> TiledLoss:
        return TiledLoss(function, self.tiles, self.tiles.pad(target), self.tiles.pad(self.weights))


class FoldFit(NamedTuple):
    """Some candidates fitted on one fold."""

    terms: TiledEncoder
    coefficients: Tensor  # (candidates, width, size), for the tiles
    held_out: Tensor | None


Guides = dict[tuple[int, ...], Guide]


class LinearClassifierSweep(Sweep):
    centred: ClassVar[bool] = True

    def __init__(self, problem: Problem, options: Any) -> None:
        super().__init__(problem, options)
        self._tilings: dict[tuple[int, str], Tiling] = {}
        self._fits: dict[Any, list[tuple[dict[int, FoldFit], slice]]] = defaultdict(list)

    @abstractmethod
    def losses(self, data: Training) -> dict[tuple[int, ...], TiledLoss]:
        """Return the separate losses to minimise, each under the outputs that it decides."""

    @abstractmethod
    def finish(self, data: Training, candidate: Params, path: Path) -> Fit:
        """Describe the fit on all the rows, or say why there is none."""

    def blank(self, data: Training, candidates: int) -> Path:
        """Return the path whose outputs `losses` go on to decide."""
        return Path.empty(candidates, self.problem.width, data.tiles.size)

    def solve(
        self,
        data: Training,
        group: Sequence[Params],
        tolerance: float,
        starts: Tensor | None = None,
        guides: Guides | None = None,
    ) -> Path:
        """Fit candidates that have the same kinds of penalty."""
        path, penalties = self.blank(data, len(group)), [penalty_of(c) for c in group]
        rotation = None if guides or penalties[0].lasso else row_space(data.tiles)
        if rotation:
            data, starts = data._replace(tiles=rotation.tiles), None
        for outputs, loss in self.losses(data).items():
            if guides and outputs in guides:
                own = guides[outputs].follow(loss)
            else:
                near = None if starts is None else starts[:, outputs]
                own = follow(loss, penalties, tolerance, near)
            found = own.coefficients
            path.coefficients[:, outputs] = rotation.restore(found) if rotation else found
            path.converged[:] &= own.converged
            path.unbounded[:] |= own.unbounded
        return path

    def scores(self, candidates: Sequence[Params], folds: Sequence[int]) -> Scores:
        groups = defaultdict(list)
        for place, candidate in enumerate(candidates):
            kind = tuple(map(bool, penalty_of(candidate)))
            groups[self.tiling(candidate), kind].append(place)
        return Scores.joined(
            (places, self._score_group(tiling, [candidates[place] for place in places], folds))
            for (tiling, _), places in groups.items()
        )

    def held_out(self, candidate: Params) -> Tensor:
        problem = self.problem
        outputs = np.full((*problem.folds.parts.shape, problem.width), np.nan)
        pool = pool_for(problem, self.tiling(candidate).layout)
        for fold, fit in self.fold_fits(candidate).items():
            rows, own = problem.folds.validation(fold), fit.held_out
            if own is None:
                tiles = fit.terms.tiles(problem.design, rows, np.float64, pool)
                own = outputs_of(tiles, fit.coefficients)
            outputs[problem.folds.locate(fold)[0], rows] = own[0]
        return outputs

    def refit(self, candidate: Params) -> Fit:
        data = self.training(self.tiling(candidate))
        path = self.solve(data, [candidate], _FINAL_TOLERANCE, self._mean_fit(candidate))
        return self.finish(data, candidate, path)

    def path(self, candidates: Sequence[Params], selected: Params) -> dict[str, Any]:
        line = [c for c in candidates if c["C"] < np.inf and c | {"C": 0} == selected | {"C": 0}]
        line = sorted(line, key=lambda c: c["C"])[:: -(-len(line) // PATH_POINTS) or 1]
        if len(line) < 2:
            return {}
        weights = np.array([self.fold_weights(candidate).mean(axis=0) for candidate in line])
        # With more than two classes, a term is shown by the length of its weights.
        shown = weights[:, 0] if self.problem.width == 1 else np.linalg.norm(weights, axis=1)
        layout = self.tiling(selected).layout
        return describe_path(layout, "C", [c["C"] for c in line], shown, selected["C"])

    def tiling(self, candidate: Params) -> Tiling:
        layout = self.layout(candidate)
        if (key := (layout.degree, layout.scale)) not in self._tilings:
            self._tilings[key] = Tiling(layout)
        return self._tilings[key]

    def layout(self, candidate: Params) -> Layout:
        return self.problem.layout(candidate["degree"])

    def training(
        self,
        tiling: Tiling,
        fold: int | None = None,
        dtype: DTypeLike = np.float64,
        pool: ThreadPool | None = None,
    ) -> Training:
        problem, rows = self.problem, self.problem.folds.train(fold)
        terms = TiledEncoder.learn(problem, tiling, fold, self.centred)
        tiles = terms.tiles(problem.design, rows, dtype, pool or pool_for(problem, tiling.layout))
        return Training(terms, tiles, rows, problem.labels[rows], problem.fit_weights(rows))

    def plain_fit(self, data: Training, path: Path, uncertainty: Uncertainty | None = None) -> Fit:
        encoder, coefficients = data.terms.encoder, data.terms.from_tiles(path.coefficients[0])
        entries = describe_coefficients(encoder, coefficients, self.problem.classes, uncertainty)
        fit = Fit(encoder, {"coefficients": coefficients}, {"coefficients": entries})
        if not path.converged[0]:
            message = (
                "The final fit stopped short of its minimum. Scale the features "
                "(preprocessing.scale standard), or use a smaller C or a lower degree."
            )
            fit.notices.append(Notice(code="not_converged", message=message))
        return fit

    def fold_fits(self, candidate: Params) -> dict[int, FoldFit]:
        return {
            fold: FoldFit(terms, coefficients[own], None if held_out is None else held_out[own])
            for fits, own in self._fits[frozenset(candidate.items())]
            for fold, (terms, coefficients, held_out) in sorted(fits.items())
        }

    def fold_weights(self, candidate: Params) -> Tensor:
        """Return shape (folds, width, terms)."""
        coefficients = np.concatenate([f.coefficients for f in self.fold_fits(candidate).values()])
        return coefficients[..., self.tiling(candidate).places[1:]]

    def precision(self, tiling: Tiling, group: Sequence[Params]) -> DTypeLike:
        return precision_for(self.problem, tiling.layout, max(c["C"] for c in group))

    def guides(self, tiling: Tiling, group: Sequence[Params]) -> Guides:
        """With few folds of many rows, passes in single precision save more than a guide would."""
        folds, penalties = self.problem.folds, [penalty_of(c) for c in group]
        near = folds.size >= _GUIDED_FOLDS and not folds.ordered
        pays = folds.leave_one_out or self.precision(tiling, group) == np.float64
        if not (near and pays) or tiling.layout.size > self.problem.design.size:
            return {}
        losses = self.losses(self.training(tiling))
        return {key: Guide(loss, penalties, _GUIDED_TOLERANCE) for key, loss in losses.items()}

    def _score_group(self, tiling: Tiling, group: list[Params], folds: Sequence[int]) -> Scores:
        problem, scores = self.problem, Scores.empty(len(folds), len(group))
        pool, guides = pool_for(problem, tiling.layout), self.guides(tiling, group)
        dtype = np.float64 if guides else self.precision(tiling, group)
        keeps = problem.folds.parts.size * len(group) * problem.width <= _KEPT_OUTPUTS
        fits: dict[int, FoldFit] = {}

        def train(place: int, dtype: DTypeLike) -> tuple[TiledEncoder, Tensor]:
            data = self.training(tiling, folds[place], dtype, pool)
            tolerance = _SINGLE_TOLERANCE if dtype == np.float32 else _DOUBLE_TOLERANCE
            path = self.solve(data, group, tolerance, guides=guides)
            scores.train[place] = score_tiles(problem, data.tiles, data.rows, path.coefficients)
            scores.converged[place] = path.converged
            return data.terms, path.coefficients

        def work(place: int) -> None:
            terms, coefficients = train(place, dtype)
            if dtype == np.float32 and not scores.converged[place].all():
                terms, coefficients = train(place, np.float64)
            rows = problem.folds.validation(folds[place])
            # A held-out value may be any distance from the training rows: too far for single.
            tiles = terms.tiles(problem.design, rows, np.float64, pool)
            scores.validation[place] = score_tiles(problem, tiles, rows, coefficients)
            held_out = outputs_of(tiles, coefficients) if keeps else None
            fits[folds[place]] = FoldFit(terms, coefficients, held_out)
            problem.context.advance(len(group))

        pool.map(work, range(len(folds)), folds_at_once(problem, tiling, dtype))
        for place, candidate in enumerate(group):
            self._fits[frozenset(candidate.items())].append((fits, slice(place, place + 1)))
        return scores

    def _mean_fit(self, candidate: Params) -> Tensor | None:
        """A fold's fit is no start where it lacked a class, or had no penalty to hold it."""
        problem, fits = self.problem, self.fold_fits(candidate).values()
        counts = (
            problem.folds.sums(1.0 * (problem.labels == k))[0] for k in range(len(problem.classes))
        )
        if not fits or candidate["C"] == np.inf or not all(own.all() for own in counts):
            return None
        return np.asarray(np.mean([fit.coefficients for fit in fits], axis=0))


def penalty_of(candidate: Params) -> Penalty:
    """Divide the objective by C."""
    ratio = candidate.get("l1_ratio", 0.0)
    return Penalty((1 - ratio) / candidate["C"], ratio / candidate["C"])
