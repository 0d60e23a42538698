"""Minimise a loss plus a penalty, for one penalty after another.

Each solve starts where the last one ended, with its gradient and its Hessian, so along a path
most penalties cost two or three passes over the rows, and the weakest often none.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy import optimize

from foldwise.core.arrays import Matrix
from foldwise.penalties import Penalty
from foldwise.solvers.newton.curvature import QuadraticModel, SmoothModel
from foldwise.solvers.newton.objective import Point, TiledLoss
from foldwise.solvers.newton.proximal import ProximalModel

_MOST_ITERATIONS = 500
# A step that leaves more than this share of the gap counts toward the price of a new Hessian.
_SLOW = 0.02
# Sufficient decrease, as a share of what the slope promises (Armijo).
_DECREASE = 1e-4


class Solution(NamedTuple):
    coefficients: Matrix
    iterations: int
    residual: float  # what one more step would gain, as a share of the objective
    converged: bool
    unbounded: bool = False  # no finite minimum exists


class Newton:
    """Its penalties must be multiples of one another."""

    def __init__(self, loss: TiledLoss, start: Matrix | None, tolerance: float) -> None:
        self.loss = loss
        self.point = loss.at(loss.intercept_only() if start is None else start)
        self._earlier = self.point
        self._tolerance = tolerance
        self._model: QuadraticModel | None = None
        self._age = 0  # steps since the Hessian was taken or checked
        self._slow_steps = 0  # since it was taken

    def solve(self, penalty: Penalty) -> Solution:
        model, residual = self._model_for(penalty), math.inf
        if not model.whole and self._earlier is not self.point:
            # The path keeps its direction, along which blocks of a Hessian miss the coupling.
            _update_model(model, self._earlier, self.point)
        self._earlier = self.point
        for iteration in range(_MOST_ITERATIONS):
            point, step = self.point, model.step(self.point, penalty)
            line = _Line(point, step, penalty)
            earlier, residual = residual, -line.slope(point) / max(line.objective, 1e-300)
            if abs(residual) <= self._tolerance and self._trusted(model, penalty):
                return Solution(point.coefficients + step, iteration, abs(residual), True)
            if not penalty.strength and self._separated():
                return Solution(point.coefficients, iteration, residual, False, unbounded=True)
            moved = residual > self._tolerance and self._advance(model, line)
            if not moved and self._age == 0:
                break
            self._slow_steps += residual > _SLOW * earlier
            if not moved or (self._slow_steps >= model.price and model.stale(self.point)):
                self._refresh(model, penalty)
        return Solution(self.point.coefficients, iteration, residual, False)

    def _model_for(self, penalty: Penalty) -> QuadraticModel:
        if self._model is None:
            kind = SmoothModel if penalty.smooth else ProximalModel
            self._model = kind(self.loss, penalty, self._tolerance)
            self._refresh(self._model, penalty)
        return self._model

    def _refresh(self, model: QuadraticModel, penalty: Penalty) -> None:
        model.refresh(self.point, penalty)
        self._age = self._slow_steps = 0

    def _trusted(self, model: QuadraticModel, penalty: Penalty) -> bool:
        """Check the Hessian that says we are done; two steps cannot have taken it far."""
        if self._age > 2:
            if model.drifted(self.point, penalty):
                return False
            self._age = 1
        return True

    def _separated(self) -> bool:
        """A row on the wrong side would alone cost log 2 times its weight."""
        logit = self.loss.function.link == "logit"
        return logit and self.point.loss < math.log(2) * self.loss.least_weight

    def _advance(self, model: QuadraticModel, line: _Line) -> bool:
        start, end = self.point, self.loss.at(self.point.coefficients + line.step)
        if not line.accepts(end, model.rounding):
            length = line.minimum(self.loss)
            if length == 0:
                return False
            end = self.loss.at(start.coefficients + length * line.step)
            self._slow_steps += 1
        _update_model(model, start, end)
        self.point = end
        self._age += 1
        return True


def _update_model(model: QuadraticModel, start: Point, end: Point) -> None:
    step, change = end.coefficients - start.coefficients, end.gradient - start.gradient
    model.learn(step.ravel(), change.ravel())


class _Line:
    """The objective along a step. The lasso is replaced by its chord, which lies above it."""

    def __init__(self, start: Point, step: Matrix, penalty: Penalty) -> None:
        self.start, self.step = start, step
        weights, move = start.coefficients[:, 1:], step[:, 1:]
        self.objective = start.loss + penalty.value(weights)
        self._penalty_curvature = float(np.vdot(penalty.l2 * move, move))
        self._penalty_slope = float(np.vdot(penalty.l2 * weights, move))
        if penalty.lasso:
            self._penalty_slope += float((penalty.l1 * (abs(weights + move) - abs(weights))).sum())

    def slope(self, point: Point, length: float = 0.0) -> float:
        return (
            float(np.vdot(point.gradient, self.step))
            + self._penalty_slope
            + length * self._penalty_curvature
        )

    def accepts(self, end: Point, rounding: float) -> bool:
        """Near the minimum, rounding hides the decrease but not the slopes."""
        rise = end.loss - self.start.loss + self._penalty_slope + self._penalty_curvature / 2
        promised = self.slope(self.start)
        if abs(promised) > 100 * rounding * self.objective:
            return rise <= _DECREASE * promised
        return rise <= 100 * rounding * self.objective and self.slope(end, 1.0) <= -0.9 * promised

    def minimum(self, loss: TiledLoss) -> float:
        """Search on the rows' outputs alone, which needs no product with the terms."""
        (outputs,) = loss.outputs(self.start.coefficients[None])
        (move,) = loss.tiles.outputs(self.step[None])

        def slope(length: float) -> float:
            return (
                loss.slope_along(outputs, move, length)
                + self._penalty_slope
                + length * self._penalty_curvature
            )

        if not slope(0.0) < 0 < slope(1.0):
            return 0.0
        return float(optimize.brentq(slope, 0.0, 1.0, xtol=1e-30, rtol=1e-2, disp=False))
