"""Score many linear models on the same tiles."""

import numpy as np

from foldwise.core.arrays import Indices, Tensor, Vector, cut
from foldwise.engines.problem import Problem
from foldwise.losses import ZeroOne, log_loss
from foldwise.solvers.newton.objective import TiledLoss
from foldwise.solvers.newton.tiles import Tiles

# The metric floors a probability at machine precision.
_LARGEST_LOG_LOSS = float(-np.log(np.finfo(np.float64).eps))
# This many outputs of a tile stay in cache.
_OUTPUTS_A_PASS = 64
# 16 MB of outputs at a time, for a metric that needs all the rows at once.
_MOST_OUTPUTS = 2_000_000


def score_tiles(problem: Problem, tiles: Tiles, rows: Indices, models: Tensor) -> Vector:
    """Score models of shape (any, width, size) on the selection metric."""
    width = problem.width
    if problem.scorer.loss is None:
        groups = cut(len(models), max(1, _MOST_OUTPUTS // (width * len(rows))))
        return np.concatenate([problem.score(outputs_of(tiles, models[g]), rows) for g in groups])
    function = (ZeroOne if problem.scorer.loss == "error" else log_loss)(len(problem.classes))
    offset = None if problem.offset is None else problem.offset[rows]
    own = problem.target[rows], problem.weights[rows], offset
    loss = TiledLoss.of(function, tiles, *own, _LARGEST_LOG_LOSS)
    groups = cut(len(models), max(1, _OUTPUTS_A_PASS // width))
    return np.concatenate([loss.values(models[group]) for group in groups]) / loss.total_weight


def outputs_of(tiles: Tiles, models: Tensor) -> Tensor:
    """Return shape (models, rows, width)."""
    return tiles.outputs(models)[..., : tiles.rows].swapaxes(1, 2)
