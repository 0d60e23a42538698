"""Where the API reads tables: small ones on the caller's thread, others in child processes.

No rule tells what a file will cost once parsed, and a parser can neither be interrupted nor be
kept from holding the interpreter's lock. A process can be measured, given a low priority, and
killed.
"""

import pickle
import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import replace
from pathlib import Path
from typing import Literal, cast, get_args

from foldwise.core.machine import cores
from foldwise.errors import FoldwiseError, TooLarge
from foldwise.jobs.child import Child, ChildDied
from foldwise.jobs.limits import past_memory, table_limits
from foldwise.jobs.reader import CALL_FILE, Call, serve_calls, unpack
from foldwise.serving.predictor import Reading
from foldwise.settings import Settings
from foldwise.storage.blobs import Blobs
from foldwise.storage.dataset_file import DatasetFile
from foldwise.tables import ReadOptions

# Each purpose has its own share of the readers, so that no prediction waits behind uploads.
Purpose = Literal["storing", "predicting"]

# A few milliseconds of parsing.
SMALL_BYTES = 2**20
# What a small file may unpack to, before it too is sent to a process.
_SMALL_LIMITS = {"decompressed_bytes": 8 * 2**20, "json_bytes": SMALL_BYTES, "columns": 10_000}
# A parser takes some tens of megabytes in this time.
_CHECK_SECONDS = 0.01
_MOST_PLACES = 4
# A process that keeps more than this share of the budget after a call is replaced.
_KEPT_SHARE = 1 / 4

client_left: ContextVar[threading.Event] = ContextVar("client_left")


class Abandoned(Exception):
    """The client has left, and its work was stopped."""


class _Crowded(Exception):
    """The calls in progress are past the budget together, and this one began last."""


class Readers:
    def __init__(self, settings: Settings, blobs: Blobs) -> None:
        self._settings, self._blobs = settings, blobs
        limits = table_limits(settings)
        lower = {name: min(most, getattr(limits, name)) for name, most in _SMALL_LIMITS.items()}
        self._small = replace(limits, **lower)
        self._places = min(max(cores() // (2 * settings.processes), 1), _MOST_PLACES)
        self._threads = {p: threading.Semaphore(2 * self._places) for p in get_args(Purpose)}
        self._changed = threading.Condition()
        self._lines: dict[Purpose, deque[object]] = {p: deque() for p in get_args(Purpose)}
        self._running: dict[Child, Purpose] = {}  # In the order they began.
        self._alone: deque[object] = deque()  # Calls that need the whole budget.
        self._idle: list[Child] = []
        self._keep_one_ready()

    def call[Result](
        self,
        purpose: Purpose,
        work: Callable[..., Result],
        content: object,
        options: ReadOptions,
        *arguments: object,
    ) -> Result:
        """Return `work(content, reading, *arguments)`, all of which must be picklable.

        The work may be stopped and begun again, so it may change nothing but scratch files.
        """
        if _size(content) <= SMALL_BYTES:
            with self._threads[purpose], suppress(TooLarge):
                return work(content, Reading(options, self._small, self._blobs.scratch), *arguments)
        call = Call(work, content, options, arguments)
        with suppress(_Crowded):
            return cast(Result, self._in_process(call, purpose, self._lines[purpose]))
        return cast(Result, self._in_process(call, purpose, self._alone))

    def _in_process(self, call: Call, purpose: Purpose, line: deque[object]) -> object:
        with self._blobs.scratch() as folder:
            with self._turn(purpose, line) as child:
                (folder / CALL_FILE).write_bytes(pickle.dumps(call, 5))
                child.begin(folder)
                while not child.answers_within(_CHECK_SECONDS):
                    _check_client()
                    self._check_memory(child)
                outcome = _outcome(child)
            if isinstance(outcome, FoldwiseError):
                raise outcome
            return unpack(outcome, folder)

    @contextmanager
    def _turn(self, purpose: Purpose, line: deque[object]) -> Iterator[Child]:
        with self._changed:
            line.append(ticket := object())
            try:
                while not (line[0] is ticket and self._has_room(purpose, line)):
                    self._changed.wait(1)
                    _check_client()
                child = self._idle_child() or Child(serve_calls, self._settings)
                self._running[child] = purpose
            finally:
                line.remove(ticket)
                self._changed.notify_all()
        try:
            yield child
        finally:
            self._give_back(child)

    def _give_back(self, child: Child) -> None:
        if child.busy or child.private_bytes() > _KEPT_SHARE * self._settings.api_memory:
            child.kill()
        with self._changed:
            del self._running[child]
            self._changed.notify_all()
            if child.alive:
                self._idle.append(child)
            else:
                self._keep_one_ready()

    def _keep_one_ready(self) -> None:
        """A process takes a second or two to start, which the next call need not wait for."""
        if self._settings.warm_up and not self._idle:
            self._idle.append(Child(serve_calls, self._settings))

    def _has_room(self, purpose: Purpose, line: deque[object]) -> bool:
        """A call that was stopped for lack of memory runs next, and alone."""
        if line is self._alone:
            return not self._running
        return not self._alone and list(self._running.values()).count(purpose) < self._places

    def _idle_child(self) -> Child | None:
        while self._idle:
            if (child := self._idle.pop()).alive:
                return child
        return None

    def _check_memory(self, child: Child) -> None:
        budget = self._settings.api_memory
        with self._changed:
            used = {each: each.private_bytes() for each in (*self._idle, *self._running)}
            if used[child] > budget:
                raise past_memory(self._settings)
            while sum(used.values()) > budget and self._idle:
                self._idle[0].kill()
                del used[self._idle.pop(0)]
            if sum(used.values()) > budget and child is next(reversed(self._running)):
                raise _Crowded


def _check_client() -> None:
    if (left := client_left.get(None)) and left.is_set():
        raise Abandoned


def _outcome(child: Child) -> bytes | FoldwiseError:
    try:
        return cast(bytes | FoldwiseError, child.outcome())
    except ChildDied as death:
        return FoldwiseError(
            "reader_crashed",
            f"The process reading the table died ({death}). The usual cause is too little "
            "memory: lower FOLDWISE_API_MEMORY to what the machine has free, or send less.",
        )


def _size(content: object) -> int:
    """Count files and bytes. Anything else was decoded from a small body."""
    if isinstance(content, tuple):
        return sum(map(_size, content))
    if isinstance(content, DatasetFile):
        content = content.path
    if isinstance(content, Path):
        return content.stat().st_size
    return len(content) if isinstance(content, bytes) else 0
