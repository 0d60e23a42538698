"""Typing a table from the whole of each column, nearly always in one pass.

The first batch suggests a plan, and every batch is written by it while the evidence is added up.
Only if all the evidence gives another plan is the table read again.
"""

import os
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, closing, suppress
from itertools import chain, islice
from typing import Any, TypeVar

import pyarrow as pa

from foldwise.errors import InvalidInput, quoted
from foldwise.tables.cells import Census, Spelled, Typed, examine
from foldwise.tables.description import Description
from foldwise.tables.findings import warnings_about
from foldwise.tables.formats.raw import Part, RawTable, Request, empty_table
from foldwise.tables.levels import Settled, may_be_id
from foldwise.tables.names import suggestion
from foldwise.tables.settling import settle
from foldwise.tables.summary import Summary
from foldwise.tables.tally import Tally

T = TypeVar("T")
Examined = list[tuple[Typed | Spelled, Census]]
# Opens the destination afresh, as a writer of record batches.
Opener = Callable[[pa.Schema], AbstractContextManager[Any]]

# Each thread holds a part in memory, and beyond this many the one writer cannot keep up.
_THREADS = min(os.cpu_count() or 1, 4)


def convert(raw: RawTable, request: Request, open_writer: Opener) -> Description:
    _check_types(raw, request)
    labels = {
        place
        for place, name in enumerate(raw.names)
        if request.options.types.get(name) in ("category", "text")
        or may_be_id(name)
        or (place == 0 and name in request.unnamed)
    }
    done = _Pass(raw, request, open_writer, labels, None).run()
    while not done.is_final():
        labels |= {place for place, own in enumerate(done.plan) if own.column.holds_labels}
        done = _Pass(raw, request, open_writer, labels, done.plan).run()
    if done.misfit:
        raise done.misfit
    return done.description()


def in_order(work: Callable[[Part], T], parts: Iterable[Part]) -> Generator[T, None, None]:
    """Do the work on each part, on threads if there are several, and only a few parts ahead."""
    parts = iter(parts)
    if len(first := list(islice(parts, 2))) < 2:
        yield from map(work, first)
        return
    with ThreadPoolExecutor(_THREADS) as pool:
        ahead: deque[Future[T]] = deque()
        for part in chain(first, parts):
            ahead.append(pool.submit(work, part))
            if len(ahead) > _THREADS:
                yield ahead.popleft().result()
        while ahead:
            yield ahead.popleft().result()


class _Pass:
    """One reading of the table, in which the `labels` columns have their levels counted."""

    def __init__(
        self,
        raw: RawTable,
        request: Request,
        open_writer: Opener,
        labels: set[int],
        plan: list[Settled] | None,
    ) -> None:
        self._raw, self._request, self._open_writer = raw, request, open_writer
        self._labels, self._followed = labels, plan
        self._tallies = [Tally() for _ in raw.names]
        self._summaries = [Summary() for _ in raw.names]
        self._rows = self._batches = 0
        self._writer: Any = None
        self.misfit: InvalidInput | None = None
        self.plan: list[Settled] = []

    def run(self) -> "_Pass":
        fresh = self._followed is None
        with ExitStack() as stack:
            batches = in_order(self._examine, self._raw.parts(self._labels))
            for batch in stack.enter_context(closing(batches)):
                if batch and (rows := len(batch[0][0].raw)):
                    self._add(batch, stack)
                    self._rows, self._batches = self._rows + rows, self._batches + 1
        if not self._rows:
            raise empty_table()
        if fresh and self._batches == 1 and self._followed:
            self.plan = self._followed
        else:
            self.plan = settle(self._raw, self._tallies, self._request)
        return self

    def is_final(self) -> bool:
        if self._followed is None:
            return False
        return all(
            (own.column, own.respelled, own.kept) == (old.column, old.respelled, old.kept)
            and not (tally.uncounted and own.column.holds_labels)
            for own, old, tally in zip(self.plan, self._followed, self._tallies, strict=True)
        )

    def description(self) -> Description:
        pairs = zip(self._summaries, self.plan, strict=True)
        columns = [summary.describe(own) for summary, own in pairs if own.kept]
        return Description(
            rows=self._rows,
            columns=columns,
            warnings=self._request.notices + warnings_about(self.plan, columns),
            read_as=self._request.form,
        )

    def _examine(self, part: Part) -> Examined:
        columns = (
            Spelled(raw) if j in self._labels else examine(raw) for j, raw in enumerate(part())
        )
        return [(cells, cells.census()) for cells in columns]

    def _add(self, batch: Examined, stack: ExitStack) -> None:
        for tally, (cells, census) in zip(self._tallies, batch, strict=True):
            tally.add(census, cells if isinstance(cells, Spelled) else None, self._rows + 1)
        if not self._batches and self._followed is None:
            with suppress(InvalidInput):  # Later rows may settle what these leave open.
                self._followed = settle(self._raw, self._tallies, self._request)
        if self._followed is None or self.misfit:
            return
        if self._writer is None:
            self._schema = pa.schema([own.column.field() for own in self._followed if own.kept])
            self._writer = stack.enter_context(self._open_writer(self._schema))
        try:
            columns = list(self._values(batch, self._followed))
        except InvalidInput as error:
            self.misfit = error
        else:
            self._writer.write_batch(pa.RecordBatch.from_arrays(columns, schema=self._schema))

    def _values(self, batch: Examined, plan: list[Settled]) -> Iterator[pa.Array]:
        for (cells, _), own, summary in zip(batch, plan, self._summaries, strict=True):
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
