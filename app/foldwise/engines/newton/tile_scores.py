"""Score many linear models on the same tiles."""

import numpy as np

from foldwise.core.arrays import Indices, Tensor, Vector, cut
from foldwise.engines.problem import Problem
from foldwise.losses import Loss, ZeroOne, log_loss
from foldwise.metrics.row_losses import LARGEST_LOG_LOSS
from foldwise.solvers.newton.objective import TiledLoss
from foldwise.solvers.newton.tiles import Tiles

# This many outputs of a tile stay in cache.
_OUTPUTS_A_PASS = 64
# 16 MB of outputs at a time, for a metric that needs all the rows at once.
_MOST_OUTPUTS = 2_000_000


def score_tiles(problem: Problem, tiles: Tiles, rows: Indices, models: Tensor) -> Vector:
    """Score models of shape (any, width, size) on the selection metric."""
    width, fused = problem.width, _fused(problem)
    if fused is None:
        groups = cut(len(models), max(1, _MOST_OUTPUTS // (width * len(rows))))
        return np.concatenate([problem.score(outputs_of(tiles, models[g]), rows) for g in groups])
    function, cap, factor = fused
    offset = None if problem.offset is None else problem.offset[rows]
    loss = TiledLoss.of(function, tiles, problem.target[rows], problem.weights[rows], offset, cap)
    groups = cut(len(models), max(1, _OUTPUTS_A_PASS // width))
    return np.concatenate([loss.values(models[g]) for g in groups]) * factor / loss.total_weight


def _fused(problem: Problem) -> tuple[Loss, float, float] | None:
    """Return the loss that one pass can add up, the cap on a row's, and the score's factor."""
    scorer, classes = problem.scorer, len(problem.classes)
    if scorer.deviance:
        return scorer.deviance, np.inf, 2
    if scorer.loss == "error":
        return ZeroOne(classes), 1, 1
    return (log_loss(classes), LARGEST_LOG_LOSS, 1) if scorer.loss == "log_loss" else None


def outputs_of(tiles: Tiles, models: Tensor) -> Tensor:
    """Return shape (models, rows, width)."""
    return tiles.outputs(models)[..., : tiles.rows].swapaxes(1, 2)
