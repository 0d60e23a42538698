"""Names for array shapes, and cutting rows into blocks."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

type Vector = NDArray[np.floating[Any]]
type Matrix = NDArray[np.floating[Any]]
type Tensor = NDArray[np.floating[Any]]
type Indices = NDArray[np.integer[Any]]
type Mask = NDArray[np.bool_]


def cut(rows: int, most: int) -> Iterator[slice]:
    blocks = -(-rows // most)
    return (slice(rows * i // blocks, rows * (i + 1) // blocks) for i in range(blocks))
