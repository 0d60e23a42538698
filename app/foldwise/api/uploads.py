"""Receiving a request's body, under its limit: a small one in memory, a large one on disk."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, ExitStack, asynccontextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

from fastapi import Depends, Query, Request
from starlette.requests import ClientDisconnect

from foldwise.api.forms import Form
from foldwise.api.service import Service
from foldwise.errors import InvalidInput, TooLarge
from foldwise.jobs.readers import SMALL_BYTES
from foldwise.settings import Settings
from foldwise.storage.blobs import disk_space
from foldwise.tables import Limits, ReadOptions, parse_missing, parse_types

Content = bytes | Path
Limit = Literal["max_upload_bytes", "max_json_bytes"]

# Large enough that handing a batch to a thread costs little beside writing it.
_BATCH_BYTES = 4 * 2**20
# The server may buffer this much for any connection. A larger body waits for one of its route's
# places, each of which holds two batches at most.
_FREE_BYTES = 2**18
_places: defaultdict[str, asyncio.Semaphore] = defaultdict(lambda: asyncio.Semaphore(16))


async def read_options(
    types: Annotated[str, Query(description="Column types, as `zip:category,x:number`.")] = "",
    encoding: Annotated[str | None, Query(description="Such as `cp1250`.")] = None,
    header: Annotated[bool | None, Query(description="Whether a row names the columns.")] = None,
    day_first: Annotated[bool | None, Query(description="Whether 3/4 is 3 April.")] = None,
    decimal: Annotated[Literal["point", "comma"] | None, Query(description="Decimal mark.")] = None,
    sheet: Annotated[str | None, Query(description="The workbook's sheet to read.")] = None,
    missing: Annotated[
        str, Query(description="Values that are gaps, as `-999,unknown`; `none` guesses none.")
    ] = "",
) -> ReadOptions:
    gaps = parse_missing(missing)
    return ReadOptions(parse_types(types), encoding, header, day_first, decimal, sheet, gaps)


Options = Annotated[ReadOptions, Depends(read_options)]


def is_form(request: Request) -> bool:
    return request.headers.get("content-type", "").lower().startswith("multipart/form-data")


def received_json(request: Request, service: Service) -> AbstractAsyncContextManager[Content]:
    """The body whatever its content type, since `curl -d` calls JSON a form."""
    return _received_body(request, service, "max_json_bytes")


def received_file(request: Request, service: Service) -> AbstractAsyncContextManager[Content]:
    """The raw body, or a form's `file`. A path lasts as long as the block."""
    if is_form(request):
        return _form_file(request, service)
    return _received_body(request, service, "max_upload_bytes")


@asynccontextmanager
async def received_form(
    request: Request, service: Service, *names: str
) -> AsyncIterator[dict[str, Path]]:
    """The parts of a multipart body, each of which may have been sent as a file or a field."""
    body = _Body(request, service.settings, "max_upload_bytes")
    await body.gather(_FREE_BYTES)
    async with nullcontext() if body.ended else _place(request), _scratch(service) as folder:
        with Form(request.headers["content-type"], names, folder) as form:
            await body.pour(form.write)
        yield form.parts


def required_part(parts: dict[str, Path], name: str) -> Path:
    if name not in parts:
        raise InvalidInput("invalid_form", f'The form has no complete part named "{name}".')
    return parts[name]


def whole_json(content: Content, limits: Limits) -> bytes:
    if isinstance(content, bytes):
        return content
    limits.check("json_bytes", content.stat().st_size)
    return content.read_bytes()


@asynccontextmanager
async def _form_file(request: Request, service: Service) -> AsyncIterator[Content]:
    async with received_form(request, service, "file") as parts:
        yield required_part(parts, "file")


@asynccontextmanager
async def _received_body(
    request: Request, service: Service, limit: Limit
) -> AsyncIterator[Content]:
    body = _Body(request, service.settings, limit)
    await body.gather(_FREE_BYTES)
    if body.ended:
        yield b"".join(body.take())
        return
    async with _place(request):
        await body.gather(SMALL_BYTES)
        if body.ended:
            yield b"".join(body.take())
            return
        async with _scratch(service) as folder:
            await body.pour(partial(_append, folder / "upload"))
            yield folder / "upload"


def _place(request: Request) -> asyncio.Semaphore:
    return _places[request.scope["route"].path]


@asynccontextmanager
async def _scratch(service: Service) -> AsyncIterator[Path]:
    """Even making a folder can wait on a busy disk, so threads do it."""
    stack = ExitStack()
    try:
        with disk_space():
            yield await asyncio.to_thread(stack.enter_context, service.store.blobs.scratch())
    finally:  # Removing a large file takes a while, which the answer need not wait for.
        asyncio.get_running_loop().run_in_executor(None, stack.close)


def _append(path: Path, chunks: list[bytes]) -> None:
    with path.open("ab") as file:
        file.writelines(chunks)


class _Body:
    """A body as it arrives. What has not been asked for waits in the network's buffers."""

    def __init__(self, request: Request, settings: Settings, limit: Limit) -> None:
        _check_size(int(request.headers.get("content-length", 0)), settings, limit)
        self._receive, self._settings, self._limit = request.receive, settings, limit
        self._chunks: list[bytes] = []
        self._received = self._taken = 0
        self.ended = False

    async def gather(self, size: int) -> None:
        """Wait until this much is held, or the body has ended."""
        while not self.ended and self._received - self._taken < size:
            if (message := await self._receive())["type"] != "http.request":
                raise ClientDisconnect
            self._chunks.append(message["body"])
            self._received += len(message["body"])
            self.ended = not message["more_body"]
            _check_size(self._received, self._settings, self._limit)

    def take(self) -> list[bytes]:
        chunks, self._chunks, self._taken = self._chunks, [], self._received
        return chunks

    async def pour(self, write: Callable[[list[bytes]], object]) -> None:
        """Write each batch on a thread while the next one arrives."""
        while self._chunks:
            writing = asyncio.get_running_loop().run_in_executor(None, write, self.take())
            try:
                await self.gather(_BATCH_BYTES)
            finally:
                await writing


def _check_size(size: int, settings: Settings, limit: Limit) -> None:
    if size > (allowed := getattr(settings, limit)):
        raise TooLarge(
            "body_too_large",
            f"The body is past the limit of {allowed:,} bytes set by FOLDWISE_{limit.upper()}. "
            "Send less (a file may be gzipped, or Parquet), or raise the limit.",
        )
