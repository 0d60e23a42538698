"""A training process, seen from its worker. Only a process of its own can be stopped mid-kernel."""

import ctypes
import os
import signal
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection
from typing import Any, TypeAlias

import psutil

from foldwise.errors import FoldwiseError
from foldwise.jobs.processes import SPAWN, prepare_process
from foldwise.settings import Settings
from foldwise.storage.files import Draft

# Sweeps bring their own threads; the BLAS libraries' spinning pools would only slow them.
_ONE_BLAS_THREAD = dict.fromkeys(
    ("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1"
)
# Predictions and health checks get the processor before training does.
_NICENESS = 5
_LOWEST_PRIORITY = 19


@dataclass(frozen=True)
class Task:
    """One piece of a job or, with no `piece`, all that remains of it."""

    job: str
    spec: dict[str, Any]
    dataset: str
    test_dataset: str | None
    pieces: int
    piece: int | None
    model: str  # The id to give the model: a new one at every try.


Outcome: TypeAlias = Draft | FoldwiseError | None


class Gauge(ctypes.Structure):
    """Progress in shared memory, so that reporting it costs the numerics nothing."""

    _fields_ = [
        (name, ctypes.c_int64) for name in ("done", "total", "preparing", "compilations", "stalled")
    ]


class ChildDied(Exception):
    """The process ended without an answer."""


class Child:
    def __init__(self, settings: Settings) -> None:
        self.warm = False
        self.busy = False
        self.gauge: Any = SPAWN.RawValue(Gauge, 0, 0, 1)
        self._pipe, far_end = SPAWN.Pipe()
        os.environ.update(_ONE_BLAS_THREAD)
        self._process = SPAWN.Process(target=_main, args=(settings, far_end, self.gauge))
        self._process.start()
        far_end.close()
        self.give_way(_NICENESS)

    @property
    def alive(self) -> bool:
        return self._process.is_alive()

    def begin(self, task: Task | None) -> None:
        self.gauge.done = self.gauge.total = 0
        self.busy = True
        with suppress(OSError):  # `outcome` reports the death.
            self._pipe.send(task)

    def answers_within(self, seconds: float) -> bool:
        return self._pipe.poll(seconds)

    def outcome(self) -> Outcome:
        try:
            outcome: Outcome = self._pipe.recv()
        except (EOFError, OSError) as error:
            self.kill()
            raise ChildDied(f"exit code {self._process.exitcode}") from error
        self.busy = False
        return outcome

    def private_bytes(self) -> int:
        """Memory in use, mapped files aside; 0 where the system cannot tell the two apart."""
        try:
            memory = psutil.Process(self._process.pid).memory_info()
        except psutil.Error:
            return 0
        return int(memory.rss - getattr(memory, "shared", memory.rss))

    def give_way(self, niceness: int = _LOWEST_PRIORITY) -> None:
        """Lower the process's priority, which cannot be raised again."""
        with suppress(psutil.Error):
            psutil.Process(self._process.pid).nice(min(os.nice(0) + niceness, _LOWEST_PRIORITY))

    def kill(self) -> None:
        self._process.kill()
        self._process.join()
        self._pipe.close()


def _main(settings: Settings, pipe: Connection, gauge: Gauge) -> None:
    prepare_process()
    for stop in (signal.SIGINT, signal.SIGTERM):  # Sent to the whole group; the worker decides.
        signal.signal(stop, signal.SIG_IGN)
    from foldwise.jobs.tasks import Trainer  # The numerics load in this process alone.

    Trainer(settings, gauge).serve(pipe)
