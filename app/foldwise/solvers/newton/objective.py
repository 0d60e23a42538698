"""The weighted loss of a linear model, with its derivatives, in one pass over the rows.

With outputs z = X w, a row's loss is one of:

    LOGISTIC       log(1 + exp(-y z))         y is -1 or 1
    SOFTMAX        log Σ exp(z_k) - z_y       y is a class's place; one output for each class
    SQUARED_SLACK  max(0, 1 - y z)²           y is -1 or 1
    MISTAKE        1 if z picks a wrong class y is as for LOGISTIC or SOFTMAX; no derivatives

Coefficients have shape (width, size), the intercept first. Only the products with X take the
tiles' precision: losses and sums are always in double.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from foldwise.core.arrays import Indices, Matrix, Tensor, Vector
from foldwise.core.compiler import compiled
from foldwise.solvers.newton.tiles import Tiles, backward, forward

LOGISTIC, SOFTMAX, SQUARED_SLACK, MISTAKE = range(4)
# e^-60 is nothing beside 1, and keeps single precision clear of denormal numbers, which are slow.
_LONGEST_DECAY = 60.0
# Rows whose outputs stay in cache during a line search.
_SEARCH_ROWS = 8192


class Point(NamedTuple):
    """The loss at some coefficients. `curvature` is each row's second derivative by its output."""

    coefficients: Matrix
    loss: float
    gradient: Matrix
    curvature: Matrix  # (width, padded), in the tiles' precision
    mass: float  # the sum of `curvature`


class Penalty(NamedTuple):
    """ridge ‖w‖²/2 + lasso ‖w‖₁, on all but the intercept."""

    ridge: float
    lasso: float = 0.0

    def of(self, coefficients: Matrix) -> float:
        weights = coefficients[:, 1:]
        lasso = self.lasso and self.lasso * abs(weights).sum()
        return float(self.ridge / 2 * np.vdot(weights, weights) + lasso)


@dataclass(frozen=True, eq=False)
class Loss:
    kind: int
    tiles: Tiles
    targets: Vector  # (padded,)
    weights: Vector  # (padded,), 0 in the padding
    width: int = 1
    cap: float = np.inf  # on a row's log loss, for scoring

    @cached_property
    def total_weight(self) -> float:
        return float(self.weights.sum())

    @cached_property
    def least_weight(self) -> float:
        return float(self.weights[: self.tiles.rows].min())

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
        """Return shape (models, width, padded)."""
        outputs = np.empty((len(models) * self.width, self.tiles.padded))
        self._pass(models, 0, outputs)
        return outputs.reshape(len(models), self.width, -1)

    def slope_along(self, outputs: Matrix, move: Matrix, length: float) -> float:
        """Return the derivative by `length` of the loss at `outputs + length * move`."""
        total = 0.0
        for start in range(0, self.tiles.padded, _SEARCH_ROWS):
            rows = slice(start, start + _SEARCH_ROWS)
            moved = outputs[:, rows] + length * move[:, rows]
            slopes, bends = np.empty((2, *moved.shape))
            _row_losses(
                self.kind, self.cap, moved, self.targets[rows], self.weights[rows], slopes, bends
            )
            total += np.vdot(slopes, move[:, rows])
        return float(total)

    def intercept_only(self) -> Matrix:
        """Return the best coefficients that use no term; a log loss needs rows of every class."""
        coefficients = np.zeros((self.width, self.tiles.size))
        if self.kind == SOFTMAX:
            logs = np.log(np.bincount(self.targets.astype(np.int64), self.weights))
            coefficients[:, 0] = logs - logs.mean()
        elif self.kind == LOGISTIC:
            later, earlier = (self.weights @ (self.targets == sign) for sign in (1, -1))
            coefficients[:, 0] = np.log(later) - np.log(earlier)
        else:
            coefficients[:, 0] = self.weights @ self.targets / self.total_weight
        return coefficients

    def _pass(
        self,
        models: Tensor,
        order: int,
        outputs: Matrix | None = None,
        curvature: Matrix | None = None,
    ) -> tuple[Vector, Matrix]:
        tiles, by_term = self.tiles, self.tiles.by_term(models)
        dense = by_term[:, : tiles.dense.shape[1]].astype(tiles.dense.dtype, order="C")
        outputs = np.empty((0, 0)) if outputs is None else outputs
        curvature = np.empty((0, 0), dense.dtype) if curvature is None else curvature
        data = self.kind, self.width, self.cap, tiles.dense, tiles.levels, self.targets
        arguments = *data, self.weights, dense, by_term, order, outputs, curvature
        (losses, gradient), *others = tiles.each(lambda *share: _pass(*arguments, *share))
        for other_losses, other_gradient in others:
            losses, gradient = losses + other_losses, gradient + other_gradient
        return losses, np.ascontiguousarray(gradient[:, :-1])


@compiled
def _pass(
    kind: int,
    width: int,
    cap: float,
    dense: Tensor,
    levels: Indices,
    targets: Vector,
    weights: Vector,
    coefficients: Matrix,
    by_term: Matrix,
    order: int,
    outputs: Matrix,
    curvature: Matrix,
    first: int,
    last: int,
) -> tuple[Vector, Matrix]:
    """Return the losses and, unless `order` is 0, those derivatives by each coefficient.

    The rows' outputs and curvature are kept only where there is room for them.
    """
    shape = len(by_term), dense.shape[2]
    own, slopes, bends = np.empty(shape), np.empty(shape), np.empty(shape)
    losses, gradient = np.zeros(len(by_term) // width), np.zeros(by_term.shape)
    for tile in range(first, last):
        start = tile * dense.shape[2]
        forward(dense[tile], levels[tile], coefficients, by_term, own)
        rows, given = targets[start:], weights[start:]
        for model in range(len(losses)):
            at, end = model * width, (model + 1) * width
            losses[model] += _row_losses(
                kind, cap, own[at:end], rows, given, slopes[at:], bends[at:]
            )
        if order == 1:
            backward(dense[tile], levels[tile], slopes, gradient)
        elif order == 2:
            backward(_squared(dense[tile]), levels[tile], bends, gradient)
        _keep(own, outputs, start)
        _keep(bends, curvature, start)
    return losses, gradient


@compiled
def _squared(tile: Matrix) -> Matrix:
    squares = np.empty(tile.shape, tile.dtype)
    for term in range(len(tile)):
        for row in range(tile.shape[1]):
            squares[term, row] = tile[term, row] * tile[term, row]
    return squares


@compiled
def _keep(values: Matrix, kept: Matrix, start: int) -> None:
    for output in range(len(kept)):
        out = kept[output, start:]
        for row in range(values.shape[1]):
            out[row] = values[output, row]


@compiled
def _row_losses(
    kind: int,
    cap: float,
    outputs: Matrix,
    targets: Vector,
    weights: Vector,
    slopes: Matrix,
    curvature: Matrix,
) -> float:
    """Return the sum of the rows' losses, and write their first and second derivatives."""
    if kind == SOFTMAX:
        return _softmax(cap, outputs, targets, weights, slopes, curvature)
    if kind == LOGISTIC:
        return _logistic(cap, outputs[0], targets, weights, slopes[0], curvature[0])
    if kind == MISTAKE:
        return _mistakes(outputs, targets, weights, slopes[0], curvature[0])
    loss = 0.0
    for row in range(outputs.shape[1]):
        error = outputs[0, row] - targets[row]
        weight = 2 * weights[row] * (error * targets[row] < 0)
        loss += weight * error * error / 2
        slopes[0, row], curvature[0, row] = weight * error, weight
    return loss


@compiled
def _mistakes(
    outputs: Matrix, targets: Vector, weights: Vector, best: Vector, chosen: Vector
) -> float:
    """The first of the largest outputs wins; a lone output competes with 0."""
    lone = len(outputs) == 1
    for row in range(len(best)):
        best[row], chosen[row] = 0.0 if lone else -np.inf, -1.0
    for k in range(len(outputs)):
        for row in range(len(best)):
            value, leader, label = outputs[k, row], best[row], chosen[row]
            chosen[row] = k + lone if value > leader else label
            best[row] = value if value > leader else leader
    wrong = 0.0
    for row in range(len(best)):
        wrong += weights[row] * (chosen[row] != targets[row])
    return wrong


@compiled
def _logistic(
    cap: float, outputs: Vector, signs: Vector, weights: Vector, slopes: Vector, curvature: Vector
) -> float:
    loss = 0.0
    for row in range(len(outputs)):
        margin = signs[row] * outputs[row]
        odds, weight = _decay(abs(margin)), weights[row]
        likelier = 1 / (1 + odds)
        own = _log_one_plus(odds) - (0.0 if margin > 0 else margin)
        loss += weight * (cap if own > cap else own)
        slopes[row] = -weight * signs[row] * likelier * (1.0 if margin < 0 else odds)
        curvature[row] = weight * odds * likelier * likelier
    return loss


@compiled
def _softmax(
    cap: float, outputs: Matrix, labels: Vector, weights: Vector, slopes: Matrix, curvature: Matrix
) -> float:
    width, rows = outputs.shape
    largest, total = np.full(rows, -np.inf), np.zeros(rows)
    for k in range(width):
        for row in range(rows):
            largest[row] = outputs[k, row] if outputs[k, row] > largest[row] else largest[row]
    for k in range(width):
        for row in range(rows):
            slopes[k, row] = _decay(largest[row] - outputs[k, row])
            total[row] += slopes[k, row]
    loss = 0.0
    for row in range(rows):
        own = np.log(total[row]) + (largest[row] - outputs[int(labels[row]), row])
        loss += weights[row] * (cap if own > cap else own)
        total[row] = 1 / total[row]
    for k in range(width):
        for row in range(rows):
            probability = slopes[k, row] * total[row]
            slopes[k, row] = weights[row] * (probability - (labels[row] == k))
            curvature[k, row] = weights[row] * probability * abs(1 - probability)
    return loss


@compiled
def _decay(distance: float) -> float:
    """exp(-distance) to 13 digits, in arithmetic that vectorises where a library call does not."""
    step = (distance if distance < _LONGEST_DECAY else _LONGEST_DECAY) / -256
    value = 1.0
    for order in range(11, 0, -1):
        value = 1 + value * (step / order)
    for _ in range(8):
        value *= value
    return value


@compiled
def _log_one_plus(value: float) -> float:
    """log(1 + value) for a value from 0 to 1, by the series of 2 artanh(value / (2 + value))."""
    ratio = value / (2 + value)
    series = 0.0
    for order in range(29, 0, -2):
        series = 1 / order + series * (ratio * ratio)
    return 2 * ratio * series
