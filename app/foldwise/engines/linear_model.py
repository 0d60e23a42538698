"""What every family of the form intercept + terms · weights has in common."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np
from scipy import special

from foldwise.core.arrays import Matrix, Tensor, Vector
from foldwise.core.options import Params
from foldwise.core.tasks import Label
from foldwise.engines.base import Decision, Family
from foldwise.losses import Loss
from foldwise.penalties import Penalty
from foldwise.terms.block import Block
from foldwise.terms.encoder import Encoder
from foldwise.terms.layout import Layout
from foldwise.terms.term_map import in_data_units

# A chart of the coefficient path is unreadable with more lines, and smooth with these points.
_PATH_TERMS = 30
PATH_POINTS = 30
# Of a text or sparse column's terms, a description lists at most these. Exports hold them all.
_LISTED_TERMS = 5000


class Uncertainty(NamedTuple):
    """An unpenalised fit's covariance: `factor[c] @ factor[c].T` for output c.

    A term that the data cannot tell from others has a row of NaN.
    """

    factor: Tensor  # (width, 1 + terms, any)
    freedom: float  # of the t distribution; infinity gives the normal


class LinearFamily(Family):
    """Its fits hold `coefficients`, shape (width, 1 + terms): intercept first, on scaled terms."""

    # Whether a category's first level has no term when there is no penalty.
    drops_first_level: ClassVar[bool] = True

    @abstractmethod
    def loss(self, options: Any, classes: int) -> Loss: ...

    @abstractmethod
    def penalty(self, candidate: Params, weight: float) -> Penalty:
        """Return what is added to the summed loss of training rows that have this total weight."""

    def selects_terms(self, candidate: Params) -> bool:
        """Whether the report should say how often each term was kept."""
        return bool(self.penalty(candidate, 1.0).lasso)

    def accepts(self, options: Any) -> frozenset[str]:
        # The signs of a polynomial's weights say nothing of its slope.
        straight = max(options.axes()["degree"]) == 1
        return frozenset(["offset", "penalty_factors", *["monotone"] * straight])

    def predictor(self, encoder: Encoder, values: dict[str, Any]) -> Callable[[Block], Decision]:
        coefficients = np.ascontiguousarray(values["coefficients"], np.float64)
        return lambda block: Decision(encoder.scores(block, coefficients))


def describe_coefficients(
    encoder: Encoder,
    coefficients: Matrix,
    classes: Sequence[Label] = (),
    uncertainty: Uncertainty | None = None,
    dense: bool = True,
) -> list[dict[str, Any]]:
    """List coefficients of shape (width, 1 + terms) in the data's units and the users' order.

    Without `dense`, only those of text and sparse columns are listed.
    """
    layout, entries = encoder.layout, []
    for output, restated in enumerate(in_data_units(encoder, coefficients.T).T):
        terms = layout.listed(coefficients[output, 1:], -(-_LISTED_TERMS // len(coefficients)))
        order = np.append(0, 1 + terms) if dense else 1 + terms[terms >= layout.first_sourced]
        names = [layout.names[term - 1] if term else "(intercept)" for term in order.tolist()]
        values = restated[order]
        fields: dict[str, Sequence[Any]] = {"term": names}
        fields["value"] = (values + 0.0).tolist()
        if len(classes) > 2:
            fields["class"] = [classes[output]] * len(order)
        if uncertainty:
            factor = uncertainty.factor[output]
            fields |= _tests(values, _std_errors(encoder, factor)[order], uncertainty.freedom)
        entries += [
            dict(zip(fields, row, strict=True)) for row in zip(*fields.values(), strict=True)
        ]
    return entries


def describe_path(
    layout: Layout, name: str, values: Sequence[float], path: Matrix, selected: float
) -> dict[str, Any]:
    """Report the largest terms' weights, shape (values, terms), along one hyperparameter."""
    # By their size in the selected model: under a weak penalty, rare levels outgrow what matters.
    nearest = min(int(np.searchsorted(values, selected)), len(values) - 1)
    totals = np.abs(path).sum(axis=0)
    shown = np.flatnonzero(totals) if layout.schema.sparse else np.arange(len(totals))
    largest = shown[np.lexsort([-totals[shown], -np.abs(path[nearest, shown])])[:_PATH_TERMS]]
    terms = [{"term": layout.names[term], "values": path[:, term].tolist()} for term in largest]
    return {"coefficient_path": {"parameter": name, "values": list(values), "terms": terms}}


def describe_stability(layout: Layout, weights: Matrix) -> dict[str, Any]:
    """Report how often each term is kept, from weights of shape (folds, terms)."""
    shares = np.mean(weights != 0, axis=0)
    kept = np.argsort(-shares, kind="stable")[: np.count_nonzero(shares)]
    kept = kept[:_LISTED_TERMS] if layout.schema.sparse else kept
    return {"stability": [{"term": layout.names[t], "kept": float(shares[t])} for t in kept]}


def _std_errors(encoder: Encoder, factor: Matrix) -> Vector:
    errors = np.linalg.norm(in_data_units(encoder, np.nan_to_num(factor)), axis=1)
    return np.where(np.isnan(factor).any(axis=1), np.nan, errors)


def _tests(values: Vector, errors: Vector, freedom: float) -> dict[str, list[float | None]]:
    with np.errstate(all="ignore"):
        p_values = 2 * special.stdtr(freedom, -np.abs(values / errors))
    return {
        name: [value if np.isfinite(value) else None for value in column.tolist()]
        for name, column in (("std_error", errors), ("p_value", p_values))
    }
