"""Stored tables: a blob first, then the row that makes it visible."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import cast

import sqlalchemy as sa

from foldwise.errors import Conflict, FoldwiseError, Unavailable
from foldwise.storage import files
from foldwise.storage.blobs import Blobs
from foldwise.storage.database import Connection, Database, Row, new_id, row_by_id
from foldwise.storage.dataset_file import DatasetFile, NewTable
from foldwise.storage.schema import UNFINISHED, datasets, jobs
from foldwise.tables import Description

_CHECKSUM = sa.select(*datasets.c["id", "checksum"])


@dataclass(frozen=True)
class Dataset:
    id: str
    description: Description
    created_at: float
    checksum: str | None


class Datasets:
    def __init__(self, database: Database, blobs: Blobs) -> None:
        self._database = database
        self._blobs = blobs

    def add(self, table: NewTable) -> Dataset:
        with self.draft(table) as dataset, self._database.transaction() as connection:
            insert_dataset(connection, dataset)
        return dataset

    @contextmanager
    def draft(self, table: NewTable) -> Iterator[Dataset]:
        """Keep a table's blob for the block to record. It is removed if the block refuses it."""
        key = files.dataset_key(dataset := new_id("ds"))
        self._blobs.keep(table.file.path, key)
        try:
            yield Dataset(dataset, table.description, time.time(), table.file.checksum)
        except FoldwiseError as error:
            if not isinstance(error, Unavailable):  # A commit may outlive its connection.
                self._blobs.remove(key)
            raise

    def get(self, dataset: str) -> Dataset:
        query = sa.select(*datasets.c["id", "description", "created_at", "checksum"])
        with self._database.transaction() as connection:
            return Dataset(**row_by_id(connection, query, dataset, "dataset"))

    def file(self, dataset: str) -> DatasetFile:
        return files.dataset_file(self._blobs, dataset, self.checksum(dataset))

    def checksum(self, dataset: str) -> str | None:
        with self._database.transaction() as connection:
            row = row_by_id(connection, _CHECKSUM, dataset, "dataset")
        return cast(str | None, row["checksum"])

    def newest(self, limit: int, before: str | None = None) -> Sequence[Row]:
        """List uploaded tables, leaving out those that came with a job."""
        query = sa.select(*datasets.c["id", "rows", "column_count", "created_at"])
        return self._database.newest(query.where(datasets.c.job.is_(None)), limit, before)

    def remove(self, dataset: str) -> None:
        with self._database.exclusive() as connection:
            require_dataset(connection, dataset)
            delete_dataset(connection, dataset)
        self._blobs.remove(files.dataset_key(dataset))


def require_dataset(connection: Connection, dataset: str) -> None:
    row_by_id(connection, sa.select(datasets.c.id), dataset, "dataset")


def insert_dataset(connection: Connection, dataset: Dataset, job: str | None = None) -> None:
    description = dataset.description
    size = {"rows": description["rows"], "column_count": len(description["columns"])}
    connection.execute(datasets.insert(), {**vars(dataset), **size, "job": job})


def delete_dataset(connection: Connection, dataset: str) -> None:
    reads_it = (jobs.c.dataset == dataset) | (jobs.c.test_dataset == dataset)
    if job := connection.scalar(sa.select(jobs.c.id).where(UNFINISHED, reads_it).limit(1)):
        raise Conflict(
            "dataset_in_use",
            f"Job {job} still needs dataset {dataset}. Wait for it to end, or cancel it.",
        )
    connection.execute(datasets.delete().where(datasets.c.id == dataset))
