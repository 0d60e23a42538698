"""Minima for nearly the same rows as a known fit, as leave-one-out needs for every fold.

The known fit's minima are the starts, and its Hessians give the steps. All the penalties then
advance together, so a few passes over the rows serve the whole path.
"""

from collections.abc import Sequence

import numpy as np

from foldwise.core.arrays import Matrix, Vector
from foldwise.penalties import Penalty
from foldwise.solvers.linalg import cholesky
from foldwise.solvers.newton.curvature import coefficient_factors, hessian
from foldwise.solvers.newton.objective import TiledLoss
from foldwise.solvers.newton.penalty_path import Minima, follow

# 64 MB of inverse Hessians.
_MOST_CELLS = 8_000_000
# Along a flatter direction, a held-out row's effect on the start could pass the stopping test.
_LARGEST_VARIANCE = 1e4
# A fit whose gap shrinks more slowly than this is too far from the known one.
_SLOWEST = 0.5


class WarmStart:
    """For smooth penalties that are multiples of one another, strongest first."""

    def __init__(self, loss: TiledLoss, penalties: Sequence[Penalty], tolerance: float) -> None:
        self._tolerance, self._factors = tolerance, coefficient_factors(loss, penalties[0])
        known = follow(loss, penalties, tolerance)
        inverses = np.empty((len(penalties), len(self._factors), len(self._factors)))
        for own, start, penalty in zip(inverses, known.coefficients, penalties, strict=True):
            own[:] = _inverse_hessian(loss, start, penalty.ridge * self._factors)
        kept = known.converged & (inverses.max(axis=(1, 2)) <= _LARGEST_VARIANCE)
        self._places, self._starts = np.flatnonzero(kept), known.coefficients[kept]
        self._inverses = inverses[kept]

    @staticmethod
    def suits(loss: TiledLoss, penalties: Sequence[Penalty]) -> bool:
        cells = len(penalties) * (loss.width * loss.tiles.size) ** 2
        return penalties[0].smooth and cells <= _MOST_CELLS

    def follow(self, loss: TiledLoss, penalties: Sequence[Penalty]) -> Minima:
        """A penalty whose steps do not converge quickly is solved from a cold start."""
        path = Minima.empty(len(penalties), loss.width, loss.tiles.size)
        path.converged[:] = False
        models, live, inverses, earlier = self._starts, self._places, self._inverses, np.inf
        ridges = np.outer(np.array([own.ridge for own in penalties])[live], self._factors)
        while len(live):
            losses, gradients = loss.gradients(models)
            slopes = gradients.reshape(ridges.shape) + ridges * models.reshape(ridges.shape)
            steps = np.matvec(inverses, slopes)
            models, gaps = models - steps.reshape(models.shape), np.vecdot(steps, slopes)
            done = gaps <= self._tolerance * losses
            if not (going := ~done & (gaps < _SLOWEST * earlier)).all():
                path.coefficients[live[done]], path.converged[live[done]] = models[done], True
                models, live, gaps = models[going], live[going], gaps[going]
                ridges, inverses = ridges[going], inverses[going]
            earlier = gaps
        if (left := ~path.converged).any():
            rest = [penalties[place] for place in np.flatnonzero(left).tolist()]
            path.put(left, follow(loss, rest, self._tolerance))
        return path


def _inverse_hessian(loss: TiledLoss, coefficients: Matrix, ridges: Vector) -> Matrix:
    everything, coupled = np.ones(coefficients.shape, bool), loss.function.shift_invariant
    whole = hessian(loss, loss.at(coefficients), everything, coupled)[0]
    if coupled:
        # No gradient points along a shift of all the classes, so any curvature will do there.
        whole += np.kron(np.ones((loss.width, loss.width)), np.eye(loss.tiles.size))
    inverse = np.linalg.inv(cholesky.factorise(whole[None], ridges[None], 1e-14)[0])
    return inverse @ inverse.T
