"""Prediction intervals, from the held-out residuals of rows with similar predictions.

The rows are sorted by prediction and cut into overlapping windows. Each window gives a knot, with
its own residuals' quantiles, and a new row's bounds are interpolated between the knots. Columns
that make errors larger at the same prediction scale the residuals first (`spread.py`).
"""

import math
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from foldwise.core.arrays import Matrix, Vector
from foldwise.errors import InvalidInput
from foldwise.model.spread import Factor, find_factors, spread
from foldwise.terms.block import Block, spans
from foldwise.terms.design import Design

# A window holds so many times n^(2/3) of the n rows, which balances its noise against its width.
_WINDOW, _FEWEST_ROWS = 1.5, 120
# The shares of rows left outside each bound, for intervals of up to 99.98%.
_TAILS = np.unique([*np.geomspace(1e-4, 0.01, 9)[:-1], 0.015, 0.025, *np.arange(1, 51) / 100])
# The columns are searched on so many rows, or fewer if that makes more cells than this.
_SEARCHED_ROWS, _SEARCHED_CELLS = 4000, 100_000
# A residual that puts the lower bound on the floor, whatever it is interpolated with.
_BELOW_ANY_FLOOR = -1e100


@dataclass(frozen=True, eq=False, kw_only=True)
class Residuals:
    """How a residual is measured: as a log ratio, or a difference over prediction ** exponent."""

    log: bool = False
    exponent: float = 0
    floor: float = -np.inf  # 0 for a target that is never negative

    def of(self, target: Vector, predicted: Vector) -> Vector:
        if self.log:
            return np.log(target / predicted)
        return (target - predicted) / predicted**self.exponent

    def added(self, residuals: Vector, predicted: Vector) -> Vector:
        if self.log:
            return predicted * np.exp(residuals)
        bound = predicted + residuals * predicted**self.exponent
        return np.maximum(bound, np.minimum(predicted, self.floor))


@dataclass(frozen=True, eq=False, kw_only=True)
class Intervals(Residuals):
    knots: Vector  # predictions, ascending
    tails: Vector  # ascending, to 0.5
    lower: Matrix  # residuals, shape (knots, tails)
    upper: Matrix
    factors: list[Factor] = field(default_factory=list)

    def supports(self, level: float) -> bool:
        return bool((1 - level) / 2 >= self.tails[0] * (1 - 1e-9))

    def bounds(self, block: Block, predicted: Vector, level: float) -> tuple[Vector, Vector]:
        """Return bounds that hold this share of new rows, if they are like the training rows."""
        if not self.supports(level):
            raise InvalidInput(
                "no_interval",
                f"interval is {level:g}, but this model's held-out residuals support at most "
                f"{np.floor((1 - 2 * self.tails[0]) * 1e4 + 1e-6) / 1e4:g}. Lower it.",
            )
        place = float(np.interp((1 - level) / 2, self.tails, np.arange(len(self.tails))))
        near, mix = [int(place), math.ceil(place)], [1 - place % 1, place % 1]
        scale = spread(self.factors, block)
        low, high = (
            self.added(scale * np.interp(predicted, self.knots, side[:, near] @ mix), predicted)
            for side in (self.lower, self.upper)
        )
        return low, high

    @classmethod
    def fit(
        cls, kind: Residuals, design: Design, target: Vector, predicted: Vector, weights: Vector
    ) -> Self:
        """Learn from held-out predictions, whose weights act as repeated rows."""
        order = np.argsort(predicted)
        rows = _HeldOut(kind, target[order], predicted[order], weights[order])
        design, residuals = design.take(order), kind.of(rows.target, rows.predicted)
        width = len(design.schema.columns)
        some = slice(0, None, -(-len(order) // min(_SEARCHED_ROWS, _SEARCHED_CELLS // width + 1)))
        if factors := find_factors(design.read(some), residuals[some], rows.weights[some]):
            blocks = map(design.read, spans(design.size, width))
            residuals = residuals / np.concatenate([spread(factors, block) for block in blocks])
        return cls(**vars(kind), **rows.windows(residuals), factors=factors)

    def to_plain(self) -> dict[str, Any]:
        return vars(self) | {"factors": [tuple(factor) for factor in self.factors]}

    @classmethod
    def stored_in(cls, model: dict[str, Any], log: bool) -> Self | None:
        if plain := model.get("intervals"):
            return cls(**plain | {"factors": [Factor(*factor) for factor in plain["factors"]]})
        # Format 1 kept the sorted residuals of all the rows, which make one knot.
        if (residuals := model.get("residuals")) is None:
            return None
        shares = np.arange(1, len(residuals) + 1) / (len(residuals) + 1)
        tails = np.append(shares[shares < 0.5], 0.5)
        lower, upper = (np.interp(own, shares, residuals)[None] for own in (tails, 1 - tails))
        return cls(log=log, knots=np.zeros(1), tails=tails, lower=lower, upper=upper)


@dataclass(frozen=True)
class _HeldOut:
    """Rows in the order of their predictions."""

    kind: Residuals
    target: Vector
    predicted: Vector
    weights: Vector

    def windows(self, residuals: Vector) -> dict[str, Any]:
        least = 1 / (len(residuals) + 1)
        tails = np.append(least, _TAILS[least < _TAILS]) if least > _TAILS[0] else _TAILS
        windows, pooled = self._cut(), self._quantiles(residuals, slice(None), tails)
        knots, lower, upper = [], [], []
        for window in windows:
            low, high = self._quantiles(residuals, window, tails) if windows[1:] else pooled
            # Tails too thin for a window to show are at least those of all the rows.
            thin = tails < 1 / (window.stop - window.start + 1)
            lower.append(np.where(thin, np.minimum(low, pooled[0]), low))
            upper.append(np.where(thin, np.maximum(high, pooled[1]), high))
            knots.append(self.predicted[(window.start + window.stop - 1) // 2])
        arrays = {"knots": knots, "tails": tails, "lower": lower, "upper": upper}
        return {name: np.array(values) for name, values in arrays.items()}

    def _cut(self) -> list[slice]:
        """Return windows of equal weight, each overlapping the next by half."""
        count = _effective_rows(self.weights)
        share = min(max(_WINDOW * count ** (2 / 3), _FEWEST_ROWS) / count, 1)
        starts = np.linspace(0, 1 - share, max(round(2 / share) - 1, 1))
        share = share if len(starts) > 1 else 1
        cumulative = (np.cumsum(self.weights) - self.weights / 2) / self.weights.sum()
        firsts, lasts = (np.searchsorted(cumulative, edge) for edge in (starts, starts + share))
        return [slice(first, last) for first, last in zip(firsts, lasts, strict=True)]

    def _quantiles(self, residuals: Vector, window: slice, tails: Vector) -> tuple[Vector, Vector]:
        order = np.argsort(residuals[window])
        residuals, weights = residuals[window][order], self.weights[window][order]
        # The k-th of n equally weighted residuals has k / (n + 1) of new ones below it.
        count, total = _effective_rows(weights), weights.sum()
        shares = (count * (np.cumsum(weights) - weights / 2) / total + 0.5) / (count + 1)
        # An interval holds its own prediction: what one tail cannot have goes to the other.
        under = weights[residuals < 0].sum() / total
        below = np.clip(tails, under + 2 * tails - 1, under)
        # Nor can a bound cut through the rows that lie on the floor, such as counts of 0.
        floored = below <= self.weights[window] @ (self.target[window] == self.kind.floor) / total
        floored &= below > 0
        below = np.where(floored, 0, below)
        low, high = np.interp([below, below + 1 - 2 * tails], shares, residuals)
        return np.where(floored, _BELOW_ANY_FLOOR, np.minimum(low, 0)), np.maximum(high, 0)


def _effective_rows(weights: Vector) -> float:
    """Kish's number of equally weighted rows that tell as much."""
    shares = weights / weights.sum()
    return float(1 / (shares @ shares))
