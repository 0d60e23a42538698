"""The rows that a model is asked about: the request's body, or a stored dataset."""

from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from typing import Annotated

from fastapi import Query, Request
from fastapi.concurrency import run_in_threadpool

from foldwise.api.service import Service
from foldwise.api.uploads import Content, received_file
from foldwise.errors import InvalidInput
from foldwise.storage.dataset_file import DatasetFile
from foldwise.tables import ReadOptions

DatasetInQuery = Annotated[
    str | None, Query(description="A stored table's id, to read instead of the body.")
]

# Some clients cannot post nothing, and send `{}` or `null`.
_EMPTY_BYTES = 4


def new_rows(
    request: Request, service: Service, options: ReadOptions, dataset: str | None
) -> AbstractAsyncContextManager[Content | DatasetFile]:
    if dataset is None:
        return received_file(request, service)
    if int(request.headers.get("content-length", 0)) > _EMPTY_BYTES:
        detail = "The request has both dataset and a body. Send the rows in one way."
        raise InvalidInput("invalid_request", detail)
    if options != ReadOptions():
        detail = "A stored dataset has been read already. Give reading options when uploading it."
        raise InvalidInput("invalid_request", detail)
    return _stored(service, dataset)


@asynccontextmanager
async def _stored(service: Service, dataset: str) -> AsyncIterator[DatasetFile]:
    yield await run_in_threadpool(service.store.datasets.file, dataset)
