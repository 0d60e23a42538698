"""Typing a table from the whole of each column, nearly always in one pass.

The first batch suggests a plan, and every batch is written by it while the evidence is added up.
Only if all the evidence gives another plan, or shows a sentinel, is the table read again.
"""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, suppress
from functools import partial
from typing import Any

import pyarrow as pa
from msgspec.structs import replace

from foldwise.core.threads import ThreadPool
from foldwise.errors import InvalidInput, quoted
from foldwise.tables.arrays import spell
from foldwise.tables.cells import Census, Spelled, Typed, examine
from foldwise.tables.description import Description
from foldwise.tables.findings import warnings_about
from foldwise.tables.formats.raw import Part, RawTable, Request, empty_table
from foldwise.tables.gaps import blanked
from foldwise.tables.levels import Settled
from foldwise.tables.names import suggestion
from foldwise.tables.sentinels import find_sentinels
from foldwise.tables.settling import counted, settle
from foldwise.tables.summary import Summary
from foldwise.tables.tally import Tally

Plan = list[Settled]
# Opens the destination afresh, as a writer of record batches.
Opener = Callable[[pa.Schema], Any]

# Each thread holds a part in memory, and beyond this many the one writer cannot keep up.
THREADS = min(os.cpu_count() or 1, 4)


def convert(
    raw: RawTable, request: Request, open_writer: Opener, written: Callable[[], pa.Table]
) -> Description:
    """`written` opens what the last writer wrote."""
    _check_types(raw, request)
    labels = counted(raw, request)
    plan: Plan | None = None
    while True:
        with closing(_Output(open_writer)) as output:
            tallies, plan = _read_through(raw, request, labels, plan, output)
        if output.follows(plan) and not _lack_levels(plan, tallies):
            break
        labels |= {place for place, own in enumerate(plan) if own.column.holds_labels}
    description = output.description(plan, request)
    guess = request.options.missing is None
    if guess and (sentinels := find_sentinels(description["columns"], written)):
        plan = [_with_gaps(own, sentinels.get(own.column.name, [])) for own in plan]
        with closing(_Output(open_writer)) as output:
            _read_through(raw, request, labels, plan, output)
        return output.description(plan, request)
    return description


def _with_gaps(settled: Settled, sentinels: list[float]) -> Settled:
    if not (missing := tuple(map(spell, sentinels))):
        return settled
    column = replace(settled.column, missing=missing)
    return settled._replace(column=column).noting("missing_values", " and ".join(missing))


def _read_through(
    raw: RawTable, request: Request, labels: set[int], plan: Plan | None, output: _Output
) -> tuple[list[Tally], Plan]:
    """Write by the plan, or else by the first batch's. Return the plan that all rows call for."""
    tallies, rows, first_plan = [Tally() for _ in raw.names], 0, None
    examine_part = partial(_examine, labels, request.options.missing or ())
    with closing(ThreadPool(THREADS).stream(examine_part, raw.parts(labels))) as batches:
        for batch in filter(None, batches):
            for place, (cells, census) in enumerate(batch):
                tallies[place].add(cells, census, rows + 1, place in labels)
            first_plan = None
            if not rows and plan is None:
                with suppress(InvalidInput):  # Later rows may settle what these leave open.
                    plan = first_plan = settle(raw, tallies, request)
            if plan is not None:
                output.write([cells for cells, _ in batch], plan)
            rows += len(batch[0][0].raw)
    if not rows:
        raise empty_table()
    return tallies, first_plan or settle(raw, tallies, request)


def _examine(
    labels: set[int], missing: Sequence[str], part: Part
) -> list[tuple[Typed | Spelled, Census]]:
    raws = enumerate(blanked(raw, missing) for raw in part() if len(raw))
    columns = (Spelled(raw) if place in labels else examine(raw) for place, raw in raws)
    return [(cells, cells.census()) for cells in columns]


def _lack_levels(plan: Plan, tallies: list[Tally]) -> bool:
    pairs = zip(plan, tallies, strict=True)
    return any(tally.uncounted and own.column.holds_labels for own, tally in pairs)


class _Output:
    """Batches written by one plan. A cell that does not fit is an error only if the plan stands."""

    def __init__(self, open_writer: Opener) -> None:
        self._open_writer = open_writer
        self._writer: Any = None
        self._plan: Plan = []
        self._rows = 0
        self._misfit: InvalidInput | None = None

    def write(self, batch: list[Typed | Spelled], plan: Plan) -> None:
        if self._writer is None:
            self._plan, self._summaries = plan, [Summary() for _ in plan]
            self._schema = pa.schema([own.column.field() for own in plan if own.kept])
            self._writer = self._open_writer(self._schema)
        if self._misfit:
            return
        try:
            columns = list(self._values(batch))
        except InvalidInput as error:
            self._misfit = error
        else:
            self._writer.write_batch(pa.RecordBatch.from_arrays(columns, schema=self._schema))
            self._rows += len(batch[0].raw)

    def close(self) -> None:
        if self._writer is not None:
            self._writer.close()

    def follows(self, plan: Plan) -> bool:
        if plan is self._plan:
            return True
        return bool(self._plan) and all(
            (own.column, own.respelled, own.kept) == (used.column, used.respelled, used.kept)
            for own, used in zip(plan, self._plan, strict=True)
        )

    def description(self, plan: Plan, request: Request) -> Description:
        if self._misfit:
            raise self._misfit
        pairs = zip(self._summaries, plan, strict=True)
        columns = [summary.describe(own) for summary, own in pairs if own.kept]
        warnings = request.notices + warnings_about(plan, columns)
        return Description(
            rows=self._rows, columns=columns, warnings=warnings, read_as=request.form
        )

    def _values(self, batch: list[Typed | Spelled]) -> Iterator[pa.Array]:
        for cells, own, summary in zip(batch, self._plan, self._summaries, strict=True):
            if not own.kept:
                continue
            if own.respelled and isinstance(cells, Spelled):
                values = cells.respelled(own.respelled)
            else:
                values = cells.read(own.column, self._rows + 1)
            summary.add(values, own.column.type)
            yield values


def _check_types(raw: RawTable, request: Request) -> None:
    for name in sorted(request.options.types.keys() - set(raw.names)):
        raise InvalidInput(
            "unknown_column",
            f"types names {quoted([name])}, which the table lacks. {suggestion(name, raw.names)}",
        )
