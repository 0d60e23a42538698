"""Receiving a request's body, under its limit: a small one in memory, a large one on disk."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import ExitStack, asynccontextmanager
from pathlib import Path
from typing import Annotated, Literal

from fastapi import Depends, Query, Request

from foldwise.api.forms import Form
from foldwise.api.service import Service
from foldwise.errors import InvalidInput, TooLarge
from foldwise.settings import Settings
from foldwise.tables import ReadOptions, parse_types

Content = bytes | Path
Limit = Literal["max_upload_bytes", "max_json_bytes"]

# Large enough that handing a batch to a thread costs little beside writing it.
_BATCH_BYTES = 4 * 2**20


async def read_options(
    types: Annotated[str, Query(description="Column types, as `zip:category,x:number`.")] = "",
    encoding: Annotated[str | None, Query(description="Such as `cp1250`.")] = None,
    header: Annotated[bool | None, Query(description="Whether a row names the columns.")] = None,
    day_first: Annotated[bool | None, Query(description="Whether 3/4 is 3 April.")] = None,
    decimal: Annotated[Literal["point", "comma"] | None, Query(description="Decimal mark.")] = None,
    sheet: Annotated[str | None, Query(description="The workbook's sheet to read.")] = None,
) -> ReadOptions:
    return ReadOptions(parse_types(types), encoding, header, day_first, decimal, sheet)


Options = Annotated[ReadOptions, Depends(read_options)]


def is_form(request: Request) -> bool:
    return request.headers.get("content-type", "").lower().startswith("multipart/form-data")


async def read_json_body(request: Request, settings: Settings) -> bytes:
    """Return the body whatever its content type, since `curl -d` calls JSON a form."""
    batches = _batches(request, settings, "max_json_bytes")
    return b"".join([chunk async for batch in batches for chunk in batch])


@asynccontextmanager
async def received_file(request: Request, service: Service) -> AsyncIterator[Content]:
    """The raw body, or a form's `file`. A path lasts as long as the block."""
    if is_form(request):
        async with received_form(request, service, "file") as parts:
            yield required_part(parts, "file")
        return
    batches = _batches(request, service.settings, "max_upload_bytes")
    first = await anext(batches)
    if sum(map(len, first)) < _BATCH_BYTES:
        await anext(batches, None)  # Left unfinished, it would cost the loop a task to close.
        yield b"".join(first)
        return
    async with _scratch(service) as folder:
        with (folder / "upload").open("wb") as file:
            await asyncio.to_thread(file.writelines, first)
            await _pour(batches, file.writelines)
        yield folder / "upload"


@asynccontextmanager
async def received_form(
    request: Request, service: Service, *names: str
) -> AsyncIterator[dict[str, Path]]:
    """The parts of a multipart body, each of which may have been sent as a file or a field."""
    async with _scratch(service) as folder:
        with Form(request.headers["content-type"], names, folder) as form:
            await _pour(_batches(request, service.settings, "max_upload_bytes"), form.write)
        yield form.parts


def required_part(parts: dict[str, Path], name: str) -> Path:
    if name not in parts:
        raise InvalidInput("invalid_form", f'The form has no complete part named "{name}".')
    return parts[name]


@asynccontextmanager
async def _scratch(service: Service) -> AsyncIterator[Path]:
    with ExitStack() as stack:
        yield stack.enter_context(service.store.blobs.scratch())
        # Removing a large file takes a while, which the answer need not wait for.
        asyncio.get_running_loop().run_in_executor(None, stack.pop_all().close)


async def _batches(
    request: Request, settings: Settings, limit: Limit
) -> AsyncIterator[list[bytes]]:
    """Yield the body in batches, of which only the last is short."""
    _check_size(int(request.headers.get("content-length", 0)), settings, limit)
    batch: list[bytes] = []
    received = yielded = 0
    async for chunk in request.stream():
        batch.append(chunk)
        _check_size(received := received + len(chunk), settings, limit)
        if received - yielded >= _BATCH_BYTES:
            yield batch
            batch, yielded = [], received
    yield batch


async def _pour(
    batches: AsyncIterator[list[bytes]], write: Callable[[list[bytes]], object]
) -> None:
    """Write each batch on a thread while the next one arrives."""
    writing: asyncio.Future[object] = asyncio.ensure_future(asyncio.sleep(0))
    try:
        async for batch in batches:
            await writing
            writing = asyncio.get_running_loop().run_in_executor(None, write, batch)
    finally:
        await writing


def _check_size(size: int, settings: Settings, limit: Limit) -> None:
    if size > (allowed := getattr(settings, limit)):
        raise TooLarge(
            "body_too_large",
            f"The body is past the limit of {allowed:,} bytes set by FOLDWISE_{limit.upper()}. "
            "Send less (a file may be gzipped, or Parquet), or raise the limit.",
        )
