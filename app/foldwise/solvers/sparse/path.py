"""The minima along a path of penalties, each found from the last."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from foldwise.core.arrays import Matrix
from foldwise.penalties import Penalty
from foldwise.solvers.sparse.dual import Dual
from foldwise.solvers.sparse.newton import Newton
from foldwise.solvers.sparse.objective import Objective
from foldwise.solvers.sparse.steps import Step

# A fit that can reach a loss of 0 has converged at this share of the constant's.
_NEGLIGIBLE = 1e-6
# A lone lasso is approached through stronger ones, each this share of the one before.
_APPROACH, _MOST_APPROACH_STEPS, _ROUGH_TOLERANCE = 0.4, 15, 1e-2


class Minimum(NamedTuple):
    coefficients: Matrix  # (width, terms)
    scores: Matrix  # (width, rows), with the offset
    converged: bool


def follow(
    objective: Objective, penalties: Sequence[Penalty], tolerance: float
) -> Iterator[Minimum]:
    """Take one mix of L1 and L2 from the strongest down, to within a share of each objective."""
    point = before = objective.intercept_only()
    floor = _NEGLIGIBLE * point.loss.value
    for penalty in _approach(objective, penalties[0]):
        point = Newton(objective, penalty).minimise(point, _ROUGH_TOLERANCE, floor)[0]
    dual = Dual(objective, point) if Dual.suits(objective, penalties[0]) else None
    for penalty in penalties:
        trend = Step(point.coefficients - before.coefficients, point.scores - before.scores)
        before, converged = point, False
        if dual:
            point, converged = dual.minimise(penalty.ridge, tolerance)
        if not converged:
            dual, newton = None, Newton(objective, penalty)
            if penalty.smooth:  # The path goes on much as it came.
                point = newton.along(point, trend)
            point, converged = newton.minimise(point, tolerance, floor)
        if objective.loss.shift_invariant:
            point.coefficients[0] -= (mean := point.coefficients[0].mean())
            point.scores[:] -= mean
        yield Minimum(point.coefficients.T, point.scores, converged)


def _approach(objective: Objective, first: Penalty) -> list[Penalty]:
    if not first.lasso:
        return []
    top = objective.largest_useful_lasso(first) / first.lasso
    factors = top * _APPROACH ** np.arange(1, _MOST_APPROACH_STEPS)
    return [first.scaled(factor) for factor in factors[factors * _APPROACH > 1]]
