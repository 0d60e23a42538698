"""Accepting a job: refuse now whatever can be known now, commit, then wake a worker."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import pyarrow as pa

from foldwise import plan
from foldwise.errors import InvalidInput, NotFound
from foldwise.jobs import bells, queue
from foldwise.jobs.limits import job_budget, table_limits
from foldwise.settings import Settings
from foldwise.storage import files
from foldwise.storage.datasets import Dataset
from foldwise.storage.jobs import Job
from foldwise.storage.store import Store
from foldwise.tables import ReadOptions
from foldwise.tuning.spec import JobSpec


@dataclass(frozen=True)
class Submission:
    spec: JobSpec
    data: Any  # The job's own table, in any form that `store_table` reads, or None.
    options: ReadOptions
    idempotency_key: str | None = None
    fingerprint: str | None = None


class Submitter:
    def __init__(self, settings: Settings, store: Store) -> None:
        self._settings = settings
        self._store = store
        self._client = queue.connect(store.database)

    def submit(self, submission: Submission) -> Job:
        named, data = submission.spec.dataset, submission.data
        if named is not None and data is None:
            return self._accept(submission, self._open(named, "dataset"), named)
        if named is not None or data is None:
            raise InvalidInput(
                "invalid_spec",
                'Give the table in exactly one way: "dataset" (the id of a stored table), '
                '"data" (a JSON table), or a multipart "file".',
            )
        blobs, limits = self._store.blobs, table_limits(self._settings)
        with self._store.datasets.draft(data, submission.options, limits) as own:
            job = self._accept(submission, files.open_dataset(blobs, own.id), own.id, own)
        if job.dataset != own.id:  # A twin of this request got there first.
            blobs.remove(files.dataset_key(own.id))
        return job

    def _accept(
        self, submission: Submission, table: pa.Table, dataset: str, own: Dataset | None = None
    ) -> Job:
        job, lane = self._check(submission.spec, table, dataset)
        job = replace(
            job,
            warnings=own.description["warnings"] if own else [],
            idempotency_key=submission.idempotency_key,
            fingerprint=submission.fingerprint,
        )
        enqueue = partial(queue.enqueue, self._client, job=job, lane=lane)
        stored = self._store.jobs.add(job, own, enqueue, self._settings.max_queued_jobs)
        if stored is job:
            bells.ring(self._settings.data_dir, "worker", f"{lane}:{job.id}")
        return stored

    def _check(self, spec: JobSpec, table: pa.Table, dataset: str) -> tuple[Job, queue.Lane]:
        test_dataset = spec.test.dataset if spec.test else None
        test_table = None if test_dataset is None else self._open(test_dataset, "test.dataset")
        checked = plan.check(spec, table, test_table, job_budget(self._settings))
        job = Job(
            spec=checked.spec.model_dump(mode="json"),
            dataset=dataset,
            test_dataset=test_dataset,
            pieces=checked.pieces,
            total=checked.pieces + 1,
        )
        quick = checked.seconds < queue.SHORT_SECONDS and not checked.pieces
        small = checked.memory < queue.SHORT_MEMORY_SHARE * self._settings.worker_memory
        return job, "short" if quick and small else "long"

    def _open(self, dataset: str, field: str) -> pa.Table:
        try:
            return self._store.datasets.open(dataset)
        except NotFound as error:
            raise InvalidInput(error.code, f"{field}: {error.detail}") from error
