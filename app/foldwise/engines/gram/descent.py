"""Gradient descent on (RSS + alpha ‖w‖²) / 2m, whose gradients need only a fold's moments."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from foldwise.core.arrays import Mask, Matrix, Tensor, Vector
from foldwise.core.options import Params
from foldwise.engines.base import Cost, Fit, Path, PathFit, Size
from foldwise.engines.descent import GradientDescent
from foldwise.engines.gram.engine import PRODUCTS_A_SECOND, GramEngine
from foldwise.engines.gram.moments import Centred
from foldwise.solvers.gradient_descent import Descent, Surface
from foldwise.terms.layout import Layout


class GramDescentEngine(GramEngine):
    # Scaling changes the steps of gradient descent even where there is no penalty.
    standardises_unpenalised = False

    @classmethod
    def suits(cls, options: Any, size: Size) -> bool:
        return options.solver is not None

    @classmethod
    def layout_cost(cls, options: Any, layout: Layout, candidates: float, size: Size) -> Cost:
        cost = super().layout_cost(options, layout, candidates, size)
        gradient = candidates * layout.size * min(layout.size, size.rows) / PRODUCTS_A_SECOND
        return cost._replace(
            seconds=cost.seconds + options.solver.seconds(size.folds + 1, gradient)
        )

    def solve(self, data: Centred, path: Path, final: bool = False) -> tuple[Matrix, Mask]:
        return self._descend(data, path)[:2]

    def refit(self, candidate: Params, fits: Sequence[PathFit]) -> Fit:
        solver: GradientDescent = self.options.solver
        data = self.centred(self.layout(candidate), None)
        descent = self._descend(data, [candidate])
        fit = self.described(data.encoder, descent.coefficients, converged=True)
        return solver.reported(fit, descent, candidate)

    def _descend(self, data: Centred, path: Path) -> Descent:
        solver: GradientDescent = self.options.solver
        penalties = [own.scaled(1 / data.weight) for own in self.penalties(path, data.weight)]
        descent = solver.run(_surface(data), penalties, path)
        return descent._replace(coefficients=data.with_intercepts(descent.coefficients[:, 0, 1:]))


def _surface(data: Centred) -> Surface:
    """On centred terms the intercept starts where it ends, so the models here leave it at 0."""
    # Of [terms, y]: their moments or, where there are fewer rows than terms, the rows themselves.
    values = data.whole / np.sqrt(data.weight) if data.wide else data.gram / data.weight

    def gradients(models: Tensor) -> tuple[Vector, Tensor]:
        errors = np.concatenate([models[:, 0, 1:], np.full((len(models), 1), -1.0)], axis=1)
        products = errors @ values @ values.T if data.wide else errors @ values
        slopes = np.zeros(models.shape)
        slopes[:, 0, 1:] = products[:, :-1]
        return np.maximum(np.vecdot(errors, products), 0) / 2, slopes

    terms = values[:-1]
    curvatures = np.linalg.eigvalsh(terms.T @ terms if data.wide else terms[:, :-1])
    squares = np.vecdot(terms, terms) if data.wide else terms.diagonal()
    spreads = np.sqrt(np.append(1, np.maximum(squares, 0)))
    largest = float(curvatures.max(initial=0)) or 1.0
    return Surface(gradients, np.zeros((1, len(values))), largest, spreads)
