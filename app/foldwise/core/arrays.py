"""Names for array shapes, and cutting rows into blocks."""

from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Vector: TypeAlias = NDArray[np.floating[Any]]
Matrix: TypeAlias = NDArray[np.floating[Any]]
Tensor: TypeAlias = NDArray[np.floating[Any]]
Indices: TypeAlias = NDArray[np.integer[Any]]
Mask: TypeAlias = NDArray[np.bool_]


def cut(rows: int, most: int) -> Iterator[slice]:
    blocks = -(-rows // most)
    return (slice(rows * i // blocks, rows * (i + 1) // blocks) for i in range(blocks))
