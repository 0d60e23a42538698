"""A child process that answers one message at a time. Only a process can be stopped mid-kernel."""

import os
import signal
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any

import psutil

from foldwise.jobs.processes import SPAWN, prepare_process

# Our code brings its own threads; the BLAS libraries' spinning pools would only slow them.
_ONE_BLAS_THREAD = dict.fromkeys(
    ("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1"
)
# Predictions and health checks get the processor before a child does.
_NICENESS = 5
_LOWEST_PRIORITY = 19


class ChildDied(Exception):
    """The process ended without an answer."""


class Child:
    def __init__(self, serve: Callable[..., None], *arguments: object) -> None:
        """Run `serve(pipe, *arguments)` in a new process."""
        self.busy = False
        self._pipe, far_end = SPAWN.Pipe()
        os.environ.update(_ONE_BLAS_THREAD)
        self._process = SPAWN.Process(target=_main, args=(serve, far_end, *arguments), daemon=True)
        self._process.start()
        far_end.close()
        self._watched = psutil.Process(self._process.pid)
        self.give_way(_NICENESS)

    @property
    def alive(self) -> bool:
        return self._process.is_alive()

    def begin(self, message: object) -> None:
        self.busy = True
        with suppress(OSError):  # `outcome` reports the death.
            self._pipe.send(message)

    def answers_within(self, seconds: float) -> bool:
        return self._pipe.poll(seconds)

    def outcome(self) -> Any:
        try:
            outcome = self._pipe.recv()
        except (EOFError, OSError) as error:
            self.kill()
            raise ChildDied(f"exit code {self._process.exitcode}") from error
        self.busy = False
        return outcome

    def private_bytes(self) -> int:
        """Memory in use, mapped files aside; 0 where the system cannot tell the two apart."""
        try:
            memory = self._watched.memory_info()
        except psutil.Error:
            return 0
        return int(memory.rss - getattr(memory, "shared", memory.rss))

    def give_way(self, niceness: int = _LOWEST_PRIORITY) -> None:
        """Lower the process's priority, which cannot be raised again."""
        with suppress(psutil.Error):
            self._watched.nice(min(os.nice(0) + niceness, _LOWEST_PRIORITY))

    def kill(self) -> None:
        self._process.kill()
        self._process.join()
        self._pipe.close()


def _main(serve: Callable[..., None], pipe: Connection, *arguments: object) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Sent to the whole group; the parent decides.
    prepare_process()
    with suppress(EOFError, ConnectionError):  # The parent has gone.
        serve(pipe, *arguments)
