"""How much each term moves a kernel machine, by expected gradients (Erion and others, 2021).

Between two rows, the score changes by the gradient's integral along the line that joins them. One
random point on that line estimates it for every term at once, in two matrix products, where
shuffling each column in turn would take a prediction for each.
"""

from typing import Any

import numpy as np

from foldwise.core.arrays import Indices, Matrix, cut
from foldwise.solvers.kernel.kernels import Kernel
from foldwise.terms.block import BLOCK_CELLS


def term_sensitivities(values: dict[str, Any], terms: Matrix, outputs: Matrix) -> Matrix:
    """Return each term's part in the change from a row to a random other; shape (rows, terms)."""
    random = np.random.default_rng(0)
    others = random.permutation(len(terms))
    steps = terms[others] - terms
    points = terms - values["origin"] + random.random((len(terms), 1)) * steps
    vectors, kernel = values["support_vectors"] - values["origin"], Kernel(**values["kernel"])
    pairs = _class_pairs(outputs, others)
    for span in cut(len(terms), 1 + BLOCK_CELLS // max(len(vectors), 1)):
        steps[span] *= _gradients(kernel, points[span], vectors, _weights(values, pairs[span]))
    return steps


def _class_pairs(outputs: Matrix, others: Indices) -> Indices:
    """Return the two classes whose machine matters between each row and its other."""
    if outputs.shape[1] == 1:
        return np.tile([0, 1], (len(outputs), 1))
    second, first = np.argsort(outputs, axis=1)[:, -2:].T
    return np.sort([first, np.where(first[others] == first, second, first[others])], axis=0).T


def _weights(values: dict[str, Any], pairs: Indices) -> Matrix:
    """Return each pair's machine as a weight for every support vector."""
    starts, coefficients = values["starts"], values["coefficients"]
    weights = np.zeros((len(pairs), starts[-1]))
    for own, (a, b) in zip(weights, pairs.tolist(), strict=True):
        for group, rival in ((a, b - 1), (b, a)):
            span = slice(starts[group], starts[group + 1])
            own[span] = coefficients[rival, span]
    return weights


def _gradients(kernel: Kernel, points: Matrix, vectors: Matrix, weights: Matrix) -> Matrix:
    """Return them up to a constant factor."""
    products = points @ vectors.T
    if kernel.name != "rbf":
        slopes = (kernel.gamma * products + kernel.coef0) ** (kernel.degree - 1)
        return np.asarray((weights * slopes) @ vectors)
    weights *= kernel.of_products(products, np.vecdot(points, points), np.vecdot(vectors, vectors))
    return np.asarray(weights @ vectors - weights.sum(axis=1, keepdims=True) * points)
