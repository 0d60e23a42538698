"""Columns that are added to a model's score as they are, with no weight to learn."""

from collections.abc import Iterable, Sequence

import msgspec
import numpy as np

from foldwise.core.arrays import Vector
from foldwise.errors import InvalidInput

# It stands in for an exposure of 0, whose logarithm would not be finite.
_LEAST_EXPOSURE = 1e-300


class Offset(msgspec.Struct, frozen=True):
    column: int
    name: str
    exposure: bool = False  # it multiplies the expected value, so its logarithm is added
    sign: int = 1  # -1 where it speaks for the earlier of two classes, and the output for the later

    def read(self, values: Vector, first_row: int) -> Vector:
        """No mean can stand in for a gap here, so a gap is an error."""
        if (wrong := np.flatnonzero(~(values >= (0 if self.exposure else -np.inf)))).size:
            field = "exposure" if self.exposure else "offset"
            value = "none" if np.isnan(values[wrong[0]]) else f"{values[wrong[0]]:g}"
            raise InvalidInput(
                f"invalid_{field}",
                f'The {field} "{self.name}" needs a number{" of 0 or more" * self.exposure} in '
                f"every row, but row {wrong[0] + first_row} has {value}. Fix the cell.",
            )
        return np.log(np.maximum(values, _LEAST_EXPOSURE)) if self.exposure else self.sign * values


def total_offset(
    offsets: Sequence[Offset], columns: Iterable[Vector], first_row: int = 1
) -> Vector | None:
    """Add up the offsets, given each one's column."""
    parts = [own.read(values, first_row) for own, values in zip(offsets, columns, strict=True)]
    return np.sum(parts, axis=0) if parts else None
