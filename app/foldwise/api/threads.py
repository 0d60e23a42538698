"""Work that leaves the event loop, and ends when its client does.

Routes that use the catalog have FastAPI's threads, and the loop's own are for the local disk and
for writing answers. So a slow database or object store holds up no prediction.
"""

import asyncio
import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from typing import get_args

from fastapi import Request
from fastapi.concurrency import run_in_threadpool

from foldwise.api.service import Service
from foldwise.jobs.readers import Abandoned, Purpose, client_left
from foldwise.storage.database import no_answer
from foldwise.tables import ReadOptions

_PROBE_SECONDS = 3
# Made only as needed. Most of these threads wait: for a reader, or for the object store.
_THREADS = {purpose: ThreadPoolExecutor(128, purpose) for purpose in get_args(Purpose)}


async def read_rows[Result](
    request: Request,
    service: Service,
    work: Callable[..., Result],
    content: object,
    options: ReadOptions,
    *arguments: object,
) -> Result:
    """Return `work(content, reading, *arguments)`, run within the API's memory budget."""
    call = service.readers.call
    return await on_thread(
        request, "predicting", lambda: call("predicting", work, content, options, *arguments)
    )


async def on_thread[Result](
    request: Request, purpose: Purpose, work: Callable[[], Result]
) -> Result:
    """Run work that calls the readers, which stop if the client leaves."""
    left, context = threading.Event(), copy_context()
    context.run(client_left.set, left)
    leaving = asyncio.create_task(_departure(request))
    leaving.add_done_callback(lambda _: left.set())
    try:
        loop = asyncio.get_running_loop()
        return await loop.run_in_executor(_THREADS[purpose], context.run, work)
    finally:
        leaving.cancel()


async def while_client_waits[Result](request: Request, waiting: Awaitable[Result]) -> Result:
    tasks = asyncio.ensure_future(waiting), asyncio.create_task(_departure(request))
    try:
        await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        if not tasks[0].done():
            raise Abandoned
        return tasks[0].result()
    finally:
        for task in tasks:
            task.cancel()


async def promptly[Result](query: Callable[[], Result]) -> Result:
    """Ask the catalog for a probe or a scraper, which will not wait long."""
    try:
        return await asyncio.wait_for(run_in_threadpool(query), _PROBE_SECONDS)
    except TimeoutError:
        raise no_answer(_PROBE_SECONDS) from None


async def streamed(chunks: Iterator[bytes]) -> AsyncIterator[bytes]:
    """Make each chunk of an answer on a thread, once the client has taken the last."""
    while (chunk := await asyncio.to_thread(next, chunks, None)) is not None:
        yield chunk


async def _departure(request: Request) -> None:
    while (await request.receive())["type"] != "http.disconnect":
        pass
