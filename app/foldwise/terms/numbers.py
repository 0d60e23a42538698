"""Numbers and their transforms, filled and scaled, and a flag for each one's gaps."""

from collections.abc import Callable, Sequence
from typing import ClassVar, Self

import numpy as np
import pyarrow as pa

from foldwise.core.arrays import Indices, Mask, Matrix, Vector
from foldwise.core.compiler import compiled
from foldwise.errors import InvalidInput
from foldwise.tables.columns import Column, ColumnType
from foldwise.terms.base import (
    Document,
    Feature,
    Run,
    Settings,
    Source,
    Statistics,
    Terms,
    Transform,
)
from foldwise.terms.block import Block

# The square of e^300 is still a finite double, so its variance is too.
_LARGEST_EXPONENT = 300
_DOMAINS: dict[str, tuple[str, Callable[[Vector], Mask]]] = {
    "log": ("above 0", lambda values: values <= 0),
    "sqrt": ("of 0 or more", lambda values: values < 0),
    "exp": (f"up to {_LARGEST_EXPONENT}", lambda values: values > _LARGEST_EXPONENT),
}


class Number(Source, frozen=True, tag="number"):
    """A number column or a transform of one. A subclass makes a number of other cells."""

    transform: Transform | None = None
    flags_gaps: bool = False

    reads: ClassVar[tuple[ColumnType, ...]] = ("number",)

    @classmethod
    def settle(cls, feature: Feature, settings: Settings) -> Sequence[Self]:
        place, name = feature.place, feature.column.name
        numbers = [cls(place, name, flags_gaps=feature.has_gaps())]
        for transform in dict.fromkeys(settings.transforms.get(name, ())):
            numbers.append(cls(place, f"{transform}({name})", transform))
        return numbers

    @property
    def expands(self) -> bool:
        """Whether a degree applies to it."""
        return self.transform is None

    def read(self, cells: pa.ChunkedArray, column: Column, first_row: int) -> pa.ChunkedArray:
        """Return doubles, where a gap is null or NaN."""
        if self.transform is None:
            return cells
        values = transformed(cells.to_numpy(), self.transform, column.name, first_row)
        return pa.chunked_array([values])

    def show(self, value: float) -> str:
        return f"{value:g}"

    def describe(self) -> Document:
        """Say how a cell becomes the number."""
        return {"transform": self.transform}


def transformed(values: Vector, transform: Transform, column: str, first_row: int = 1) -> Vector:
    """Apply a transform, leaving gaps as NaN."""
    domain, outside = _DOMAINS[transform]
    if (wrong := np.flatnonzero(outside(values))).size:
        raise InvalidInput(
            "transform_undefined",
            f'The {transform} of column "{column}" needs values {domain}, but row '
            f"{wrong[0] + first_row} has {values[wrong[0]]:g}. Fix the cell, or train without "
            "that transform.",
        )
    result: Vector = getattr(np, transform)(values)
    return result


class Scaled(Terms):
    """Each number, with its gaps filled, less a centre and over a divisor."""

    def __init__(self, numbers: Sequence[Number]) -> None:
        self.numbers, self.size = numbers, len(numbers)

    def monomials(self) -> list[tuple[int, ...]]:
        """Return the numbers that each term multiplies together."""
        return [(j,) for j in range(len(self.numbers))]

    def names(self) -> list[str]:
        return [number.name for number in self.numbers]

    def runs(self) -> list[Run]:
        return [(tuple(self.numbers[j].column for j in own), 1) for own in self.monomials()]

    def write(self, block: Block, statistics: Statistics, out: Matrix) -> None:
        _scale(block.numbers, statistics.fill, statistics.centre, statistics.divisor, out)

    def describe(self, statistics: Statistics) -> list[Document]:
        scalings = self.names(), self.monomials(), statistics.term_centre, statistics.term_divisor
        return [
            {"name": name, "kind": "product", "numbers": own, "centre": centre, "divisor": divisor}
            for name, own, centre, divisor in zip(*scalings, strict=True)
        ]


class Gaps(Terms):
    """A 0/1 term for each number that training saw empty."""

    def __init__(self, numbers: Sequence[Number], columns: Sequence[Column]) -> None:
        self.flagged = np.flatnonzero([number.flags_gaps for number in numbers])
        self.size = len(self.flagged)
        self._places = [numbers[j].column for j in self.flagged.tolist()]
        self._features = [columns[place].name for place in self._places]

    def names(self) -> list[str]:
        return [f"missing({feature})" for feature in self._features]

    def runs(self) -> list[Run]:
        return [((place,), 1) for place in self._places]

    def write(self, block: Block, statistics: Statistics, out: Matrix) -> None:
        _flag(block.numbers, self.flagged, out)

    def describe(self, statistics: Statistics) -> list[Document]:
        return [
            {"name": name, "kind": "missing", "feature": feature}
            for name, feature in zip(self.names(), self._features, strict=True)
        ]


@compiled
def _scale(numbers: Matrix, fill: Vector, centre: Vector, divisor: Vector, out: Matrix) -> None:
    for j in range(len(numbers)):
        gap, middle, factor = fill[j], centre[j], 1 / divisor[j]
        for row in range(numbers.shape[1]):
            value = numbers[j, row]
            out[j, row] = ((value if value == value else gap) - middle) * factor


@compiled
def _flag(numbers: Matrix, flagged: Indices, out: Matrix) -> None:
    for j in range(len(flagged)):
        for row in range(out.shape[1]):
            out[j, row] = np.isnan(numbers[flagged[j], row])
