"""The solver that a path of penalties calls for, on one fold's moments."""

from collections.abc import Sequence

import numpy as np

from foldwise.core.arrays import Mask, Matrix, Vector
from foldwise.engines.gram.moments import Centred
from foldwise.penalties import Penalty
from foldwise.solvers.gram.lasso import TOLERANCE, elastic_net_path
from foldwise.solvers.gram.wide_lasso import wide_elastic_net_path

_FINAL_TOLERANCE = 1e-8
# A lone weak lasso is approached through stronger ones, each this share of the one before.
_APPROACH = 0.7 ** np.arange(1, 31)


def solve(data: Centred, penalties: Sequence[Penalty], final: bool) -> tuple[Matrix, Mask]:
    """Return weights of shape (penalties, terms); `final` ones are shown to all their digits."""
    if penalties[0].smooth:
        return _ridge(data, penalties), np.ones(len(penalties), bool)
    first, tolerance = penalties[0], _FINAL_TOLERANCE if final else TOLERANCE
    lassos = first.largest_useful_lasso(gradient_at_zero(data)) * _APPROACH
    lassos = lassos[:-1][(lassos[1:] > first.lasso) & (first.lasso > 0)]
    penalties = [*(first.scaled(lasso / first.lasso) for lasso in lassos.tolist()), *penalties]
    if data.wide:
        path = wide_elastic_net_path(data.whole[:-1], data.whole[-1], penalties, tolerance)
    else:
        gram, cross = np.ascontiguousarray(data.gram[:-1, :-1]), data.gram[-1, :-1].copy()
        path = elastic_net_path(gram, cross, data.gram[-1, -1], penalties, tolerance=tolerance)
    return path.weights[len(lassos) :], path.converged[len(lassos) :]


def gradient_at_zero(data: Centred) -> Vector:
    return -(data.whole[:-1] @ data.whole[-1] if data.wide else data.gram[-1, :-1])


def _ridge(data: Centred, penalties: Sequence[Penalty]) -> Matrix:
    alphas, factors = np.array([penalty.ridge for penalty in penalties]), penalties[0].factors
    if factors is None or not alphas.any():
        return data.spectrum(alphas.min()).path(alphas)
    return data.spectrum(alphas.min() * factors.min(initial=1)).factored_path(alphas, factors)
