"""The minima of one loss under many penalties, found in the order that shares the most work."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from foldwise.core.arrays import Mask, Matrix, Tensor
from foldwise.solvers.newton.minimise import Newton
from foldwise.solvers.newton.objective import Penalty, TiledLoss
from foldwise.solvers.newton.tiles import Tiles

# A lasso far below the last is approached in steps of this share, which keep working sets small.
_APPROACH = 0.3
_MOST_APPROACH_STEPS = 8
# With this many terms to a row, a change of basis costs less than it saves.
_WIDE = 1.3


class Path(NamedTuple):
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
    loss: TiledLoss, penalties: Sequence[Penalty], tolerance: float, starts: Tensor | None = None
) -> Path:
    """`starts` are guesses at the minima, such as those for nearly the same rows."""
    path = Path.empty(len(penalties), loss.width, loss.tiles.size)
    for line in _lines(penalties):
        newton = Newton(loss, None if starts is None else starts[line[0]], tolerance)
        lasso = 0.0 if starts is not None else float(abs(newton.point.gradient).max())
        for place in line:
            for stronger in _approach(penalties[place], lasso):
                newton.solve(stronger)
            solution, lasso = newton.solve(penalties[place]), penalties[place].lasso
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


def _lines(penalties: Sequence[Penalty]) -> list[list[int]]:
    """Group the penalties by their mix, strongest first."""
    lines: dict[float, list[int]] = {}
    for place in sorted(range(len(penalties)), key=lambda place: -sum(penalties[place])):
        penalty = penalties[place]
        mix = penalty.lasso and round(penalty.lasso / sum(penalty), 9)
        lines.setdefault(mix, []).append(place)
    return list(lines.values())


def _approach(penalty: Penalty, lasso: float) -> list[Penalty]:
    if not 0 < penalty.lasso < _APPROACH**2 * lasso:
        return []
    factors = (lasso / penalty.lasso * _APPROACH**n for n in range(1, _MOST_APPROACH_STEPS + 1))
    return [Penalty(f * penalty.ridge, f * penalty.lasso) for f in factors if f * _APPROACH > 1]
