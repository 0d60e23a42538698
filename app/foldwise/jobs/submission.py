"""Accepting a job: refuse now whatever can be known now, commit, then wake a worker."""

from dataclasses import dataclass
from functools import partial

from foldwise import plan
from foldwise.core.context import Budget
from foldwise.errors import InvalidInput, NotFound
from foldwise.jobs import bells, queue
from foldwise.jobs.limits import job_budget
from foldwise.jobs.readers import Readers
from foldwise.settings import Settings
from foldwise.storage import files
from foldwise.storage.dataset_file import DatasetFile, NewTable
from foldwise.storage.datasets import Dataset
from foldwise.storage.jobs import Job
from foldwise.storage.store import Store
from foldwise.tables import ReadOptions
from foldwise.tuning.spec import JobSpec


@dataclass(frozen=True)
class Submission:
    spec: JobSpec
    table: NewTable | None  # The job's own, unless the spec names a dataset.
    idempotency_key: str | None = None
    fingerprint: str | None = None


class Submitter:
    def __init__(self, settings: Settings, store: Store, readers: Readers) -> None:
        self._settings = settings
        self._store = store
        self._readers = readers
        self._client = queue.connect(store.database)

    def submit(self, submission: Submission) -> Job:
        spec, table = submission.spec, submission.table
        if table is None:
            assert spec.dataset is not None
            checked = self._check(spec, self._file(spec.dataset, "dataset"))
            return self._accept(submission, checked, spec.dataset)
        checked = self._check(spec, table.file)
        with self._store.datasets.draft(table) as own:
            job = self._accept(submission, checked, own.id, own)
        if job.dataset != own.id:  # A twin of this request got there first.
            self._store.blobs.remove(files.dataset_key(own.id))
        return job

    def _accept(
        self, submission: Submission, checked: plan.Plan, dataset: str, own: Dataset | None = None
    ) -> Job:
        job = Job(
            spec=checked.spec.model_dump(mode="json"),
            dataset=dataset,
            test_dataset=_test_dataset(submission.spec),
            pieces=checked.pieces,
            total=checked.pieces + 1,
            warnings=own.description["warnings"] if own else [],
            idempotency_key=submission.idempotency_key,
            fingerprint=submission.fingerprint,
        )
        lane = self._lane(checked)
        enqueue = partial(queue.enqueue, self._client, job=job, lane=lane)
        stored = self._store.jobs.add(job, own, enqueue, self._settings.max_queued_jobs)
        if stored is job:
            bells.ring(self._settings.data_dir, "worker", f"{lane}:{job.id}")
        return stored

    def _check(self, spec: JobSpec, file: DatasetFile) -> plan.Plan:
        test_dataset, budget = _test_dataset(spec), job_budget(self._settings)
        test_file = None if test_dataset is None else self._file(test_dataset, "test.dataset")
        return self._readers.call("storing", _plan, (file, test_file), ReadOptions(), spec, budget)

    def _lane(self, checked: plan.Plan) -> queue.Lane:
        quick = checked.seconds < queue.SHORT_SECONDS and not checked.pieces
        small = checked.memory < queue.SHORT_MEMORY_SHARE * self._settings.worker_memory
        return "short" if quick and small else "long"

    def _file(self, dataset: str, field: str) -> DatasetFile:
        try:
            return self._store.datasets.file(dataset)
        except NotFound as error:
            raise InvalidInput(error.code, f"{field}: {error.detail}") from error


def _test_dataset(spec: JobSpec) -> str | None:
    return spec.test.dataset if spec.test else None


def _plan(
    tables: tuple[DatasetFile, DatasetFile | None], _: object, spec: JobSpec, budget: Budget
) -> plan.Plan:
    file, test_file = tables
    return plan.check(spec, file.open(), None if test_file is None else test_file.open(), budget)
