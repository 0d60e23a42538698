"""Quadratic models of a loss, which propose Newton's steps.

A Hessian costs as much as many passes over the rows, so one serves many steps and many penalties.
What each step shows of the true curvature corrects it in between (BFGS).
"""

from abc import ABC, abstractmethod

import numpy as np

from foldwise.core.arrays import Mask, Matrix, Tensor, Vector
from foldwise.core.compiler import compiled
from foldwise.penalties import Penalty
from foldwise.solvers.linalg import cholesky
from foldwise.solvers.newton.objective import Point, TiledLoss

# Past this many coefficients or products, a softmax's classes get a Hessian each; BFGS joins them.
_MOST_COUPLED, _MOST_COUPLED_PRODUCTS = 400, 5e8
# Such Hessians are worth taking again once this share of the rows' curvature has moved.
_STALE = 0.4
# Past this many terms, a Hessian costs more than a whole path without one: take its diagonal.
MOST_TERMS = 4000
# Steps that L-BFGS remembers. Older ones describe a curvature that the path has left behind.
_MEMORY = 16
# A Hessian that overstates a term's curvature by more than this could hide an unfinished fit.
_MOST_DRIFT = 4.0


class QuadraticModel(ABC):
    """It serves penalties that have the same factors and signs."""

    _taken: Point  # where the Hessian was taken
    _seen: Point  # where its diagonal was last checked
    _diagonal: Vector

    def __init__(self, loss: TiledLoss, penalty: Penalty, tolerance: float) -> None:
        self.loss, self._tolerance = loss, tolerance
        self._penalised = coefficient_factors(loss, penalty)
        # The rounding in a Hessian's entries, relative to its diagonal.
        self.rounding = 8 * float(np.finfo(loss.tiles.dense.dtype).eps)
        self.price = 1.0  # of the last refresh, in passes over the rows
        self.whole = False  # whether that took all of the Hessian, or only blocks of it
        self._chosen = np.ones((loss.width, loss.tiles.size), bool)

    @abstractmethod
    def refresh(self, point: Point, penalty: Penalty) -> None:
        """Take the Hessian at this point."""

    @abstractmethod
    def step(self, point: Point, penalty: Penalty) -> Matrix:
        """Return the move to the minimum of the model plus the penalty."""

    @abstractmethod
    def learn(self, step: Vector, change: Vector) -> None:
        """Record how the loss's gradient changed over a step."""

    def stale(self, point: Point) -> bool:
        """Whether slow steps may be due to the Hessian's age, and not to what it leaves out."""
        if self.whole:
            return True
        pairs = zip(self._taken.curvature, point.curvature, strict=True)
        moved = sum(abs(then * self._shrinkage(point) - now).sum() for then, now in pairs)
        return bool(moved > _STALE * point.mass)

    def drifted(self, point: Point, penalty: Penalty) -> bool:
        """Whether some term has lost most of its curvature, as a rare level of one class does."""
        # It takes a pass to know, unless no row has lost much since the last look.
        pairs = zip(self._seen.curvature, point.curvature, strict=True)
        if not any((then > _MOST_DRIFT * now).any() for then, now in pairs):
            return False
        self._seen = point
        ridges = penalty.ridge * self._penalised[self._chosen.ravel()]
        now = self.loss.diagonal(point.coefficients)[self._chosen] + ridges
        then = self._diagonal * self._shrinkage(point) + ridges
        return bool((then > _MOST_DRIFT * now).any())

    def _shrinkage(self, point: Point) -> float:
        """The rows' curvature now, relative to the last refresh."""
        return point.mass / self._taken.mass if point.mass and self._taken.mass else 1.0

    def _blocks(self, point: Point, penalty: Penalty) -> list[Matrix]:
        """Return the Hessian of the chosen coefficients, as the blocks on its diagonal."""
        count = int(self._chosen.sum())
        # With no penalty, blocks alone can take a thousand steps.
        products = self.loss.tiles.rows * count**2
        affordable = products <= _MOST_COUPLED_PRODUCTS or not penalty.strength
        coupled = self.loss.function.shift_invariant and count <= _MOST_COUPLED and affordable
        blocks = hessian(self.loss, point, self._chosen, coupled)
        self._note(point, np.concatenate([block.diagonal() for block in blocks]))
        self.price = _price(self.loss, [len(block) for block in blocks])
        self.whole = len(blocks) == 1
        return blocks

    def _note(self, point: Point, diagonal: Vector) -> None:
        self._diagonal, self._taken, self._seen = diagonal, point, point


def coefficient_factors(loss: TiledLoss, penalty: Penalty) -> Vector:
    """Return the penalty's factor for each coefficient, flattened, with 0 for an intercept."""
    return np.tile(np.append(0.0, penalty.vectors(loss.tiles.size - 1)[0]), loss.width)


def hessian(loss: TiledLoss, point: Point, chosen: Mask, coupled: bool) -> list[Matrix]:
    """Return a block for each output or, if `coupled`, a softmax's whole Hessian as one."""
    roots = (np.sqrt(own, dtype=np.float64) for own in point.curvature)
    blocks = [
        loss.tiles.gram(own[None], root[None]) for own, root in zip(chosen, roots, strict=True)
    ]
    if not coupled:
        return blocks
    probabilities = loss.function.mean(loss.outputs(point.coefficients[None])[0])
    whole = -loss.tiles.gram(chosen, probabilities * np.sqrt(loss.weights))
    start = 0
    for block in blocks:
        own = slice(start, start := start + len(block))
        whole[own, own] = block
    return [whole]


def _price(loss: TiledLoss, sizes: list[int]) -> float:
    """Compare nanoseconds: Python's share, the work on the rows, and the factorisation."""
    tiles = loss.tiles
    per_row = tiles.dense.shape[1] * (0.1 + 0.03 * loss.width)
    per_row += (2 + tiles.levels.shape[1]) * loss.width
    blocks = (2e4 + tiles.rows * size * (0.3 + size / 200) + size**3 / 100 for size in sizes)
    return float(sum(blocks) / (3e4 + tiles.rows * per_row))


class SmoothModel(QuadraticModel):
    """For a ridge penalty or none: L-BFGS, starting from the Hessian's Cholesky factor."""

    def __init__(self, loss: TiledLoss, penalty: Penalty, tolerance: float) -> None:
        super().__init__(loss, penalty, tolerance)
        self._learned, self._ridge, self._least_pivot = 0, -1.0, 0.0
        self._steps, self._changes = np.empty((2, _MEMORY, len(self._penalised)))

    def refresh(self, point: Point, penalty: Penalty) -> None:
        if self.loss.tiles.size > MOST_TERMS:
            self._note(point, self.loss.diagonal(point.coefficients).ravel())
            self._hessian, self.price = self._diagonal.reshape(-1, 1, 1), 50.0
        else:
            self._hessian = np.array(self._blocks(point, penalty))
        self._ridge = -1.0
        # Where the Hessian is only blocks, the steps are all that is known of the rest.
        if self.whole:
            self._learned = 0

    def step(self, point: Point, penalty: Penalty) -> Matrix:
        shrinkage = self._shrinkage(point)
        self._factorise(penalty.ridge / shrinkage)
        ridges = penalty.ridge * self._penalised
        gradient = point.gradient.ravel() + ridges * point.coefficients.ravel()
        memory = self._steps, self._changes, self._learned
        step = _two_loops(gradient, ridges, self._factors, shrinkage, *memory)
        step = step.reshape(point.gradient.shape)
        # Adding the same to every class changes no probability, and the least penalty is at 0.
        return step - step.mean(axis=0) if self.loss.function.shift_invariant else step

    def learn(self, step: Vector, change: Vector) -> None:
        place = self._learned % _MEMORY
        self._steps[place], self._changes[place] = step, change
        self._learned += 1

    def _factorise(self, ridge: float) -> None:
        """Keep the factors while the ridge is about the same, or nothing beside the Hessian."""
        if self._ridge >= 0 and abs(ridge - self._ridge) <= ridge / 4 + self._least_pivot / 100:
            return
        added = ridge * self._penalised
        self._factors = cholesky.factorise(
            self._hessian, added.reshape(len(self._hessian), -1), self.rounding
        )
        self._ridge = ridge
        self._least_pivot = float(self._factors.diagonal(0, 1, 2).min() ** 2)


@compiled
def _two_loops(
    gradient: Vector,
    ridges: Vector,
    factors: Tensor,
    shrinkage: float,
    steps: Matrix,
    changes: Matrix,
    learned: int,
) -> Vector:
    """The changes hold the loss's gradient alone, so they stay true when the ridge changes."""
    size, count = len(gradient), min(learned, len(steps))
    result, amounts, curvatures = gradient.copy(), np.zeros(count), np.zeros(count)
    for age in range(count):
        step, change = steps[(learned - 1 - age) % count], changes[(learned - 1 - age) % count]
        curvature = along = 0.0
        for i in range(size):
            curvature += step[i] * (change[i] + ridges[i] * step[i])
            along += step[i] * result[i]
        curvatures[age] = curvature if curvature > 0 else np.inf
        amounts[age] = amount = along / curvatures[age]
        for i in range(size):
            result[i] -= amount * (change[i] + ridges[i] * step[i])
    for block in range(len(factors)):
        cholesky.solve(factors[block], result[block * factors.shape[1] :][: factors.shape[1]])
    for i in range(size):
        result[i] /= -shrinkage
    for age in range(count - 1, -1, -1):
        step, change = steps[(learned - 1 - age) % count], changes[(learned - 1 - age) % count]
        along = 0.0
        for i in range(size):
            along += (change[i] + ridges[i] * step[i]) * result[i]
        amount = amounts[age] + along / curvatures[age]
        for i in range(size):
            result[i] -= amount * step[i]
    return result
