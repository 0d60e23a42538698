"""What a training process does. It reads the mapped dataset and writes the blobs itself."""

import gc
import logging
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import lru_cache
from multiprocessing.connection import Connection

import pyarrow as pa
from numba.core import event

from foldwise import training
from foldwise.errors import FoldwiseError, TrainingFailed, Unavailable
from foldwise.jobs.limits import job_budget
from foldwise.jobs.messages import Gauge, Outcome, Task
from foldwise.jobs.processes import finish_starting
from foldwise.settings import Settings
from foldwise.storage import files
from foldwise.storage.blobs import open_blobs
from foldwise.storage.dataset_file import DatasetFile
from foldwise.tuning.spec import JobSpec

logger = logging.getLogger(__name__)

# Jobs in a row tend to read one dataset, which stays mapped between them. After this pause it
# is let go, or a deleted one would keep its disk space.
_IDLE_SECONDS = 30
_RETRY_SECONDS = 1


class Trainer:
    def __init__(self, settings: Settings, gauge: Gauge) -> None:
        self._budget = job_budget(settings)
        self._blobs = open_blobs(settings)
        self._gauge = gauge
        self._mapped = lru_cache(2)(DatasetFile.mapped)

    def serve(self, pipe: Connection) -> None:
        """Answer each task with its outcome. No task is a request to warm up."""
        event.register("numba:compile", _CompileListener(self._gauge))
        finish_starting()
        self._gauge.preparing = 0
        while True:
            if not pipe.poll(_IDLE_SECONDS):
                self._mapped.cache_clear()
            pipe.send(self._attempt(pipe.recv()))
            # A search and its candidates refer to each other, and hold the job's large arrays.
            gc.collect()
            gc.freeze()

    def _attempt(self, task: Task | None) -> Outcome:
        try:
            if task is not None:
                return self._train(task)
            training.warm_up()
            return None
        except FoldwiseError as error:
            return error
        except MemoryError:
            return TrainingFailed("out_of_memory", "The worker's machine ran out of memory.")
        except Exception as error:
            logger.exception("Training failed unexpectedly.")
            detail = f"Training failed with {type(error).__name__}. The worker's log has more."
            return FoldwiseError("internal_error", detail)

    def _train(self, task: Task) -> Outcome:
        test_table = None if task.test_dataset is None else self._open(task, task.test_dataset)
        # With its table's id, the report's `next_spec` can be sent as it stands.
        spec = JobSpec.model_validate(task.spec | {"dataset": task.dataset})
        budget = replace(self._budget, spent=task.spent)
        inputs = spec, self._open(task, task.dataset), test_table
        if task.piece is not None:
            piece = training.train_piece(*inputs, budget, task.piece)
            self._with_blobs(files.save_piece, task.job, task.piece, piece)
            return None
        pieces = list(self._pieces(task))
        trained = training.train(*inputs, budget, self._report, pieces)
        return self._with_blobs(files.save_model, task.model, trained)

    def _open(self, task: Task, dataset: str) -> pa.Table:
        file = self._with_blobs(files.dataset_file, dataset, task.checksums[dataset])
        return self._mapped(file, file.stamp())

    def _pieces(self, task: Task) -> Iterator[files.Plain]:
        """A piece that is gone, as it may be from a backup, is only work to do again."""
        for index in range(task.pieces):
            try:
                yield self._with_blobs(files.load_piece, task.job, index)
            except FoldwiseError as error:
                if error.code != "damaged_file":
                    raise

    def _with_blobs[Result](self, use: Callable[..., Result], *arguments: object) -> Result:
        """Wait for the object store to come back, or hours of training could go with it."""
        try:
            while True:
                try:
                    return use(self._blobs, *arguments)
                except Unavailable as error:
                    logger.warning(error.detail)
                    self._gauge.stalled = 1
                    time.sleep(_RETRY_SECONDS)
        finally:
            self._gauge.stalled = 0

    def _report(self, done: int, total: int) -> None:
        self._gauge.done, self._gauge.total = done, total


class _CompileListener(event.Listener):  # type: ignore[misc]
    """Shows on the gauge when a kernel is being compiled. Compilations nest."""

    def __init__(self, gauge: Gauge) -> None:
        self._gauge = gauge

    def on_start(self, _: object) -> None:
        self._gauge.preparing += 1
        self._gauge.compilations += 1

    def on_end(self, _: object) -> None:
        self._gauge.preparing -= 1
