"""What the service adds to the numerics: starting, queueing, stopping and spreading work."""

import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from datetime import datetime
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
from threadpoolctl import threadpool_limits

from benchmarks.harness import (
    MissingPeer,
    Result,
    best_of,
    correlated,
    service,
    upload_arrays,
)
from foldwise.core.context import Budget
from foldwise.tables import read_table
from foldwise.training import train
from foldwise.tuning.spec import JobSpec
from tests.server import PATIENCE, Command, Server, eventually, is_running, spawned_by
from tests.service.backends import backends, cluster_settings
from tests.service.support import find_program, results

RIDGE = {"target": "y", "model": {"type": "ridge"}}
SVM = {"type": "svm", "C": [0.1, 1, 10, 100], "gamma": [0.003, 0.01, 0.03, 0.1]}


def regression(rows, columns):
    x, signal = correlated(rows, columns)
    return x, signal + np.random.default_rng(1).standard_normal(rows)


def svm_search(server, rows):
    x, y = regression(rows, 30)
    return {"dataset": upload_arrays(server, x, y > 0), "target": "y", "model": SVM}


def seconds_of(work):
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def wait_until_warm(server, workers=1):
    eventually(lambda: server.http.get("/ready").json()["warm_workers"] == workers)


def throughput():
    with service(warm_up=True) as server, ThreadPoolExecutor(8) as clients:
        spec = {"dataset": upload_arrays(server, *regression(200, 10)), **RIDGE}
        wait_until_warm(server)
        seconds = seconds_of(lambda: list(clients.map(lambda _: server.train(**spec), range(300))))
    work = "Ridge jobs on 200 × 10, default grid, 8 clients"
    yield Result(work, 300 / seconds, target=25, unit="jobs/s")


def overhead(rows, columns, target=None):
    """The job through HTTP, less the same training by a direct call."""
    x, y = regression(rows, columns)
    with service() as server:
        spec = {"dataset": upload_arrays(server, x, y), **RIDGE}
        resolved = JobSpec.model_validate(server.submit(PATIENCE, **spec)["spec"])
        whole = best_of(lambda: server.train(**spec)).seconds
    table = read_table(pa.table({f"x{j}": values for j, values in enumerate(x.T)} | {"y": y}))
    with threadpool_limits(1):
        train(resolved, table, None, Budget())
        numerics = best_of(lambda: train(resolved, table, None, Budget())).seconds
    note = f"{whole * 1000:.0f} ms in all"
    yield Result(
        f"Overhead of a job, {rows:,} × {columns:,}", whole - numerics, target=target, note=note
    )


def start():
    def ready():
        with ExitStack() as stack:
            return seconds_of(lambda: stack.enter_context(service(warm_up=True)))

    yield Result(
        "Start to ready, new data folder", np.median([ready() for _ in range(3)]), target=3
    )


def cold_cache():
    """A newcomer's first job, posted as soon as the service is ready."""
    x, y = regression(200, 10)
    for kind, target in {
        "ridge": y,
        "lasso": y,
        "logistic": y > 0,
        "svm": y > 0,
        "auto": y,
    }.items():
        with (
            tempfile.TemporaryDirectory() as cache,
            service(warm_up=True, environment={"NUMBA_CACHE_DIR": cache}) as server,
        ):
            spec = {"dataset": upload_arrays(server, x, target), "model": {"type": kind}}
            seconds = seconds_of(partial(server.train, **spec, target="y"))
        yield Result(f"First {kind} job, nothing compiled", seconds, target=None)


def busy_child(workers):
    """Wait for a training process that has been computing for a second, and return it."""
    children = {child: sum(child.cpu_times()[:2]) for w in workers for child in spawned_by(w)}

    def busy():
        return [child for child, used in children.items() if sum(child.cpu_times()[:2]) > used + 1]

    return eventually(busy)[0]


def seconds_to_end(process):
    return seconds_of(lambda: eventually(lambda: not is_running(process), pause=0.005))


def stopping():
    with service(warm_up=True) as server:
        spec = svm_search(server, 30_000)
        wait_until_warm(server)
        job = server.submit(**spec)
        child = busy_child(spawned_by(server.process))
        asked = seconds_of(lambda: server.http.post(f"/jobs/{job['id']}/cancel"))
        yield Result("Cancel to free cores, SVM", asked + seconds_to_end(child), target=2)

        time.sleep(2)
        wait_until_warm(server)
        job = server.submit(**spec, timeout_seconds=3)
        seconds_to_end(busy_child(spawned_by(server.process)))
        began = datetime.fromisoformat(server.job(job["id"])["started_at"]).timestamp()
        late = time.time() - began - 3
        assert server.job(job["id"], PATIENCE)["error"]["code"] == "timeout"
        yield Result("Time-out to free cores, SVM", late, target=2)


@contextmanager
def cluster():
    """Yield an API, and a function that adds a warm one-core worker."""
    if not all(map(find_program, ("postgres", "weed"))):
        raise MissingPeer("it needs PostgreSQL and SeaweedFS, which .ci/run installs")
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        settings = cluster_settings(*stack.enter_context(backends()))
        settings |= {"worker_threads": 1, "warm_up": True}
        api, workers = stack.enter_context(Server(folder, "--no-worker", **settings)), []

        def add_worker():
            worker = Command(folder / f"worker{len(workers)}", "worker", **settings)
            workers.append(stack.enter_context(worker))
            wait_until_warm(api, len(workers))
            return worker

        yield api, add_worker


def two_workers():
    with cluster() as (api, add_worker):
        spec, seconds, found = svm_search(api, 10_000), [], []
        for _ in range(2):
            add_worker()
            seconds.append(seconds_of(lambda: api.train(**spec, name="spread")))
            found.append(results(api, "spread"))
    assert found[0] == found[1]
    work = "RBF SVM 10,000 × 30, 4 Cs × 4 gammas, 5 folds, two one-core workers"
    yield Result(work, seconds[1], "one worker", seconds[0], 1.7, note="identical reports")


def takeover(how):
    with cluster() as (api, add_worker):
        workers = [add_worker().process for _ in range(2)]
        one_step = {"model": {"type": "svm", "C": 100, "gamma": 0.1}, "cv": {"method": "none"}}
        api.submit(**svm_search(api, 60_000) | one_step)
        victim = busy_child(workers).parent()
        workers.remove(victim)
        if how == "dead":
            victim.kill()
        else:
            for process in (victim, *victim.children()):
                process.suspend()
        seconds = seconds_of(lambda: busy_child(workers)) - 1
    yield Result(f"A {how} worker's job runs on another", seconds, target=30)


CASES = {
    "throughput": throughput,
    "overhead_small": partial(overhead, 200, 10, 0.015),
    "overhead_long": partial(overhead, 200_000, 100),
    "overhead_wide": partial(overhead, 500, 10_000),
    "start": start,
    "cold_cache": cold_cache,
    "stopping": stopping,
    "two_workers": two_workers,
    "takeover_dead": partial(takeover, "dead"),
    "takeover_frozen": partial(takeover, "frozen"),
}
