"""The API's memory budget, with the size limits at their defaults and a cap on each process."""

import gzip
import os
import socket
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from foldwise.errors import FoldwiseError
from foldwise.jobs.readers import SMALL_BYTES, Readers
from foldwise.settings import Settings
from foldwise.storage.blobs import Blobs
from foldwise.tables import ReadOptions
from tests.server import Command, Server, eventually, is_running, private_bytes, spawned_by
from tests.service.support import SPEC, blobs, refusal

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the budget needs Linux")

MIB = 2**20
BUDGET = 500 * MIB
# Bodies in transit, and what a parser takes between two looks at it on a busy machine.
SLACK = 200 * MIB
PREDICT = "/predict?model=bounded"


@pytest.fixture(scope="module")
def bounded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("memory")
    with Server(folder, "--no-worker", api_memory=BUDGET) as running:
        with Command(folder, "worker"):
            running.train(**SPEC, name="bounded")
        running.http.post(PREDICT, content="x,z\n0,0\n").raise_for_status()
        running.process.rlimit(psutil.RLIMIT_DATA, (4096 * MIB, 4096 * MIB))  # Readers inherit it.
        yield running


@pytest.fixture
def server(bounded):
    """Checks that the API and its readers stayed within the budget, and left the disk clean."""
    done, own = threading.Event(), private_bytes([bounded.process])

    def peak():
        samples = iter(lambda: done.wait(0.02), True)
        return max(private_bytes([bounded.process, *spawned_by(bounded.process)]) for _ in samples)

    with ThreadPoolExecutor(1) as watcher:
        most = watcher.submit(peak)
        yield bounded
        done.set()
    assert most.result() - own < BUDGET + SLACK
    eventually(lambda: not blobs(bounded, "scratch"))


def packed(start, piece, count, end=b""):
    return gzip.compress(start) + gzip.compress(piece) * count + gzip.compress(end)


def json_rows(count):
    return b"[" + b'{"x":0.5,"z":1.5},' * (count - 1) + b'{"x":0.5,"z":1.5}]'


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (packed(b"[", b"{}," * 10**6, 80, b"{}]"), "each object or list"),
        (packed(b"x,z\n1,", b"a" * MIB, 1024, b"\n"), "a line is over"),
        (packed(b"[", b"0.5," * 10**6, 30, b"0]"), "FOLDWISE_API_MEMORY"),
    ],
    ids=["80 million objects", "a cell of 1 GiB", "within the size limits"],
)
def test_a_small_body_that_costs_gigabytes_is_refused(server, body, cause):
    assert len(body) < 1.1 * MIB
    assert cause in refusal(server.http.post(PREDICT, content=body), 413)


def test_large_bodies_take_turns_and_a_row_waits_for_none(server):
    body = json_rows(700_000)  # Each takes about half the budget.
    with ThreadPoolExecutor(3) as clients:
        uploads = [clients.submit(server.upload, body) for _ in range(3)]
        eventually(lambda: len(blobs(server, "scratch")) >= 6)
        assert server.http.post(PREDICT, content="x,z\n0,0\n").is_success
        assert not all(upload.done() for upload in uploads)
    assert len({upload.result() for upload in uploads}) == 3


def test_large_requests_get_the_answers_of_small_ones(server):
    one = server.http.post(PREDICT, content=json_rows(1)).json()["predictions"]
    assert server.http.post(PREDICT, content=json_rows(10**5)).json()["predictions"] == one * 10**5
    tensor = {"name": "rows", "shape": [10**5 * 2, 2], "datatype": "FP64"}
    request = {"id": "7", "inputs": [tensor | {"data": [0.5, 1.5] * 10**5 * 2}]}
    answer = server.http.post("/v2/models/bounded/infer", json=request).json()
    assert (answer["id"], answer["outputs"][0]["data"]) == ("7", one * 10**5 * 2)


def test_work_stops_when_its_client_leaves(server):
    body = packed(b"x,z\n", b"0.5,1.5\n" * MIB, 900)
    head = f"POST {PREDICT} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}\r\n\r\n"
    with socket.create_connection(("127.0.0.1", server.settings["port"])) as client:
        client.sendall(head.encode() + body)
        eventually(lambda: list(server.data_dir.glob("blobs/scratch/*/call")))
        before = spawned_by(server.process)
    eventually(lambda: '"status":499' in server.log, 10)
    assert not all(map(is_running, before))


def hoard(_, reading, size, meeting, name):
    """Hold some memory. The first try of each waits for the other's, so that they overlap."""
    first_try = not (meeting / name).exists()
    with (meeting / name).open("a") as tries:
        tries.write(".")
    if size < 0:
        os._exit(1)
    while first_try and len(list(meeting.iterdir())) < 2:
        time.sleep(0.01)
    held = b"x" * size
    time.sleep(0.5)
    return len(held)


def test_calls_that_fit_only_one_at_a_time_both_succeed_and_a_crash_is_named(tmp_path):
    (meeting := tmp_path / "meeting").mkdir()
    readers = Readers(Settings(api_memory=BUDGET, warm_up=False), Blobs(tmp_path))

    def call(purpose, size=BUDGET // 2):
        large = bytes(SMALL_BYTES + 1)
        return readers.call(purpose, hoard, large, ReadOptions(), size, meeting, purpose)

    with ThreadPoolExecutor(2) as clients:
        assert list(clients.map(call, ["storing", "predicting"])) == [BUDGET // 2] * 2
    assert sorted(path.read_text() for path in meeting.iterdir()) == [".", ".."]
    with pytest.raises(FoldwiseError, match="process reading the table died"):
        call("storing", -1)
