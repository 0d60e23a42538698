"""Newton's method for one penalty, which spares the intercept.

The rows' scores move with each step, so a line search reads no rows.
"""

import numpy as np

from foldwise.penalties import Penalty
from foldwise.solvers.sparse.objective import Objective, Point
from foldwise.solvers.sparse.steps import Step, conjugate_gradients, coordinate_descent

_MOST_STEPS, _MOST_HALVINGS = 100, 40
# Early steps are rough, since the curvature is about to change; each later one is more exact.
_SLACK, _TIGHTENING, _LEAST_SLACK = 0.1, 0.7, 1e-3
# A step must gain this share of what its slope promises.
_ARMIJO = 1e-4


class Newton:
    def __init__(self, objective: Objective, penalty: Penalty) -> None:
        self.objective, self.penalty = objective, penalty
        factors, signs = penalty.vectors(objective.rows.terms - 1)
        factors = np.repeat(np.append(0.0, factors)[:, None], objective.loss.width, axis=1)
        self.l1, self.l2 = penalty.lasso * factors, penalty.ridge * factors
        self.signs = np.append(0.0, signs)

    def minimise(self, point: Point, tolerance: float, floor: float) -> tuple[Point, bool]:
        """End with a step that promises less than `tolerance` of the objective, or of `floor`."""
        for count in range(_MOST_STEPS):
            step = self._step(point, max(_SLACK * _TIGHTENING**count, _LEAST_SLACK))
            value, slope = self._value(point), self._slope(point, step)
            if -slope / 2 <= tolerance * max(value, floor):
                moved = self._moved(point, step, 1.0)
                # Rounding hides so small a gain, but not a step that went wrong.
                return moved if self._value(moved) <= value * (1 + 1e-12) else point, True
            if (moved := self.along(point, step)) is point:
                break
            point = moved
        return point, False

    def along(self, point: Point, step: Step) -> Point:
        """Halve the step until it gains; where all lengths are allowed, then fit a parabola."""
        value, slope, length = self._value(point), self._slope(point, step), 1.0
        for _ in range(_MOST_HALVINGS if slope < 0 else 0):
            moved = self._moved(point, step, length)
            if (change := self._value(moved) - value) <= _ARMIJO * length * slope:
                best = 0.5 / max(1 - change / (slope * length), 0.125)
                if not self.penalty.smooth or abs(best - 1) < 0.1:
                    return moved
                return min(moved, self._moved(point, step, best * length), key=self._value)
            length /= 2
        return point

    def _step(self, point: Point, slack: float) -> Step:
        model = self.objective.quadratic(point)
        if self.penalty.ridge:
            model.gradient[:] += self.l2 * point.coefficients
            model.diagonal[:] += self.l2
        if self.penalty.smooth:
            return conjugate_gradients(model, self.l2, slack)
        return coordinate_descent(model, point.coefficients, self.l1, self.l2, self.signs, slack)

    def _moved(self, point: Point, step: Step, length: float) -> Point:
        coefficients = point.coefficients + length * step.coefficients
        return self.objective.at(coefficients, point.scores + length * step.scores)

    def _value(self, point: Point) -> float:
        return point.loss.value + self.penalty.value(point.coefficients[1:].T)

    def _slope(self, point: Point, step: Step) -> float:
        """Return the smooth part's slope, and the L1 part's change over the whole step."""
        weights, change = point.coefficients, step.coefficients
        slope = np.vdot(point.loss.gradient, step.scores) + np.vdot(self.l2 * weights, change)
        if self.penalty.lasso:
            slope += np.vdot(self.l1, abs(weights + change) - abs(weights))
        return float(slope)
