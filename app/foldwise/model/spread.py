"""The few columns along which a model's errors grow, beyond what its prediction tells."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy import ndimage, special

from foldwise.core.arrays import Indices, Vector
from foldwise.terms.block import Block

_SUSPECTS, _BINS, _FEWEST_ROWS = 4, 6, 100
# Over all the columns together, chance gives a factor this often.
_SIGNIFICANT = 0.01
# So that no wild error decides a factor, sizes are capped at this many times the usual.
_LARGEST = 5
# The usual error is the mean over a row's neighbours, one of so many stretches of the rows.
_STRETCHES = 20


class Factor(NamedTuple):
    """A multiplier of the interval: linear between a number's knots, or one for each level."""

    place: int  # among a block's numbers or, without knots, its categories
    knots: Vector | None
    values: Vector  # and, last, that for a gap or an unseen level

    def at(self, block: Block) -> Vector:
        if self.knots is None:
            return np.asarray(
                self.values[np.minimum(block.codes[self.place], len(self.values) - 1)]
            )
        numbers = block.numbers[self.place]
        between = np.interp(numbers, self.knots, self.values[:-1])
        return np.asarray(np.where(np.isnan(numbers), self.values[-1], between))


def spread(factors: Sequence[Factor], block: Block) -> Vector:
    product = np.ones(block.rows)
    for factor in factors:
        product *= factor.at(block)
    return product


def find_factors(block: Block, residuals: Vector, weights: Vector) -> list[Factor]:
    """The rows are in the order of their predictions, so neighbours show what error is usual."""
    if block.rows < _FEWEST_ROWS or not residuals.any():
        return []
    errors = np.abs(residuals)
    usual = ndimage.uniform_filter1d(errors, max(block.rows // _STRETCHES, _FEWEST_ROWS // 2))
    sizes, factors = np.minimum(errors / np.maximum(usual, 1e-9 * errors.mean()), _LARGEST), []
    columns = len(block.numbers) + len(block.codes)
    for place, knots, groups in _suspects(block, sizes):
        values, chance = _group_means(sizes, groups, weights)
        if chance < _SIGNIFICANT / columns:
            length = len(values) if knots is None else len(knots)
            factors.append(Factor(place, knots, np.append(values, 1)[: length + 1]))
            sizes = sizes / factors[-1].at(block)
    return factors


def _suspects(block: Block, sizes: Vector) -> Iterator[tuple[int, Vector | None, Indices]]:
    """Yield the likeliest categories and numbers, with the group that each row falls in."""
    offsets = sizes - sizes.mean()
    gains = [
        np.square(np.bincount(own, offsets)) @ (1 / np.maximum(np.bincount(own), 1))
        - len(np.unique(own)) * offsets.var()
        for own in block.codes
    ]
    for place in np.argsort(gains)[::-1][:_SUSPECTS].tolist():
        yield place, None, block.codes[place]

    numbers = block.numbers.copy()
    numbers -= np.fmax.reduce(numbers[:, :_FEWEST_ROWS], axis=1, keepdims=True)
    np.copyto(numbers, 0, where=np.isnan(numbers))
    numbers -= numbers.mean(axis=1, keepdims=True)
    strength = sum(
        np.square(shape @ offsets) / np.maximum(np.vecdot(shape, shape), 1e-300)
        for shape in (numbers, np.abs(numbers))
    )
    for place in np.argsort(strength)[::-1][:_SUSPECTS].tolist():
        values = block.numbers[place]
        if (known := np.sort(values[~np.isnan(values)])).size:
            knots = np.unique(known[(2 * np.arange(_BINS) + 1) * len(known) // (2 * _BINS)])
            nearest = np.searchsorted((knots[1:] + knots[:-1]) / 2, values)
            yield place, knots, np.where(np.isnan(values), len(knots), nearest)


def _group_means(sizes: Vector, groups: Indices, weights: Vector) -> tuple[Vector, float]:
    """Return each group's relative size, shrunk towards 1, and the F test's p-value."""
    weights = weights / weights.mean()
    offsets = sizes / np.average(sizes, weights=weights) - 1
    totals = np.bincount(groups, weights)
    means = np.bincount(groups, weights * offsets) / np.maximum(totals, 1e-300)
    counts = np.square(totals) / np.maximum(np.bincount(groups, np.square(weights)), 1e-300)
    freedom, noise = np.count_nonzero(counts) - 1, np.mean(weights * (offsets - means[groups]) ** 2)
    if not 0 < freedom < len(sizes) / 2 or not noise:
        return np.ones(1), 1.0
    ratio = counts @ np.square(means) / freedom / noise
    between = max(float(ratio) - 1, 0) * noise * freedom / counts.sum()
    shrunk = means * counts * between / (counts * between + noise)
    return np.maximum(1 + shrunk, 1 / _LARGEST**2), float(
        special.fdtrc(freedom, len(sizes) - freedom - 1, ratio)
    )
