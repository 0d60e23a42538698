"""Some rows' terms as one sparse matrix, and any linear model fitted on it."""

from collections.abc import Iterator, Sequence

import numpy as np

from foldwise.core.arrays import Indices, Matrix, Vector
from foldwise.core.sparse import Sparse
from foldwise.engines.newton.engine import NEVER
from foldwise.engines.problem import Problem
from foldwise.losses import Loss, Softmax
from foldwise.penalties import Penalty
from foldwise.solvers.sparse.objective import Objective
from foldwise.solvers.sparse.path import Minimum, follow
from foldwise.solvers.sparse.rows import Rows
from foldwise.terms.encoder import Encoder


def rows_of(problem: Problem, encoder: Encoder, rows: Indices) -> Rows:
    """Return a column of ones, then the terms."""
    block, groups = problem.design.read(rows), encoder.layout.sparse_groups
    dense = np.vstack([np.ones(len(rows)), encoder.dense(block)])
    places = np.tile(np.arange(len(dense), dtype=np.int32), len(rows))
    parts = [Sparse(len(dense) * np.arange(len(rows) + 1), places, dense.T.ravel())]
    parts += [group.entries(block, encoder) for group, _ in groups]
    matrix = Sparse.beside(parts, [0, *(1 + span.start for _, span in groups)])
    return Rows(matrix, 1 + encoder.layout.size, problem.context.pool)


class Training:
    """Its rows are shuffled, which the solver's passes count on."""

    def __init__(self, problem: Problem, encoder: Encoder, rows: Indices, loss: Loss) -> None:
        self.problem, self.encoder, self.loss = problem, encoder, loss
        self.rows = np.random.default_rng(0).permutation(rows)
        self.matrix = rows_of(problem, encoder, self.rows)
        self.weights = problem.fit_weights(self.rows)
        self.offset = None if problem.offset is None else problem.offset[self.rows]
        self._centre = _centre_full_terms(self.matrix)
        self._emphasis = np.ones(self.matrix.terms)

    def emphasise(self, emphasis: Vector) -> None:
        """Stretch each term, which weakens its penalty. Models are still given for the terms."""
        self._emphasis *= emphasis
        self.matrix.matrix.values[:] *= emphasis.take(self.matrix.matrix.indices)

    def objectives(self) -> dict[tuple[int, ...], Objective]:
        """Return the separate objectives, each by the outputs that it decides."""
        problem, loss = self.problem, self.loss
        targets: dict[tuple[int, ...], Vector] = {(0,): problem.target[self.rows]}
        if loss.link == "logit" and len(present := self._classes()) < 2:
            targets = {}
        elif loss.shift_invariant:
            loss, places = Softmax(len(present)), np.searchsorted(present, targets[0,])
            targets = {tuple(present.tolist()): places.astype(np.float64)}
        elif problem.width > 1:  # Each class against the rest.
            targets = {(k,): 1.0 * (targets[0,] == k) for k in range(problem.width)}
        return {
            outputs: Objective(loss, self.matrix, target, self.weights, self.offset)
            for outputs, target in targets.items()
        }

    def follow(self, penalties: Sequence[Penalty], tolerance: float) -> Iterator[Minimum]:
        """Yield each penalty's model, for the encoder's terms, and its scores without offsets."""
        paths = {key: follow(own, penalties, tolerance) for key, own in self.objectives().items()}
        for _ in penalties:
            coefficients, converged = self._blank(), True
            scores = np.repeat(coefficients[:, :1], len(self.rows), axis=1)
            for outputs, path in paths.items():
                found = next(path)
                coefficients[[*outputs]], converged = found[0], converged and found.converged
                scores[[*outputs]] = found.scores - (0 if self.offset is None else self.offset)
            coefficients *= self._emphasis
            coefficients[:, 0] -= coefficients @ self._centre
            yield Minimum(coefficients, scores, converged)

    def largest_useful_lasso(self, penalty: Penalty) -> float:
        each = (own.largest_useful_lasso(penalty) for own in self.objectives().values())
        return max(each, default=0.0)

    def _classes(self) -> Indices:
        return np.flatnonzero(np.bincount(self.problem.labels[self.rows]))

    def _blank(self) -> Matrix:
        """Return the coefficients of any outputs that no objective decides."""
        coefficients = np.zeros((self.problem.width, self.matrix.terms))
        if self.loss.link == "logit":
            odds = np.where(np.isin(range(len(self.problem.classes)), self._classes()), 0, NEVER)
            coefficients[:, 0] = np.diff(odds) if self.problem.width == 1 else odds
        return coefficients


def _centre_full_terms(rows: Rows) -> Vector:
    """Centre, in place, the terms that every row has: one far from 0 would mimic the intercept."""
    _, indices, values = rows.matrix
    if not rows.full.any():
        return np.zeros(rows.terms)
    centre = np.bincount(indices, values, rows.terms) * rows.full / rows.size
    values -= centre.take(indices)
    return np.asarray(centre)
