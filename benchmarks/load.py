"""One-row predictions while the rest of the service is busy, and while its backends are frozen.

`wrk` makes the predictions, as in serving.py. The API runs with its worker beside it, on PostgreSQL
and SeaweedFS, and all of it shares the machine with the clients.
"""

import resource
import socket
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, nullcontext
from http.client import HTTPConnection
from pathlib import Path

import numpy as np
import pyarrow.csv

from benchmarks.harness import MissingPeer, Result, correlated, service, upload_arrays
from benchmarks.jobs import regression, svm_search
from benchmarks.serving import RIDGE, load, named
from benchmarks.uploads import ROWS_IN_100_MB, mixed_table, write_json
from foldwise.settings import Settings
from foldwise.storage.database import new_id
from foldwise.storage.files import Draft, model_keys
from foldwise.storage.models import insert_model
from foldwise.storage.store import Store
from tests.server import eventually, private_bytes, spawned_by
from tests.service.backends import backends, cluster_settings
from tests.service.support import find_program, listed

BUDGET = 2 * 2**30
UPLOADS, POLLERS, WAITERS = 8, 4, 1000
POLL_SECONDS = 0.1
MODELS = 10_000


def _large_files(folder):
    """100 MB of CSV, and 90 MB of JSON rows."""
    pyarrow.csv.write_csv(mixed_table(ROWS_IN_100_MB), folder / "table.csv")
    write_json(mixed_table(330_000), folder / "table.json")
    return [folder / "table.csv", folder / "table.json"]


def _request(port, method, path, file=None):
    connection = HTTPConnection("127.0.0.1", port)
    try:
        size = file.stat().st_size if file else 0
        connection.request(method, path, headers={"Content-Length": size})
        if file:
            with file.open("rb") as body:
                connection.sock.sendfile(body)
        answer = connection.getresponse()
        answer.read()
        assert answer.status in (200, 201, 503), answer.status
        return answer.status
    finally:
        connection.close()


@contextmanager
def _crowd(server, job, files):
    """Keep uploads, pollers and waiters at the server. Yields the uploads' statuses so far."""
    port, done, statuses = server.settings["port"], threading.Event(), []

    def upload(file):
        while not done.is_set():
            statuses.append(_request(port, "POST", "/datasets", file))

    def poll():
        while not done.wait(POLL_SECONDS):
            _request(port, "GET", "/jobs")

    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    with ExitStack() as stack, ThreadPoolExecutor(UPLOADS + POLLERS) as clients:
        for _ in range(WAITERS):
            waiter = stack.enter_context(socket.create_connection(("127.0.0.1", port)))
            waiter.sendall(f"GET /jobs/{job}?wait=600 HTTP/1.1\r\nHost: localhost\r\n\r\n".encode())
        _request(port, "GET", "/jobs")  # It is answered once the waiters are all in place.
        running = [clients.submit(upload, files[n % len(files)]) for n in range(UPLOADS)]
        running += [clients.submit(poll) for _ in range(POLLERS)]
        try:
            yield statuses
        finally:
            done.set()
    for client in running:
        client.result()


@contextmanager
def _memory_samples(server, worker):
    """The private memory of the API and its readers, together."""
    samples, done = [], threading.Event()

    def watch():
        while not done.wait(0.02):
            readers = [child for child in spawned_by(server.process) if child != worker]
            samples.append(private_bytes([server.process, *readers]))

    with ThreadPoolExecutor(1) as watcher:
        watcher.submit(watch)
        try:
            yield samples
        finally:
            done.set()


def busy():
    if not all(map(find_program, ("postgres", "weed"))):
        raise MissingPeer("it needs PostgreSQL and SeaweedFS, which .ci/run installs")
    x, y = correlated(2000, 20)
    with ExitStack() as stack:
        files = _large_files(Path(stack.enter_context(tempfile.TemporaryDirectory())))
        postgres, objects = stack.enter_context(backends())
        settings = cluster_settings(postgres, objects) | {"api_memory": BUDGET}
        server = stack.enter_context(service(**settings))
        (worker,) = spawned_by(server.process)
        server.train(dataset=upload_arrays(server, x, y), target="y", name="bench", model=RIDGE)
        server.train(**svm_search(server, 200))  # This compiles it.
        url, row = f"{server.url}/predict?model=bench", named(x[0])
        idle, at_rest = load(url, row), private_bytes([server.process])

        job = server.submit(**svm_search(server, 60_000))["id"]
        eventually(lambda: server.job(job)["status"] == "running")
        samples = stack.enter_context(_memory_samples(server, worker))
        crowd = f"beside {UPLOADS} uploads of 100 MB, polling, {WAITERS:,} waiters and a job"
        phases = {
            crowd: nullcontext,
            "the same, database frozen": postgres.frozen,
            "the same, object store frozen": objects.frozen,
        }
        with _crowd(server, job, files) as uploads:
            for phase, fault in phases.items():
                with fault():
                    found = load(url, row)  # It fails if any prediction does.
                note = f"p99 {found.tail} at {found.rate:,.0f} requests/s, none failed; "
                note += f"idle, {idle.tail} at {idle.rate:,.0f}"
                work = f"p99 of a prediction over idle, {phase}"
                yield Result(work, found.p99 / idle.p99, target=10, unit="times", note=note)
            assert server.job(job)["status"] == "running"
            server.http.post(f"/jobs/{job}/cancel")
        note = f"{uploads.count(201)} uploads stored, {uploads.count(503)} told of the outages"
        work, grown = "Growth of the API and its readers under that load", max(samples) - at_rest
        yield Result(work, grown / 1e6, target=BUDGET / 1e6, unit="MB", note=note)


def _copy_model(server, model, names):
    """Store a model again under each name, which is far quicker than training so many."""
    with closing(Store(Settings(data_dir=server.data_dir))) as store:
        stored = store.models.resolve(model)
        with store.database.exclusive(changes_models=True) as connection:
            for name in names:
                draft = Draft(new_id("m"), stored.checksum, stored.summary)
                for source, copy in zip(model_keys(model), model_keys(draft.id), strict=True):
                    (server.data_dir / "blobs" / copy).hardlink_to(store.blobs.path(source))
                insert_model(connection, draft, new_id("job"), name)


def many_models():
    x, y = regression(200, 10)
    with service() as server:
        names = [f"model-{number}" for number in range(MODELS)]
        model = server.train(dataset=upload_arrays(server, x, y), target="y", model=RIDGE)
        _copy_model(server, model, names)

        def seconds(call, *arguments, **options):
            started = time.perf_counter()
            call(*arguments, **options).raise_for_status()
            return time.perf_counter() - started

        def predict(name):
            return seconds(server.http.post, f"/predict?model={name}", json=named(x[0]))

        first = np.median(list(map(predict, names)))
        memory = private_bytes([server.process])
        assert len(listed(server, "/models", limit=1000)) == MODELS + 1
        timings = {
            "a model's first prediction": first,
            "its next": np.median(list(map(predict, names[::10]))),
            "a page of the list": seconds(server.http.get, "/models"),
            "the first page in a browser": seconds(server.http.get, "/"),
            "moving an alias": seconds(
                server.http.put, "/aliases/model-0@live", json={"model": "model-0"}
            ),
        }
    for work, taken in timings.items():
        yield Result(f"With {MODELS:,} models in use, {work}", taken, target=None, memory=memory)


CASES = {"busy": busy, "many_models": many_models}
