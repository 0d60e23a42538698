"""Blocks of a kernel matrix: inner products by BLAS, then one pass over them."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial

from foldwise.core.arrays import Indices, Matrix, Vector, cut
from foldwise.core.compiler import compiled
from foldwise.core.threads import ThreadPool

# With fewer rows, BLAS spends its time on packing the other side of the product.
_FEWEST_BLOCK_ROWS = 192
_BLOCK_CELLS = 250_000
# 2^-60 is nothing beside 1, and keeps float32 clear of denormal numbers, which are slow.
_LOWEST_EXPONENT = -60.0
# The polynomial that is 2^x between ±0.5, to the last bit of a float32; highest power first.
_FITTED = Chebyshev.interpolate(np.exp2, 6, (-0.5, 0.5)).convert(kind=Polynomial)
_EXP2 = tuple(map(np.float32, _FITTED.coef[::-1]))


@dataclass(frozen=True, eq=False)
class Points:
    """Rows of terms, with their squared lengths."""

    terms: Matrix
    norms: Vector

    @classmethod
    def of(cls, terms: Matrix) -> Self:
        return cls(terms, np.vecdot(terms, terms))

    def __len__(self) -> int:
        return len(self.norms)

    def __getitem__(self, rows: Indices | slice) -> Points:
        return Points(self.terms[rows], self.norms[rows])

    def products(self, others: Points, out: Matrix) -> None:
        np.matmul(self.terms, others.terms.T, out=out)


@dataclass(frozen=True, eq=False)
class StoredPoints(Points):
    """Points whose products were taken once, to serve many kernels: `terms` holds those."""

    places: Indices

    @classmethod
    def store(cls, points: Points, pool: ThreadPool) -> Self:
        products = np.empty((len(points), len(points)), points.norms.dtype)

        def fill(span: slice) -> None:
            points[span].products(points[: span.stop], products[span, : span.stop])
            products[: span.start, span] = products[span, : span.start].T

        pool.map(fill, blocks(len(points), len(points)))
        return cls(products, points.norms, np.arange(len(points), dtype=np.uint32))

    def __getitem__(self, rows: Indices | slice) -> StoredPoints:
        return StoredPoints(self.terms, self.norms[rows], self.places[rows])

    def products(self, others: Points, out: Matrix) -> None:
        assert isinstance(others, StoredPoints)
        _gather(self.terms, self.places, others.places, out)


class Kernel(NamedTuple):
    """exp(-gamma |x - z|²), (gamma x·z + coef0)^degree, or x·z: the last with the defaults."""

    name: str
    gamma: float = 1.0
    degree: int = 1
    coef0: float = 0.0

    def between(self, rows: Points, columns: Points, out: Matrix | None = None) -> Matrix:
        if out is None:
            out = np.empty((len(rows), len(columns)), rows.norms.dtype)
        rows.products(columns, out)
        return self.of_products(out, rows.norms, columns.norms)

    def of_products(self, products: Matrix, row_norms: Vector, column_norms: Vector) -> Matrix:
        """Turn inner products into the kernel's values, in place."""
        if self.name == "rbf" and products.dtype == np.float32:
            _single_rbf(products, row_norms, column_norms, self.gamma)
        elif self.name == "rbf":
            _exponents(products, row_norms, column_norms, self.gamma)
            np.exp(products, out=products)
        elif self.name == "poly":
            _powers(products, self.gamma, self.coef0, self.degree)
        return products

    def diagonal(self, norms: Vector) -> Vector:
        """Return each point's kernel with itself; infinity where that overflows."""
        if self.name == "rbf":
            return np.ones_like(norms)
        with np.errstate(over="ignore"):
            return (self.gamma * norms.astype(np.float64) + self.coef0) ** self.degree


def blocks(rows: int, columns: int) -> list[slice]:
    """Cut a matrix's rows by its shape alone, so that rounding never depends on the threads."""
    return list(cut(rows, max(_FEWEST_BLOCK_ROWS, _BLOCK_CELLS // max(columns, 1))))


@compiled
def _gather(products: Matrix, rows: Indices, columns: Indices, out: Matrix) -> None:
    for i in range(len(rows)):
        source, target = products[rows[i]], out[i]
        for j in range(len(columns)):
            target[j] = source[columns[j]]


@compiled
def _exponents(products: Matrix, row_norms: Vector, column_norms: Vector, gamma: float) -> None:
    for i in range(len(products)):
        row, norm = products[i], row_norms[i]
        for j in range(len(row)):
            exponent = gamma * (row[j] + row[j] - norm - column_norms[j])
            exponent = exponent if exponent > _LOWEST_EXPONENT else _LOWEST_EXPONENT
            row[j] = exponent if exponent < 0 else 0.0


@compiled
def _single_rbf(products: Matrix, row_norms: Vector, column_norms: Vector, gamma: float) -> None:
    """Take the exponential in the same pass, which more than doubles its speed."""
    scale, lowest, zero = np.float32(gamma / np.log(2)), np.float32(_LOWEST_EXPONENT), np.float32(0)
    a, b, c, d, e, f, g = _EXP2
    for i in range(len(products)):
        row, norm = products[i], row_norms[i]
        for j in range(len(row)):
            power = scale * (row[j] + row[j] - norm - column_norms[j])
            power = power if power > lowest else lowest
            power = power if power < zero else zero
            whole = np.rint(power)
            x, two_to_whole = (
                power - whole,
                np.int32((np.int32(whole) + 127) << 23).view(np.float32),
            )
            row[j] = two_to_whole * ((((((a * x + b) * x + c) * x + d) * x + e) * x + f) * x + g)


@compiled
def _powers(products: Matrix, gamma: float, coef0: float, degree: int) -> None:
    scale, shift = products.dtype.type(gamma), products.dtype.type(coef0)
    bases = np.empty(products.shape[1], products.dtype)
    for i in range(len(products)):
        row = products[i]
        for j in range(len(row)):
            row[j] = bases[j] = scale * row[j] + shift
        for _ in range(degree - 1):
            for j in range(len(row)):
                row[j] *= bases[j]
