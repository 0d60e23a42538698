"""What the service's processes share: how they start, and their background threads."""

import gc
import logging
import multiprocessing
import os
import threading
import time
from collections.abc import Callable

from foldwise.errors import FoldwiseError
from foldwise.logs import set_up_logging
from foldwise.settings import read_settings

logger = logging.getLogger(__name__)

# Forking a process that has threads copies their locks, held.
SPAWN = multiprocessing.get_context("spawn")
_USUAL_COLLECTIONS = gc.get_threshold()
# Collecting while the libraries are imported takes a fifth of the start, and finds nothing.
_OBJECTS_AT_START = 1_000_000


def prepare_process() -> None:
    """Set up logging, and die with the parent, however it dies."""
    gc.set_threshold(_OBJECTS_AT_START)
    settings = read_settings()
    set_up_logging(settings.log_level, settings.log_format)
    if parent := multiprocessing.parent_process():
        in_background(lambda: _exit_after(parent))


def finish_starting() -> None:
    """Collect garbage as usual from now on, without visiting all that was imported."""
    gc.freeze()
    gc.set_threshold(*_USUAL_COLLECTIONS)


def in_background(work: Callable[[], object]) -> threading.Thread:
    thread = threading.Thread(target=work, daemon=True)
    thread.start()
    return thread


def repeat(chore: Callable[[], object], seconds: float) -> None:
    """Do a chore now and at intervals, in the background, whether or not it last failed."""

    def loop() -> None:
        while True:
            try:
                chore()
            except Exception as error:
                expected = isinstance(error, FoldwiseError)
                logger.warning("A background task failed: %s", error, exc_info=not expected)
            time.sleep(seconds)

    in_background(loop)


def _exit_after(parent: multiprocessing.process.BaseProcess) -> None:
    parent.join()
    os._exit(1)
