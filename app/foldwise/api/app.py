"""The application: its routes, its guard and its life."""

import asyncio
import logging
import signal
import sys
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from importlib.metadata import version
from types import FrameType

from fastapi import FastAPI
from fastapi_offline import FastAPIOffline
from starlette.routing import Route

from foldwise.api import metrics
from foldwise.api.middleware.freshness import AnnounceChanges, listen_for_changes
from foldwise.api.middleware.guard import Guard
from foldwise.api.middleware.observer import Observer
from foldwise.api.middleware.root_path import RootPath
from foldwise.api.middleware.shortcut import Shortcut
from foldwise.api.openapi.document import DESCRIPTION, complete_document
from foldwise.api.parameters import KNOWN_PARAMETERS_ONLY
from foldwise.api.problems import answer_errors
from foldwise.api.routes import (
    aliases,
    datasets,
    effects,
    evaluations,
    exports,
    health,
    inference,
    jobs,
    models,
    pages,
    predictions,
)
from foldwise.api.service import Service
from foldwise.jobs.limits import table_limits
from foldwise.jobs.processes import finish_starting, prepare_process, repeat
from foldwise.jobs.readers import Readers
from foldwise.jobs.submission import Submitter
from foldwise.jobs.watcher import Watcher
from foldwise.serving.cache import ModelCache
from foldwise.settings import read_settings
from foldwise.storage.blobs import ABANDONED_SECONDS
from foldwise.storage.store import Store

logger = logging.getLogger(__name__)

ROUTERS = (
    jobs.router,
    datasets.router,
    aliases.router,  # In /docs, an alias is deleted before its model.
    models.router,
    effects.router,
    exports.router,
    predictions.router,
    evaluations.router,
    inference.router,
    metrics.router,
    health.router,
    pages.router,
)
_PATHS = ["/docs", *(r.path for router in ROUTERS for r in router.routes if isinstance(r, Route))]
# Browsers, probes, scrapers and other servers' clients add parameters of their own.
_IGNORE_UNKNOWN_PARAMETERS = (inference.router, metrics.router, health.router, pages.router)

# How long the event loop waits for the interpreter's lock while a thread has it. Python's 5 ms,
# several times in a request, would be fifty times a prediction's own work.
_SWITCH_SECONDS = 0.0002


def create_app() -> FastAPI:
    """Build the application of one API process, from the environment's settings."""
    prepare_process()
    app = FastAPIOffline(
        title="Foldwise",
        version=version("foldwise"),
        description=DESCRIPTION,
        redoc_url=None,
        redirect_slashes=False,  # Its redirects name this process's own scheme and host.
        lifespan=_lifespan,
        generate_unique_id_function=lambda route: route.name,
        swagger_ui_parameters={"validatorUrl": None},  # Or the page would call swagger.io.
        telemetry={"tracing": False, "metrics": False, "logs": False},
    )
    app.state.settings = read_settings()
    for router in ROUTERS:
        checks = [] if router in _IGNORE_UNKNOWN_PARAMETERS else [KNOWN_PARAMETERS_ONLY]
        app.include_router(router, dependencies=checks)
    # A request meets these from the last to the first.
    app.add_middleware(AnnounceChanges)
    app.add_middleware(Shortcut, handlers=app.exception_handlers)
    app.add_middleware(Guard, settings=app.state.settings)
    app.add_middleware(Observer)
    if root := app.state.settings.root_path:
        app.add_middleware(RootPath, root=root, routes=_PATHS)
    answer_errors(app)
    complete_document(app, inference.SCHEMAS)
    return app


@asynccontextmanager
async def _lifespan(app: FastAPI) -> AsyncIterator[dict[str, Service]]:
    settings = app.state.settings
    store = Store(settings)
    watcher = Watcher(settings.data_dir, store.jobs)
    cache = ModelCache(store.models, settings.model_cache_bytes, metrics.CACHED_BYTES.set)
    readers = Readers(settings, store.blobs)
    submitter = Submitter(settings, store, readers)
    service = Service(settings, table_limits(settings), store, readers, submitter, watcher, cache)
    _before_stopping(listen_for_changes(service).remove)
    _before_stopping(watcher.close)
    repeat(store.blobs.tidy, ABANDONED_SECONDS)
    finish_starting()
    sys.setswitchinterval(_SWITCH_SECONDS)
    chores = [asyncio.create_task(_for_ever(chore)) for chore in (cache.poll, watcher.watch)]
    yield {"service": service}
    for chore in chores:
        chore.cancel()
    store.close()


async def _for_ever(chore: Callable[[], Awaitable[None]]) -> None:
    while True:
        try:
            await chore()
        except Exception:
            logger.exception("A background task failed.")


def _before_stopping(action: Callable[[], None]) -> None:
    """Act on the signal itself: uvicorn ends the lifespan only once every request is answered."""
    handlers = {number: signal.getsignal(number) for number in (signal.SIGTERM, signal.SIGINT)}

    def handle(number: int, frame: FrameType | None) -> None:
        action()
        if callable(handler := handlers[signal.Signals(number)]):
            handler(number, frame)

    for number in handlers:
        signal.signal(number, handle)
