"""Gradient descent on (RSS + alpha ‖w‖²) / 2m, whose gradients need only a fold's moments."""

from collections.abc import Sequence

import numpy as np

from foldwise.core.arrays import Tensor, Vector
from foldwise.core.options import Params
from foldwise.engines.descent import GradientDescent
from foldwise.engines.gram.moments import Centred
from foldwise.solvers.gradient_descent import Descent, Surface


def descend_least_squares(
    solver: GradientDescent, data: Centred, alphas: Vector, candidates: Sequence[Params]
) -> Descent:
    """On centred terms the intercept starts where it ends, so the models here leave it at 0."""
    # Of [terms, y]: their moments or, where there are fewer rows than terms, the rows themselves.
    values = data.whole / np.sqrt(data.weight) if data.wide else data.gram / data.weight

    def gradients(models: Tensor) -> tuple[Vector, Tensor]:
        errors = np.concatenate([models[:, 0, 1:], np.full((len(models), 1), -1.0)], axis=1)
        pulls = errors @ values @ values.T if data.wide else errors @ values
        slopes = np.zeros(models.shape)
        slopes[:, 0, 1:] = pulls[:, :-1]
        return np.maximum(np.vecdot(errors, pulls), 0) / 2, slopes

    terms = values[:-1]
    bends = np.linalg.eigvalsh(terms.T @ terms if data.wide else terms[:, :-1])
    squares = np.vecdot(terms, terms) if data.wide else terms.diagonal()
    spreads = np.sqrt(np.append(1, np.maximum(squares, 0)))
    surface = Surface(gradients, np.zeros((1, len(values))), bends.max(initial=0) or 1.0, spreads)
    descent = solver.run(surface, alphas / data.weight, np.zeros(len(alphas)), candidates)
    return descent._replace(coefficients=data.with_intercepts(descent.coefficients[:, 0, 1:]))
