"""Which terms a schema gives at a degree, and what they are called.

Terms are stored as [numbers | products | gap flags | levels]: the first two kinds are scaled,
the last two are 0/1. `Layout.order` gives the order in which users read them.
"""

import math
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations_with_replacement
from typing import Literal

import numpy as np

from foldwise.core.arrays import Indices
from foldwise.terms.schema import Schema

Scale = Literal["standard", "minmax", "none"]


@dataclass(frozen=True, eq=False)
class Layout:
    schema: Schema
    scale: Scale = "standard"
    degree: int = 1
    drop_first: bool = False

    @cached_property
    def expanded(self) -> int:
        """How many of the numbers the degree applies to."""
        return sum(number.transform is None for number in self.schema.numbers)

    @cached_property
    def scaled(self) -> int:
        """How many terms are numbers and products; counted, so it is safe at any degree."""
        products = math.comb(self.expanded + self.degree, self.degree) - 1 - self.expanded
        return len(self.schema.numbers) + products

    @cached_property
    def size(self) -> int:
        return self.scaled + len(self.flagged) + int((self.level_terms >= 0).sum())

    @cached_property
    def flagged(self) -> Indices:
        """The numbers that have a `missing(x)` term."""
        return np.flatnonzero([number.flags_gaps for number in self.schema.numbers])

    @cached_property
    def monomials(self) -> list[tuple[int, ...]]:
        """The numbers that each scaled term multiplies together."""
        monomials: list[tuple[int, ...]] = [(i,) for i in range(len(self.schema.numbers))]
        for degree in range(2, self.degree + 1):
            monomials += combinations_with_replacement(range(self.expanded), degree)
        return monomials

    @cached_property
    def products(self) -> Indices:
        """For each product, the earlier term and the number that it multiplies."""
        if self.degree == 1:
            return np.empty((0, 2), np.int64)
        place = {monomial: term for term, monomial in enumerate(self.monomials)}
        pairs = [(place[m[:-1]], m[-1]) for m in self.monomials if len(m) > 1]
        return np.array(pairs, np.int64).reshape(-1, 2)

    @cached_property
    def level_terms(self) -> Indices:
        """Each code's place among the level terms, or -1; shape (categories, codes).

        The last column is always -1, so that an unseen level's code of -1 finds no term.
        """
        sizes = [category.size for category in self.schema.categories]
        has_term = np.zeros((len(sizes), max(sizes, default=0) + 1), bool)
        for row, size in zip(has_term, sizes, strict=True):
            row[int(self.drop_first or size <= 2) : size] = True
        return np.where(has_term, np.cumsum(has_term).reshape(has_term.shape) - 1, -1)

    @cached_property
    def names(self) -> list[str]:
        numbers = self.schema.numbers
        names = [number.name for number in numbers]
        names += [self._product_name(monomial) for monomial in self.monomials[len(numbers) :]]
        names += [f"missing({self.schema.columns[numbers[i].column].name})" for i in self.flagged]
        for category, terms in zip(self.schema.categories, self.level_terms, strict=True):
            names += [label for code, label in enumerate(category.labels()) if terms[code] >= 0]
        return names

    @cached_property
    def columns(self) -> Indices:
        """The column that each term comes from; products count as one past the last."""
        numbers = np.array([number.column for number in self.schema.numbers], np.int64)
        categories = np.array([category.column for category in self.schema.categories], np.int64)
        products = np.full(len(self.products), len(self.schema.columns))
        levels = np.repeat(categories, (self.level_terms >= 0).sum(axis=1))
        return np.concatenate([numbers, products, numbers[self.flagged], levels])

    @property
    def order(self) -> Indices:
        """The terms by column, then the products."""
        return np.argsort(self.columns, kind="stable")

    def _product_name(self, monomial: tuple[int, ...]) -> str:
        powers = ((self.schema.numbers[i].name, power) for i, power in Counter(monomial).items())
        return "*".join(name if power == 1 else f"{name}^{power}" for name, power in powers)
