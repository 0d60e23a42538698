"""Each fold's centred cross-products, from one pass over the rows that all the folds share.

The pass sums [1, terms, y] against itself for each part, under one shared encoding. A fold's
training moments are then the sum of its parts, never the total less its own, so what it holds
out cannot cancel into them. Its own filling and scaling are a sparse linear map of the sums.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy import linalg

from foldwise.core.arrays import Indices, Matrix, Tensor, Vector
from foldwise.core.compiler import compiled
from foldwise.engines.problem import Problem
from foldwise.solvers.gram import ridge
from foldwise.terms.block import BLOCK_CELLS, Block, spans
from foldwise.terms.encoder import Encoder
from foldwise.terms.layout import Layout
from foldwise.terms.summary import merge, summarise
from foldwise.terms.term_map import term_map

# Past this, centring the shared sums has cancelled too many digits, and the fold reads its rows.
_MOST_CANCELLATION = 1e4
# Up to this condition number, scores from the Gram matrix keep nine digits.
_WORST_CONDITION = 1e7
# A sum of squared errors this far below its terms' own size keeps about ten digits.
_SMALLEST_SQUARES = 1e-6
# Rows enough for a median that lies among the ordinary values.
_SHIFT_SAMPLE = 101


class Centred:
    """Some rows' [terms, y], centred and times the root of their weights, read on demand."""

    def __init__(self, problem: Problem, encoder: Encoder, rows: Indices) -> None:
        self.problem, self.encoder, self.rows = problem, encoder, rows
        self.cancellation = 1.0

    @cached_property
    def weight(self) -> float:
        return float(self.problem.weights[self.rows].sum())

    @cached_property
    def means(self) -> Vector:
        weights = self.problem.weights
        return merge([summarise(values, weights[rows]) for rows, values in self._raw()]).mean

    @cached_property
    def gram(self) -> Matrix:
        return np.asarray(sum(panel @ panel.T for panel in self.panels()))

    @property
    def wide(self) -> bool:
        return self.encoder.layout.size > len(self.rows)

    @cached_property
    def whole(self) -> Matrix:
        """All the rows at once, shape (terms + 1, rows)."""
        values = _with_target(self.problem, self.encoder, self.rows)[1:]
        self.means = merge([summarise(values, self.problem.weights[self.rows])]).mean
        return self._centre(self.rows, values)

    def panels(self) -> Iterator[Matrix]:
        return (self._centre(rows, values) for rows, values in self._raw())

    def spectrum(self, alpha: float, worst: float = _WORST_CONDITION) -> ridge.Spectrum:
        """Decompose the fast way, unless penalties down to `alpha` leave that too few digits."""
        if self.wide:
            spectrum = ridge.from_kernel(self.whole[:-1], self.whole[-1])
        else:
            spectrum = ridge.from_gram(self.gram[:-1, :-1], self.gram[-1, :-1])
        if spectrum.condition(alpha) * self.cancellation <= worst:
            return spectrum
        rows = self.whole.T if self.wide else self.triangle()
        return ridge.from_rows(rows[:, :-1], rows[:, -1])

    def triangle(self) -> Matrix:
        """Return R of the rows' QR factorisation, shape (at most terms + 1, terms + 1)."""
        triangle = np.empty((0, len(self.means)))
        for panel in self.panels():
            stacked = np.hstack([triangle.T, panel]).T
            triangle = linalg.qr(stacked, overwrite_a=True, mode="raw", check_finite=False)[1]
        return triangle

    def with_intercepts(self, weights: Matrix) -> Matrix:
        return np.column_stack([self.means[-1] - weights @ self.means[:-1], weights])

    def training_mse(self, coefficients: Matrix) -> Vector:
        weights = coefficients[:, 1:]
        if not self.wide:
            mse = _quadratic(self.gram, _residual_weights(weights), self.weight, self.cancellation)
            if mse is not None:
                return mse
        panels = [self.whole] if self.wide else self.panels()
        live = np.flatnonzero(weights.any(axis=0))
        residuals = (panel[-1] - weights[:, live] @ panel[live] for panel in panels)
        squares = sum(np.square(own).sum(axis=1) for own in residuals)
        return np.asarray(squares / self.weight)

    def validation_mse(self, coefficients: Matrix) -> Vector | None:
        """Return None where no moments give it accurately, and the rows must."""
        return None

    def _raw(self) -> Iterator[tuple[Indices, Matrix]]:
        terms = self.encoder.layout.size
        # A block shorter than it is wide would cost more to add in than to multiply.
        for span in spans(len(self.rows), terms, max(BLOCK_CELLS, 2 * terms**2)):
            yield self.rows[span], _with_target(self.problem, self.encoder, self.rows[span])[1:]

    def _centre(self, rows: Indices, values: Matrix) -> Matrix:
        values -= self.means[:, None]
        return _weighted(values, self.problem.weights[rows])


class SharedMoments:
    """The shared pass for one set of terms and one repeat."""

    def __init__(self, problem: Problem, layout: Layout, repeat: int) -> None:
        self.problem = problem
        self.encoder, self.target_shift = _rough_encoder(problem, layout)
        parts = np.zeros((problem.folds.size, layout.size + 2, layout.size + 2))
        # A block shorter than it is wide would cost more to add in than to multiply.
        blocks = problem.scan(repeat, self._cross_products, layout.size, 2 * layout.size)
        for part, products in blocks:
            parts[part] += products
        self.parts = problem.folds.with_runs(parts, lambda run: run.sum(axis=0))

    def centred(self, layout: Layout, fold: int | None) -> Centred:
        """Return the fold's training moments, or a reader of its rows if these lost accuracy."""
        shared = _Shared(self, layout, fold)
        if shared.cancellation <= _MOST_CANCELLATION:
            return shared
        return Centred(self.problem, self.problem.encoder(layout, fold), shared.rows)

    def _cross_products(self, _part: int, rows: Indices, block: Block) -> Matrix:
        panel = _with_target(self.problem, self.encoder, rows, block)
        panel[-1] -= self.target_shift
        panel = _weighted(panel, self.problem.weights[rows])
        return panel @ panel.T


class _Shared(Centred):
    """A fold whose moments come from the shared pass."""

    def __init__(self, shared: SharedMoments, layout: Layout, fold: int | None) -> None:
        problem, folds = shared.problem, shared.problem.folds
        self.problem, self._shared, self._fold = problem, shared, fold
        sums = _total(shared.parts, folds.training_entries(fold))
        self.weight = float(sums[0, 0])
        rescales = layout.degree > 1 and layout.scale == "standard"
        if rescales:
            self.encoder = Encoder.from_summary(layout, problem.summary(fold))
        else:
            self.encoder = problem.encoder(layout, fold)
        self._map_moments(sums)
        if rescales and self.cancellation <= _MOST_CANCELLATION:
            spread = np.sqrt(self.gram.diagonal()[: layout.scaled] / self.weight)
            centre, divisor = self.means[: layout.scaled], np.where(spread > 0, spread, 1.0)
            self.encoder = replace(self.encoder, term_centre=centre, term_divisor=divisor)
            self._map_moments(sums)

    @cached_property
    def rows(self) -> Indices:  # type: ignore[override]
        return self.problem.folds.train(self._fold)

    @property
    def wide(self) -> bool:
        return False

    def validation_mse(self, coefficients: Matrix) -> Vector | None:
        assert self._fold is not None
        sums = self._shared.parts[self.problem.folds.locate(self._fold)[1]]
        shared = self._map.T @ _residual_weights(coefficients).T
        shared[0] += self._shared.target_shift
        return _quadratic(sums, shared.T, sums[0, 0])

    def _map_moments(self, sums: Matrix) -> None:
        self._map = term_map(self.encoder, self._shared.encoder)
        self.gram, self.means, sizes = _mapped(
            sums, self._map.indptr, self._map.indices, self._map.data
        )
        self.means[-1] += self._shared.target_shift
        left = np.maximum(self.gram.diagonal(), np.finfo(np.float64).eps * sizes)
        self.cancellation = float((sizes[sizes > 0] / left[sizes > 0]).max(initial=1))


@compiled
def _total(parts: Tensor, entries: Indices) -> Matrix:
    total = np.zeros(parts.shape[1:])
    for i in range(len(total)):
        for entry in entries:
            for j in range(len(total)):
                total[i, j] += parts[entry, i, j]
    return total


@compiled
def _mapped(
    sums: Matrix, starts: Indices, sources: Indices, factors: Vector
) -> tuple[Matrix, Vector, Vector]:
    """Map sums of [1, shared terms, y] to the centred sums of [terms, y], through a sparse matrix.

    Also return their means, and how large each sum of squares was before anything cancelled.
    """
    size, weight = len(sums) - 1, sums[0, 0]
    gram, means, sizes = np.empty((size, size)), np.zeros(size), np.zeros(size)
    row = np.empty(size + 1)
    for i in range(size):
        row.fill(0.0)
        for entry in range(starts[i + 1], starts[i + 2]):
            source, factor = sources[entry], factors[entry]
            mean = sums[0, source] / weight
            means[i] += factor * mean
            if source:  # Centring empties the constant's row and column, so the offsets drop out.
                sizes[i] += abs(factor) * np.sqrt(sums[source, source])
                for j in range(1, size + 1):
                    row[j] += factor * (sums[source, j] - mean * sums[0, j])
        sizes[i] **= 2
        for j in range(size):
            total = 0.0
            for entry in range(starts[j + 1], starts[j + 2]):
                total += factors[entry] * row[sources[entry]]
            gram[i, j] = total
    return gram, means, sizes


def _rough_encoder(problem: Problem, layout: Layout) -> tuple[Encoder, float]:
    """Centre on a sample's medians, which no outlier moves and which make a constant exactly 0."""
    size = problem.design.size
    rows = np.linspace(0, size - 1, min(size, _SHIFT_SAMPLE)).astype(np.int64)
    sample = np.vstack([problem.design.read(rows).numbers, problem.target_less_offset[rows]])
    middles = np.count_nonzero(~np.isnan(sample), axis=1, keepdims=True) // 2
    medians = np.nan_to_num(np.take_along_axis(np.sort(sample), middles, axis=1)[:, 0])
    summary = merge([summarise(sample[:-1], np.ones(len(rows)))])
    encoder = Encoder.from_summary(replace(layout, scale="standard"), summary)
    return replace(encoder, fill=medians[:-1], centre=medians[:-1]), float(medians[-1])


def _with_target(
    problem: Problem, encoder: Encoder, rows: Indices, block: Block | None = None
) -> Matrix:
    """Return [1, terms, y], shape (terms + 2, rows)."""
    panel = np.empty((encoder.layout.size + 2, len(rows)))
    panel[0], panel[-1] = 1, problem.target_less_offset[rows]
    encoder.columns(block or problem.design.read(rows), out=panel[1:-1])
    return panel


def _weighted(panel: Matrix, weights: Vector) -> Matrix:
    if (weights != 1).any():
        panel *= np.sqrt(weights)
    return panel


def _residual_weights(coefficients: Matrix) -> Matrix:
    """Return the weights on [x, y] that give y - x · coefficients."""
    return np.column_stack([-coefficients, np.ones(len(coefficients))])


def _quadratic(
    sums: Matrix, vectors: Matrix, weight: float, cancellation: float = 1
) -> Vector | None:
    """Return the mean of (z · vector)^2 from the sums of z against itself."""
    squares = np.einsum("ij,ij->i", vectors @ sums, vectors)
    sizes = cancellation * (np.square(vectors) @ sums.diagonal())
    return squares / weight if (squares >= _SMALLEST_SQUARES * sizes).all() else None
