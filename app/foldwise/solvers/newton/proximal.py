"""The quadratic model for a lasso or for bounds: proximal Newton on a working set."""

import numpy as np
from scipy import linalg

from foldwise.core.arrays import Matrix, Vector
from foldwise.core.compiler import compiled
from foldwise.penalties import Penalty
from foldwise.solvers.gram.lasso import elastic_net_path
from foldwise.solvers.newton.curvature import QuadraticModel
from foldwise.solvers.newton.objective import Point

# Coefficients at zero that join the working set, so that it lasts for a stretch of the path.
_FEWEST_SPARE = 64


class ProximalModel(QuadraticModel):
    def refresh(self, point: Point, penalty: Penalty) -> None:
        used = point.coefficients != 0
        used[:, 0] = True
        urgency = np.where(used, np.inf, _entry_points(point, penalty))
        count = np.isinf(urgency).sum() + max(used.sum() // 3, _FEWEST_SPARE)
        self._chosen = np.zeros(used.shape, bool)
        self._chosen.flat[np.argsort(-urgency, axis=None, kind="stable")[:count]] = True
        places = np.flatnonzero(self._chosen)
        order = np.argsort(places % used.shape[1] > 0, kind="stable")  # the intercepts first
        blocks = self._blocks(point, penalty)
        whole = blocks[0] if len(blocks) == 1 else linalg.block_diag(*blocks)
        self._places, self._hessian = places[order], whole[np.ix_(order, order)]
        self._hessian.flat[:: len(order) + 1] *= 1 + self.rounding
        if self.loss.function.shift_invariant:
            # No gradient points along a shift of all the intercepts: any curvature will do there.
            self._hessian[: len(used), : len(used)] += point.mass / len(used) ** 3
        # Rows that are all certain leave no curvature, and the intercepts must still be solvable.
        self._hessian[range(len(used)), range(len(used))] += self.rounding * point.loss

    def step(self, point: Point, penalty: Penalty) -> Matrix:
        if (_entry_points(point, penalty)[~self._chosen] > penalty.lasso).any():
            self.refresh(point, penalty)
        self._scale = self._shrinkage(point)
        width, gradient = self.loss.width, point.gradient.take(self._places) / self._scale
        # The intercepts are not penalised, so they follow from the weights and drop out.
        corner, ties = self._hessian[:width, :width], self._hessian[:width, width:]
        follows = np.linalg.solve(corner, np.column_stack([gradient[:width], ties]))
        gram = self._hessian[width:, width:] - ties.T @ follows[:, 1:]
        move = self._move(point, penalty, gram, gradient[width:] - follows[:, 0] @ ties)
        step = np.zeros(point.coefficients.shape)
        step.flat[self._places] = np.append(-follows @ np.append(1, move), move)
        return step

    def learn(self, step: Vector, change: Vector) -> None:
        _update(self._hessian, step[self._places], change[self._places] / self._scale)

    def _move(self, point: Point, penalty: Penalty, gram: Matrix, slopes: Vector) -> Vector:
        """Solve a least-squares lasso whose squared residual at the start is the loss there."""
        places = self._places[self.loss.width :]
        start = point.coefficients.take(places)
        cross = gram @ start - slopes
        spread = point.loss / self._scale + float(start @ (cross - slopes))
        own = penalty.take(places % self.loss.tiles.size - 1).scaled(1 / self._scale)
        path = elastic_net_path(gram, cross, spread, [own], start, self._tolerance**0.5)
        return np.asarray(path.weights[0] - start)


def _entry_points(point: Point, penalty: Penalty) -> Matrix:
    points = np.zeros(point.gradient.shape)
    points[:, 1:] = penalty.entry_points(point.gradient[:, 1:])
    return points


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
