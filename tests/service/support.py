"""What the service's tests share."""

import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import psutil
import pytest

from tests.server import PATIENCE, Command, Server, clean_environment, eventually

ROOT = Path(__file__).parents[2]
# Where Debian keeps servers' programs, and where .ci/run puts the others.
_PROGRAM_FOLDERS = [
    *Path("/usr/lib/postgresql").glob("*/bin"),
    "/usr/sbin",
    ROOT / ".peers/tools/bin",
]


def table(rows=40, seed=0):
    """A JSON table in which y is 1 + 2x - z, and a little noise."""
    x, z, noise = np.random.default_rng(seed).normal(size=(3, rows)).round(3)
    y = (1 + 2 * x - z + 0.1 * noise).round(3)
    return {"columns": {"x": x.tolist(), "z": z.tolist(), "y": y.tolist()}}


def as_csv(json_table):
    columns = json_table["columns"]
    rows = [columns, *zip(*columns.values(), strict=True)]
    return "".join(",".join(map(str, row)) + "\n" for row in rows).encode()


RIDGE = {"target": "y", "model": {"type": "ridge", "alpha": [0.1, 10]}}
SPEC = {**RIDGE, "data": table()}
# Under the rig, four pieces: two degrees on two folds.
PIECES = {**SPEC, "model": {"type": "ridge", "alpha": 1, "degree": [1, 2]}, "cv": {"folds": 2}}


def refusal(answer, status, code=None):
    """Check that an answer is this problem document, and return its detail."""
    assert answer.status_code == status, answer.text
    assert answer.headers["content-type"] == "application/problem+json"
    problem = answer.json()
    assert problem["status"] == status
    assert code in (None, problem["code"]), problem
    return problem["detail"]


def ended(server, job):
    return server.job(job["id"], wait=PATIENCE)


def succeeded(server, job):
    """Wait for a job to succeed, and return its model's id."""
    job = ended(server, job)
    assert job["status"] == "succeeded", job
    return job["model"]


def results(server, model):
    """All that training found, without the ids and times that differ from run to run."""
    report = server.http.get(f"/models/{model}/cv-report").json()
    coefficients = server.http.get(f"/models/{model}").json()["coefficients"]
    if next_spec := report["diagnosis"].get("next_spec"):
        next_spec["dataset"] = None
    return report | {"model": None, "coefficients": coefficients}


def listed(server, path, **query):
    """Every item of a paged list."""
    page = server.http.get(path, params=query).json()
    rest = listed(server, path, **query | {"cursor": page["next"]}) if page["next"] else []
    return page["items"] + rest


def blobs(server, kind="*"):
    """The stored files, and what is in scratch folders."""
    return set((server.data_dir / "blobs").glob(f"{kind}/*"))


def workflows(server):
    with closing(sqlite3.connect(server.data_dir / "catalog.sqlite", timeout=PATIENCE)) as catalog:
        return {flow for (flow,) in catalog.execute("SELECT workflow_uuid FROM workflow_status")}


def find_program(name):
    return shutil.which(
        name, path=os.pathsep.join([os.environ["PATH"], *map(str, _PROGRAM_FOLDERS)])
    )


def require_programs(*names):
    """Skip a test for want of a program, except where .ci/run has installed them all."""
    if missing := [name for name in names if not find_program(name)]:
        stop = pytest.fail if os.environ.get("REQUIRE_SERVERS") else pytest.skip
        stop(f"not installed: {', '.join(missing)} (.ci/run installs them)")


_OPEN_STORE = """
from foldwise.jobs import queue
from foldwise.settings import read_settings
from foldwise.storage.store import Store
import alembic.command
print(flush=True)
input()
queue.connect(Store(read_settings()).database)
"""


def start_together(environments):
    """Open the store and the queue from several processes, at the same instant."""
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    processes = [
        subprocess.Popen(
            [sys.executable, "-c", _OPEN_STORE], env=clean_environment() | own, **pipes
        )
        for own in environments
    ]
    for process in processes:
        process.stdout.readline()
    for process in processes:
        os.write(process.stdin.fileno(), b"\n")
    errors = [process.communicate(timeout=PATIENCE)[1].decode() for process in processes]
    assert not any(process.returncode for process in processes), errors


class Rig:
    """Starts commands whose jobs obey their names, as rigged.py describes, and steers them."""

    def __init__(self, folder, environment=None, **settings):
        self._folder, self._gates = folder, folder / "gates"
        self._gates.mkdir(parents=True, exist_ok=True)
        path = os.pathsep.join(map(str, [ROOT, ROOT / "app"]))
        own = {"RIG_GATES": str(self._gates), "PYTHONPATH": path}
        environment = (environment or {}) | own
        self._options = {"module": "tests.service.rigged", "environment": environment, **settings}

    def server(self, *arguments, **settings):
        return Server(self._folder / "server", *arguments, **self._options | settings)

    def worker(self, name, **settings):
        return Command(self._folder / name, "worker", **self._options | settings)

    def starts(self, name):
        """The step (a piece's number, or "whole") and process id of each try at a job."""
        path = self._gates / name
        lines = path.read_text().splitlines() if path.exists() else []
        return [(step, int(pid)) for step, pid in map(str.split, lines)]

    def child(self, name, start=1):
        """Wait for a job's first, second or later start, and return the process that trains."""
        eventually(lambda: len(self.starts(name)) >= start)
        return psutil.Process(self.starts(name)[start - 1][1])

    def release(self, name, step="all"):
        (self._gates / f"{name}.{step}").touch()
