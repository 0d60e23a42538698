"""A worker process: it takes jobs from the queue, and those of dead workers."""

import logging
import os
import select
import signal
import threading
import time
from functools import cache
from pathlib import Path
from typing import NoReturn

from dbos import DBOS, DBOSConfig, DBOSPortableJSONSerializer, WorkflowStatus
from dbos import WorkflowSerializationFormat as Serialization
from filelock import FileLock, Timeout

from foldwise.errors import FoldwiseError
from foldwise.jobs import queue
from foldwise.jobs.bells import Bell
from foldwise.jobs.pool import Pool
from foldwise.jobs.processes import finish_starting, in_background, repeat
from foldwise.jobs.runner import Runner
from foldwise.jobs.turns import Turns
from foldwise.settings import Settings
from foldwise.storage.database import BATCH, Database, new_id, reaching_database
from foldwise.storage.store import Store

logger = logging.getLogger(__name__)

# Jobs run at once. With two short ones, a job that was wrongly judged short blocks no other.
_CLAIMS: dict[queue.Lane, int] = {"short": 2, "long": 1}
# DBOS frees a workflow's place a few milliseconds after it returns, and has no hook there.
# The later wakings are for a busy machine.
_RELEASE_PAUSES = (0.004, 0.02, 0.1)
# Embedded workers hear a bell, so their polls are only a safety net.
_EMBEDDED_POLL_SECONDS = 0.5
_CLUSTER_POLL_SECONDS = 0.05
_HEARTBEAT_SECONDS = 1
# After the database was away, everyone's heartbeat is old. They get this long to send another.
_GRACE_SECONDS = 3 * _HEARTBEAT_SECONDS
_SWEEP_SECONDS = 600
# Restarts of the whole service count too, so this is far above the tries that a job gets.
_MAX_RECOVERIES = 50
_GIVEN_UP = ["ERROR", "MAX_RECOVERY_ATTEMPTS_EXCEEDED"]


def run_worker(settings: Settings) -> NoReturn:
    """Work until SIGTERM or SIGINT."""
    try:
        _work_until_signalled(settings)
        status = 0
    except Exception as error:
        logger.error("The worker failed: %s", error, exc_info=not isinstance(error, FoldwiseError))
        status = 1
    # Unfinished workflows must stay unfinished, for the next worker: unwinding would end them.
    os._exit(status)


def _work_until_signalled(settings: Settings) -> None:
    store = Store(settings)
    if settings.embedded:
        _take_folder(settings.data_dir)
    worker = Worker(settings, store)
    stop = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stop.set())
    worker.start()
    stop.wait()
    worker.stop()


@cache  # Keeps the lock alive, and so held, until the process ends.
def _take_folder(data_dir: Path) -> FileLock:
    """Be the folder's only worker: a second would take the first's jobs for abandoned ones."""
    lock = FileLock(data_dir / "worker.lock")
    try:
        lock.acquire(timeout=2)
    except Timeout:
        logger.warning("Another worker uses this data folder. This one waits for it to stop.")
        lock.acquire()
    return lock


class Worker:
    def __init__(self, settings: Settings, store: Store) -> None:
        # With a lasting id, DBOS resumes this worker's own jobs as soon as it starts again.
        self._id = "embedded" if settings.embedded else new_id("worker")
        self._settings = settings
        self._store = store
        self._pool = Pool(settings)
        self._runner = Runner(settings, store, self._pool)
        self._turns = Turns(_CLAIMS)
        self._bell = Bell(settings.data_dir, "worker")
        self._beating = threading.Lock()
        self._beat_at = time.monotonic()
        self._judges_from = self._beat_at + _GRACE_SECONDS

    def start(self) -> None:
        self._beat()
        self._launch_queue()
        finish_starting()
        in_background(self._listen)
        repeat(self._beat, _HEARTBEAT_SECONDS)
        repeat(self._rescue, _HEARTBEAT_SECONDS)
        repeat(self._sweep, _SWEEP_SECONDS)
        logger.info("Worker %s is taking jobs.", self._id)

    def stop(self) -> None:
        """Give running jobs a moment to end, then leave the rest to the next worker."""
        logger.info("Worker %s is stopping.", self._id)
        self._turns.close(self._settings.stop_seconds)
        self._bell.remove()
        self._beating.acquire(timeout=_HEARTBEAT_SECONDS)
        self._store.workers.retire(self._id)
        logger.info("Worker %s has stopped.", self._id)

    @reaching_database()
    def _launch_queue(self) -> None:
        # The job's own row is what must survive a power cut; a lost claim is only made again.
        database = Database(self._settings, durable=False)
        poll = _EMBEDDED_POLL_SECONDS if self._settings.embedded else _CLUSTER_POLL_SECONDS
        client = queue.connect(database)
        for lane, claims in _CLAIMS.items():
            client.register_queue(lane, worker_concurrency=claims, polling_interval_sec=poll)
        config = DBOSConfig(
            name=queue.APPLICATION,
            application_version=queue.APPLICATION_VERSION,
            executor_id=self._id,
            system_database_url=database.url,
            system_database_engine=database.engine,
            serializer=DBOSPortableJSONSerializer(),
            use_listen_notify=False,  # No workflow waits for a message, and poolers pass none.
            log_level="WARNING",
        )
        DBOS(config=config)

        @DBOS.workflow(
            name=queue.WORKFLOW,
            max_recovery_attempts=_MAX_RECOVERIES,
            serialization_type=Serialization.PORTABLE,
        )
        def train(job: str, lane: queue.Lane, piece: int | None) -> None:
            self._work(job, lane, piece)
            in_background(lambda: _wake_soon(lane))

        DBOS.launch()
        for lane in _CLAIMS:
            DBOS.wake_queue(lane)

    def _work(self, job: str, lane: queue.Lane, piece: int | None) -> None:
        with self._turns.take(lane, (job, piece)):
            self._runner.run(job, piece)

    def _listen(self) -> None:
        while select.select([self._bell], [], []):
            for message in self._bell.messages():
                self._on_submitted(*message.split(":"))

    def _on_submitted(self, lane: str, job: str) -> None:
        """A lone worker with nothing to do starts a short job before the queue has handed it over.

        That hides the claim, a third of a small job's overhead, behind the training. The workflow
        then waits for this run, and finds that the job has ended.
        """
        if self._settings.embedded and lane == "short" and self._turns.is_idle("short"):
            in_background(lambda: self._work(job, "short", None))
            in_background(lambda: _wake_soon(lane))
        else:
            DBOS.wake_queue(lane)

    def _beat(self) -> None:
        with self._beating:
            self._store.workers.beat(self._id, warm=self._pool.warm)
        if (now := time.monotonic()) - self._beat_at > _GRACE_SECONDS:
            self._judges_from = now + _GRACE_SECONDS
        self._beat_at = now

    def _rescue(self) -> None:
        """Requeue the work of dead workers, and fail the jobs that the queue has given up on."""
        if not self._judges_from <= time.monotonic() <= self._beat_at + _GRACE_SECONDS:
            return
        claimed = _workflows(["PENDING"])
        dead = {flow.executor_id for flow in claimed} - {self._id, *self._store.workers.alive()}
        if dead and DBOS.recover_workflows(list(filter(None, dead))):
            logger.warning("Requeued the jobs of silent workers: %s.", dead)
        for flow in _workflows(_GIVEN_UP):
            detail = f"The queue gave up on this job ({flow.status}). The workers' logs say why."
            self._runner.fail(queue.job_of(flow.workflow_id), FoldwiseError("abandoned", detail))
            DBOS.delete_workflow(flow.workflow_id)

    def _sweep(self) -> None:
        while finished := _workflows(["SUCCESS"]):
            DBOS.delete_workflows([flow.workflow_id for flow in finished])
        self._store.sweep()


def _wake_soon(lane: str) -> None:
    for pause in _RELEASE_PAUSES:
        time.sleep(pause)
        DBOS.wake_queue(lane)


def _workflows(statuses: list[str]) -> list[WorkflowStatus]:
    return DBOS.list_workflows(status=statuses, limit=BATCH, load_input=False, load_output=False)
