"""The weighted loss of a linear model, with its derivatives, in one pass over the rows.

Coefficients have shape (width, size), the intercept first. Only the products with X take the
tiles' precision: losses and sums are always in double.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from foldwise.core.arrays import Indices, Matrix, Tensor, Vector, cut
from foldwise.core.compiler import compiled
from foldwise.losses import Loss, evaluate
from foldwise.solvers.newton.tiles import Tiles, backward, forward, keep

# Rows whose outputs stay in cache during a line search.
_SEARCH_ROWS = 8192


class Point(NamedTuple):
    """The loss at some coefficients. `curvature` is each row's second derivative by its output."""

    coefficients: Matrix
    loss: float
    gradient: Matrix
    curvature: Matrix  # (width, padded), in the tiles' precision
    mass: float  # the sum of `curvature`


@dataclass(frozen=True, eq=False)
class TiledLoss:
    function: Loss
    tiles: Tiles
    targets: Vector  # (padded,)
    weights: Vector  # (padded,), 0 in the padding
    offsets: Vector | None = None  # (padded,), added to each output
    cap: float = np.inf  # on a row's loss, for scoring

    @classmethod
    def of(
        cls,
        function: Loss,
        tiles: Tiles,
        targets: Vector | Indices,
        weights: Vector,
        offsets: Vector | None = None,
        cap: float = np.inf,
    ) -> Self:
        """Take values for the rows alone, and pad them."""
        offsets = None if offsets is None else tiles.pad(offsets)
        return cls(function, tiles, tiles.pad(targets), tiles.pad(weights), offsets, cap)

    @property
    def width(self) -> int:
        return self.function.width

    @cached_property
    def total_weight(self) -> float:
        return float(self.weights.sum())

    @cached_property
    def least_weight(self) -> float:
        return float(self.weights[: self.tiles.rows].min())

    @np.errstate(over="ignore")  # A step that overshoots is taken back.
    def at(self, coefficients: Matrix) -> Point:
        curvature = np.empty((self.width, self.tiles.padded), self.tiles.dense.dtype)
        losses, gradient = self._pass(coefficients, 1, curvature=curvature)
        return Point(coefficients, float(losses[0]), gradient, curvature, float(curvature.sum()))

    def values(self, models: Tensor) -> Vector:
        """Return the loss of several models, shape (models, width, size), from one pass."""
        return self._pass(models, 0)[0]

    def gradients(self, models: Tensor) -> tuple[Vector, Tensor]:
        """Return the loss and the gradient of several models, from one pass."""
        losses, gradients = self._pass(models, 1)
        return losses, gradients.reshape(models.shape)

    def diagonal(self, coefficients: Matrix) -> Matrix:
        """Return the second derivative by each coefficient."""
        return self._pass(coefficients, 2)[1]

    def outputs(self, models: Tensor) -> Tensor:
        """Return shape (models, width, padded), with the offsets."""
        outputs = self.tiles.outputs(models)
        return outputs if self.offsets is None else outputs + self.offsets

    def slope_along(self, outputs: Matrix, move: Matrix, length: float) -> float:
        """Return the derivative by `length` of the loss at `outputs + length * move`."""
        total = 0.0
        for rows in cut(self.tiles.padded, _SEARCH_ROWS):
            moved = outputs[:, rows] + length * move[:, rows]
            derivatives = self.function.derivatives(moved, self.targets[rows], self.weights[rows])
            total += np.vdot(derivatives.gradient, move[:, rows])
        return float(total)

    def intercept_only(self) -> Matrix:
        """Return the best coefficients that use no term."""
        coefficients = np.zeros((self.width, self.tiles.size))
        coefficients[:, 0] = self.function.best_constant(self.targets, self.weights, self.offsets)
        return coefficients

    def _pass(
        self, models: Tensor, order: int, curvature: Matrix | None = None
    ) -> tuple[Vector, Matrix]:
        tiles, (dense, by_term) = self.tiles, self.tiles.operands(models)
        curvature = np.empty((0, 0), dense.dtype) if curvature is None else curvature
        offsets = np.empty(0) if self.offsets is None else self.offsets
        function = self.function.kind, self.function.parameter, self.width, self.cap
        rows = tiles.dense, tiles.levels, self.targets, self.weights, offsets
        arguments = *function, *rows, dense, by_term, order, curvature
        (losses, gradient), *others = tiles.each(lambda *share: _pass(*arguments, *share))
        for other_losses, other_gradient in others:
            losses, gradient = losses + other_losses, gradient + other_gradient
        return losses, np.ascontiguousarray(gradient[:, :-1])


@compiled
def _pass(
    kind: int,
    parameter: float,
    width: int,
    cap: float,
    dense: Tensor,
    levels: Indices,
    targets: Vector,
    weights: Vector,
    offsets: Vector,
    coefficients: Matrix,
    by_term: Matrix,
    order: int,
    kept_curvature: Matrix,
    first: int,
    last: int,
) -> tuple[Vector, Matrix]:
    """Return the losses and, unless `order` is 0, those derivatives by each coefficient.

    `offsets` and `kept_curvature` are empty where they are not wanted.
    """
    shape = len(by_term), dense.shape[2]
    outputs, slopes, curvature = np.empty(shape), np.empty(shape), np.empty(shape)
    losses, gradient = np.zeros(len(by_term) // width), np.zeros(by_term.shape)
    values = np.empty(shape[1])
    for tile in range(first, last):
        start = tile * shape[1]
        forward(dense[tile], levels[tile], coefficients, by_term, outputs)
        if len(offsets):
            _add(offsets[start:], outputs)
        rows = targets[start:], weights[start:], values
        for model in range(len(losses)):
            at, end = model * width, (model + 1) * width
            evaluate(kind, parameter, outputs[at:end], *rows, slopes[at:], curvature[at:])
            losses[model] += _capped_sum(values, weights[start:], cap)
        if order == 1:
            backward(dense[tile], levels[tile], slopes, gradient)
        elif order == 2:
            backward(_squared(dense[tile]), levels[tile], curvature, gradient)
        keep(curvature, kept_curvature, start)
    return losses, gradient


@compiled
def _add(offsets: Vector, outputs: Matrix) -> None:
    for output in range(len(outputs)):
        for row in range(outputs.shape[1]):
            outputs[output, row] += offsets[row]


@compiled
def _capped_sum(values: Vector, weights: Vector, cap: float) -> float:
    total = 0.0
    for row in range(len(values)):
        total += weights[row] * (cap if values[row] > cap else values[row])
    return total


@compiled
def _squared(tile: Matrix) -> Matrix:
    squares = np.empty(tile.shape, tile.dtype)
    for term in range(len(tile)):
        for row in range(tile.shape[1]):
            squares[term, row] = tile[term, row] * tile[term, row]
    return squares
