"""What passes between a worker and its training processes."""

import ctypes
from dataclasses import dataclass
from typing import Any

from foldwise.errors import FoldwiseError
from foldwise.storage.files import Draft


@dataclass(frozen=True)
class Task:
    """One piece of a job or, with no `piece`, all that remains of it."""

    job: str
    spec: dict[str, Any]
    dataset: str
    test_dataset: str | None
    checksums: dict[str, str | None]  # By dataset.
    pieces: int
    piece: int | None
    model: str  # The id to give the model: a new one at every try.
    spent: float = 0  # The seconds that the job's other pieces have taken.


type Outcome = Draft | FoldwiseError | None


class Gauge(ctypes.Structure):
    """Progress in shared memory, so that reporting it costs the numerics nothing."""

    _fields_ = [
        (name, ctypes.c_int64) for name in ("done", "total", "preparing", "compilations", "stalled")
    ]
