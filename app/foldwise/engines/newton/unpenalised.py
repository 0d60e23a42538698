"""Standard errors of a fit with no penalty, and the terms that cannot have one."""

import numpy as np
from scipy import linalg

from foldwise.core.arrays import Mask, Matrix
from foldwise.engines.gram.unpenalised import dependence
from foldwise.engines.linear_model import Uncertainty
from foldwise.engines.newton.tiling import TiledEncoder
from foldwise.errors import Notice, quoted
from foldwise.solvers.newton.curvature import hessian
from foldwise.solvers.newton.objective import Point, TiledLoss

# A direction of the terms with this share of the longest one's squares is rounding.
_RANK_TOLERANCE = 1e-13
# A term with more than this share of it in such directions depends on other terms.
_DEPENDENT = 1e-8
# The least curvature that can be told from none, where 1/4 is the most.
_FLATTEST = 1e-15
# At a true minimum Newton's step is nothing. Toward infinity, each moves some score by 1.
_DIVERGING = 0.05
_REMEDIES = {"logit": "a number for C", "log": "an alpha above 0"}
_SEPARATIONS = {
    "logit": "tell some rows' class without an error",
    "log": "pick out rows that are all 0",
}


def examine(
    loss: TiledLoss, coefficients: Matrix, terms: TiledEncoder
) -> tuple[Uncertainty, list[Notice]]:
    """Invert the Hessian, in a basis that leaves out whatever changes no prediction."""
    basis, dependent = _whitening(loss)
    if loss.function.shift_invariant:
        basis = np.kron(linalg.helmert(loss.width).T, basis)
    point, everything = loss.at(coefficients), np.ones(coefficients.shape, bool)
    dispersion = 1.0
    if loss.function.has_dispersion:
        point, pearson = _at_expected_curvature(loss, point)
        freedom = loss.total_weight - basis.shape[1]
        dispersion = pearson / freedom if freedom > 0 else np.nan
    whole = hessian(loss, point, everything, coupled=loss.function.shift_invariant)[0]
    values, vectors = np.linalg.eigh(basis.T @ whole @ basis)
    factor = basis @ vectors / np.sqrt(np.maximum(values, _FLATTEST))
    step = (factor @ (point.gradient.ravel() @ factor)).reshape(coefficients.shape)
    diverging = (abs(step) > _DIVERGING / loss.width) & ~dependent
    diverging &= abs(loss.tiles.outputs(step[None])).max() > _DIVERGING
    factor = factor.reshape(*coefficients.shape, -1)
    factor[diverging | dependent] = np.nan
    places, layout = terms.tiling.places, terms.encoder.layout
    link = loss.function.link
    notices = dependence(layout, dependent[places[1:]], _REMEDIES[link])
    lost = diverging.any(axis=0)[places[1:]]
    notices += _separation([layout.names[term] for term in layout.order if lost[term]], link)
    return Uncertainty(np.sqrt(dispersion) * factor[:, places], np.inf), notices


def _at_expected_curvature(loss: TiledLoss, point: Point) -> tuple[Point, float]:
    """Return the point with Fisher's information as its curvature, and Pearson's chi-squared."""
    function, (scores,) = loss.function, loss.outputs(point.coefficients[None])
    expected = function.derivatives(scores, function.mean(scores[0]), loss.weights).curvature
    rows = expected[0] > 0
    slopes = function.derivatives(scores, loss.targets, loss.weights).gradient[0, rows]
    return point._replace(curvature=expected), float(slopes @ (slopes / expected[0, rows]))


def _whitening(loss: TiledLoss) -> tuple[Matrix, Mask]:
    """Return coefficients whose outputs are orthonormal, and the terms that depend on others."""
    shares = np.sqrt(loss.weights / loss.total_weight)
    moments = loss.tiles.gram(np.ones((1, loss.tiles.size), bool), shares[None])
    values, vectors = np.linalg.eigh(moments)
    kept = values > _RANK_TOLERANCE * values[-1]
    dependent = np.square(vectors[:, ~kept]).sum(axis=1) > _DEPENDENT
    return vectors[:, kept] / np.sqrt(values[kept]), dependent


def _separation(names: list[str], link: str) -> list[Notice]:
    message = (
        f"The terms {quoted(names)} {_SEPARATIONS[link]}, so no finite fit "
        "exists for them: their coefficients are only as large as the solver took them, and have "
        f"no standard errors. Use {_REMEDIES[link]}, or merge rare levels."
    )
    return [Notice(code="separable", message=message)] if names else []
