"""The linear SVM: each class against the rest, and with no penalty the hard margin."""

from typing import Any

import numpy as np

from foldwise.core.arrays import Mask, Matrix, Vector
from foldwise.core.options import Params
from foldwise.engines.base import Fit, Path
from foldwise.engines.newton.engine import NewtonEngine, Outputs, Training, WarmStarts
from foldwise.engines.newton.tile_scores import outputs_of
from foldwise.errors import TrainingFailed, quoted
from foldwise.solvers.newton.hard_margin import SLACK, widest_margin
from foldwise.solvers.newton.objective import TiledLoss
from foldwise.solvers.newton.penalty_path import Minima, row_space


class MarginEngine(NewtonEngine):
    # The widest margin depends on the terms' scale.
    standardises_unpenalised = False

    def losses(self, data: Training) -> dict[Outputs, TiledLoss]:
        sides = enumerate(sides_of(data.target, self.problem.width))
        return {(output,): data.loss(self.loss, 1.0 * side) for output, side in sides}

    def uses_newton(self, path: Path) -> bool:
        return self.is_penalised(path[0])

    def solve(
        self,
        data: Training,
        path: Path,
        tolerance: float,
        start: Matrix | None = None,
        warm_starts: WarmStarts | None = None,
    ) -> Minima:
        if self.uses_newton(path):
            return super().solve(data, path, tolerance, start, warm_starts)
        minima = self.blank(data, len(path))
        minima.coefficients[:] = np.nan_to_num(found := self._hard_margins(data))
        minima.converged[:] = not np.isnan(found).any()
        return minima

    def finish(self, data: Training, candidate: Params, minima: Minima) -> Fit:
        hard, lengths = not self.is_penalised(candidate), weight_lengths(minima.coefficients[0])
        if hard and not minima.converged[0]:
            raise self._not_separable(lengths == 0)
        outputs = outputs_of(data.tiles, minima.coefficients)[0].T
        fit = self.plain_fit(data, minima)
        fit.details.update(describe_margin(minima.coefficients[0], outputs, data.target, hard))
        return fit

    def _hard_margins(self, data: Training) -> Matrix:
        """Return NaN for an output whose sides nothing separates."""
        rotation = row_space(data.tiles)
        tiles = rotation.tiles if rotation else data.tiles
        columns, found = tiles.columns(), np.zeros((self.problem.width, tiles.size))
        for own, side in zip(found, sides_of(data.target, self.problem.width), strict=True):
            if side.all() or not side.any():
                own[0] = 1 if side.all() else -1
            else:
                widest = widest_margin(columns, side)
                own[:] = np.nan if widest is None else widest
        return np.asarray(rotation.restore(found[None])[0]) if rotation else found

    def _not_separable(self, failed: Mask) -> TrainingFailed:
        classes = [self.problem.classes[place] for place in np.flatnonzero(failed)]
        sides = f"{quoted(classes)} from the rest" if len(failed) > 1 else "the classes"
        return TrainingFailed(
            "not_separable",
            f"No plane separates {sides}, so there is no hard margin. Give C a number in place of "
            '"inf", or raise the degree.',
        )


def sides_of(target: Vector, width: int) -> Mask:
    """Return whether each row is on the positive side of each output."""
    return np.asarray(target == np.arange(width)[:, None] + (width == 1))


def describe_margin(
    coefficients: Matrix, outputs: Matrix, target: Vector, hard: bool = False
) -> dict[str, Any]:
    """`outputs` has shape (width, rows)."""
    reach = np.where(sides_of(target, len(outputs)), outputs, -outputs).min(axis=0)
    margins = [2 / length if length else None for length in weight_lengths(coefficients).tolist()]
    return {
        "support_vectors": int(np.count_nonzero(reach < 1 + hard * SLACK)),
        "margin": margins if len(margins) > 1 else margins[0],
    }


def weight_lengths(coefficients: Matrix) -> Vector:
    return np.asarray(np.linalg.norm(coefficients[:, 1:], axis=1))
