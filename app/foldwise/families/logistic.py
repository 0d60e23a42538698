"""Logistic regression: C Σ log loss + r ‖w‖₁ + (1 - r) ‖w‖²/2, multinomial past two classes."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np
from numpy.typing import DTypeLike

from foldwise.core.arrays import Tensor
from foldwise.core.options import Costs, Degrees, Options, Params, Shares
from foldwise.engines.base import Cost, Fit, Size
from foldwise.engines.descent import DescentOptions, GradientDescent
from foldwise.engines.linear_model import LinearFamily, describe_stability
from foldwise.engines.newton import c_grid
from foldwise.engines.newton.cost import classifier_cost
from foldwise.engines.newton.linear_classifier import (
    Guides,
    LinearClassifierSweep,
    Training,
    penalty_of,
)
from foldwise.engines.newton.tiling import Tiling
from foldwise.engines.newton.unpenalised_logistic import examine
from foldwise.engines.problem import Problem
from foldwise.errors import TrainingFailed
from foldwise.losses import Softmax, log_loss
from foldwise.solvers.gradient_descent import Descent, Surface
from foldwise.solvers.newton.objective import TiledLoss
from foldwise.solvers.newton.penalty_path import Path
from foldwise.terms.layout import Layout

# The log odds of a class that a fold has no row of: a probability of 0, to machine precision.
_NEVER = -100.0


class LogisticOptions(DescentOptions):
    """Logistic regression. A `C` of "inf" means no penalty, and gives standard errors."""

    type: Literal["logistic"]
    C: Costs | None = None
    l1_ratio: Shares = 0.0
    degree: Degrees = 1
    hyperparameters = ("degree", "l1_ratio", "C")

    def canonical(self, params: Params) -> Params:
        return params | {"l1_ratio": 0.0} if params["C"] == np.inf else params


class LogisticSweep(LinearClassifierSweep):
    def default_axis(self, name: str) -> list[float]:
        problem, ratios, ranges = self.problem, self.options.axes()["l1_ratio"], []
        if min(ratios) < 1:
            weights = problem.fit_weights(problem.folds.train(None))
            shares = np.bincount(problem.labels, weights) / weights.sum()
            ranges.append(c_grid.ridge_range(problem, np.mean(shares * (1 - shares))))
        if lassos := [ratio for ratio in ratios if ratio > 0]:
            first, last = c_grid.lasso_range(problem, self._largest_pull())
            # With a lasso in every mix, no smaller C keeps any weight.
            ranges = ranges if min(ratios) == 0 else []
            ranges.append((first * max(min(lassos), 1e-3), last))
        return c_grid.grid(*ranges)

    def layout(self, candidate: Params) -> Layout:
        """Scaling cannot change an unpenalised fit, so that one always gets the accurate kind."""
        drop_first = self.options.C in ("inf", ["inf"])
        layout = self.problem.layout(candidate["degree"], drop_first)
        exact = candidate["C"] == np.inf and not self.options.solver
        return replace(layout, scale="standard") if exact else layout

    def losses(self, data: Training) -> dict[tuple[int, ...], TiledLoss]:
        present = np.bincount(data.labels) > 0
        if (classes := int(present.sum())) < 2:
            return {}
        if self.problem.width == 1:
            return {(0,): data.loss(log_loss(2), data.labels)}
        loss = data.loss(Softmax(classes), (np.cumsum(present) - 1)[data.labels])
        return {tuple(np.flatnonzero(present).tolist()): loss}

    def blank(self, data: Training, candidates: int) -> Path:
        path = super().blank(data, candidates)
        odds = np.where(np.bincount(data.labels, minlength=len(self.problem.classes)), 0, _NEVER)
        path.coefficients[..., 0] = np.diff(odds) if self.problem.width == 1 else odds
        return path

    def finish(self, data: Training, candidate: Params, path: Path) -> Fit:
        if candidate["C"] < np.inf:
            return self.plain_fit(data, path)
        if path.unbounded[0]:
            raise _separable()
        (loss,) = self.losses(data).values()
        uncertainty, notices = examine(loss, path.coefficients[0], data.terms)
        fit = self.plain_fit(data, path, uncertainty)
        return replace(fit, notices=notices or fit.notices)

    def path(self, candidates: Sequence[Params], selected: Params) -> dict[str, Any]:
        report = super().path(candidates, selected)
        if not selected["l1_ratio"]:
            return report
        sizes = abs(self.fold_weights(selected)).max(axis=1)
        return report | describe_stability(self.tiling(selected).layout, sizes)

    def _largest_pull(self) -> float:
        simplest = {"degree": min(self.options.axes()["degree"]), "C": 1.0}
        tiling = self.tiling(simplest)
        data = self.training(tiling, None, self.precision(tiling, [simplest]))
        (loss,) = self.losses(data).values()
        return float(abs(loss.at(loss.intercept_only()).gradient[:, 1:]).max(initial=0))


class LogisticDescentSweep(LogisticSweep):
    """Its iterations are the textbook's, on the terms as they stand."""

    centred = False

    def __init__(self, problem: Problem, options: Any) -> None:
        super().__init__(problem, options)
        self._solver: GradientDescent = options.solver

    def solve(
        self,
        data: Training,
        group: Sequence[Params],
        tolerance: float,
        starts: Tensor | None = None,
        guides: Guides | None = None,
    ) -> Path:
        path = self.blank(data, len(group))
        for outputs, loss in self.losses(data).items():
            path.coefficients[:, outputs], path.converged[:], *_ = self._descend(loss, group)
        return path

    def refit(self, candidate: Params) -> Fit:
        data = self.training(self.tiling(candidate))
        (loss,) = self.losses(data).values()
        descent = self._descend(loss, [candidate])
        if not descent.converged[0] and super().solve(data, [candidate], 1e-6).unbounded[0]:
            raise _separable()
        fit = self.plain_fit(data, Path(*descent[:2], np.zeros(1, bool)))
        return self._solver.reported(fit, descent, candidate)

    def precision(self, tiling: Tiling, group: Sequence[Params]) -> DTypeLike:
        return np.float64

    def guides(self, tiling: Tiling, group: Sequence[Params]) -> Guides:
        return {}

    def _descend(self, loss: TiledLoss, group: Sequence[Params]) -> Descent:
        mean = replace(loss, weights=loss.weights / loss.total_weight)
        moments = loss.tiles.gram(np.ones((1, loss.tiles.size), bool), np.sqrt(mean.weights)[None])
        steepest = np.linalg.eigvalsh(moments)[-1] * loss.function.largest_curvature
        spreads = np.sqrt(moments.diagonal())
        surface = Surface(mean.gradients, loss.intercept_only(), steepest, spreads)
        ridges, lassos = np.transpose([penalty_of(c) for c in group]) / loss.total_weight
        return self._solver.run(surface, ridges, lassos, group)


class Logistic(LinearFamily):
    options = LogisticOptions
    task = "classification"
    sweep = LogisticSweep
    logits = True

    def start(self, problem: Problem, options: LogisticOptions) -> LogisticSweep:
        return (LogisticDescentSweep if options.solver else LogisticSweep)(problem, options)

    def cost(self, options: LogisticOptions, size: Size) -> Cost:
        return classifier_cost(options, size, options.solver)

    def automatic(self, size: Size) -> Options | None:
        # Fewer terms than rows, and Hessians that take about a second in all.
        most = min(size.rows / 2, 300, np.sqrt(2e9 / size.rows / size.classes))
        curved = [d for d in (2, 3) if size.terms(1) < size.terms(d) <= most]
        return LogisticOptions(type="logistic", degree=[1, *curved])


def _separable() -> TrainingFailed:
    return TrainingFailed(
        "separable",
        'The classes can be separated without an error, so with "C": "inf" no finite fit exists: '
        "larger coefficients always fit better. Give C a number, or leave it out.",
    )
