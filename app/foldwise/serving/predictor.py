"""A stored model, made ready to answer requests."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from foldwise.core.arrays import cut
from foldwise.core.machine import cores
from foldwise.core.threads import ThreadPool
from foldwise.errors import Notice
from foldwise.model.answers import Evaluation
from foldwise.model.fitted import Model
from foldwise.serving.plain import PlainReader
from foldwise.serving.results import NO_CLASS, Outputs, Results, Scratch, end_to_end, joined
from foldwise.serving.surprises import Expectations, Surprises
from foldwise.storage.models import StoredModel
from foldwise.tables import Column, Limits, ReadOptions, read_as
from foldwise.terms.design import Block, Design, spans
from foldwise.tuning.preparation import read_labelled

# About half a millisecond of arithmetic. Handing less to a thread costs more than it frees.
_QUICK_BYTES = 8 * 2**20
# A block that takes this many times as long, as only a kernel model's does, goes to every core.
_WORTH_SPREADING, _THREADS = 32, cores()
# Measured: each column or level is held as a few Python objects, in the schema and the readers.
_BYTES_A_CHARACTER = 12
_BYTES_A_MODEL = 16 * 2**10


class Reading(NamedTuple):
    """How a request's table is to be read."""

    options: ReadOptions
    limits: Limits
    scratch: Scratch


class Evaluated(Evaluation):
    model: str
    warnings: list[Notice]


class Predictor:
    def __init__(self, stored: StoredModel, plain: dict[str, Any]) -> None:
        self.stored, self.model = stored, Model.from_plain(plain)
        self._coders = self.model.schema.coders()
        self.plain = PlainReader(self.model.schema, self._coders)
        self._expectations = Expectations(self.model.encoder)
        # The fit's arrays count twice, since a family may keep them in a second layout.
        arrays = _array_bytes(plain) + _array_bytes(plain["values"])
        self.size = _BYTES_A_MODEL + arrays + _BYTES_A_CHARACTER * len(plain["columns"])
        # A row's prediction reads each of the fit's numbers once, and writes each term thrice.
        self._bytes_a_row = _array_bytes(plain["values"]) + 24 * self.model.encoder.layout.size
        # This loads the compiled kernels now, which on the event loop would stall every request.
        self.nothing = self._no_rows(None)

    def is_quick(self, rows: int) -> bool:
        return rows * self._bytes_a_row <= _QUICK_BYTES

    def predict_block(self, block: Block, interval: float | None) -> Results:
        """Predict rows that `plain` has read, few enough to be quick."""
        surprises = Surprises(self._expectations)
        surprises.look(block, 1)
        return self._results(self._checked(block, interval, surprises, 1), surprises)

    def predict(self, source: Any, reading: Reading, interval: float | None) -> Results:
        """Predict a block of any size, or anything that `read_as` takes."""
        surprises = Surprises(self._expectations)
        # No rows at all have an answer too, and a bad interval is refused before a long read.
        nothing = self.nothing if interval is None else self._no_rows(interval)

        def parts() -> Iterator[Outputs]:
            yield nothing
            for first_row, block in self._blocks(source, reading, surprises):
                yield self._checked(block, interval, surprises, first_row)

        return self._results(joined(parts(), reading.scratch), surprises)

    def evaluate(self, source: Any, reading: Reading, weighted: bool) -> Evaluated:
        model, surprises = self.model, Surprises(self._expectations)
        weights = model.weights if weighted else None
        wanted = {c.name: c for c in (*model.schema.columns, model.target.column, weights) if c}
        batches = list(_read(source, list(wanted.values()), reading, surprises))
        table = pa.Table.from_batches(batches, pa.schema(c.field() for c in wanted.values()))
        with np.errstate(all="ignore"):
            evaluation = model.evaluate(read_labelled(table, model.schema, model.target, weights))
        for _ in self._cut(table, 1, surprises):
            pass
        warnings = surprises.notices()
        if left_out := table.num_rows - evaluation["rows"]:
            message = f"{left_out:,} of {table.num_rows:,} rows have no target, or a weight of 0."
            warnings.append(Notice(code="missing_target", message=message))
        return {"model": self.stored.id, **evaluation, "warnings": warnings}

    def _blocks(
        self, source: Any, reading: Reading, surprises: Surprises
    ) -> Iterator[tuple[int, Block]]:
        """Yield each block with the number of its first row."""
        if isinstance(source, Block):
            surprises.look(source, 1)
            for span in spans(source.rows, self.model.encoder.layout.size):
                yield 1 + span.start, _rows(source, span)
            return
        first_row = 1
        for batch in _read(source, self.model.schema.columns, reading, surprises):
            yield from self._cut(pa.Table.from_batches([batch]), first_row, surprises)
            first_row += batch.num_rows

    def _cut(
        self, table: pa.Table, first_row: int, surprises: Surprises
    ) -> Iterator[tuple[int, Block]]:
        if not table.num_rows:
            return
        design = Design(self.model.schema, table, first_row, self._coders)
        for span in spans(design.size, self.model.encoder.layout.size):
            block = design.read(span)
            surprises.look(block, first_row + span.start, table[span])
            yield first_row + span.start, block

    def _checked(
        self, block: Block, interval: float | None, surprises: Surprises, first_row: int
    ) -> Outputs:
        """Predict, taking back the class of any row whose scores overflowed."""
        work = self._outputs if self.is_quick(block.rows // _WORTH_SPREADING) else self._spread
        outputs = work(block, interval)
        scores = outputs.get("distances", outputs.get("probabilities", outputs["predictions"]))
        if np.count_nonzero(finite := np.isfinite(scores)) < scores.size:
            rows = np.flatnonzero(~finite.reshape(block.rows, -1).all(axis=1))
            outputs["predictions"][rows] = NO_CLASS if self.model.target.classes else np.nan
            surprises.overflowed(rows, first_row)
        return outputs

    def _spread(self, block: Block, interval: float | None) -> Outputs:
        pieces = [_rows(block, span) for span in cut(block.rows, -(-block.rows // _THREADS))]
        return end_to_end(ThreadPool(_THREADS).map(lambda p: self._outputs(p, interval), pieces))

    @np.errstate(all="ignore")
    def _outputs(self, block: Block, interval: float | None) -> Outputs:
        values, probabilities, distances = self.model.predict(block)
        outputs: Outputs = {"predictions": np.ascontiguousarray(values)}
        if interval is not None:
            outputs["lower"], outputs["upper"] = self.model.interval(np.asarray(values), interval)
        if probabilities is not None:
            outputs["probabilities"] = np.ascontiguousarray(probabilities, np.float64)
        if distances is not None:
            distances = distances[:, 0] if distances.shape[1] == 1 else distances
            outputs["distances"] = np.ascontiguousarray(distances, np.float64)
        return outputs

    def _results(self, outputs: Outputs, surprises: Surprises) -> Results:
        return Results(self.stored.id, self.model.target.classes, outputs, surprises.notices())

    def _no_rows(self, interval: float | None) -> Outputs:
        """Learn the outputs' names, types and widths, from a row of gaps."""
        schema = self.model.schema
        numbers = np.full((len(schema.numbers), 1), np.nan)
        row = Block(numbers, np.zeros((len(schema.categories), 1), np.int32))
        return {name: values[:0] for name, values in self._outputs(row, interval).items()}


def _rows(block: Block, span: slice) -> Block:
    return Block(block.numbers[:, span].copy(), block.codes[:, span].copy())


def _read(
    source: Any, columns: Sequence[Column], reading: Reading, surprises: Surprises
) -> Iterator[pa.RecordBatch]:
    if isinstance(source, np.ndarray):
        source = pa.table(list(source.T), names=[column.name for column in columns])
    return read_as(source, columns, reading.options, reading.limits, surprises.set_aside)


def _array_bytes(value: object) -> int:
    if isinstance(value, dict):
        return sum(map(_array_bytes, value.values()))
    if isinstance(value, list | tuple):
        return sum(map(_array_bytes, value))
    return value.nbytes if isinstance(value, np.ndarray) else 0
