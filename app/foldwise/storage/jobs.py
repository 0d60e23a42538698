"""A job's row, which alone decides its fate.

Every change is conditional on the job being unfinished. So a job ends exactly once, however many
workers run it, and a worker learns of a cancellation from its next report of progress.
"""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Annotated, Any, Literal, TypedDict

import sqlalchemy as sa
from pydantic import Field

from foldwise.errors import Conflict, FoldwiseError, Notice, Overloaded
from foldwise.storage import files
from foldwise.storage.blobs import Blobs
from foldwise.storage.database import Connection, Database, in_batches, new_id, row_by_id
from foldwise.storage.datasets import Dataset, delete_dataset, insert_dataset, require_dataset
from foldwise.storage.files import Draft
from foldwise.storage.models import insert_model
from foldwise.storage.schema import UNFINISHED, datasets, jobs

Status = Literal["queued", "running", "succeeded", "failed", "cancelled"]


class Failure(TypedDict):
    code: Annotated[str, Field(description="Stable, for programs.")]
    detail: Annotated[str, Field(description="The cause, and the fix.")]


@dataclass(frozen=True, kw_only=True)
class Job:
    spec: dict[str, Any]
    dataset: str
    test_dataset: str | None = None
    id: str = field(default_factory=lambda: new_id("job"))
    status: Status = "queued"
    spec_format: int = 1
    pieces: int = 0
    finished_pieces: list[int] = field(default_factory=list)  # In the order they finished.
    done: int = 0
    total: int = 1
    note: str | None = None
    seconds: float = 0  # Spent training, over all workers.
    model: str | None = None
    error: Failure | None = None
    warnings: list[Notice] = field(default_factory=list)
    idempotency_key: str | None = None
    fingerprint: str | None = None  # Of the request that brought the idempotency key.
    created_at: float = field(default_factory=time.time)
    started_at: float | None = None
    ended_at: float | None = None

    @property
    def ended(self) -> bool:
        return self.status not in ("queued", "running")


_UPDATE = jobs.update().where(jobs.c.id == sa.bindparam("job"), UNFINISHED).returning(jobs)
_START = _UPDATE.values(
    status="running",
    started_at=sa.func.coalesce(jobs.c.started_at, sa.bindparam("now")),
    # A job that begins again after a crash gets its whole time again. Finished pieces are kept.
    seconds=sa.case((jobs.c.pieces == 0, 0.0), else_=jobs.c.seconds),
)
_ADD_TIME = _UPDATE.values(seconds=jobs.c.seconds + sa.bindparam("worked"))
_SUCCEED = _UPDATE.values(status="succeeded", done=jobs.c.total, note=None)
_COUNT_QUEUED = sa.select(sa.func.count()).where(jobs.c.status == "queued")
_BY_ID = jobs.select().where(jobs.c.id == sa.bindparam("job"))
# All that a client can see change before a job ends.
_STATE = ("id", "status", "done", "total", "note")
_STATES = sa.select(*jobs.c[_STATE]).where(jobs.c.id.in_(sa.bindparam("ids", expanding=True)))
_state = attrgetter(*_STATE)


class Jobs:
    def __init__(self, database: Database, blobs: Blobs) -> None:
        self._database = database
        self._blobs = blobs

    def add(
        self,
        job: Job,
        own_dataset: Dataset | None,
        enqueue: Callable[[Connection], None],
        max_queued: int,
    ) -> Job:
        """Commit a job with its table and its place in the queue, or return its earlier twin."""
        with self._database.exclusive() as connection:
            if twin := _with_key(connection, job.idempotency_key, job.fingerprint):
                return twin
            _require_room(connection, max_queued)
            if own_dataset is not None:
                insert_dataset(connection, own_dataset, job.id)
            for dataset in filter(None, (job.dataset, job.test_dataset)):
                require_dataset(connection, dataset)
            connection.execute(jobs.insert(), vars(job))
            enqueue(connection)
        return job

    def get(self, job: str) -> Job:
        with self._database.transaction() as connection:
            return _get(connection, job)

    def changes(self, known: Sequence[Job]) -> dict[str, Job | None]:
        """Return the jobs that have moved on, with None for any that was deleted."""
        changed: dict[str, Job | None] = {}
        with self._database.transaction() as connection:
            for batch in in_batches(known):
                rows = connection.execute(_STATES, {"ids": [job.id for job in batch]})
                states = {row.id: tuple(row) for row in rows}
                for job in batch:
                    if states.get(job.id) != _state(job):
                        row = connection.execute(_BY_ID, {"job": job.id}).mappings().first()
                        changed[job.id] = None if row is None else Job(**row)
        return changed

    def with_key(self, idempotency_key: str, fingerprint: str) -> Job | None:
        with self._database.transaction() as connection:
            return _with_key(connection, idempotency_key, fingerprint)

    def newest(
        self, limit: int, before: str | None = None, status: Status | None = None
    ) -> list[Job]:
        query = jobs.select() if status is None else jobs.select().where(jobs.c.status == status)
        return [Job(**row) for row in self._database.newest(query, limit, before)]

    def counts(self) -> dict[Status, int]:
        query = sa.select(jobs.c.status, sa.func.count().label("jobs")).group_by(jobs.c.status)
        return {row["status"]: row["jobs"] for row in self._database.rows(query)}

    def remove(self, job: str) -> None:
        """Remove an ended job and the table that came with it. Its model stays."""
        with self._database.exclusive() as connection:
            if not _get(connection, job).ended:
                raise Conflict("job_not_ended", f"Job {job} has not ended. Cancel it first.")
            if dataset := connection.scalar(sa.select(datasets.c.id).where(datasets.c.job == job)):
                delete_dataset(connection, dataset)
            connection.execute(jobs.delete().where(jobs.c.id == job))
        if dataset:
            self._blobs.remove(files.dataset_key(dataset))

    def cancel(self, job: str) -> Job:
        found = self.get(job)
        cancelled = self._end(found.id, status="cancelled") or self.get(job)
        if cancelled.status != "cancelled":
            raise Conflict("job_ended", f"Job {job} has already {cancelled.status}.")
        return cancelled

    # What workers record. Each returns None if the job has ended or is gone.

    def start(self, job: str) -> Job | None:
        return self._change(_START, job=job, now=time.time())

    def advance(self, job: str, worked: float, **progress: object) -> Job | None:
        return self._change(_ADD_TIME, job=job, worked=worked, **progress)

    def finish_piece(self, job: str, index: int) -> Job | None:
        with self._database.transaction() as connection:
            locked = _changed(connection, _UPDATE, job=job, note=None)
            if locked is None or index in locked.finished_pieces:
                return locked
            finished = [*locked.finished_pieces, index]
            return _changed(
                connection, _UPDATE, job=job, finished_pieces=finished, done=len(finished)
            )

    def fail(self, job: str, error: FoldwiseError) -> Job | None:
        return self._end(job, status="failed", error=Failure(code=error.code, detail=error.detail))

    def publish(self, job: str, draft: Draft) -> Job | None:
        """End a job and make its model visible, in one transaction."""
        with self._database.exclusive(changes_models=True) as connection:
            ended = _changed(connection, _SUCCEED, job=job, model=draft.id, ended_at=time.time())
            if ended is not None:
                insert_model(connection, draft, job, ended.spec.get("name"))
        return ended

    def _end(self, job: str, **outcome: object) -> Job | None:
        return self._change(_UPDATE, job=job, ended_at=time.time(), note=None, **outcome)

    def _change(self, update: sa.Executable, **values: object) -> Job | None:
        with self._database.transaction() as connection:
            return _changed(connection, update, **values)


def _get(connection: Connection, job: str) -> Job:
    return Job(**row_by_id(connection, jobs.select(), job, "job"))


def _changed(connection: Connection, update: sa.Executable, **values: object) -> Job | None:
    row = connection.execute(update, values).mappings().first()
    return None if row is None else Job(**row)


def _with_key(connection: Connection, key: str | None, fingerprint: str | None) -> Job | None:
    if key is None:
        return None
    row = connection.execute(jobs.select().where(jobs.c.idempotency_key == key)).mappings().first()
    if row is not None and row["fingerprint"] != fingerprint:
        raise Conflict(
            "idempotency_key_reused",
            f"This Idempotency-Key made job {row['id']} from a different request. Use a new key.",
        )
    return None if row is None else Job(**row)


def _require_room(connection: Connection, max_queued: int) -> None:
    if connection.execute(_COUNT_QUEUED).scalar_one() >= max_queued:
        raise Overloaded(
            "queue_full",
            f"{max_queued:,} jobs are waiting, the limit set by FOLDWISE_MAX_QUEUED_JOBS. "
            "Try again later, or cancel some.",
        )
