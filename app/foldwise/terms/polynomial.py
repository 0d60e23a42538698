"""Products of the scaled numbers up to a degree, which are then all scaled again."""

import math
from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from itertools import combinations_with_replacement

import numpy as np

from foldwise.core.arrays import Indices, Matrix, Vector
from foldwise.core.compiler import compiled
from foldwise.terms.base import Statistics
from foldwise.terms.block import Block
from foldwise.terms.numbers import Number, Scaled


class Polynomial(Scaled):
    """The numbers, then the products of those that expand, which come first among them."""

    def __init__(self, numbers: Sequence[Number], degree: int) -> None:
        super().__init__(numbers)
        self.degree, self.expanded = degree, sum(number.expands for number in numbers)
        # Counted and not listed, so that a degree too high to fit can be refused.
        self.size += math.comb(self.expanded + degree, degree) - 1 - self.expanded

    def monomials(self) -> list[tuple[int, ...]]:
        monomials = super().monomials()
        for degree in range(2, self.degree + 1):
            monomials += combinations_with_replacement(range(self.expanded), degree)
        return monomials

    @cached_property
    def products(self) -> Indices:
        """For each product, the earlier term and the number that it multiplies."""
        if self.degree == 1:
            return np.empty((0, 2), np.int64)
        place = {monomial: term for term, monomial in enumerate(self.monomials())}
        pairs = [(place[m[:-1]], m[-1]) for m in place if len(m) > 1]
        return np.array(pairs, np.int64).reshape(-1, 2)

    def names(self) -> list[str]:
        return super().names() + list(map(self._name, self.monomials()[len(self.numbers) :]))

    def write(self, block: Block, statistics: Statistics, out: Matrix) -> None:
        super().write(block, statistics, out)
        if self.degree > 1:
            _expand(self.products, statistics.term_centre, statistics.term_divisor, out)

    def _name(self, monomial: tuple[int, ...]) -> str:
        powers = ((self.numbers[j].name, power) for j, power in Counter(monomial).items())
        return "*".join(name if power == 1 else f"{name}^{power}" for name, power in powers)


@compiled
def _expand(products: Indices, centre: Vector, divisor: Vector, out: Matrix) -> None:
    first = len(centre) - len(products)
    for j in range(len(products)):
        left, right, product = out[products[j, 0]], out[products[j, 1]], out[first + j]
        for row in range(len(product)):
            product[row] = left[row] * right[row]
    for j in range(len(centre)):
        term, middle, factor = out[j], centre[j], 1 / divisor[j]
        for row in range(len(term)):
            term[row] = (term[row] - middle) * factor
