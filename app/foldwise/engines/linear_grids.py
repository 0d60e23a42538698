"""The ends of the linear families' default grids, from the data's own scale."""

import numpy as np

from foldwise.core.arrays import Vector
from foldwise.engines.linear_engine import LinearEngine
from foldwise.engines.problem import Problem

Span = tuple[float, float]

# Ridge's alpha, against a term's sum of squares: from no effect to nearly the mean.
_WEAKEST_ALPHA, _STRONGEST_ALPHA = 1e-5, 1e2
# Another loss's ridge, against its curvature along a term: from no effect to nearly the constant.
_WEAKEST, _STRONGEST = 1e-4, 10.0
# However many the rows, a rare level wants a penalty worth less than one of them.
_WEAKEST_ROWS = 0.4
# A lasso's grid falls this far from the penalty that zeroes every weight. With more terms than
# rows, the fit has all but interpolated well before that.
_DEPTH, _WIDE_DEPTH = 1e-3, 1e-2
# With little or no L1 part, a grid starts as if the mix had this much.
_SMALLEST_SQUARED_RATIO, _SMALLEST_RATIO = 1e-2, 1e-3
_SAMPLE_ROWS = 1000


def ridge_alphas(engine: LinearEngine) -> Span:
    layout, squares = engine.term_squares()
    parts = squares[: layout.scaled], squares
    sizes = next((part[part > 0] for part in parts if part.any()), np.ones(1))
    largest = max(sizes.max(), squares.sum() / engine.problem.design.size)
    return float(_WEAKEST_ALPHA * sizes.min()), float(_STRONGEST_ALPHA * largest)


def lasso_alphas(engine: LinearEngine) -> Span:
    axes, problem = engine.options.axes(), engine.problem
    ratio = max(min(axes.get("l1_ratio", [1])), _SMALLEST_SQUARED_RATIO)
    top = engine.largest_useful_lasso() / float(problem.weights.sum()) / ratio or 1.0
    return top * _depth(problem, min(axes["degree"])), top


def costs(engine: LinearEngine) -> Span:
    """For C, which multiplies the sum of the rows' losses."""
    weakest, strongest = _strengths(engine)
    return 1 / strongest, 1 / weakest


def alphas(engine: LinearEngine) -> Span:
    """For an alpha that is set against the mean of the rows' losses."""
    (weakest, strongest), weight = _strengths(engine), float(engine.problem.weights.sum())
    return weakest / weight, strongest / weight


def _strengths(engine: LinearEngine) -> Span:
    """Span the ridges and the lassos that the mixes call for, against the sum of the losses."""
    problem, ratios = engine.problem, engine.options.axes().get("l1_ratio", [0])
    variances, ends = term_variances(problem), list[float]()
    lassos = [ratio for ratio in ratios if ratio > 0]
    # With a lasso in every mix, the lasso's own span covers all that changes.
    if min(ratios) == 0:
        weights = problem.fit_weights(problem.folds.train(None))
        curvature, weight = _typical_curvature(engine, weights), float(weights.sum())
        # Terms that outnumber the rows add up in each direction that the rows span.
        crowding = max(1.0, problem.layout().size / problem.design.size)
        ends.append(curvature * _STRONGEST * weight * float(variances.max()) * crowding)
        ends.append(curvature * min(_WEAKEST * weight, _WEAKEST_ROWS) * float(variances.min()))
    if lassos:
        top = engine.largest_useful_lasso() or 1.0
        ends.append(top / max(min(lassos), _SMALLEST_RATIO))
        ends.append(top * _depth(problem, 1) * np.sqrt(variances.min() / variances.max()))
    return min(ends), max(ends)


def _depth(problem: Problem, degree: int) -> float:
    return _WIDE_DEPTH if problem.layout(degree).size > problem.design.size else _DEPTH


def _typical_curvature(engine: LinearEngine, weights: Vector) -> float:
    """Return the loss's mean second derivative at the best constant."""
    loss, problem = engine.loss, engine.problem
    if loss.link == "identity":
        return loss.largest_curvature
    constant = loss.best_constant(problem.target, weights, problem.offset)
    if problem.offset is None:
        # The curvature is linear in the target, or does not depend on it: one row stands for all.
        mean = 0.0 if problem.classes else np.average(problem.target, weights=weights)
        return float(loss.derivatives(constant, np.array([mean]), np.ones(1)).curvature.mean())
    curvature = loss.derivatives(constant + problem.offset, problem.target, weights).curvature
    return float(curvature.sum() / weights.sum())


def term_variances(problem: Problem) -> Vector:
    """Return each varying number's; a level, a word or an index counts as its square if present."""
    summary = problem.summary(None)
    divisor = summary.scaling(problem.scale)[1]
    variances = (summary.squares / summary.weight / divisor**2)[summary.high > summary.low]
    variances = np.append(variances, _sparse_squares(problem))
    return np.append(
        variances, [1.0] * bool(problem.design.schema.categories or not len(variances))
    )


def _sparse_squares(problem: Problem) -> list[float]:
    if not (groups := problem.layout().sourced_groups):
        return []
    encoder, size = problem.encoder(problem.layout(), None), problem.design.size
    block = problem.design.read(slice(0, size, 1 + size // _SAMPLE_ROWS))
    values = (group.entries(block, encoder).values for group, _ in groups)
    squares = [float(np.square(own).mean()) for own in values if own.any()]
    # Scaled to a variance of 1, a rare term is large wherever it is present.
    return squares if problem.scale == "none" else [min(own, 1.0) for own in squares]
