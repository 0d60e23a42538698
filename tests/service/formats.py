"""Make the data folder that later releases must open.

    python -m tests.service.formats

Run it once for each new catalog format, before its first release, and commit the archive. It holds
a dataset, a model of every type and task, an alias, a waiting job, and the answers that they gave.
"""

import json
import shutil
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

import pandas as pd

from foldwise.families import FAMILIES
from foldwise.storage.schema import REVISION
from tests.server import Command, Server
from tests.support import messy_frame

ARCHIVES = Path(__file__).with_name("archives")
ROWS = [
    {"area": 50, "city": "Paris", "age": 10, "lift": "yes", "year": 2001, "sold": "2021-03-04"},
    {"area": 35, "city": None, "age": None, "lift": "no", "year": 1998, "sold": None},
]


def answers(server, model):
    predicted = server.http.post(f"/models/{model}/predict", json={"rows": ROWS}).json()
    report = server.http.get(f"/models/{model}/cv-report").json()
    return {
        "predictions": predicted["predictions"],
        "probabilities": [p for row in predicted.get("probabilities") or [] for p in row],
        "params": server.http.get(f"/models/{model}").json()["params"],
        "mean": report["mean"],
    }


def fill(server, worker):
    frame = messy_frame(60).round(1).assign(kind=messy_frame(60, classes=3)["y"])
    frame["sold"] = pd.date_range("2020-01-01", periods=len(frame), freq="401h")
    common = {"dataset": server.upload(frame.to_csv(index=False)), "cv": {"folds": 2}}
    roles = {
        "regression": {"target": "y", "exclude": ["kind"]},
        "classification": {"target": "kind", "exclude": ["y"]},
    }
    names = []
    for kind, family in FAMILIES.items():
        penalty = {axis: 1 for axis in ("alpha", "C") if axis in family.options.model_fields}
        for task in [family.task] if family.task else roles:
            names.append(kind if family.task else f"{kind}-{task}")
            server.train(**common, **roles[task], name=names[-1], model={"type": kind, **penalty})
    server.http.put("/aliases/ridge@live", json={"model": "ridge"}).raise_for_status()
    worker.stop()
    ridge = {"type": "ridge", "alpha": 1}
    waiting = server.submit(**common, **roles["regression"], name="ridge", model=ridge)
    return {"waiting": waiting["id"], "models": {name: answers(server, name) for name in names}}


def main():
    with tempfile.TemporaryDirectory() as scratch:
        folder, kept = Path(scratch), Path(scratch, "kept")
        with Server(folder, "--no-worker") as server, Command(folder, "worker") as worker:
            expected = fill(server, worker)
        shutil.copytree(server.data_dir / "blobs", kept / "data" / "blobs")
        with closing(sqlite3.connect(server.data_dir / "catalog.sqlite")) as catalog:
            catalog.execute("VACUUM INTO ?", [str(kept / "data" / "catalog.sqlite")])
        (kept / "expected.json").write_text(json.dumps(expected))
        ARCHIVES.mkdir(exist_ok=True)
        shutil.make_archive(ARCHIVES / f"format_{REVISION}", "zip", kept)


if __name__ == "__main__":
    main()
