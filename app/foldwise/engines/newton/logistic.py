"""The log loss, whose folds may lack a class, and whose classes may be separable."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from foldwise.core.arrays import Matrix
from foldwise.core.options import Params
from foldwise.engines.base import Cost, Fit, Path, PathFit, Size
from foldwise.engines.descent import GradientDescent
from foldwise.engines.newton.cost import newton_cost
from foldwise.engines.newton.engine import NEVER, NewtonEngine, Outputs, Training, WarmStarts
from foldwise.errors import TrainingFailed
from foldwise.losses import Softmax
from foldwise.solvers.gradient_descent import Descent, Surface
from foldwise.solvers.newton.objective import TiledLoss
from foldwise.solvers.newton.penalty_path import Minima
from foldwise.terms.layout import Layout

# Enough to tell whether Newton's method finds the classes separable.
_ROUGH_TOLERANCE = 1e-6


class LogisticEngine(NewtonEngine):
    def losses(self, data: Training) -> dict[Outputs, TiledLoss]:
        labels = data.target.astype(np.int64)
        present = np.bincount(labels) > 0
        if (classes := int(present.sum())) < 2:
            return {}
        if self.problem.width == 1:
            return super().losses(data)
        loss = data.loss(Softmax(classes), (np.cumsum(present) - 1)[labels])
        return {tuple(np.flatnonzero(present).tolist()): loss}

    def blank(self, data: Training, candidates: int) -> Minima:
        minima = super().blank(data, candidates)
        counts = np.bincount(data.target.astype(np.int64), minlength=len(self.problem.classes))
        odds = np.where(counts, 0, NEVER)
        minima.coefficients[..., 0] = np.diff(odds) if self.problem.width == 1 else odds
        return minima

    def starts_from_folds(self, candidate: Params) -> bool:
        problem = self.problem
        members = (1.0 * (problem.labels == k) for k in range(len(problem.classes)))
        every_class = all(problem.folds.sums(own)[0].all() for own in members)
        return every_class and super().starts_from_folds(candidate)

    def finish(self, data: Training, candidate: Params, minima: Minima) -> Fit:
        if minima.unbounded[0]:
            raise separable()
        return super().finish(data, candidate, minima)


class LogisticDescentEngine(LogisticEngine):
    """Its iterations are the textbook's, on the terms as they stand."""

    centred = False
    standardises_unpenalised = False

    @classmethod
    def suits(cls, options: Any, size: Size) -> bool:
        return options.solver is not None

    @classmethod
    def layout_cost(cls, options: Any, layout: Layout, candidates: float, size: Size) -> Cost:
        return newton_cost(layout, candidates, size, options.solver)

    def uses_newton(self, path: Path) -> bool:
        return False

    def solve(
        self,
        data: Training,
        path: Path,
        tolerance: float,
        start: Matrix | None = None,
        warm_starts: WarmStarts | None = None,
    ) -> Minima:
        minima = self.blank(data, len(path))
        for outputs, loss in self.losses(data).items():
            descent = self._descend(data, loss, path)
            minima.coefficients[:, outputs], minima.converged[:] = descent[:2]
        return minima

    def refit(self, candidate: Params, fits: Sequence[PathFit]) -> Fit:
        solver: GradientDescent = self.options.solver
        data = self.training(self.tiling(self.layout(candidate)))
        (loss,) = self.losses(data).values()
        descent = self._descend(data, loss, [candidate])
        converged = descent.converged[0]
        if not converged and super().solve(data, [candidate], _ROUGH_TOLERANCE).unbounded[0]:
            raise separable()
        fit = self.plain_fit(data, Minima(*descent[:2], np.zeros(1, bool)))
        return solver.reported(fit, descent, candidate)

    def _descend(self, data: Training, loss: TiledLoss, path: Path) -> Descent:
        solver: GradientDescent = self.options.solver
        mean = replace(loss, weights=loss.weights / loss.total_weight)
        moments = loss.tiles.gram(np.ones((1, loss.tiles.size), bool), np.sqrt(mean.weights)[None])
        steepest = np.linalg.eigvalsh(moments)[-1] * loss.function.largest_curvature
        spreads = np.sqrt(moments.diagonal())
        surface = Surface(mean.gradients, loss.intercept_only(), steepest, spreads)
        penalties = [own.scaled(1 / loss.total_weight) for own in self.tile_penalties(data, path)]
        return solver.run(surface, penalties, path)


def separable() -> TrainingFailed:
    return TrainingFailed(
        "separable",
        'The classes can be separated without an error, so with "C": "inf" no finite fit exists: '
        "larger coefficients always fit better. Give C a number, or leave it out.",
    )
