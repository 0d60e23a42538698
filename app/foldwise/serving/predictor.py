"""A stored model, made ready to answer requests."""

from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from typing import Annotated, Any, NamedTuple

import numpy as np
import pyarrow as pa
from pydantic import Field

from foldwise.core.arrays import Indices, Matrix, cut
from foldwise.core.machine import cores
from foldwise.core.threads import ThreadPool
from foldwise.engines.additive.predictor import AdditivePredictor
from foldwise.errors import InvalidInput, Notice
from foldwise.metrics.scoring import Scoring
from foldwise.model.answers import Evaluation
from foldwise.model.drift import Drift, Reference, Tally
from foldwise.model.explanation import Explanation
from foldwise.model.fitted import Model
from foldwise.serving.plain import PlainReader
from foldwise.serving.results import NO_CLASS, Outputs, Results, Scratch, end_to_end, joined
from foldwise.serving.surprises import Expectations, Surprises
from foldwise.storage.dataset_file import DatasetFile
from foldwise.storage.models import StoredModel
from foldwise.tables import Column, Kept, Limits, ReadOptions, read_as
from foldwise.terms.block import BLOCK_CELLS, Block, spans
from foldwise.terms.design import Design
from foldwise.tuning.preparation import labelled_columns, read_labelled

# About half a millisecond of arithmetic. Handing less to a thread costs more than it frees.
_QUICK_BYTES = 8 * 2**20
# A block that takes this many times as long, as only a kernel model's does, goes to every core.
_WORTH_SPREADING, _THREADS = 32, cores()
# Measured: each column or level is held as a few Python objects, in the schema and the readers.
_BYTES_A_CHARACTER = 12
_BYTES_A_MODEL = 16 * 2**10
# The pairs of ten classes. Past this, distances that outnumber the classes are sent on request.
_MOST_PAIRS = 45
# A prediction of this many rows is a batch, which is checked for drift.
_BATCH_ROWS = 200
# An explained cell costs about as much as reading this many bytes, mostly to write it as JSON.
_BYTES_AN_EXPLAINED_CELL = 4000


class Reading(NamedTuple):
    """How a request's table is to be read."""

    options: ReadOptions
    limits: Limits
    scratch: Scratch


class Asked(NamedTuple):
    """What a request wants besides the usual predictions."""

    interval: float | None = None
    threshold: float | None = None
    explain: bool = False
    distances: bool | None = None
    keep: tuple[str, ...] = ()


USUAL = Asked()


class ScoredRows(NamedTuple):
    rows: Indices  # those of the table that have a target and a weight
    scoring: Scoring
    outputs: Matrix
    warnings: list[Notice]


class Evaluated(Evaluation):
    model: Annotated[str, Field(description="The id of the model that was scored.")]
    warnings: Annotated[list[Notice], Field(description="As for a prediction, drift included.")]


class Drifted(Drift):
    model: Annotated[str, Field(description="The id of the model whose training rows these are.")]
    warnings: Annotated[list[Notice], Field(description="As for a prediction.")]


class Predictor:
    def __init__(self, stored: StoredModel, plain: dict[str, Any]) -> None:
        self.stored, self.model = stored, Model.from_plain(plain)
        model, self._coders = self.model, self.model.schema.coders()
        self.plain = PlainReader(model.schema, self._coders)
        self._expectations = Expectations(model.encoder)
        self._threshold = model.readout.threshold_in_force()
        # The fit's arrays count twice, since a family may keep them in a second layout.
        arrays = _array_bytes(plain) + _array_bytes(plain["values"])
        self.size = _BYTES_A_MODEL + arrays + _BYTES_A_CHARACTER * len(plain["columns"])
        self._bytes_a_row = _bytes_a_row(model)
        # This loads the compiled kernels now, which on the event loop would stall every request.
        with np.errstate(all="ignore"):
            outputs, distances = model.decision(blank := model.schema.blank(1))
        self.surfaces = distances.shape[1] if distances is not None and model.target.classes else 0
        self._lists_distances = self.surfaces <= max(len(model.target.classes), _MOST_PAIRS)
        self.nothing = self.no_rows(USUAL)
        self._expectations.unexpected(blank)
        for source in model.schema.sparse:
            source.read(pa.chunked_array([], model.schema.columns[source.column].field().type))
        if model.profile:
            tally = Tally(self._reference)
            tally.add(blank, outputs)
            tally.drift()

    def is_quick(self, rows: int, asked: Asked = USUAL) -> bool:
        explained = _BYTES_AN_EXPLAINED_CELL * self._explained_cells(asked) if asked.explain else 0
        return rows * (self._bytes_a_row + explained) <= _QUICK_BYTES

    def no_rows(self, asked: Asked) -> Outputs:
        """Return empty outputs of the right types and widths, or refuse what is asked."""
        if asked.threshold is not None and self._threshold is None:
            raise InvalidInput(
                "invalid_threshold",
                "threshold is for a model of two classes that has probabilities, which this one "
                "is not. Leave it out.",
            )
        outputs = self._outputs(self.model.schema.blank(1), asked)
        return {name: values[:0] for name, values in outputs.items() if name != "scores"}

    def predict_block(self, block: Block, asked: Asked) -> Results:
        """Predict rows that `plain` has read, few enough to be quick."""
        if asked.threshold is not None:
            self.no_rows(asked)
        surprises = Surprises(self._expectations)
        surprises.look(block, 1)
        return self._results(self._checked(block, asked, surprises, 1), asked, surprises)

    def predict(self, source: Any, reading: Reading, asked: Asked) -> Results:
        """Predict a block of any size, or anything that `read_as` takes."""
        surprises, kept = Surprises(self._expectations), Kept(asked.keep)
        # This gives an empty table its answer, and refuses a bad option before a long read.
        nothing = self.nothing if asked == USUAL else self.no_rows(asked)
        row_bytes = 8 * sum(int(np.prod(values.shape[1:])) for values in nothing.values())

        def parts() -> Iterator[Outputs]:
            yield nothing
            for first_row, block in self._blocks(source, reading, asked, surprises, kept):
                reading.limits.check("decompressed_bytes", row_bytes * (first_row + block.rows))
                yield self._checked(block, asked, surprises, first_row)

        results = self._results(joined(parts(), reading.scratch), asked, surprises)
        return results._replace(kept=kept.table()) if asked.keep else results

    def evaluate(self, source: Any, reading: Reading, weighted: bool) -> Evaluated:
        _, scoring, outputs, warnings = self.score(source, reading, weighted)
        evaluation = self.model.evaluation(scoring, outputs)
        return {"model": self.stored.id, **evaluation, "warnings": warnings}

    def score(self, source: Any, reading: Reading, weighted: bool) -> ScoredRows:
        """Predict rows that hold the target."""
        model, surprises = self.model, Surprises(self._expectations)
        surprises.tally = Tally(self._reference) if model.profile else None
        weights = model.weights if weighted else None
        wanted = labelled_columns(model.schema, model.target, weights)
        batches = list(_read(source, wanted, reading, surprises))
        table = pa.Table.from_batches(batches, pa.schema(c.field() for c in wanted))
        labelled = read_labelled(table, model.schema, model.target, weights)
        blocks = self._cut(table, 1, USUAL, surprises)
        outputs = np.concatenate([self._scores(block, USUAL, surprises)[0] for _, block in blocks])
        rows, warnings = labelled.design.source_rows, surprises.notices()
        if left_out := table.num_rows - len(rows):
            message = f"{left_out:,} of {table.num_rows:,} rows have no target, or a weight of 0."
            warnings.append(Notice(code="missing_target", message=message))
        scoring = model.scoring(labelled.target, labelled.weights)
        return ScoredRows(rows, scoring, outputs[rows], warnings)

    def drift(self, source: Any, reading: Reading) -> Drifted:
        surprises = Surprises(self._expectations)
        tally = surprises.tally = Tally(self._reference)
        for _, block in self._blocks(source, reading, USUAL, surprises):
            self._scores(block, USUAL, surprises)
        if not tally.rows:
            raise InvalidInput("too_few_rows", "The table has no rows to measure drift on.")
        surprises.tally = None
        return {"model": self.stored.id, **tally.drift(), "warnings": surprises.notices()}

    @cached_property
    def _reference(self) -> Reference:
        return Reference(self.model)

    @cached_property
    def _explanation(self) -> Explanation:
        return Explanation(self.model)

    def _explained_cells(self, asked: Asked) -> int:
        if not asked.explain:
            return 0
        return len(self._explanation.baseline) * len(self._explanation.explainer.parts)

    def _spans(self, rows: int, asked: Asked) -> Iterator[slice]:
        """Many classes make a row's outputs wider than its terms."""
        if (width := self.surfaces + self._explained_cells(asked)) > self.model.encoder.layout.size:
            return cut(rows, 1 + BLOCK_CELLS // width)
        return spans(rows, self.model.encoder.layout.size)

    def _blocks(
        self,
        source: Any,
        reading: Reading,
        asked: Asked,
        surprises: Surprises,
        kept: Kept | None = None,
    ) -> Iterator[tuple[int, Block]]:
        """Yield each block with the number of its first row."""
        if isinstance(source, Block):
            surprises.look(source, 1)
            for span in self._spans(source.rows, asked):
                yield 1 + span.start, source.take(span)
            return
        first_row = 1
        for batch in _read(source, self.model.schema.columns, reading, surprises, kept):
            yield from self._cut(pa.Table.from_batches([batch]), first_row, asked, surprises)
            first_row += batch.num_rows

    def _cut(
        self, table: pa.Table, first_row: int, asked: Asked, surprises: Surprises
    ) -> Iterator[tuple[int, Block]]:
        if not table.num_rows:
            return
        design = Design(self.model.schema, table, first_row, self._coders)
        for span in self._spans(design.size, asked):
            block = design.read(span)
            surprises.look(block, first_row + span.start, table[span])
            yield first_row + span.start, block

    def _checked(self, block: Block, asked: Asked, surprises: Surprises, first_row: int) -> Outputs:
        """Predict, taking back the class of any row whose scores overflowed."""
        if block.rows >= _BATCH_ROWS and surprises.tally is None and self.model.profile:
            surprises.tally = Tally(self._reference)
        scores, outputs = self._scores(block, asked, surprises)
        judged = outputs.get("distances", outputs.get("probabilities", outputs["predictions"]))
        judged = scores if self.surfaces and "distances" not in outputs else judged
        if np.count_nonzero(finite := np.isfinite(judged)) < judged.size:
            rows = np.flatnonzero(~finite.reshape(block.rows, -1).all(axis=1))
            outputs["predictions"][rows] = NO_CLASS if self.model.target.classes else np.nan
            surprises.overflowed(rows, first_row)
        return outputs

    def _scores(self, block: Block, asked: Asked, surprises: Surprises) -> tuple[Matrix, Outputs]:
        """Return the model's own outputs, and what is sent of them."""
        if self.is_quick(block.rows // _WORTH_SPREADING):
            outputs = self._outputs(block, asked)
        else:
            pieces = map(block.take, cut(block.rows, -(-block.rows // _THREADS)))
            work = partial(self._outputs, asked=asked)
            outputs = end_to_end(ThreadPool(_THREADS).map(work, pieces))
        scores = outputs.pop("scores")
        if surprises.tally:
            surprises.tally.add(block, scores)
        return scores, outputs

    @np.errstate(all="ignore")
    def _outputs(self, block: Block, asked: Asked) -> Outputs:
        model = self.model
        values, probabilities, distances = model.read(own := model.decision(block), asked.threshold)
        outputs: Outputs = {"scores": own.outputs, "predictions": np.ascontiguousarray(values)}
        if asked.interval is not None:
            outputs["lower"], outputs["upper"] = model.interval(
                block, np.asarray(values), asked.interval
            )
        if probabilities is not None:
            outputs["probabilities"] = np.ascontiguousarray(probabilities, np.float64)
        listed = self._lists_distances if asked.distances is None else asked.distances
        if distances is not None and listed:
            distances = distances[:, 0] if distances.shape[1] == 1 else distances
            outputs["distances"] = np.ascontiguousarray(distances, np.float64)
        if asked.explain:
            outputs["contributions"] = self._explanation.by_name(block)
            if model.schema.sparse:
                outputs["terms"] = self._explanation.by_term(block, own.outputs)
        return outputs

    def _results(self, outputs: Outputs, asked: Asked, surprises: Surprises) -> Results:
        return Results(
            self.stored.id,
            self.model.target.classes,
            outputs,
            surprises.notices(),
            self._threshold if asked.threshold is None else asked.threshold,
            self._explanation.names if asked.explain else (),
            self.model.encoder.layout.names if "terms" in outputs else (),
        )


def _read(
    source: Any,
    columns: Sequence[Column],
    reading: Reading,
    surprises: Surprises,
    kept: Kept | None = None,
) -> Iterator[pa.RecordBatch]:
    if isinstance(source, DatasetFile):
        source = source.open()
    elif isinstance(source, np.ndarray):
        source = pa.table(list(source.T), names=[column.name for column in columns])
    return read_as(source, columns, reading.options, reading.limits, surprises.set_aside, kept)


def _bytes_a_row(model: Model) -> float:
    """A prediction reads each of the fit's numbers once, and writes each term thrice.

    But of the coefficients of levels and words, or an additive model's tables, it reads its own.
    """
    layout, values = model.encoder.layout, model.values
    unread = max(1 - layout.present / max(layout.size, 1), 0) * _array_bytes(
        values.get("coefficients")
    )
    if isinstance(model.predictor, AdditivePredictor):
        unread += model.predictor.unread_bytes
    return _array_bytes(values) - unread + 24 * layout.present


def _array_bytes(value: object) -> int:
    if isinstance(value, dict):
        return sum(map(_array_bytes, value.values()))
    if isinstance(value, list | tuple):
        return sum(map(_array_bytes, value))
    return value.nbytes if isinstance(value, np.ndarray) else 0
