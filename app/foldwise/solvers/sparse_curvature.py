"""The quadratic model for a lasso penalty: proximal Newton on a working set of coefficients."""

import numpy as np
from scipy import linalg

from foldwise.solvers.arrays import Mask, Matrix, Vector, compiled
from foldwise.solvers.curvature import Model, cholesky, solve_factored
from foldwise.solvers.losses import Penalty, Point

# Coefficients at zero that join the working set, so that it lasts for a stretch of the path.
_FEWEST_SPARE = 100
# Coordinate descent finds the signs in a few sweeps, but crawls to the values of correlated terms.
_SWEEPS = 30
_ROUNDS = 20
# A step need not be much more exact than the model that it comes from.
_STEP_TOLERANCE = 1e-7


class SparseModel(Model):
    def refresh(self, point: Point, penalty: Penalty) -> None:
        used = point.coefficients != 0
        used[:, 0] = True
        urgency = np.where(used, np.inf, abs(point.gradient))
        count = used.sum() + max(used.sum(), _FEWEST_SPARE)
        self._chosen = np.zeros(used.shape, bool)
        self._chosen.flat[np.argsort(-urgency, axis=None, kind="stable")[:count]] = True
        self._penalised = (np.nonzero(self._chosen)[1] > 0).astype(float)
        blocks = self._blocks(point)
        self._hessian = blocks[0] if len(blocks) == 1 else linalg.block_diag(*blocks)
        self._hessian.flat[:: len(self._hessian) + 1] *= 1 + self.rounding

    def step(self, point: Point, penalty: Penalty) -> Matrix:
        if (abs(point.gradient[~self._chosen]) > penalty.lasso).any():
            self.refresh(point, penalty)
        shrinkage = self._shrinkage(point)
        start = point.coefficients[self._chosen]
        ridges, lassos = (value / shrinkage * self._penalised for value in penalty)
        gradient = point.gradient[self._chosen] / shrinkage + ridges * start
        step = np.zeros(point.coefficients.shape)
        step[self._chosen] = self._minimum(start, gradient, ridges, lassos) - start
        self._scale = shrinkage
        return step

    def learn(self, step: Vector, change: Vector) -> None:
        chosen = self._chosen.ravel()
        _update(self._hessian, step[chosen], change[chosen] / self._scale)

    def _minimum(self, start: Vector, gradient: Vector, ridges: Vector, lassos: Vector) -> Vector:
        """Alternate coordinate descent with an exact solve for the signs that it has found."""
        values = start.copy()
        for _ in range(_ROUNDS):
            if _descend(self._hessian, ridges, lassos, values, gradient):
                break
            self._solve_for_signs(values, gradient, ridges, lassos)
        return values

    def _solve_for_signs(
        self, values: Vector, gradient: Vector, ridges: Vector, lassos: Vector
    ) -> None:
        """Move toward the minimum with these signs, dropping each value that reaches 0."""
        for _ in range(_ROUNDS):
            free: Mask = (values != 0) | (lassos == 0)
            rows = self._hessian[free]
            move = -(gradient + lassos * np.sign(values))[free]
            solve_factored(cholesky(rows[None, :, free], ridges[None, free], 1e-13)[0], move)
            crossing = (lassos[free] > 0) & (values[free] * (values[free] + move) < 0)
            reach = np.divide(-values[free], move, out=np.ones(len(move)), where=crossing)
            move = np.where(crossing & (reach == reach.min()), -values[free], move * reach.min())
            values[free] += move
            gradient += move @ rows
            gradient[free] += ridges[free] * move
            if not crossing.any():
                return


@compiled
def _descend(
    hessian: Matrix, ridges: Vector, lassos: Vector, values: Vector, gradient: Vector
) -> bool:
    """Sweep the coordinates, updating `values` and `gradient`; return whether they settled."""
    gained = 0.0
    for _ in range(_SWEEPS):
        gain = 0.0
        for j in range(len(values)):
            bend = hessian[j, j] + ridges[j]
            if bend <= 0:
                continue
            pull = bend * values[j] - gradient[j]
            value = np.sign(pull) * max(abs(pull) - lassos[j], 0.0) / bend
            move, values[j] = value - values[j], value
            if move != 0:
                for i in range(len(values)):
                    gradient[i] += move * hessian[j, i]
                gradient[j] += move * ridges[j]
                gain += bend * move * move
        gained += gain
        if gain <= _STEP_TOLERANCE * gained:
            return True
    return False


@compiled
def _update(hessian: Matrix, step: Vector, change: Vector) -> None:
    """The BFGS update, skipped where the step shows no curvature to speak of."""
    expected, modelled, seen = np.zeros(len(step)), 0.0, 0.0
    for i in range(len(step)):
        for j in range(len(step) if step[i] != 0 else 0):
            expected[j] += hessian[i, j] * step[i]
    for i in range(len(step)):
        modelled += step[i] * expected[i]
        seen += step[i] * change[i]
    if not 1e-3 * seen < modelled < 1e3 * seen:
        return
    for i in range(len(step)):
        gained, lost = change[i] / seen, expected[i] / modelled
        for j in range(len(step)):
            hessian[i, j] += gained * change[j] - lost * expected[j]
