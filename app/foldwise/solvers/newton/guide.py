"""Minima for nearly the same rows as a known fit, as leave-one-out asks for again and again.

The known fit lends its minima as starts and its Hessians for the steps. All the penalties then
advance together, so a few passes over the rows serve the whole path.
"""

from collections.abc import Sequence

import numpy as np

from foldwise.core.arrays import Matrix
from foldwise.solvers.newton.curvature import cholesky, hessian
from foldwise.solvers.newton.objective import Penalty, TiledLoss
from foldwise.solvers.newton.penalty_path import Path, follow

# 64 MB of inverse Hessians.
_MOST_CELLS = 8_000_000
# Along a flatter direction, what one row taught the known fit could outlast the row.
_LARGEST_VARIANCE = 1e4
# A fit whose gap shrinks more slowly than this is too far from the known one.
_SLOWEST = 0.5


class Guide:
    def __init__(self, loss: TiledLoss, penalties: Sequence[Penalty], tolerance: float) -> None:
        self._penalties, self._tolerance = penalties, tolerance
        size = loss.width * loss.tiles.size
        smooth = [place for place, penalty in enumerate(penalties) if not penalty.lasso]
        smooth = smooth if len(smooth) * size**2 <= _MOST_CELLS else []
        known = follow(loss, [penalties[place] for place in smooth], tolerance)
        penalised = np.tile(np.arange(loss.tiles.size) > 0, loss.width)
        ridges = np.outer([penalties[place].ridge for place in smooth], penalised)
        inverses = np.empty((len(smooth), size, size))
        for own, start, added in zip(inverses, known.coefficients, ridges, strict=True):
            own[:] = _inverse_hessian(loss, start, added)
        kept = known.converged & (inverses.max(axis=(1, 2), initial=0) <= _LARGEST_VARIANCE)
        self._places, self._starts = np.array(smooth, int)[kept], known.coefficients[kept]
        self._ridges, self._inverses = ridges[kept], inverses[kept]

    def follow(self, loss: TiledLoss) -> Path:
        """Whatever the known fit cannot lead to is solved afresh."""
        path = Path.empty(len(self._penalties), loss.width, loss.tiles.size)
        path.converged[:] = False
        models, live = self._starts, np.arange(len(self._starts))
        ridges, inverses, earlier = self._ridges, self._inverses, np.inf
        while len(live):
            losses, gradients = loss.gradients(models)
            slopes = gradients.reshape(ridges.shape) + ridges * models.reshape(ridges.shape)
            steps = np.matvec(inverses, slopes)
            models, gaps = models - steps.reshape(models.shape), np.vecdot(steps, slopes)
            done = gaps <= self._tolerance * losses
            if not (going := ~done & (gaps < _SLOWEST * earlier)).all():
                places = self._places[live[done]]
                path.coefficients[places], path.converged[places] = models[done], True
                models, live, gaps = models[going], live[going], gaps[going]
                ridges, inverses = ridges[going], inverses[going]
            earlier = gaps
        if (left := ~path.converged).any():
            penalties = [self._penalties[place] for place in np.flatnonzero(left).tolist()]
            path.put(left, follow(loss, penalties, self._tolerance))
        return path


def _inverse_hessian(loss: TiledLoss, coefficients: Matrix, ridges: Matrix) -> Matrix:
    everything = np.ones(coefficients.shape, bool)
    whole = hessian(loss, loss.at(coefficients), everything, coupled=loss.function.shift_invariant)[
        0
    ]
    if loss.function.shift_invariant:
        # No gradient points along a shift of all the classes, so any curvature will do there.
        whole += np.kron(np.ones((loss.width, loss.width)), np.eye(loss.tiles.size))
    inverse = np.linalg.inv(cholesky(whole[None], ridges[None], 1e-14)[0])
    return inverse.T @ inverse
