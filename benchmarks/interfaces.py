"""The client, the commands and the remaining routes, on a small table and on a large one."""

import json
import subprocess
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import joblib
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV

from benchmarks.harness import Result, best_of, service
from benchmarks.survey import table
from foldwise import Client
from tests.support import FIVE_FOLDS, pipeline

ALPHAS = [0.1, 1, 10, 100, 1000]
# The peer as a script: it imports nothing of ours, and is given its pipeline ready made.
SCRIPT = """
import sys, joblib, pandas
frame = pandas.read_csv(sys.argv[1], engine="pyarrow")
joblib.load(sys.argv[2]).fit(frame.drop(columns="y"), frame["y"])
"""


def python(*arguments):
    return partial(subprocess.run, [sys.executable, *arguments], check=True, capture_output=True)


def timed(rows, name, call, peer=None):
    call()
    work, seconds = f"{name}, {rows:,} rows with gaps and categories", best_of(call).seconds
    return Result(work, seconds, "scikit-learn", peer and best_of(peer).seconds, peer and 2)


def interfaces(rows):
    frame, model = table(rows, 12, 3, 10), {"type": "ridge", "alpha": ALPHAS}
    search = GridSearchCV(pipeline(frame, Ridge()), {"ridge__alpha": ALPHAS}, cv=FIVE_FOLDS)
    x, time = frame.drop(columns="y"), partial(timed, rows)
    with service() as server, Client(server.url) as client, TemporaryDirectory() as folder:
        frame.to_csv(file := Path(folder, "table.csv"), index=False)
        joblib.dump(search, unfitted := Path(folder, "search.joblib"))

        train = partial(client.train, frame, "y", model=model, name="bench")
        yield time("`Client.train`", train, partial(search.fit, x, frame["y"]))
        predict = partial(client.predict, "bench", x)
        yield time("`Client.predict`", predict, partial(search.predict, x))
        yield time("`Client.evaluate`", partial(client.evaluate, "bench", frame))

        def command(*words):
            return python("-m", "foldwise", *words, "--url", server.url)

        train = command("train", file, "--target=y", "--spec", json.dumps({"model": model}))
        yield time("`foldwise train`", train, python("-c", SCRIPT, file, unfitted))
        yield time("`foldwise report`", command("report", "bench"))
        yield time("`foldwise predict`", command("predict", "bench", file))

        def get(route):
            return server.http.get(f"/models/bench/{route}").raise_for_status()

        for route in ("cv-report", "cv-predictions", "export", "export?format=sklearn"):
            yield time(f"`{route}`", partial(get, route))


CASES = {"small": partial(interfaces, 300), "large": partial(interfaces, 300_000)}
