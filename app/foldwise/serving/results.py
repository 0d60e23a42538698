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
from foldwise.model.leading_terms import NO_TERM

# `predictions`, and any of `lower`, `upper`, `probabilities`, `distances`, `contributions` and
# `terms`, in C order with a row each. A classifier's predictions are places among its classes.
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
    threshold: float | None = None
    parts: Sequence[str] = ()  # the names of the contributions, shape (rows, parts, width)
    terms: Sequence[str] = ()  # the names for `terms`, shape (rows, some, 2): a place and a value
    kept: pa.Table | None = None  # input columns that go back with the predictions

    @property
    def rows(self) -> int:
        return len(self.outputs["predictions"])

    @property
    def is_small(self) -> bool:
        cells = sum([values.size for values in self.outputs.values()])
        return cells + (0 if self.kept is None else self.kept.nbytes // 8) <= _CELLS_A_CHUNK

    def plain(self, name: str, span: slice = slice(None)) -> Any:
        """Return an output in a form that orjson writes, with null for what is not finite."""
        values = self.outputs[name][span]
        if name == "contributions":
            rows = (values[..., 0] if values.shape[2] == 1 else values).tolist()
            return [dict(zip(self.parts, row, strict=True)) for row in rows]
        if name == "terms":
            return list(map(self._named_terms, values.tolist()))
        if name != "predictions" or not self.classes:
            return values
        labels = (*self.classes, None)
        return [labels[place] for place in values.tolist()]

    def json(self) -> bytes:
        if self.kept is not None:
            return b"".join(self.json_chunks())
        document = {name: self.plain(name) for name in self.outputs}
        return _json({"model": self.model, **document, **self._tail()})

    def json_chunks(self) -> Iterator[bytes]:
        """The same bytes as `json`, a few at a time."""
        yield _json({"model": self.model})[:-1]
        if self.kept is not None:
            for place, name in enumerate(self.kept.column_names):
                yield (b"," if place else b',"kept":{') + _json(name) + b":"
                yield from _list(self.kept[place][span].to_pylist() for span in self._spans())
            yield b"}"
        for name in self.outputs:
            yield b',"%b":' % name.encode()
            yield from _list(self.plain(name, span) for span in self._spans())
        yield b"," + _json(self._tail())[1:]

    def batches(self) -> Iterator[pa.RecordBatch]:
        for span in self._spans():
            kept = pa.table({}) if self.kept is None else self.kept[span]
            columns = [(name, kept[name].combine_chunks()) for name in kept.column_names]
            for name, values in self.outputs.items():
                columns += self._columns(name, values[span])
            yield pa.record_batch([own for _, own in columns], names=[name for name, _ in columns])

    def _named_terms(self, row: list[list[float]]) -> dict[str, float]:
        return {self.terms[int(term)]: value for term, value in row if term != NO_TERM}

    def _tail(self) -> dict[str, Any]:
        tail: dict[str, Any] = {"classes": self.classes} if self.classes else {}
        if self.threshold is not None:
            tail["threshold"] = self.threshold
        tail["warnings"] = self.warnings
        return tail

    def _spans(self) -> Iterator[slice]:
        widest = max(values[:1].size for values in self.outputs.values())
        step = max(_CELLS_A_CHUNK // max(widest, 1), 1)
        return (slice(start, start + step) for start in range(0, max(self.rows, 1), step))

    def _columns(self, name: str, values: NDArray[Any]) -> list[tuple[str, pa.Array]]:
        if name == "predictions" and self.classes:
            places = pa.array(values, mask=values == NO_CLASS)
            return [("prediction", pa.array(self.classes).take(places))]
        if name == "terms":
            cells = [_json(self._named_terms(row)) for row in values.tolist()]
            return [(name, pa.array(cells, pa.string()))]
        if values.ndim == 1:
            return [(name.removesuffix("s"), _nullable(values))]
        titles = [f"probability({label})" for label in self.classes]
        if name == "contributions":
            whose = [f", {label}" for label in self.classes] if values.shape[2] > 1 else [""]
            titles = [f"contribution({part}{own})" for part in self.parts for own in whose]
            values = values.reshape(len(values), len(titles))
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


def _list(pieces: Iterable[Any]) -> Iterator[bytes]:
    """Write lists as one."""
    for place, piece in enumerate(pieces):
        yield (b"," if place else b"[") + _json(piece)[1:-1]
    yield b"]"


def _nullable(values: NDArray[Any]) -> pa.Array:
    return pa.array(values, mask=~np.isfinite(values))


def _json(document: object) -> bytes:
    return orjson.dumps(document, option=orjson.OPT_SERIALIZE_NUMPY)
