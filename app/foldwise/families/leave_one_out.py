"""Ridge's leave-one-out in closed form, from the fit on all the rows.

Leaving out a row of residual e and leverage h changes its residual to e / (1 - h).
"""

from typing import NamedTuple

import numpy as np

from foldwise.families.moments import Centred
from foldwise.features.design import spans
from foldwise.solvers.arrays import Matrix, Vector
from foldwise.solvers.ridge import Spectrum

# Nearer to a leverage of 1 the quotient has too few digits left, and the row is refitted.
_SMALLEST_FREEDOM = 1e-7


class LeftOut(NamedTuple):
    """Each of shape (rows, alphas)."""

    train: Matrix
    validation: Matrix
    outputs: Matrix


def leave_one_out(data: Centred, alphas: Vector) -> LeftOut:
    problem = data.problem
    result, unsure = _closed_form(data, alphas, data.spectrum(alphas.min()))

    def refit(row: int) -> None:
        rest = Centred(problem, data.encoder, np.delete(data.rows, row))
        coefficients = rest.with_intercepts(rest.spectrum(alphas.min()).path(alphas))
        rows = np.array([row])
        terms = data.encoder.columns(problem.design.read(rows))
        outputs = coefficients[:, :1] + coefficients[:, 1:] @ terms
        result.outputs[row] = outputs[:, 0]
        result.validation[row] = problem.scorer(outputs[..., None], rows)
        if problem.scorer.loss == "squared":
            result.train[row] = rest.training_mse(coefficients)

    problem.context.map(refit, unsure)
    return result


def _closed_form(data: Centred, alphas: Vector, spectrum: Spectrum) -> tuple[LeftOut, list[int]]:
    """Also return the rows whose leverage is too near 1 for it."""
    problem, size = data.problem, len(data.rows)
    result = LeftOut(*np.empty((3, len(alphas), size)))
    inverses = spectrum.inverses(alphas)
    shrunk = spectrum.cross * inverses
    squared = problem.scorer.loss == "squared"

    def work(span: slice) -> tuple[Vector, list[int]]:
        rows, weights = data.rows[span], problem.weights[span]
        terms = data.encoder.columns(problem.design.read(span)) - data.means[:-1, None]
        rotated = spectrum.basis.T @ terms
        fitted, squares = data.means[-1] + shrunk @ rotated, np.square(rotated)
        freedom = 1 - weights * (1 / data.weight + inverses @ squares)
        left_out = (problem.target[span] - fitted) / np.maximum(freedom, _SMALLEST_FREEDOM)
        outputs = result.outputs[:, span] = problem.target[span] - left_out
        result.validation[:, span] = problem.scorer.losses(outputs[..., None], rows)
        own = weights * problem.scorer.losses(fitted[..., None], rows)
        if squared:
            # Every residual moves by the row's column of the hat matrix, times `left_out`.
            along = (alphas[:, None] * shrunk * inverses) @ rotated
            length = 1 / data.weight + (spectrum.values * inverses**2) @ squares
            moved = weights * left_out
            result.train[:, span] = moved * (2 * along + moved * length - left_out)
        else:
            result.train[:, span] = -own
        return own.sum(axis=1), rows[(freedom < _SMALLEST_FREEDOM).any(axis=0)].tolist()

    blocks = problem.context.map(work, spans(size, 4 * (len(spectrum.basis) + len(alphas))))
    result.train[:] += sum(total for total, _ in blocks)[:, None]  # type: ignore[index]
    result.train[:] /= data.weight - problem.weights
    return LeftOut(*(values.T for values in result)), [row for _, rows in blocks for row in rows]
