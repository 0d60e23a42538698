"""The worker that `foldwise serve` keeps running beside the API."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from foldwise.jobs.processes import SPAWN, in_background, prepare_process
from foldwise.settings import Settings

logger = logging.getLogger(__name__)

# How soon a death or the order to stop is noticed.
_CHECK_SECONDS = 0.1
# Keeps a worker that cannot start from being started again in a tight loop.
_RESTART_SECONDS = 0.5


@contextmanager
def local_worker(settings: Settings) -> Iterator[None]:
    stop = threading.Event()
    supervisor = in_background(lambda: _supervise(settings, stop))
    try:
        yield
    finally:
        stop.set()
        supervisor.join()


def _supervise(settings: Settings, stop: threading.Event) -> None:
    while not stop.is_set():
        worker = SPAWN.Process(target=_work, args=(settings,))
        worker.start()
        while not stop.wait(_CHECK_SECONDS) and worker.is_alive():
            pass
        worker.terminate()
        worker.join()
        # A clean exit means a signal to the whole group, and the API is stopping too.
        if not stop.wait(_RESTART_SECONDS if worker.exitcode else settings.stop_seconds + 1):
            logger.warning("The worker ended (exit code %s). Starting another.", worker.exitcode)


def _work(settings: Settings) -> None:
    prepare_process()
    from foldwise.jobs.worker import run_worker  # Loaded by the new process, not by the API.

    run_worker(settings)
