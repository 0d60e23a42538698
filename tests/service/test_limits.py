"""Each limit, with input far past it, against a service that has little memory to spare."""

import gzip
import http.client
import io
import itertools
import json
import re
import select
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet
import pytest

from tests.server import Server, eventually
from tests.service.support import RIDGE, SPEC, blobs, listed, refusal, table

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the memory cap needs Linux")

MIB = 2**20
# The cap counts what allocators and thread stacks reserve; `GROWTH` bounds what is really used.
CAP, GROWTH = 2048 * MIB, 300 * MIB
# The size limits are lowered to spare the disk. The others are the defaults.
LIMITS = {
    "max_upload_bytes": "400MiB",
    "max_decompressed_bytes": "64MiB",
    "max_json_bytes": "16MiB",
    "max_queued_jobs": 3,
    "worker_memory": "4GiB",
}


def status_bytes(process, field):
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(re.search(rf"{field}:\s*(\d+) kB", status)[1]) * 1024


@pytest.fixture(scope="module")
def capped(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("limits"), "--no-worker", **LIMITS) as running:
        running.upload(b"x,y\n1,2\n3,4\n")  # The readers make their threads.
        cap = status_bytes(running.process, "VmData") + CAP
        running.process.rlimit(psutil.RLIMIT_DATA, (cap, cap))
        yield running


@pytest.fixture
def server(capped):
    """Checks that the test took little memory, and left the service well and its disk clean."""
    Path(f"/proc/{capped.process.pid}/clear_refs").write_text("5")  # Resets the peak.
    resident = status_bytes(capped.process, "VmRSS")
    yield capped
    assert status_bytes(capped.process, "VmHWM") - resident < GROWTH
    eventually(lambda: not blobs(capped, "scratch"))
    owned = [*listed(capped, "/datasets"), *listed(capped, "/jobs")]
    assert len(blobs(capped, "datasets")) == len(owned)


def connect(server, path, headers):
    connection = http.client.HTTPConnection(server.url.removeprefix("http://"), timeout=240)
    connection.putrequest("POST", path)
    for header in headers.items():
        connection.putheader(*header)
    connection.endheaders()
    return closing(connection)


@pytest.mark.parametrize(("path", "limit"), [("/datasets", "UPLOAD"), ("/jobs", "JSON")])
def test_a_declared_size_is_refused_before_any_body_is_sent(server, path, limit):
    with connect(server, path, {"Content-Length": 2**40}) as connection:
        answer = connection.getresponse()
        assert answer.status == 413
        assert f"FOLDWISE_MAX_{limit}_BYTES" in json.load(answer)["detail"]


FORM = b'--b\r\nContent-Disposition: form-data; name="file"; filename="t"\r\n\r\n'


@pytest.mark.parametrize(
    ("path", "start", "limit"),
    [
        ("/datasets", b"x,y\n", "UPLOAD"),
        ("/jobs", FORM, "UPLOAD"),
        ("/jobs", b"[", "JSON"),
    ],
    ids=["file", "form", "spec"],
)
def test_an_endless_body_is_refused_while_it_arrives(server, path, start, limit):
    kind = "multipart/form-data; boundary=b" if start.startswith(b"--") else "text/plain"
    headers = {"Transfer-Encoding": "chunked", "Content-Type": kind}
    with connect(server, path, headers) as connection:
        for chunk in [start, *itertools.repeat(b"1,2\n" * 2**18, 2000)]:
            if select.select([connection.sock], [], [], 0)[0]:
                break
            connection.send(b"%x\r\n%b\r\n" % (len(chunk), chunk))
        answer = connection.getresponse()
        assert answer.status == 413
        assert f"FOLDWISE_MAX_{limit}_BYTES" in json.load(answer)["detail"]


def test_a_file_that_unpacks_to_gigabytes_is_refused(server):
    packed = gzip.compress(b"x,y\n") + gzip.compress(b"1,2\n" * 2**20) * 2048
    assert "decompressed" in refusal(server.http.post("/datasets", content=packed), 413).lower()


def test_parquet_that_unpacks_to_gigabytes_is_refused(server):
    file, repeated = io.BytesIO(), pa.DictionaryArray.from_arrays([0] * 50_000, ["a" * 100_000])
    pyarrow.parquet.write_table(pa.table({"x": repeated}), file, store_schema=False)
    answer = server.http.post("/datasets", content=file.getvalue())
    assert "decompressed" in refusal(answer, 413).lower()


def test_a_json_file_is_held_to_the_json_limit(server):
    body = b'{"columns": {"x": [' + b"1," * (20 * MIB) + b"1]}}"
    assert "json" in refusal(server.http.post("/datasets", content=body), 413).lower()
    assert "json" in refusal(server.http.post("/jobs", files={"spec": body}), 413).lower()


@pytest.mark.parametrize("path", ["/datasets", "/jobs"])
@pytest.mark.parametrize("depth", [300, MIB])
def test_deep_json_is_refused(server, path, depth):
    body = b'{"rows":' + b"[" * (depth - 1) + b"]" * (depth - 1) + b"}"
    assert "200 levels" in refusal(server.http.post(path, content=body), 422, "json_too_deep")


@pytest.mark.parametrize("as_json", [False, True])
def test_too_many_columns_are_refused(server, as_json):
    names = [f"c{place}" for place in range(500_000)]
    csv = f"{','.join(names)}\n{','.join('1' * len(names))}\n"
    body = json.dumps([dict.fromkeys(names, 1)]) if as_json else csv
    assert "100,000" in refusal(server.http.post("/datasets", content=body), 413)


@pytest.mark.parametrize(
    "model",
    [
        {"type": "ridge", "alpha": list(range(10_001))},
        {"type": "ridge", "alpha": {"min": 1, "max": 2, "count": 10**12}},
        {
            "type": "elastic_net",
            "alpha": {"min": 1, "max": 2, "count": 9000},
            "l1_ratio": np.linspace(0.1, 1, 9000).tolist(),
        },
    ],
    ids=["listed", "counted", "multiplied"],
)
def test_too_many_candidates_are_refused(server, model):
    answer = server.http.post("/jobs", json=SPEC | {"model": model})
    assert re.search("10,?000", refusal(answer, 422))


def test_a_job_past_the_memory_budget_is_refused(server):
    columns = np.random.default_rng(0).normal(size=(80, 2000)).round(2).tolist()
    data = {"columns": {f"x{j}": x for j, x in enumerate(columns)} | {"y": columns[0][::-1]}}
    spec = {"data": data, "target": "y", "model": {"type": "ridge", "degree": 4}}
    detail = refusal(server.http.post("/jobs", json=spec), 422, "too_much_memory")
    assert "1,929,500 terms" in detail
    assert "4.0 GiB" in detail


def test_leave_one_out_that_cannot_finish_is_refused(server):
    x = np.random.default_rng(0).normal(size=(2, 1_000_000))
    file = io.BytesIO()
    pyarrow.parquet.write_table(pa.table({"x": x[0], "y": x[1] > 0}), file)
    spec = {"target": "y", "model": {"type": "logistic"}, "cv": {"method": "loo"}}
    answer = server.http.post("/jobs", files={"file": file.getvalue(), "spec": json.dumps(spec)})
    assert "leave-one-out" in refusal(answer, 422, "too_slow")


def test_a_full_queue_refuses_jobs_until_there_is_room(server):
    jobs = [server.submit(**RIDGE, data=table(seed=seed)) for seed in range(3)]
    answer = server.http.post("/jobs", json=SPEC)
    assert "FOLDWISE_MAX_QUEUED_JOBS" in refusal(answer, 429, "queue_full")
    assert "retry-after" in answer.headers
    server.http.post(f"/jobs/{jobs[0]['id']}/cancel")
    assert server.submit(**SPEC)["status"] == "queued"
