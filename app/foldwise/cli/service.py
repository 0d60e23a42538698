"""The commands that run the service."""

import logging
import os
import signal
import sys
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from foldwise.settings import Settings

logger = logging.getLogger(__name__)

# uvicorn replaces an API process that is silent this long. Its own 5 s kills a busy machine's.
_SILENT_SECONDS = 30

Host = Annotated[str | None, typer.Option(show_default="127.0.0.1", help="Others need a key.")]
Port = Annotated[int | None, typer.Option(show_default="8000")]
DataDir = Annotated[Path | None, typer.Option(show_default="foldwise-data")]
Processes = Annotated[int | None, typer.Option(show_default="1", help="API processes.")]
NoWorker = Annotated[bool, typer.Option("--no-worker", help="Leave training to other processes.")]


def serve(
    host: Host = None,
    port: Port = None,
    data_dir: DataDir = None,
    processes: Processes = None,
    no_worker: NoWorker = False,
) -> None:
    """Run the API, with a worker beside it."""
    import uvicorn

    from foldwise.jobs import queue
    from foldwise.jobs.supervisor import local_worker
    from foldwise.storage.store import Store

    settings = _start(host=host, port=port, data_dir=data_dir, processes=processes)
    settings.check_access()
    # Whatever is wrong with the stored data is said once, and plainly.
    with closing(Store(settings)) as store:
        queue.connect(store.database)
    _announce(settings)
    # uvicorn raises the signal again once it has stopped, and the worker is yet to be stopped.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    with _shared_metrics(settings), nullcontext() if no_worker else local_worker(settings):
        uvicorn.run(
            "foldwise.api.app:create_app",
            factory=True,
            host=settings.host,
            port=settings.port,
            workers=settings.processes,
            lifespan="on",
            http="foldwise.api.connections:Connection",
            ws="none",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            timeout_worker_healthcheck=_SILENT_SECONDS,
            timeout_graceful_shutdown=round(settings.stop_seconds),
        )


def worker(data_dir: DataDir = None) -> None:
    """Run a worker alone, which trains the jobs that any API process accepts."""
    from foldwise.jobs.worker import run_worker

    run_worker(_start(data_dir=data_dir))


def _start(**options: object) -> Settings:
    """Read the settings. Options go through the environment, which every process inherits."""
    from foldwise.jobs.processes import prepare_process
    from foldwise.settings import read_settings

    given = {name: value for name, value in options.items() if value is not None}
    os.environ.update({f"FOLDWISE_{name.upper()}": str(value) for name, value in given.items()})
    prepare_process()
    return read_settings()


@contextmanager
def _shared_metrics(settings: Settings) -> Iterator[None]:
    """Name the folder in which several API processes keep counts, before any has started."""
    os.environ.pop("PROMETHEUS_MULTIPROC_DIR", None)
    if settings.processes == 1:
        yield
        return
    with tempfile.TemporaryDirectory(prefix="foldwise-metrics-") as folder:
        os.environ["PROMETHEUS_MULTIPROC_DIR"] = folder
        yield


def _announce(settings: Settings) -> None:
    host = f"[{settings.host}]" if ":" in settings.host else settings.host
    logger.info("Starting at http://%s:%d (try /docs).", host, settings.port)
    logger.info("The data folder is %s.", settings.data_dir.absolute())
    if settings.api_key_file is not None and not os.environ.get("FOLDWISE_API_KEY"):
        logger.info(
            "Read the API key with `cat %s` (in Docker, after `docker compose exec SERVICE`).",
            settings.api_key_file,
        )
