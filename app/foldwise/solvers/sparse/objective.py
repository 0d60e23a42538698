"""Σ weight · loss(row · coefficients + offset) on sparse rows, whose term 0 is a column of ones."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from foldwise.core.arrays import Matrix, Vector
from foldwise.losses import Derivatives, Loss
from foldwise.penalties import Penalty
from foldwise.solvers.sparse.rows import Rows
from foldwise.solvers.sparse.steps import Quadratic


class Point(NamedTuple):
    coefficients: Matrix  # (terms, width)
    scores: Matrix  # (width, rows), with the offset
    loss: Derivatives


@dataclass(frozen=True)
class Objective:
    loss: Loss
    rows: Rows
    target: Vector
    weights: Vector
    offset: Vector | None = None

    def at(self, coefficients: Matrix, scores: Matrix) -> Point:
        return Point(coefficients, scores, self.loss.derivatives(scores, self.target, self.weights))

    def intercept_only(self) -> Point:
        coefficients = np.zeros((self.rows.terms, self.loss.width))
        coefficients[0] = self.loss.best_constant(self.target, self.weights, self.offset)
        offset = np.zeros(self.rows.size) if self.offset is None else self.offset
        return self.at(coefficients, coefficients[0, :, None] + offset)

    def largest_useful_lasso(self, penalty: Penalty) -> float:
        return penalty.largest_useful_lasso(self.quadratic(self.intercept_only()).gradient[1:].T)

    def quadratic(self, point: Point) -> Quadratic:
        curvature = shares = point.loss.curvature
        gradient, diagonal = self.rows.sums(point.loss.gradient, curvature)
        if self.loss.shift_invariant:
            shares = self.loss.mean(point.scores)
            curvature = self.weights * shares
        return Quadratic(self.rows, gradient, diagonal, curvature, shares)
