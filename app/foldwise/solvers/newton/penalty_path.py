"""The minima of one loss under many penalties, each started from the one before."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from foldwise.core.arrays import Mask, Matrix, Tensor
from foldwise.penalties import Penalty
from foldwise.solvers.newton.minimise import Newton
from foldwise.solvers.newton.objective import TiledLoss
from foldwise.solvers.newton.tiles import Tiles

# A lasso far below the last is approached in steps of this share, which keep working sets small.
_APPROACH = 0.3
_MOST_APPROACH_STEPS = 8
# With this many terms to a row, a change of basis costs less than it saves.
_WIDE = 1.3


class Minima(NamedTuple):
    coefficients: Tensor  # (penalties, width, size)
    converged: Mask
    unbounded: Mask  # no finite minimum exists

    @classmethod
    def empty(cls, penalties: int, width: int, size: int) -> Self:
        coefficients = np.zeros((penalties, width, size))
        return cls(coefficients, np.ones(penalties, bool), np.zeros(penalties, bool))

    def put(self, places: Mask, part: Self) -> None:
        for whole, own in zip(self, part, strict=True):
            whole[places] = own


def follow(
    loss: TiledLoss, penalties: Sequence[Penalty], tolerance: float, start: Matrix | None = None
) -> Minima:
    """The penalties are multiples of one another, strongest first.

    `start` is a guess at the first minimum, such as that for nearly the same rows.
    """
    path = Minima.empty(len(penalties), loss.width, loss.tiles.size)
    newton = Newton(loss, start, tolerance)
    gradient = newton.point.gradient[:, 1:]
    lasso = penalties[0].largest_useful_lasso(gradient) if start is None else 0.0
    for place, penalty in enumerate(penalties):
        for stronger in _approach(penalty, lasso):
            newton.solve(stronger)
        solution, lasso = newton.solve(penalty), penalty.lasso
        path.coefficients[place] = solution.coefficients
        path.converged[place], path.unbounded[place] = solution.converged, solution.unbounded
    return path


class RowSpace(NamedTuple):
    """Terms restated in a basis of their rows.

    Under a ridge penalty the minimum lies in that space, and no rotation changes the penalty.
    """

    tiles: Tiles
    columns: Matrix  # the terms as they were, shape (terms, rows)
    mixes: Matrix  # each new term as a mix of the rows

    def restore(self, coefficients: Tensor) -> Tensor:
        """Return coefficients of shape (any, width, size) for the terms as they were."""
        models, width, size = coefficients.shape
        weights = coefficients.reshape(-1, size)[:, 1:] @ self.mixes @ self.columns.T
        return np.concatenate([coefficients[..., :1], weights.reshape(models, width, -1)], axis=2)


def row_space(tiles: Tiles) -> RowSpace | None:
    """Return None unless there are far more terms than rows."""
    if tiles.size < _WIDE * tiles.rows:
        return None
    columns = tiles.columns()
    values, vectors = np.linalg.eigh(columns.T @ columns)
    kept = values > tiles.rows * np.finfo(np.float64).eps * values[-1]
    lengths, basis = np.sqrt(values[kept])[:, None], vectors.T[kept]
    return RowSpace(Tiles.of(basis * lengths, tiles.pool), columns, basis / lengths)


def _approach(penalty: Penalty, lasso: float) -> list[Penalty]:
    if not 0 < penalty.lasso < _APPROACH**2 * lasso:
        return []
    factors = (lasso / penalty.lasso * _APPROACH**n for n in range(1, _MOST_APPROACH_STEPS + 1))
    return [penalty.scaled(f) for f in factors if f * _APPROACH > 1]
