"""Training processes kept ready for the next job.

Warming one up can take a minute the first time, while every kernel is compiled. No job waits for
that: it gets a process that is not warm, which compiles only what the job uses.
"""

import logging
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from multiprocessing.connection import Connection
from typing import Any

from foldwise.jobs.child import Child, ChildDied
from foldwise.jobs.messages import Gauge
from foldwise.jobs.processes import SPAWN, in_background
from foldwise.settings import Settings

logger = logging.getLogger(__name__)

_SIZE = 2  # One for each lane; a third job at once is rare enough to wait for a new process.
# Keeps a process that cannot start from being started again in a tight loop.
_RETRY_SECONDS = 2
_CHECK_SECONDS = 0.05


class TrainingChild(Child):
    def __init__(self, settings: Settings) -> None:
        self.warm = False
        self.gauge: Any = SPAWN.RawValue(Gauge, 0, 0, 1)
        super().__init__(_train, settings, self.gauge)

    def begin(self, message: object) -> None:
        self.gauge.done = self.gauge.total = 0
        super().begin(message)


def _train(pipe: Connection, settings: Settings, gauge: Gauge) -> None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # Sent to the whole group; the worker decides.
    from foldwise.jobs.tasks import Trainer  # The numerics load in this process alone.

    Trainer(settings, gauge).serve(pipe)


class Pool:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._changed = threading.Condition()
        self._idle: list[TrainingChild] = []  # The best is last: warm, and most recently used.
        self._warm = 0
        self._compiled = False
        if settings.warm_up:
            self._put(TrainingChild(settings))  # For a job that comes before any process is warm.
            in_background(self._keep_warm)

    @property
    def warm(self) -> bool:
        return self._warm >= _SIZE

    @contextmanager
    def lend(self) -> Iterator[TrainingChild]:
        """Lend a process, and kill it if it is still at work when it comes back."""
        child = self._take() or TrainingChild(self._settings)
        try:
            yield child
        finally:
            if child.busy:
                self._discard(child)
            else:
                self._put(child)

    def _take(self) -> TrainingChild | None:
        with self._changed:
            while self._idle:
                if (child := self._idle.pop()).alive:
                    return child
                self._discard(child)
        return None

    def _put(self, child: TrainingChild) -> None:
        with self._changed:
            self._idle = sorted([*self._idle, child], key=lambda idle: idle.warm)
            if len(self._idle) > _SIZE:
                self._discard(self._idle.pop(0))

    def _discard(self, child: TrainingChild) -> None:
        child.kill()
        with self._changed:
            self._warm -= child.warm
            self._changed.notify()

    def _keep_warm(self) -> None:
        """Warm processes one at a time, so that the second finds the first's compiled code."""
        while True:
            with self._changed:
                self._changed.wait_for(lambda: not self.warm)
            try:
                self._add_warm_child()
            except (ChildDied, OSError) as error:
                logger.warning("A training process ended while warming up (%s).", error)
                time.sleep(_RETRY_SECONDS)

    def _add_warm_child(self) -> None:
        child = TrainingChild(self._settings)
        child.begin(None)
        if not self._compiled and _has_to_compile(child):
            self._compile_with(child)
            return
        child.outcome()
        with self._changed:
            child.warm = True
            self._warm += 1
            self._put(child)

    def _compile_with(self, child: TrainingChild) -> None:
        """Fill the cache on disk at the lowest priority, which spoils the process for jobs."""
        logger.info("Compiling numerical code in the background, once. Jobs need not wait for it.")
        self._compiled = True
        child.give_way()
        child.outcome()
        child.kill()
        logger.info("The numerical code is compiled.")


def _has_to_compile(child: TrainingChild) -> bool:
    while not child.answers_within(_CHECK_SECONDS):
        if child.gauge.compilations:
            return True
    return False
