"""The elastic net, RSS/2m + alpha (r |w|_1 + (1 - r) |w|^2 / 2), and at r = 1 the lasso."""

from collections.abc import Sequence
from typing import Any, ClassVar, Literal

import numpy as np

from foldwise.core.arrays import Vector
from foldwise.core.options import Degrees, NonNegatives, Options, Params, Shares
from foldwise.engines.base import Fit, Size
from foldwise.engines.gram.least_squares import LeastSquaresFamily, LeastSquaresSweep, Solution
from foldwise.engines.gram.moments import Centred
from foldwise.engines.gram.unpenalised import unpenalised_fit
from foldwise.engines.linear_model import describe_stability
from foldwise.solvers.gram.lasso import TOLERANCE, Path, elastic_net_path
from foldwise.solvers.gram.wide_lasso import wide_elastic_net_path

_ALPHAS = 100
# The default grid falls this far from the alpha that zeroes every weight. With more terms than
# rows, the fit has all but interpolated well before that.
_DEPTH, _WIDE_DEPTH = 1e-3, 1e-2
# With no L1 part, no alpha zeroes the weights; the grid starts as if it had this much.
_SMALLEST_RATIO = 1e-2
_FINAL_TOLERANCE = 1e-8
# A lone weak penalty is approached through stronger ones, each this share of the one before.
_APPROACH = 0.7
_MOST_APPROACH_STEPS = 30


class ElasticNetOptions(Options):
    """Least squares with a mix of the lasso's and ridge's penalties."""

    type: Literal["elastic_net"]
    alpha: NonNegatives | None = None
    l1_ratio: Shares = 0.5
    degree: Degrees = 1
    hyperparameters = ("degree", "l1_ratio", "alpha")


class LassoOptions(Options):
    """Least squares with a penalty on the absolute weights, which sets some to zero."""

    type: Literal["lasso"]
    alpha: NonNegatives | None = None
    degree: Degrees = 1
    hyperparameters = ("degree", "alpha")


class ElasticNetSweep(LeastSquaresSweep):
    def default_axis(self, name: str) -> list[float]:
        wholes = self.whole_at_each_degree()
        ratio = max(min(self.options.axes().get("l1_ratio", [1])), _SMALLEST_RATIO)
        top = max(_largest_pull(data) / data.weight for data in wholes) / ratio or 1.0
        depth = _WIDE_DEPTH if wholes[0].wide else _DEPTH
        return list(np.geomspace(top * depth, top, _ALPHAS).tolist())

    def solve(self, data: Centred, candidates: Sequence[Params], final: bool = False) -> Solution:
        # The solvers take sums where the objective has means, so the penalties grow to match.
        penalties = data.weight * np.array([candidate["alpha"] for candidate in candidates])
        ratios = np.array([candidate.get("l1_ratio", 1.0) for candidate in candidates])
        ratios[penalties == 0] = 0
        weights = np.empty((len(candidates), data.encoder.layout.size))
        converged = np.ones(len(candidates), bool)
        for ratio in np.unique(ratios):
            line = np.flatnonzero(ratios == ratio)
            line = line[np.argsort(-penalties[line], kind="stable")]
            if ratio == 0:
                weights[line] = data.spectrum(penalties[line[-1]]).path(penalties[line])
            else:
                weights[line], converged[line] = _follow(data, penalties[line], ratio, final)
        return Solution(data.encoder, data.with_intercepts(weights), converged)

    def refit(self, candidate: Params) -> Fit:
        if candidate["alpha"]:
            return super().refit(candidate)
        return unpenalised_fit(self.centred(self.layout(candidate), None))

    def path(self, candidates: Sequence[Params], selected: Params) -> dict[str, Any]:
        stability = describe_stability(self.layout(selected), self.fold_weights(selected))
        return super().path(candidates, selected) | stability


class ElasticNet(LeastSquaresFamily):
    options: ClassVar[type[Options]] = ElasticNetOptions
    sweep = ElasticNetSweep
    default_alphas = _ALPHAS


class Lasso(ElasticNet):
    options = LassoOptions

    def automatic(self, size: Size) -> Options | None:
        return LassoOptions(type="lasso") if size.terms() > 1 else None


def _largest_pull(data: Centred) -> float:
    cross = data.whole[:-1] @ data.whole[-1] if data.wide else data.gram[-1, :-1]
    return float(np.abs(cross).max(initial=0))


def _follow(data: Centred, penalties: Vector, ratio: float, final: bool) -> Path:
    approach = _largest_pull(data) / ratio * _APPROACH ** np.arange(1, _MOST_APPROACH_STEPS)
    approach = approach[approach * _APPROACH > penalties[0]]
    penalties = np.concatenate([approach, penalties])
    l1, l2 = ratio * penalties, (1 - ratio) * penalties
    tolerance = _FINAL_TOLERANCE if final else TOLERANCE
    if data.wide:
        path = wide_elastic_net_path(data.whole[:-1], data.whole[-1], l1, l2, tolerance)
    else:
        gram, cross = np.ascontiguousarray(data.gram[:-1, :-1]), data.gram[-1, :-1].copy()
        path = elastic_net_path(gram, cross, data.gram[-1, -1], l1, l2, tolerance=tolerance)
    return Path(path.weights[len(approach) :], path.converged[len(approach) :])
