"""Rank a wide table's columns, each by itself, before any curve is fitted."""

import numpy as np

from foldwise.core.arrays import Vector
from foldwise.losses.base import Loss
from foldwise.solvers.additive.backfit import Rows, best_constants
from foldwise.solvers.additive.nodes import Nodes

# Few enough that a straight line is not lost among their noise.
_BINS = 4


def associations(rows: Rows, nodes: Nodes, loss: Loss) -> Vector:
    """Return how far the residuals of a constant differ between each column's bins or levels.

    That is a chi-squared statistic, in standard deviations above what chance gives.
    """
    positions, target, weights, offset = rows
    scores = best_constants(rows, loss)[:, None] + (0 * target if offset is None else offset)
    gradients = loss.derivatives(scores, target, weights).gradient
    gradients /= np.sqrt(np.mean(gradients**2, axis=1, keepdims=True)) + 1e-300
    found = np.empty(len(positions))
    for column, own in enumerate(positions):
        if column < len(nodes.knots):
            own = own * (_BINS / (nodes.sizes[column] - 1))
        bins = own.astype(np.intp)
        counts = np.bincount(bins)
        squares = sum(np.bincount(bins, gradient) ** 2 for gradient in gradients)
        freedom = len(gradients) * (np.count_nonzero(counts) - 1)
        excess = np.sum(squares / np.maximum(counts, 1)) - freedom
        found[column] = excess / np.sqrt(2 * freedom) if freedom else -np.inf
    return found
