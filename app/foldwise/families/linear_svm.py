"""The linear SVM with squared slack: ‖w‖²/2 + C Σξ², each class against the rest."""

from collections.abc import Callable, Sequence
from typing import Any, Literal

import numpy as np

from foldwise.core.arrays import Matrix, Tensor
from foldwise.core.options import Costs, Degrees, Options, Params
from foldwise.engines.base import Cost, Decision, Fit, Size
from foldwise.engines.linear_model import LinearFamily
from foldwise.engines.newton import c_grid
from foldwise.engines.newton.cost import classifier_cost
from foldwise.engines.newton.linear_classifier import Guides, LinearClassifierSweep, Training
from foldwise.engines.newton.tile_scores import outputs_of
from foldwise.engines.newton.tiling import Tiling
from foldwise.errors import TrainingFailed, quoted
from foldwise.losses import SquaredHinge
from foldwise.solvers.newton.hard_margin import SLACK, widest_margin
from foldwise.solvers.newton.objective import TiledLoss
from foldwise.solvers.newton.penalty_path import Path, row_space
from foldwise.terms.design import Block
from foldwise.terms.encoder import Encoder


class LinearSVMOptions(Options):
    """A linear support vector machine with squared slack. A `C` of "inf" is the hard margin."""

    type: Literal["linear_svm"]
    C: Costs | None = None
    degree: Degrees = 1
    hyperparameters = ("degree", "C")


class LinearSVMSweep(LinearClassifierSweep):
    def default_axis(self, name: str) -> list[float]:
        return c_grid.grid(c_grid.ridge_range(self.problem, curvature=2.0))

    def losses(self, data: Training) -> dict[tuple[int, ...], TiledLoss]:
        sides = enumerate(self._sides(data))
        return {(output,): data.loss(SquaredHinge(), side) for output, side in sides}

    def solve(
        self,
        data: Training,
        group: Sequence[Params],
        tolerance: float,
        starts: Tensor | None = None,
        guides: Guides | None = None,
    ) -> Path:
        if group[0]["C"] < np.inf:
            return super().solve(data, group, tolerance, starts, guides)
        path = self.blank(data, len(group))
        path.coefficients[:] = np.nan_to_num(found := self._hard_margins(data))
        path.converged[:] = not np.isnan(found).any()
        return path

    def guides(self, tiling: Tiling, group: Sequence[Params]) -> Guides:
        return super().guides(tiling, group) if group[0]["C"] < np.inf else {}

    def finish(self, data: Training, candidate: Params, path: Path) -> Fit:
        hard, lengths = candidate["C"] == np.inf, _lengths(path.coefficients[0])
        if hard and not path.converged[0]:
            raise self._not_separable(lengths == 0)
        outputs = outputs_of(data.tiles, path.coefficients)[0].T
        reach = np.where(self._sides(data), outputs, -outputs).min(axis=0)
        margins = [2 / length if length else None for length in lengths.tolist()]
        fit = self.plain_fit(data, path)
        fit.details["support_vectors"] = int(np.count_nonzero(reach < 1 + hard * SLACK))
        fit.details["margin"] = margins if len(margins) > 1 else margins[0]
        return fit

    def _sides(self, data: Training) -> Matrix:
        """Return whether each row is on the positive side of each output."""
        width = self.problem.width
        return np.asarray(data.labels == np.arange(width)[:, None] + (width == 1))

    def _hard_margins(self, data: Training) -> Matrix:
        """Return NaN for an output whose sides nothing separates."""
        rotation = row_space(data.tiles)
        tiles = rotation.tiles if rotation else data.tiles
        columns, found = tiles.columns(), np.zeros((self.problem.width, tiles.size))
        for own, side in zip(found, self._sides(data), strict=True):
            if side.all() or not side.any():
                own[0] = 1 if side.all() else -1
            else:
                widest = widest_margin(columns, side)
                own[:] = np.nan if widest is None else widest
        return np.asarray(rotation.restore(found[None])[0]) if rotation else found

    def _not_separable(self, failed: Matrix) -> TrainingFailed:
        classes = [self.problem.classes[place] for place in np.flatnonzero(failed)]
        sides = f"{quoted(classes)} from the rest" if len(failed) > 1 else "the classes"
        return TrainingFailed(
            "not_separable",
            f"No plane separates {sides}, so there is no hard margin. Give C a number in place of "
            '"inf", or raise the degree.',
        )


class LinearSVM(LinearFamily):
    options = LinearSVMOptions
    task = "classification"
    sweep = LinearSVMSweep

    def cost(self, options: Options, size: Size) -> Cost:
        return classifier_cost(options, size)

    def predictor(self, encoder: Encoder, values: dict[str, Any]) -> Callable[[Block], Decision]:
        decide, lengths = super().predictor(encoder, values), _lengths(values["coefficients"])
        # With no weights there is no surface, and every distance is given as 0.
        lengths = np.where(lengths > 0, lengths, np.inf)

        def with_distances(block: Block) -> Decision:
            outputs = decide(block).outputs
            return Decision(outputs, outputs / lengths)

        return with_distances


def _lengths(coefficients: Matrix) -> Matrix:
    return np.asarray(np.linalg.norm(coefficients[:, 1:], axis=1))
