"""The final least-squares fit with no penalty, which has standard errors."""

import numpy as np

from foldwise.core.arrays import Mask, Matrix
from foldwise.engines.base import Fit
from foldwise.engines.gram.moments import Centred
from foldwise.engines.linear_model import Uncertainty, describe_coefficients
from foldwise.errors import Notice, quoted
from foldwise.terms.layout import Layout

# Up to this condition number, the Gram matrix gives coefficients to twelve digits.
_WORST_CONDITION = 1e3
# A term with more than this share of it in a lost direction depends on other terms.
_DEPENDENT = 1e-8


def unpenalised_fit(data: Centred) -> Fit:
    spectrum, alpha = data.spectrum(0, _WORST_CONDITION), np.zeros(1)
    coefficients = data.with_intercepts(spectrum.path(alpha))
    inverses = spectrum.inverses(alpha)[0]
    dependent = np.square(spectrum.basis[:, inverses > 0]).sum(axis=1) < 1 - _DEPENDENT
    freedom = data.weight - 1 - np.count_nonzero(inverses)
    squares = data.weight * data.training_mse(coefficients)[0]
    spread = np.sqrt(squares / freedom) if freedom > 0 else np.nan
    factor = spread * _covariance_factor(data, spectrum.basis * np.sqrt(inverses), dependent)
    uncertainty = Uncertainty(factor[None], freedom)
    details = describe_coefficients(data.encoder, coefficients, uncertainty=uncertainty)
    notices = dependence(data.encoder.layout, dependent, "ridge with an alpha above 0")
    return Fit(data.encoder, {"coefficients": coefficients}, {"coefficients": details}, notices)


def _covariance_factor(data: Centred, weights: Matrix, dependent: Mask) -> Matrix:
    """Extend the weights' factor to the intercept, for noise of variance 1."""
    factor = np.zeros((1 + len(weights), 1 + weights.shape[1]))
    factor[1:, 1:] = np.where(dependent[:, None], np.nan, weights)
    factor[0] = np.append(1 / np.sqrt(data.weight), -data.means[:-1] @ weights)
    if dependent.any():
        factor[0] = np.nan
    return factor


def dependence(layout: Layout, dependent: Mask, penalty: str) -> list[Notice]:
    names = [layout.names[term] for term in layout.order if dependent[term]]
    if not names:
        return []
    message = (
        f"The terms {quoted(names)} are constant or follow from one "
        "another, so their coefficients are one choice among many and have no standard errors. "
        f"Predictions are not affected. Exclude a column, or use {penalty}."
    )
    return [Notice(code="dependent_terms", message=message)]
