"""Running one job, or one piece of it. Any of this may be repeated after a crash, harmlessly."""

import logging
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from foldwise.errors import DiskFull, FoldwiseError, TrainingFailed, Unavailable
from foldwise.jobs import bells, queue
from foldwise.jobs.child import ChildDied
from foldwise.jobs.messages import Outcome, Task
from foldwise.jobs.pool import Pool, TrainingChild
from foldwise.jobs.processes import in_background
from foldwise.settings import Settings
from foldwise.storage import files
from foldwise.storage.database import new_id
from foldwise.storage.jobs import Job
from foldwise.storage.store import Store

logger = logging.getLogger(__name__)

TRIES = 3
# How often progress is written, and so how soon a cancelled job stops.
_TICK_SECONDS = 0.25
_RETRY_SECONDS = 1
# Compiling does not count as a job's time, until it is plain that the process is stuck.
_COMPILE_SECONDS = 900.0
# The interpreter, its libraries and the compiler, which are no part of a job's budget.
_PROCESS_BYTES = 2**30
_PREPARING = "Loading numerical code. The first use after installing compiles it, once."
_STALLED = "Waiting for the object store, which does not answer."


class _Ended(Exception):
    """The job was cancelled, or another worker ended it."""


class Runner:
    def __init__(self, settings: Settings, store: Store, pool: Pool) -> None:
        self._settings = settings
        self._jobs = store.jobs
        self._datasets = store.datasets
        self._blobs = store.blobs
        self._pool = pool

    def run(self, job_id: str, piece: int | None) -> None:
        if (job := _patiently(lambda: self._jobs.start(job_id))) is None:
            return
        try:
            if piece is not None and not self._finishes_last(job, queue.share_from(job, piece)):
                return
            self._publish(job)
        except _Ended:
            pass
        except FoldwiseError as error:
            logger.warning("Job %s cannot go on (%s).", job.id, error.code)
            self.fail(job.id, error)
        if job.pieces:
            in_background(partial(self._remove_pieces, job.id))

    def _remove_pieces(self, job: str) -> None:
        """The next job need not wait for this, and the sweep removes whatever it leaves."""
        with suppress(FoldwiseError):
            keys = self._blobs.listing("pieces")
            self._blobs.remove(*(key for key in keys if files.owner_of(key) == job))

    def fail(self, job: str, error: FoldwiseError) -> None:
        self._announce(_patiently(lambda: self._jobs.fail(job, error)))

    def _finishes_last(self, job: Job, share: range) -> bool:
        """Train some pieces. Whoever finishes the job's last one goes on to finish the job."""
        for piece in share:
            if piece not in job.finished_pieces:
                self._train(job, piece)
                if (after := _patiently(partial(self._jobs.finish_piece, job.id, piece))) is None:
                    raise _Ended
                job = after
        return len(job.finished_pieces) == job.pieces and job.finished_pieces[-1] in share

    def _publish(self, job: Job) -> None:
        draft = self._train(job, None)
        assert draft is not None
        self._announce(_patiently(lambda: self._jobs.publish(job.id, draft)))

    def _announce(self, ended: Job | None) -> None:
        if ended is not None:
            bells.ring(self._settings.data_dir, "api", ended.id)
            logger.info("Job %s %s.", ended.id, ended.status)

    def _train(self, job: Job, piece: int | None) -> files.Draft | None:
        """Try again if the process dies."""
        deaths = 0
        while True:
            try:
                return self._try(job, piece)
            except ChildDied as death:
                logger.warning("The process training job %s died (%s).", job.id, death)
                if (deaths := deaths + 1) == TRIES:
                    raise _crashed(death) from death

    def _try(self, job: Job, piece: int | None) -> files.Draft | None:
        tables = job.dataset, job.test_dataset
        checksums = _patiently(lambda: {id: self._datasets.checksum(id) for id in tables if id})
        spent = self._advance(job, 0) if job.pieces else 0
        task = Task(job.id, job.spec, *tables, checksums, job.pieces, piece, new_id("m"), spent)
        with self._pool.lend() as child:
            child.begin(task)
            checked_at, unpaid = time.monotonic(), _COMPILE_SECONDS
            while not child.answers_within(_TICK_SECONDS):
                # Capped, so that a frozen or sleeping machine does not use up the job's time.
                worked = min(time.monotonic() - checked_at, 4 * _TICK_SECONDS)
                checked_at = time.monotonic()
                compiling = child.gauge.preparing and (unpaid := unpaid - worked) > 0
                self._supervise(job, child, 0 if compiling else worked)
            outcome: Outcome = child.outcome()
        if isinstance(outcome, FoldwiseError):
            raise outcome
        return outcome

    def _supervise(self, job: Job, child: TrainingChild, worked: float) -> None:
        gauge = child.gauge
        note = _PREPARING if gauge.preparing else _STALLED if gauge.stalled else None
        progress: dict[str, object] = {"note": note}
        if gauge.total and not job.pieces:
            progress |= {"done": min(gauge.done, gauge.total), "total": gauge.total}
        seconds = self._advance(job, worked, **progress)
        if seconds > job.spec["timeout_seconds"]:
            raise (_store_away if gauge.stalled else _timed_out)(job.spec["timeout_seconds"])
        if child.private_bytes() > self._settings.worker_memory + _PROCESS_BYTES:
            raise _out_of_memory(self._settings)

    def _advance(self, job: Job, worked: float, **progress: object) -> float:
        """Record progress, and return the time used. Training goes on if the database is away."""
        with suppress(Unavailable, DiskFull):
            if (current := self._jobs.advance(job.id, worked, **progress)) is None:
                raise _Ended
            return current.seconds
        return 0


def _patiently[Result](record: Callable[[], Result]) -> Result:
    """Wait for the catalog to come back: nothing about the job can be recorded without it."""
    while True:
        try:
            return record()
        except (Unavailable, DiskFull) as error:
            logger.warning(error.detail)
            time.sleep(_RETRY_SECONDS)


def _crashed(death: ChildDied) -> TrainingFailed:
    return TrainingFailed(
        "worker_crashed",
        f"The training process died {TRIES} times ({death}). The usual cause is too little "
        "memory: lower FOLDWISE_WORKER_MEMORY to what the machine has free, or use fewer terms.",
    )


def _timed_out(seconds: float) -> TrainingFailed:
    return TrainingFailed(
        "timeout",
        f"Training passed timeout_seconds ({seconds:g}). Raise it, or use fewer candidates, "
        "folds or rows.",
    )


def _store_away(seconds: float) -> Unavailable:
    return Unavailable(
        "storage_unavailable",
        f"The object store did not answer within timeout_seconds ({seconds:g}). The worker's log "
        "has the cause. Submit the job again once the store is back.",
    )


def _out_of_memory(settings: Settings) -> TrainingFailed:
    return TrainingFailed(
        "out_of_memory",
        f"Training needed more than FOLDWISE_WORKER_MEMORY "
        f"({settings.worker_memory.human_readable()}). Raise it, or use fewer terms or rows.",
    )
