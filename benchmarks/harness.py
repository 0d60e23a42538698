"""What the benchmarks share: a real service, a stopwatch, made-up data and the result's form.

A module of benchmarks has `CASES`, which maps a name to a function that yields `Result`s.
"""

import io
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet

from tests.server import Server, spawned_by

# Where a peer is this quick, the target is a time of our own instead of a ratio.
QUICK_PEER, QUICK_TARGET = 0.1, 0.05
# Whatever takes less than this is run again, and the best time counts, for peers and for us.
_SECONDS_TO_SPEND = 4
_MOST_RUNS = 7


class MissingPeer(Exception):
    """A peer or an input that this machine lacks; the message says how to get it."""


class Result(NamedTuple):
    """`ours` and `peer` are seconds, or rates where `unit` ends in /s."""

    work: str
    ours: float
    peer_name: str = ""
    peer: float | None = None
    target: float | None = 2  # a ratio; with no peer, a bound on `ours`
    unit: str = "s"
    memory: float | None = None  # bytes
    note: str = ""

    @property
    def ratio(self):
        return self.ours / self.peer if self.unit.endswith("/s") else self.peer / self.ours

    @property
    def by_time(self):
        return self.unit == "s" and self.peer is not None and self.peer < QUICK_PEER

    @property
    def met(self):
        if self.target is None:
            return True
        if self.peer is None:
            return (
                self.ours >= self.target if self.unit.endswith("/s") else self.ours <= self.target
            )
        return self.ratio >= self.target or (self.by_time and self.ours <= QUICK_TARGET)


class Timed(NamedTuple):
    seconds: float
    value: object


def best_of(work: Callable, tidy: Callable = lambda value: None) -> Timed:
    runs = []
    while len(runs) < _MOST_RUNS and sum(run.seconds for run in runs) < _SECONDS_TO_SPEND:
        started = time.perf_counter()
        value = work()
        runs.append(Timed(time.perf_counter() - started, value))
        tidy(value)
    return min(runs, key=lambda run: run.seconds)


def fastest(peers: dict[str, Callable[[], Timed]]) -> tuple[str, Timed]:
    """Run each peer, naming any that is missing, and return the quickest."""
    found, missing = {}, []
    for name, peer in peers.items():
        try:
            found[name] = peer()
        except MissingPeer as error:
            missing.append(f"{name}: {error}")
    if not found:
        raise MissingPeer("; ".join(missing))
    for reason in missing:
        print(f"Not found, so not compared: {reason}")
    return min(found.items(), key=lambda item: item[1].seconds)


@contextmanager
def service(*arguments, **settings):
    with tempfile.TemporaryDirectory() as folder:  # noqa: SIM117
        with Server(Path(folder), *arguments, **settings) as server:
            yield server


class Job(NamedTuple):
    seconds: float
    memory: float
    model: str
    report: dict


def time_job(server, **spec) -> Job:
    """Time `POST /jobs` to `succeeded` on a warm service. A first, watched run warms it."""
    with PeakMemory(spawned_by(server.process)[0]) as peak:
        server.train(**spec)
    seconds, model = best_of(lambda: server.train(**spec))
    return Job(seconds, peak.bytes, model, server.http.get(f"/models/{model}/cv-report").json())


class PeakMemory:
    """The most private memory, mapped files aside, of a process or any one of its children."""

    def __init__(self, process):
        self.bytes, self._process, self._done = 0, process, threading.Event()
        self._thread = threading.Thread(target=self._watch)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._done.set()
        self._thread.join()

    def _watch(self):
        while not self._done.wait(0.005):
            with suppress(psutil.NoSuchProcess):
                for process in [self._process, *self._process.children(recursive=True)]:
                    memory = process.memory_info()
                    self.bytes = max(self.bytes, memory.rss - getattr(memory, "shared", 0))


def correlated(rows, columns, seed=0):
    """Return standardised Gaussian columns, each correlated 0.5 with the next, and a signal.

    The signal has variance 1, and comes from a tenth of the columns, at most 50.
    """
    random = np.random.default_rng(seed)
    x = random.standard_normal((columns, rows))
    for j in range(1, columns):
        x[j] = 0.5 * x[j - 1] + 0.75**0.5 * x[j]
    x = (x - x.mean(axis=1, keepdims=True)) / x.std(axis=1, keepdims=True)
    live = random.choice(columns, min(max(columns // 10, min(columns, 5)), 50), replace=False)
    signal = random.standard_normal(len(live)) @ x[live]
    return np.ascontiguousarray(x.T), signal / signal.std()


def upload_arrays(server, x, y):
    """Store columns x0, x1, ... and y, and return the dataset's id."""
    return upload_table(server, pa.table({f"x{j}": v for j, v in enumerate(x.T)} | {"y": y}))


def upload_table(server, table, **options):
    file = io.BytesIO()
    pyarrow.parquet.write_table(table, file, compression="none", use_dictionary=False)
    return server.upload(file.getvalue(), **options)


def fold_numbers(splitter, y):
    numbers = np.empty(len(y), np.int64)
    for fold, (_, rows) in enumerate(splitter.split(y, y)):
        numbers[rows] = fold
    return numbers
