"""A fitted `svm` or `svr`: what is stored, and how it predicts.

`Fit.values` holds:

    kernel           {"name", "gamma", "degree", "coef0"}; K(x, z) is exp(-gamma |x - z|²) for
                     `rbf`, and (gamma x·z + coef0)^degree for `poly` and `linear` (1, 1 and 0)
    support_vectors  (vectors, terms): the encoder's terms of those rows, sorted by class
    support_rows     (vectors,): their places in the dataset, counted from 0
    origin           (terms,): subtracted from both of K's arguments
    starts           (classes + 1,): class c has the vectors starts[c] to starts[c + 1];
                     [0, vectors, vectors] for `svr`
    coefficients     (classes - 1, vectors), laid out as LIBSVM's; one row for `svr`
    intercepts       (machines,)
    norms            (machines,): the length of w, which turns a value into a distance

With two classes, and for `svr`, there is one machine, and its value is the model's output:

    coefficients[0] @ K(support_vectors - origin, x - origin) + intercepts[0]

That is positive for the later class, or is the (log) target in its own units. More classes have a
machine for each pair a < b, in the order (0, 1), (0, 2), ..., (1, 2), ...: it takes row b - 1 of
the coefficients for a's vectors and row a for b's, and is positive for b. The label has the most
votes, then the largest sum of values in its favour. A class's output is its least favourable
value, the label's being raised to 1e-6 (1 + |v|) above any other's v that equals or exceeds it.
"""

from typing import Any

import numpy as np

from foldwise.core.arrays import Indices, Matrix, Tensor, Vector, cut
from foldwise.core.compiler import compiled
from foldwise.engines.base import Decision
from foldwise.solvers.kernel.kernels import Kernel
from foldwise.solvers.kernel.machines import settle
from foldwise.terms.block import Block
from foldwise.terms.encoder import Encoder, row_products

# So many terms of so many vectors are 4 kB, and stay in the nearest cache while the rows pass.
_STEP, _TILE = 8, 64
# 2 MB of kernel values stay in cache between the steps that work on them.
_BLOCK_CELLS = 250_000


class KernelPredictor:
    """All in double precision, and in loops whose order is the same for any number of rows."""

    def __init__(self, encoder: Encoder, values: dict[str, Any]) -> None:
        self._encoder, self._kernel = encoder, Kernel(**values["kernel"])
        # Copies, since numba compiles afresh for arrays that are mapped read-only.
        self._origin, self._starts, self._coefficients, self._intercepts = (
            np.array(values[name], order="C")
            for name in ("origin", "starts", "coefficients", "intercepts")
        )
        self._per_unit = 1 / np.where(values["norms"] > 0, values["norms"], np.inf)
        vectors = values["support_vectors"] - self._origin
        if self._kernel.name == "linear":
            planes = self._combine(np.ascontiguousarray(vectors.T), 0 * self._intercepts)
            self._planes = np.ascontiguousarray(np.vstack([self._intercepts, planes]).T)
        else:
            self._tiles = _tiled(vectors)
            self._norms = np.zeros(len(self._tiles) * _TILE)
            self._norms[: len(vectors)] = np.vecdot(vectors, vectors)

    def __call__(self, block: Block) -> Decision:
        terms = self._encoder.terms(block)
        terms -= self._origin
        if self._kernel.name == "linear":
            values = row_products(terms, self._planes)
        elif len(terms) <= (most := max(32, _BLOCK_CELLS // len(self._norms))):
            values = self._pair_values(terms)
        else:
            values = np.concatenate(
                [self._pair_values(terms[span]) for span in cut(len(terms), most)]
            )
        return Decision(settle(values.T, len(self._starts) - 1).T, values * self._per_unit)

    def _pair_values(self, terms: Matrix) -> Matrix:
        products, norms = _products(terms, self._tiles)
        values = self._kernel.of_products(products, norms, self._norms)
        return self._combine(values, self._intercepts)

    def _combine(self, values: Matrix, intercepts: Vector) -> Matrix:
        return _combine(values, self._starts, self._coefficients, intercepts)


def _tiled(vectors: Matrix) -> Tensor:
    """Return shape (tiles, steps, _STEP · _TILE), filled up with zeros."""
    count, terms = vectors.shape
    padded = np.pad(vectors, [(0, -count % _TILE if count else _TILE), (0, -terms % _STEP)])
    tiles = padded.reshape(len(padded) // _TILE, _TILE, -1).transpose(0, 2, 1)
    return np.ascontiguousarray(tiles).reshape(len(tiles), -1, _STEP * _TILE)


@compiled
def _products(terms: Matrix, tiles: Tensor) -> tuple[Matrix, Vector]:
    """Return the rows' products with the tiled vectors, and their own squared lengths."""
    rows, norms = np.zeros((len(terms), tiles.shape[1] * _STEP)), np.zeros(len(terms))
    for i in range(len(terms)):
        for t in range(terms.shape[1]):
            rows[i, t] = terms[i, t]
            norms[i] += terms[i, t] ** 2
    out = np.zeros((len(terms), len(tiles), _TILE))
    for tile in range(len(tiles)):
        for step in range(tiles.shape[1]):
            for i in range(len(terms)):
                for j in range(_TILE):
                    total = out[i, tile, j]
                    for t in range(_STEP):
                        total += rows[i, step * _STEP + t] * tiles[tile, step, t * _TILE + j]
                    out[i, tile, j] = total
    return out.reshape(len(terms), len(tiles) * _TILE), norms


@compiled
def _combine(values: Matrix, starts: Indices, coefficients: Matrix, intercepts: Vector) -> Matrix:
    """Return each machine's value, from kernel values of shape (rows, at least the vectors)."""
    out = np.empty((len(values), len(intercepts)))
    for row in range(len(values)):
        machine = 0
        for a in range(len(starts) - 1):
            for b in range(a + 1, len(starts) - 1):
                total = intercepts[machine]
                for group, rival in ((a, b - 1), (b, a)):
                    own = values[row, starts[group] : starts[group + 1]]
                    weights = coefficients[rival, starts[group] :]
                    for j in range(len(own)):
                        total += weights[j] * own[j]
                out[row, machine], machine = total, machine + 1
    return out
