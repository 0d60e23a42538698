"""The default job beside gradient boosting, and the additive model beside EBM and mgcv."""

import shutil
import subprocess
import tempfile
import time
from functools import cache
from pathlib import Path
from typing import NamedTuple

import lightgbm
import numpy as np
import pandas as pd
from interpret.glassbox import ExplainableBoostingClassifier, ExplainableBoostingRegressor
from scipy.stats import gmean
from sklearn.metrics import log_loss, mean_squared_error

from benchmarks.harness import MissingPeer, Result, service
from benchmarks.tables import SUITE, UNSEEN

BOOSTING = {"learning_rate": 0.05, "num_leaves": 31, "feature_fraction": 0.8, "verbose": -1}


class Run(NamedTuple):
    seconds: float
    loss: float  # on the test rows: the mean squared error, or the log loss
    model: dict | None = None
    report: dict | None = None
    predictions: dict | None = None


def count_classes(train):
    return int(train.y.max()) + 1 if train.y.dtype.kind == "i" else 0


def loss_on(train, test, predicted):
    if classes := count_classes(train):
        return log_loss(test.y, predicted, labels=range(classes))
    return mean_squared_error(test.y, predicted)


def foldwise(server, train, test, **spec):
    """One run, since each takes seconds. The loss is computed here, from the predictions."""
    classes, dataset = count_classes(train), server.upload(train.to_parquet(index=False))
    task = "classification" if classes else "regression"
    started = time.perf_counter()
    model = server.train(dataset=dataset, target="y", task=task, **spec)
    seconds, path = time.perf_counter() - started, f"/models/{model}"
    rows, query = (
        test.drop(columns="y").to_parquet(index=False),
        {} if classes else {"interval": 0.9},
    )
    answer = server.http.post(f"{path}/predict", content=rows, params=query).json()
    loss = loss_on(train, test, answer["probabilities" if classes else "predictions"])
    described, report = (server.http.get(own).json() for own in (path, f"{path}/cv-report"))
    return Run(seconds, loss, described, report, answer)


def boosting(train, test):
    """The number of trees is chosen on five folds, and then all the rows are fitted."""
    classes = count_classes(train)
    objective = "l2" if not classes else "binary" if classes == 2 else "multiclass"
    settings = BOOSTING | {"objective": objective, "num_class": classes if classes > 2 else 1}
    x, new = (
        own.drop(columns="y").set_axis(range(own.shape[1] - 1), axis=1) for own in (train, test)
    )
    started, rows = time.perf_counter(), lightgbm.Dataset(x, train.y)
    stopping = lightgbm.early_stopping(30, verbose=False)
    scores = lightgbm.cv(settings, rows, 1500, stratified=bool(classes), callbacks=[stopping])
    model = lightgbm.train(settings, rows, len(next(iter(scores.values()))))
    return Run(time.perf_counter() - started, loss_on(train, test, model.predict(new)))


def warm(server):
    """Compile and load all that the default job uses, for a number and for classes."""
    for table in SUITE[2], SUITE[14]:
        foldwise(server, *table.split())


def coverage(run, test):
    """Return the share of rows inside their 90% intervals, in each fifth of the predictions."""
    answer = run.predictions
    inside = (test.y.to_numpy() >= answer["lower"]) & (test.y.to_numpy() <= answer["upper"])
    return [inside[rows].mean() for rows in np.array_split(np.argsort(answer["predictions"]), 5)]


def describe(run, peer, test):
    kernel = " with a kernel" * bool(run.model["params"].get("kernel"))
    diagnosis, estimate = run.report["diagnosis"], run.report["mean"][run.report["metric"]]
    note = f"Loss {run.loss / peer.loss:.3f} of the peer's, CV {estimate / run.loss:.2f} of it"
    note += f"; {run.model['type']}{kernel}; {diagnosis['verdict']}"
    if "lower" in run.predictions:
        note += f"; intervals hold {min(shares := coverage(run, test)):.0%} to {max(shares):.0%}"
    return note


def beside_boosting(tables, title, most_loss):
    runs = []
    with service() as server:
        warm(server)
        for table in tables:
            train, test = table.split()
            runs.append((ours := foldwise(server, train, test), peer := boosting(train, test)))
            work = f"{table.name}, {len(train):,} × {train.shape[1] - 1}"
            note = describe(ours, peer, test)
            yield Result(work, ours.seconds, "LightGBM", peer.seconds, None, note=note)
    ours, peers = (sum(run.seconds for run in own) for own in zip(*runs, strict=True))
    ratios = [run.loss / peer.loss for run, peer in runs]
    bias = gmean([run.report["mean"][run.report["metric"]] / run.loss for run, _ in runs])
    yield Result(f"{title}: time in all", ours, "LightGBM", peers, 1)
    note = f"The worst is {max(ratios):.3f}; CV loss is {bias:.3f} of the test loss"
    work = f"{title}: loss over LightGBM's, geometric mean"
    yield Result(work, gmean(ratios), target=most_loss, unit="times", note=note)


def large():
    """All of flights has 327,000 rows, and no real table here has a million."""
    with service() as server:
        warm(server)
        frame = pd.concat(SUITE[-1].split())
        for name, (train, test) in {
            "flights": (frame[:300_000], frame[300_000:]),
            "simulated trips": (trips(1_000_000, 0), trips(100_000, 1)),
        }.items():
            ours, peer = foldwise(server, train, test), boosting(train, test)
            work, note = f"auto, {name}, {len(train):,} rows", describe(ours, peer, test)
            yield Result(work, ours.seconds, "LightGBM", peer.seconds, 1, note=note)


def trips(rows, seed):
    """Skewed numbers, gaps, levels, steps and a three-way effect."""
    random = np.random.default_rng(seed)
    hour, day, zone = (random.integers(0, size, rows) for size in (24, 7, 200))
    distance, rain = random.lognormal(1, 0.8, rows), random.exponential(1, rows)
    north, east, noise, *idle = random.normal(size=(8, rows))
    rush = np.isin(hour, (7, 8, 16, 17)) & (day < 5)
    y = np.log1p(distance) * (1 + 0.4 * rush) + 0.3 * (rain > 2) + 0.2 * np.sin(zone**2)
    y += 0.5 * np.exp(-(north**2) - east**2) * (hour > 6) + 0.1 * np.sin(3 * north) * east
    columns = {"hour": hour, "day": day, "distance": distance, "north": north, "east": east}
    columns |= {"zone": pd.Categorical(zone), "rain": np.where(idle[0] > 1.5, np.nan, rain)}
    idlers = {f"idle{j}": values for j, values in enumerate(idle[1:])}
    return pd.DataFrame(columns | idlers | {"y": y + 0.3 * noise})


def ebm():
    """Four small tables, since one fit of a larger one takes it many minutes."""
    with service() as server:
        warm(server)
        for table in SUITE[2], SUITE[6], SUITE[8], SUITE[9]:
            train, test = table.split()
            ours, default = (foldwise(server, train, test, model=m) for m in ("additive", "auto"))
            classes = count_classes(train)
            peer = (ExplainableBoostingClassifier if classes else ExplainableBoostingRegressor)(
                n_jobs=-1
            )
            started = time.perf_counter()
            peer.fit(train.drop(columns="y"), train.y)
            seconds, predict = (
                time.perf_counter() - started,
                peer.predict_proba if classes else peer.predict,
            )
            loss = loss_on(train, test, predict(test.drop(columns="y")))
            note = f"Loss {ours.loss / loss:.3f} of the peer's; auto's {default.loss / loss:.3f}"
            yield Result(
                f"additive, {table.name}", ours.seconds, "One EBM fit", seconds, 20, note=note
            )


@cache
def rscript():
    if not (found := shutil.which("Rscript")):
        raise MissingPeer("put Rscript, with mgcv, on the PATH")
    return found


def mgcv():
    """The same curves and pairs, on the same folds, and then on all the rows."""
    with service() as server, tempfile.TemporaryDirectory() as folder:
        warm(server)
        for table in SUITE[0], SUITE[2], SUITE[3], SUITE[9]:
            train, test = table.split()
            pairs = foldwise(server, train, test, model={"type": "additive", "pairs": 5}).model[
                "pairs"
            ]
            train = train.assign(fold=np.arange(len(train)) % 5)
            spec = {"model": {"type": "additive", "pairs": pairs}}
            ours = foldwise(server, train, test, cv={"method": "column", "column": "fold"}, **spec)
            pd.concat([train, test.assign(fold=-1)]).to_csv(Path(folder, "rows.csv"), index=False)
            family = "binomial" if count_classes(train) else "gaussian"
            command = [
                rscript(),
                Path(__file__).with_name("mgcv.R"),
                Path(folder, "rows.csv"),
                family,
            ]
            printed = subprocess.check_output([*command, *np.ravel(pairs)], text=True)
            seconds, *predicted = map(float, printed.split())
            note = f"Loss {ours.loss / loss_on(train, test, predicted):.3f} of the peer's"
            work = f"additive with 5 pairs, {table.name}"
            yield Result(work, ours.seconds, "mgcv's bam", seconds, 5, note=note)


CASES = {
    "suite": lambda: beside_boosting(SUITE, "The suite", 0.97),
    "unseen": lambda: beside_boosting(UNSEEN, "Unseen tables", 1.0),
    "large": large,
    "ebm": ebm,
    "mgcv": mgcv,
}
