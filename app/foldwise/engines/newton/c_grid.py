"""Default values of C for a linear classifier, from the data's own scale."""

import numpy as np

from foldwise.core.arrays import Vector
from foldwise.engines.problem import Problem

GRID = 20
# The penalty against the loss's curvature along a term: from nearly the base rate to no effect.
_STRONGEST, _WEAKEST = 10.0, 1e-4
# However many the rows, a rare level wants a penalty worth less than one of them.
_WEAKEST_ROWS = 0.4
# A lasso's grid rises this far from the C that zeroes every weight, and less if terms abound.
_DEPTH, _WIDE_DEPTH = 1e3, 1e2


def ridge_range(problem: Problem, curvature: float) -> tuple[float, float]:
    """`curvature` is the loss's second derivative at a typical row."""
    weight = problem.fit_weights(problem.folds.train(None)).sum()
    variances = _variances(problem)
    # Terms that outnumber the rows add up in each direction that the rows span.
    crowding = max(1.0, problem.layout().size / problem.design.size)
    strongest = _STRONGEST * weight * variances.max() * crowding
    weakest = min(_WEAKEST * weight, _WEAKEST_ROWS) * variances.min()
    return 1 / (curvature * strongest), 1 / (curvature * weakest)


def lasso_range(problem: Problem, pull: float) -> tuple[float, float]:
    """`pull` is the largest slope of the loss by a weight, where all the weights are 0."""
    variances = _variances(problem)
    depth = _WIDE_DEPTH if problem.layout().size > problem.design.size else _DEPTH
    first = 1 / (pull or 1.0)
    return first, first * depth * float(np.sqrt(variances.max() / variances.min()))


def grid(*ranges: tuple[float, float]) -> list[float]:
    return list(np.geomspace(np.min(ranges), np.max(ranges), GRID).tolist())


def _variances(problem: Problem) -> Vector:
    summary = problem.summary(None)
    divisor = summary.scaling(problem.scale)[1]
    variances = (summary.squares / summary.weight / divisor**2)[summary.high > summary.low]
    return np.append(
        variances, [1.0] * bool(problem.design.schema.categories or not len(variances))
    )
