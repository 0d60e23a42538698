"""Predictions over HTTP, beside MLServer serving the same model as a scikit-learn pipeline.

Each server runs one process, and `wrk` loads it from the same machine with the same `/v2` body.
"""

import io
import json
import shutil
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

import httpx
import joblib
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from benchmarks.harness import (
    MissingPeer,
    Result,
    best_of,
    correlated,
    service,
    upload_arrays,
    upload_table,
)
from tests.server import eventually, free_port
from tests.support import messy_frame, pipeline

CONNECTIONS, SECONDS = 16, 4
RIDGE = {"type": "ridge", "alpha": 1}
INFER = "/v2/models/bench/infer"

_SCRIPT = """
wrk.method, wrk.body = "POST", io.open("body.json"):read("*a")
wrk.headers["Content-Type"] = "application/json"
function done(summary, latency)
  local errors = summary.errors
  io.write(string.format("\\n%f %f %d", 1e6 * summary.requests / summary.duration,
    latency:percentile(99) / 1e6, errors.status + errors.read + errors.write + errors.timeout))
end
"""


class Load(NamedTuple):
    rate: float
    p99: float

    @property
    def tail(self):
        return f"{self.p99 * 1000:.1f} ms"


def load(url, body):
    """Warm the server for a second, then measure it."""
    if not (wrk := shutil.which("wrk")):
        raise MissingPeer("wrk is not on PATH (apt-get install wrk)")
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "body.json").write_text(json.dumps(body))
        Path(folder, "post.lua").write_text(_SCRIPT)
        for seconds in (1, SECONDS):
            line = [wrk, "-t1", f"-c{CONNECTIONS}", f"-d{seconds}", "-T30", "-spost.lua", url]
            printed = subprocess.check_output(line, cwd=folder, text=True)
    rate, p99, failed = map(float, printed.splitlines()[-1].split())
    assert not failed, printed
    return Load(rate, p99)


@contextmanager
def mlserver(estimator):
    if not (command := shutil.which("mlserver")):
        raise MissingPeer(
            "MLServer is not on PATH (pip install mlserver mlserver-sklearn, in an environment "
            "of its own with this one's scikit-learn version)"
        )
    ports = {f"{name}_port": free_port() for name in ("http", "grpc", "metrics")}
    settings = {"host": "127.0.0.1", "parallel_workers": 0, "debug": False, **ports}
    model = {"name": "bench", "implementation": "mlserver_sklearn.SKLearnModel"}
    url = f"http://127.0.0.1:{ports['http_port']}"

    def is_ready():
        assert process.poll() is None, Path(folder, "log").read_text()
        with suppress(httpx.TransportError):
            return httpx.get(f"{url}/v2/models/bench/ready", trust_env=False).is_success
        return False

    with tempfile.TemporaryDirectory() as folder, Path(folder, "log").open("w") as log:
        joblib.dump(estimator, Path(folder, "model.joblib"))
        Path(folder, "settings.json").write_text(json.dumps(settings))
        Path(folder, "model-settings.json").write_text(json.dumps(model))
        process = subprocess.Popen([command, "start", "."], cwd=folder, stdout=log, stderr=log)
        try:
            eventually(is_ready, 60)
            yield url
        finally:
            process.kill()
            process.wait()


def matrix_body(x):
    tensor = {"name": "x", "shape": x.shape, "datatype": "FP64", "data": x.ravel().tolist()}
    return {"inputs": [tensor]}


def columns_body(row):
    """The parameters tell MLServer to make a DataFrame of the tensors."""
    text = {"datatype": "BYTES", "parameters": {"content_type": "str"}}
    inputs = [
        {"name": name, "shape": [1, 1], "data": [cell]}
        | (text if isinstance(cell, str) else {"datatype": "FP64"})
        for name, cell in row.items()
    ]
    return {"parameters": {"content_type": "pd"}, "inputs": inputs}


def compare(work, server, peer_url, body, target, own=None):
    """`own` is a path and a body of Foldwise's own interface, to time as well."""
    answers = [
        np.ravel(httpx.post(url + INFER, json=body, trust_env=False).json()["outputs"][0]["data"])
        for url in (server.url, peer_url)
    ]
    np.testing.assert_allclose(*answers, rtol=1e-6, atol=1e-9)
    peer, calls = load(peer_url + INFER, body), {"/v2": (INFER, body)}
    if own:
        calls["/predict"] = "/predict?model=bench", own
    for route, (path, sent) in calls.items():
        ours = load(server.url + path, sent)
        note = f"p99 {ours.tail}; the peer's {peer.tail}"
        rates = ours.rate, "MLServer", peer.rate, target, "requests/s"
        yield Result(f"{work}, `{route}`", *rates, note=note)


def named(row):
    return [{f"x{j}": cell for j, cell in enumerate(row.tolist())}]


def linear():
    x, y = correlated(2000, 20)
    estimator = make_pipeline(StandardScaler(), Ridge()).fit(x, y)
    with service() as server, mlserver(estimator) as peer:
        server.train(dataset=upload_arrays(server, x, y), target="y", name="bench", model=RIDGE)
        one, many = matrix_body(x[:1]), matrix_body(x[:1000])
        yield from compare("Predict 1 row of 20 features", server, peer, one, 5, named(x[0]))
        yield from compare("Predict 1,000 rows", server, peer, many, 2)


def named_numbers():
    """The peer gets its quickest request, a matrix, and serves the linear model both times."""
    x, y = correlated(2000, 24)
    curved = y + np.sin(2 * x).sum(axis=1) + x[:, 0] * x[:, 1] + np.tanh(x[:, 2:5].prod(axis=1)) * 3
    models = {"ridge": (RIDGE, 6), "additive": ({"type": "additive"}, 4)}
    models["additive with a kernel part"] = {"type": "additive", "kernel": True}, 4
    with service() as server, mlserver(make_pipeline(StandardScaler(), Ridge()).fit(x, y)) as url:
        dataset, peer = upload_arrays(server, x, curved), load(url + INFER, matrix_body(x[:1]))
        for name, (model, target) in models.items():
            server.train(dataset=dataset, target="y", name="bench", model=model)
            ours = load(f"{server.url}/predict?model=bench", named(x[0]))
            rates = ours.rate, "MLServer", peer.rate, target, "requests/s"
            note = f"p99 {ours.tail}; the peer's {peer.tail}"
            yield Result(f"Predict 1 row of 24 named numbers, {name}", *rates, note=note)


def messy():
    frame = messy_frame(2000)
    estimator = pipeline(frame, Ridge()).fit(frame.drop(columns="y"), frame["y"])
    row = {"area": 52.5, "city": "Paris", "age": None, "lift": "no", "year": 2001.0}
    with service() as server, mlserver(estimator) as peer:
        dataset = upload_table(server, pa.Table.from_pandas(frame))
        server.train(dataset=dataset, target="y", name="bench", model=RIDGE)
        work = "Predict 1 row with categories and a gap"
        yield from compare(work, server, peer, columns_body(row), 3, [row])


def kernel():
    x, signal = correlated(4000, 20)
    y = (signal + np.random.default_rng(1).standard_normal(len(x)) > 0).astype(int)
    estimator = make_pipeline(StandardScaler(), SVC(C=1, gamma=0.05)).fit(x, y)
    with service() as server, mlserver(estimator) as peer:
        model = {"type": "svm", "C": 1, "gamma": 0.05}
        server.train(dataset=upload_arrays(server, x, y), target="y", name="bench", model=model)
        work = f"Predict 1 row, RBF SVM of {estimator[-1].n_support_.sum():,} support vectors"
        yield from compare(work, server, peer, matrix_body(x[:1]), 3, named(x[0]))


def while_training():
    """The job has all the cores' worth of threads, and outlasts the load."""
    x, y = correlated(20_000, 20)
    noise = np.random.default_rng(1).integers(0, 2, len(x))
    with service() as server:
        server.train(dataset=upload_arrays(server, x, y), target="y", name="bench", model=RIDGE)
        small = upload_arrays(server, x[:200], noise[:200])
        server.train(dataset=small, target="y", model={"type": "svm"})  # This compiles it.
        idle = load(server.url + INFER, matrix_body(x[:1]))
        model = {"type": "svm", "C": [1, 10, 100], "gamma": [0.02, 0.05, 0.1]}
        job = server.submit(dataset=upload_arrays(server, x, noise), target="y", model=model)["id"]
        eventually(lambda: server.job(job)["status"] == "running")
        busy = load(server.url + INFER, matrix_body(x[:1]))
        assert server.job(job)["status"] == "running"
    note = f"p99 {busy.tail}; with no job, {idle.rate:,.0f} requests/s and {idle.tail}"
    work = "Predict 1 row while an SVM trains"
    yield Result(work, busy.rate, target=None, unit="requests/s", note=note)


def large_file():
    """The peer is a script with the file in memory: no server takes one."""
    x, y = correlated(1_000_000, 10)
    file = io.BytesIO()
    pyarrow.csv.write_csv(pa.table({f"x{j}": v.round(4) for j, v in enumerate(x.T)}), file)
    body, estimator = file.getvalue(), make_pipeline(StandardScaler(), Ridge()).fit(x, y)

    def script():
        rows = pd.read_csv(io.BytesIO(body), engine="pyarrow").to_numpy()
        pyarrow.csv.write_csv(pa.table({"prediction": estimator.predict(rows)}), io.BytesIO())

    with service() as server:
        dataset = upload_arrays(server, x[:2000], y[:2000])
        server.train(dataset=dataset, target="y", name="bench", model=RIDGE)
        post = partial(server.http.post, "/predict?model=bench", headers={"Accept": "text/csv"})
        ours = best_of(lambda: post(content=io.BytesIO(body)))
    assert ours.value.text.count("\n") == len(x) + 1
    work = f"Predict a million rows, {len(body) / 1e6:.0f} MB of CSV in and CSV out"
    peer = "pyarrow and scikit-learn, with no HTTP"
    yield Result(work, ours.seconds, peer, best_of(script).seconds, target=None)


CASES = {
    "linear": linear,
    "named_numbers": named_numbers,
    "messy": messy,
    "kernel": kernel,
    "while_training": while_training,
    "large_file": large_file,
}
