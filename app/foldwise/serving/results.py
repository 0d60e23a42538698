"""A request's predictions, and the forms in which they leave: JSON, or batches of a table."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import orjson
import pyarrow as pa
from numpy.typing import NDArray

from foldwise.core.tasks import Label
from foldwise.errors import Notice

# `predictions`, and any of `lower`, `upper`, `probabilities` and `distances`, in C order with a
# row each. A classifier's predictions are places among its classes.
Outputs = dict[str, NDArray[Any]]
Scratch = Callable[[], AbstractContextManager[Path]]

NO_CLASS = -1
# Few enough that turning them into JSON keeps other requests waiting for milliseconds.
_CELLS_A_CHUNK = 65_536
_BYTES_IN_MEMORY = 32 * 2**20


class Results(NamedTuple):
    model: str
    classes: Sequence[Label]
    outputs: Outputs
    warnings: list[Notice]

    @property
    def rows(self) -> int:
        return len(self.outputs["predictions"])

    @property
    def is_small(self) -> bool:
        return sum([values.size for values in self.outputs.values()]) <= _CELLS_A_CHUNK

    def plain(self, name: str, span: slice = slice(None)) -> Any:
        """Return an output in a form that orjson writes, with null for what is not finite."""
        values = self.outputs[name][span]
        if name != "predictions" or not self.classes:
            return values
        labels = (*self.classes, None)
        return [labels[place] for place in values.tolist()]

    def json(self) -> bytes:
        document = {name: self.plain(name) for name in self.outputs}
        return _json({"model": self.model, **document, **self._tail()})

    def json_chunks(self) -> Iterator[bytes]:
        """The same bytes as `json`, a few at a time."""
        yield _json({"model": self.model})[:-1]
        for name in self.outputs:
            yield b',"%b":[' % name.encode()
            for span in self._spans():
                yield (b"," if span.start else b"") + _json(self.plain(name, span))[1:-1]
            yield b"]"
        yield b"," + _json(self._tail())[1:]

    def batches(self) -> Iterator[pa.RecordBatch]:
        for span in self._spans():
            named = (self._columns(name, values[span]) for name, values in self.outputs.items())
            yield pa.record_batch(dict(chain.from_iterable(named)))

    def _tail(self) -> dict[str, Any]:
        if self.classes:
            return {"classes": self.classes, "warnings": self.warnings}
        return {"warnings": self.warnings}

    def _spans(self) -> Iterator[slice]:
        step = max(_CELLS_A_CHUNK // max(len(self.classes), 1), 1)
        return (slice(start, start + step) for start in range(0, max(self.rows, 1), step))

    def _columns(self, name: str, values: NDArray[Any]) -> list[tuple[str, pa.Array]]:
        if name == "predictions" and self.classes:
            places = pa.array(values, mask=values == NO_CLASS)
            return [("prediction", pa.array(self.classes).take(places))]
        if values.ndim == 1:
            return [(name.removesuffix("s"), _nullable(values))]
        titles = [f"probability({label})" for label in self.classes]
        if name == "distances":
            titles = [f"distance({surface})" for surface in range(values.shape[1])]
        return list(zip(titles, map(_nullable, values.T), strict=True))


def joined(parts: Iterable[Outputs], scratch: Scratch) -> Outputs:
    """Put blocks' outputs end to end: in memory, or in mapped files once they are large.

    Nothing is sent before all is known, so that a bad last row is an error, not a short answer.
    """
    parts, held, size = iter(parts), [], 0
    for part in parts:
        held.append(part)
        if (size := size + sum(values.nbytes for values in part.values())) > _BYTES_IN_MEMORY:
            with scratch() as folder:
                return _mapped(chain(held, parts), held[0], folder)
    return end_to_end(held)


def end_to_end(parts: Sequence[Outputs]) -> Outputs:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def _mapped(parts: Iterable[Outputs], like: Outputs, folder: Path) -> Outputs:
    for part in parts:
        for name, values in part.items():
            with (folder / name).open("ab") as file:
                file.write(values.data)
    return {
        name: np.asarray(np.memmap(folder / name, values.dtype, "r")).reshape(-1, *values.shape[1:])
        for name, values in like.items()
    }


def _nullable(values: NDArray[Any]) -> pa.Array:
    return pa.array(values, mask=~np.isfinite(values))


def _json(document: object) -> bytes:
    return orjson.dumps(document, option=orjson.OPT_SERIALIZE_NUMPY)
