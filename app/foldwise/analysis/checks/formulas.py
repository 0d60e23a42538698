"""A number target that several columns give exactly, as their sum, product or ratio."""

import numpy as np

from foldwise.analysis.sample import Sample
from foldwise.core.arrays import Indices, Matrix, Vector

# An exact formula shows on a few rows more than it has columns.
_MOST_COLUMNS, _MOST_ROWS, _SPARE_ROWS = 48, 150, 15
# The share of variance that may be left: by arithmetic, and by cells that were rounded.
_EXACT, _ROUNDED = 1e-12, 1e-4
# Only a formula with whole coefficients, to within this, is forgiven its rounding.
_WHOLE = 0.02
_MOST_GAPS = 0.1


def formula_columns(sample: Sample, target: Vector) -> list[int]:
    """Return the places of two or more columns that make up the sample's target, if any do."""
    schema = sample.layout.schema
    plain = [
        place
        for place in np.argsort(-sample.relevance[: len(schema.numbers)])[:_MOST_COLUMNS]
        if schema.numbers[place].transform is None
    ]
    step = -(-len(target) // _MOST_ROWS)
    numbers, target = sample.block.numbers[plain, ::step], target[::step]
    kept = np.flatnonzero(np.isnan(numbers).mean(axis=1) <= _MOST_GAPS)[: len(target) // 3]
    complete = ~np.isnan(numbers[kept]).any(axis=0)
    numbers, target = numbers[kept][:, complete], target[complete]
    used = _summands(numbers, target)
    if not used.size and (target > 0).all():
        positive = np.flatnonzero((numbers > 0).all(axis=1))
        used = positive[_summands(np.log(numbers[positive]), np.log(target))]
    places = sorted({schema.numbers[plain[place]].column for place in kept[used]})
    return places if len(places) > 1 else []


def _summands(numbers: Matrix, target: Vector) -> Indices:
    """Return the fewest of the numbers whose weighted sum is the target; none if there is none."""
    none, used = np.empty(0, np.int64), np.arange(len(numbers))
    if len(used) < 2 or len(np.unique(numbers, axis=1).T) < len(used) + _SPARE_ROWS:
        return none
    weights, left = _regress(numbers, target)
    if not left <= _ROUNDED:
        return none
    allowed = _EXACT if left <= _EXACT else min(_ROUNDED, 10 * left)
    for place in np.argsort(np.abs(weights) * numbers.std(axis=1)):
        if _regress(numbers[others := used[used != place]], target)[1] <= allowed:
            used = others
    weights = _regress(numbers[used], target)[0]
    whole = (np.abs(weights - weights.round()) <= _WHOLE * np.abs(weights)).all()
    return used if whole or left <= _EXACT else none


def _regress(numbers: Matrix, target: Vector) -> tuple[Vector, float]:
    """Return the least-squares weights, and the share of the target's variance that is left."""
    centred, target = numbers - numbers.mean(axis=1, keepdims=True), target - target.mean()
    sizes = np.linalg.norm(centred, axis=1)
    sizes[sizes == 0] = 1
    scaled = centred / sizes[:, None]
    # A trace of ridge stands in for a pseudo-inverse, where some columns repeat others.
    weights = np.linalg.solve(scaled @ scaled.T + 1e-12 * np.eye(len(sizes)), scaled @ target)
    errors = target - weights @ scaled
    return weights / sizes, float(errors @ errors / (target @ target or np.nan))
