"""Storing, listing and removing tables."""

from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Annotated, TypedDict

from fastapi import APIRouter, Request, Response
from fastapi import Path as InPath
from pydantic import Field

from foldwise.api.answers import Page, Paging, json_answer, moment
from foldwise.api.openapi.bodies import table_body
from foldwise.api.openapi.examples import FLATS
from foldwise.api.paths import location
from foldwise.api.service import Service, Services
from foldwise.api.threads import on_thread
from foldwise.api.uploads import Content, Options, received_file
from foldwise.serving.predictor import Reading
from foldwise.storage import datasets
from foldwise.storage.database import Row
from foldwise.storage.dataset_file import NewTable, write_table
from foldwise.tables import Description, ReadOptions

router = APIRouter(prefix="/datasets", tags=["Datasets"])

DatasetInPath = Annotated[
    str, InPath(description="The `id` from `POST /datasets` or `GET /datasets`.")
]


class Dataset(Description):
    id: Annotated[str, Field(description="For a job's `dataset`.")]
    created_at: Annotated[datetime, Field(description="When it was stored.")]


class DatasetSummary(TypedDict):
    id: Annotated[str, Field(description="For a job's `dataset`.")]
    rows: Annotated[int, Field(description="How many it has.")]
    column_count: Annotated[int, Field(description="How many it has.")]
    created_at: Annotated[datetime, Field(description="When it was stored.")]


@router.post(
    "", status_code=201, response_model=Dataset, openapi_extra=table_body(FLATS, required=True)
)
async def upload_dataset(request: Request, service: Services, options: Options) -> Response:
    """Store a table: a raw body in any format that is read, a multipart `file`, or JSON."""
    async with received_file(request, service) as file:
        dataset = await on_thread(request, "storing", partial(_store, service, file, options))
    return json_answer(_shown(dataset), 201, location(request.scope, f"/datasets/{dataset.id}"))


@router.get("", response_model=Page[DatasetSummary])
def list_datasets(service: Services, paging: Paging) -> Response:
    """The stored tables, newest first."""
    return paging.answer(service.store.datasets.newest, _summary)


@router.get("/{dataset}", response_model=Dataset)
def describe_dataset(service: Services, dataset: DatasetInPath) -> Response:
    """The table's columns, and how they were read."""
    return json_answer(_shown(service.store.datasets.get(dataset)))


@router.delete("/{dataset}", status_code=204)
def delete_dataset(service: Services, dataset: DatasetInPath) -> None:
    """Remove a table, unless an unfinished job needs it. Its models stay."""
    service.store.datasets.remove(dataset)


def _store(service: Service, file: Content, options: ReadOptions) -> datasets.Dataset:
    with service.store.blobs.scratch() as folder:
        table = service.readers.call("storing", _read, file, options, folder)
        return service.store.datasets.add(table)


def _read(file: Content, reading: Reading, folder: Path) -> NewTable:
    return write_table(file, folder, reading.options, reading.limits)


def _shown(dataset: datasets.Dataset) -> Dataset:
    return {"id": dataset.id, **dataset.description, "created_at": moment(dataset.created_at)}


def _summary(row: Row) -> DatasetSummary:
    return DatasetSummary(
        id=row["id"],
        rows=row["rows"],
        column_count=row["column_count"],
        created_at=moment(row["created_at"]),
    )
