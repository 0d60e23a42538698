"""Two quick least-squares fits, against which a model of any family can be measured.

Each takes terms of shape (terms, rows), targets of shape (outputs, rows) and row weights that
are 0 for held-out rows. Every choice, of terms or of penalty, is made on the weighted rows alone.
"""

from typing import NamedTuple

import numpy as np

from foldwise.core.arrays import Indices, Matrix, Vector

# How many terms of each kind are kept by screening: about a millisecond's worth.
_RIDGE_TERMS, _PLAIN_TERMS, _CURVED_TERMS, _PAIRED_TERMS, _PRODUCTS = 64, 24, 5, 64, 10
_MOST_STEPS = 20
# Past this many terms, only those with the strongest straight effect are searched for curves.
_MOST_SEARCHED = 256
# Interactions are looked for in the first few classes' outputs.
_PAIRED_OUTPUTS = 3
# In standard deviations: curves level off beyond the first, so that no outlier decides them.
_REACH = 4.0
_BROAD, _NARROW = (
    np.linspace(-1.6, 1.6, 5, dtype=np.float32),
    np.linspace(-2, 2, 21, dtype=np.float32),
)
_ROWS_A_BUMP = 5
# Against a term's sum of squares: from no effect to nearly the mean.
_PENALTIES = np.geomspace(1e-5, 1e2, 15)
# What float32 leaves of a term that the chosen ones already span.
_DEPENDENT = 1e-4


# (term,) is a straight line, (term, term) a curve, and two different terms their product.
Effect = tuple[int, ...]


class Fitted(NamedTuple):
    outputs: Matrix  # (outputs, rows), for the held-out rows too
    gains: dict[Effect, float]  # the sum of squares that each explains


def ridge(terms: Matrix, targets: Matrix, weights: Vector) -> Fitted:
    """Fit straight lines, with the penalty that generalised cross-validation prefers."""
    means, centred, weighted = _centre(targets, weights)
    rows = np.count_nonzero(weights)
    basis = terms[strongest(_strength(terms, weighted), _RIDGE_TERMS)]
    basis -= (basis @ weights / weights.sum())[:, None]
    rooted = basis * np.sqrt(weights)
    values, vectors = np.linalg.eigh((rooted @ rooted.T).astype(np.float64))
    values, cross = np.maximum(values, 0), vectors.T @ (basis @ weighted.T)
    inverses = 1 / (values + _PENALTIES[:, None] * weights.sum())
    explained = (inverses * (2 - values * inverses)) @ np.square(cross).sum(axis=1)
    # Terms that were picked out of many have used more freedom than one row's worth each.
    freedom = (1 + np.log(max(len(terms) / _RIDGE_TERMS, 1))) * inverses @ values
    left = np.maximum(np.vdot(centred, weighted) - explained, 0) + 1e-12
    best = np.argmin(left / np.maximum(rows - 1 - freedom, 1e-6) ** 2)
    coefficients = vectors @ (inverses[best, :, None] * cross)
    return Fitted(means + coefficients.T.astype(np.float32) @ basis, {})


def stepwise(terms: Matrix, targets: Matrix, weights: Vector) -> Fitted:
    """Add straight, curved and product terms one by one, while the next is more than chance."""
    means, residuals, weighted = _centre(targets, weights)
    basis, effects = _dictionary(terms, weighted)
    basis -= (basis @ weights / weights.sum())[:, None]
    sizes = np.square(basis) @ weights
    floor, rows = _DEPENDENT * sizes + 1e-6 * weights.sum(), int(np.count_nonzero(weights))
    # The best of so many useless terms explains about this many rows' worth of the noise.
    chance = 2 * np.log(len(terms) + len(basis)) + len(targets) - 1
    chosen = np.zeros((0, len(weights)), np.float32)
    outputs, gains = means + np.zeros(targets.shape), dict[Effect, float]()
    for step in range(min(_MOST_STEPS, rows // 3)):
        reductions = _strength(basis, weighted) / np.where(sizes > floor, sizes, np.inf)
        best = int(reductions.argmax())
        noise = (np.vdot(residuals, weighted) - reductions[best]) / len(targets) / (rows - step - 2)
        if reductions[best] <= max(chance * noise, 1e-12):
            break
        direction = basis[best] - (chosen @ (weights * basis[best])) @ chosen
        direction /= np.sqrt(np.square(direction) @ weights)
        change = np.outer(weighted @ direction, direction)
        outputs, residuals = outputs + change, residuals - change
        weighted, chosen = residuals * weights, np.vstack([chosen, direction])
        sizes -= np.square(basis @ (weights * direction))
        gains[effects[best]] = gains.get(effects[best], 0) + float(reductions[best])
    return Fitted(outputs, gains)


def _dictionary(terms: Matrix, weighted: Matrix) -> tuple[Matrix, list[Effect]]:
    """Return the terms worth offering to a stepwise fit, and the effect that each stands for."""
    straight = _strength(terms, weighted)
    plain, searched = strongest(straight, _PLAIN_TERMS), strongest(straight, _MOST_SEARCHED)
    clipped = terms[searched]
    np.clip(clipped, -_REACH, _REACH, out=clipped)
    # A standard normal's square has variance 2.
    relevance = straight[searched] + _strength(np.square(clipped), weighted) / 2
    curved, paired = strongest(relevance, _CURVED_TERMS), strongest(relevance, _PAIRED_TERMS)
    left, right = paired[_best_pairs(clipped[paired], weighted)]
    curves = _curves(clipped[curved])
    effects = [
        *zip(plain.tolist()),
        *[(term, term) for term in searched[curved].tolist()] * len(curves),
        *zip(searched[left].tolist(), searched[right].tolist(), strict=True),
    ]
    return np.vstack([terms[plain], *curves, clipped[left] * clipped[right]]), effects


def _curves(terms: Matrix) -> list[Matrix]:
    squares = np.square(terms)
    curves = [squares, squares * terms]
    # Bumps at these centres. A table of very few terms can afford narrow ones too.
    narrow = len(terms) < _CURVED_TERMS and terms.shape[1] >= _ROWS_A_BUMP * len(_NARROW)
    for centres in [_BROAD, _NARROW] if narrow else [_BROAD]:
        distances = (terms - centres[:, None, None]) / (centres[1] - centres[0])
        # Without a floor, the far tails would be denormal numbers, which are slow.
        curves += list(np.exp(-np.minimum(np.square(distances), 20)))
    return curves


def _best_pairs(terms: Matrix, weighted: Matrix) -> Indices:
    """Return shape (2, pairs): the terms whose products go most with the targets."""
    strength = sum(np.square((terms * own) @ terms.T) for own in weighted[:_PAIRED_OUTPUTS])
    pairs = min(_PRODUCTS, len(terms) * (len(terms) - 1) // 2)
    return np.array(np.divmod(strongest(np.triu(strength + 1e-9, 1).ravel(), pairs), len(terms)))


def _centre(targets: Matrix, weights: Vector) -> tuple[Matrix, Matrix, Matrix]:
    """Return the means, the centred targets, and those times the weights."""
    means = (targets @ weights / weights.sum())[:, None]
    centred = (targets - means).astype(np.float32)
    return means, centred, centred * weights


def _strength(terms: Matrix, weighted: Matrix) -> Vector:
    return np.asarray(np.square(terms @ weighted.T).sum(axis=1))


def strongest(strength: Vector, most: int) -> Indices:
    if len(strength) <= most:
        return np.arange(len(strength))
    return np.sort(np.argpartition(-strength, most)[:most])
