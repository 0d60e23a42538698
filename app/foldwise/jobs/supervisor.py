"""The worker that `foldwise serve` keeps running beside the API."""

import ctypes
import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from multiprocessing.process import BaseProcess

from foldwise.jobs.processes import SPAWN, in_background, prepare_process, repeat
from foldwise.settings import Settings

logger = logging.getLogger(__name__)

# How soon a death or the order to stop is noticed.
_CHECK_SECONDS = 0.1
# Keeps a worker that cannot start from being started again in a tight loop.
_RESTART_SECONDS = 0.5
_PULSE_SECONDS = 0.5
# What a worker gets beyond the settings, for its first pulse and to sign off.
_START_SECONDS, _RETIRE_SECONDS = 30.0, 5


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
        pulse = SPAWN.RawValue(ctypes.c_bool)
        worker = SPAWN.Process(target=_work, args=(settings, pulse))
        worker.start()
        if _freezes(worker, pulse, settings.worker_timeout_seconds, stop):
            logger.warning("The worker is frozen.")
        else:
            worker.terminate()
            worker.join(settings.stop_seconds + _RETIRE_SECONDS)
        worker.kill()
        worker.join()
        # A clean exit means a signal to the whole group, and the API is stopping too.
        if not stop.wait(_RESTART_SECONDS if worker.exitcode else settings.stop_seconds + 1):
            logger.warning("The worker ended (exit code %s). Starting another.", worker.exitcode)


def _freezes(
    worker: BaseProcess, pulse: ctypes.c_bool, seconds: float, stop: threading.Event
) -> bool:
    """Watch until the worker ends or is to stop, counting checks, as the machine may sleep."""
    silence = -_START_SECONDS
    while not stop.wait(_CHECK_SECONDS) and worker.is_alive():
        silence, pulse.value = 0 if pulse.value else silence + _CHECK_SECONDS, False
        if silence > seconds:
            return True
    return False


def _work(settings: Settings, pulse: ctypes.c_bool) -> None:
    prepare_process()
    repeat(lambda: setattr(pulse, "value", True), _PULSE_SECONDS)
    from foldwise.jobs.worker import run_worker  # Loaded by the new process, not by the API.

    run_worker(settings)
