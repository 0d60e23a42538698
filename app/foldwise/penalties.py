"""Penalties on a linear model's weights. The intercept is never penalised.

Every linear model minimises the weighted *sum* of its rows' losses plus a `Penalty`.
"""

from typing import NamedTuple, Self

import numpy as np

from foldwise.core.arrays import Indices, Tensor, Vector


class Penalty(NamedTuple):
    """Σ f (ridge w²/2 + lasso |w|), with a factor f for each term, and bounds at zero.

    Weights have the terms on their last axis, without the intercept.
    """

    ridge: float = 0.0
    lasso: float = 0.0
    factors: Vector | None = None  # None means 1 for every term
    signs: Vector | None = None  # 1 keeps a weight at 0 or above, -1 at 0 or below; 0 is free

    @classmethod
    def mixed(cls, strength: float, l1_ratio: float) -> Self:
        return cls((1 - l1_ratio) * strength, l1_ratio * strength)

    @property
    def strength(self) -> float:
        return self.ridge + self.lasso

    @property
    def smooth(self) -> bool:
        """Whether the minimum is simply where the gradient is 0."""
        return not self.lasso and self.signs is None

    @property
    def l1(self) -> Vector | float:
        return self.lasso if self.factors is None else self.lasso * self.factors

    @property
    def l2(self) -> Vector | float:
        return self.ridge if self.factors is None else self.ridge * self.factors

    def value(self, weights: Tensor) -> float:
        lasso = self.lasso and (self.l1 * abs(weights)).sum()
        return float(np.vdot(self.l2 * weights, weights) / 2 + lasso)

    def scaled(self, factor: float) -> Self:
        return self._replace(ridge=factor * self.ridge, lasso=factor * self.lasso)

    def take(self, terms: Indices) -> Self:
        """Return the penalty on these terms, in this order."""
        factors, signs = (None if own is None else own[terms] for own in (self.factors, self.signs))
        return self._replace(factors=factors, signs=signs)

    def vectors(self, terms: int) -> tuple[Vector, Vector]:
        """Return the factors and signs, with their defaults written out."""
        return (
            np.ones(terms) if self.factors is None else self.factors,
            np.zeros(terms) if self.signs is None else self.signs,
        )

    def entry_points(self, gradient: Tensor) -> Tensor:
        """Return the `lasso` below which each weight would leave 0, given the loss's gradient."""
        sizes = abs(gradient)
        if self.signs is not None:
            sizes[gradient * self.signs > 0] = 0
        if self.factors is None:
            return sizes
        return np.divide(sizes, self.factors, np.where(sizes, np.inf, 0.0), where=self.factors > 0)

    def largest_useful_lasso(self, gradient: Tensor) -> float:
        """Return the `lasso` from which all the penalised weights stay at 0."""
        points = self.entry_points(gradient)
        return float(points.max(initial=0, where=np.isfinite(points)))
