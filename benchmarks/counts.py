"""Poisson and gamma regression on numbers and categories: 30 alphas on 5 folds."""

import warnings
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
from sklearn.model_selection import KFold

from benchmarks.glmnet import cv_glmnet
from benchmarks.h2o_glm import h2o_glm
from benchmarks.harness import (
    MissingPeer,
    Result,
    Timed,
    best_of,
    correlated,
    fastest,
    fold_numbers,
    service,
    time_job,
    upload_table,
)

FOLDS = KFold(5, shuffle=True, random_state=0)
LEVELS = (100, 50, 12)
ALPHAS = np.geomspace(0.3, 3e-5, 30)


def claims(family, rows):
    """Ten numbers, and three categories whose levels grow rarer as 1 / rank."""
    (x, signal), random = correlated(rows, 10), np.random.default_rng(1)
    frame, score = pd.DataFrame(x).add_prefix("x"), 0.4 * signal - 0.5
    for size in LEVELS:
        shares = 1 / np.arange(1, size + 1)
        codes = random.choice(size, rows, p=shares / shares.sum())
        frame[f"c{size}"] = pd.Categorical.from_codes(codes, [f"v{k}" for k in range(size)])
        score += random.normal(0, 0.2, size)[codes]
    mean = np.exp(score)
    return frame.assign(
        y=random.poisson(mean) if family == "poisson" else random.gamma(2, mean / 2)
    )


def glmnet(frame, family, l1_ratio):
    x, y = pd.get_dummies(frame.drop(columns="y")).to_numpy(float), frame["y"].to_numpy()
    seconds, deviances = cv_glmnet(x, y, fold_numbers(FOLDS, y), ALPHAS, l1_ratio, family, True)
    return Timed(seconds, deviances.min())


def glum(frame, family, l1_ratio):
    try:
        from glum import GeneralizedLinearRegressorCV
    except ImportError as error:
        raise MissingPeer("pip install glum") from error

    def search():
        options = {"alphas": ALPHAS, "l1_ratio": l1_ratio, "cv": FOLDS, "n_jobs": -1}
        with warnings.catch_warnings(action="ignore"):
            model = GeneralizedLinearRegressorCV(family=family, link="log", **options)
            return model.fit(frame.drop(columns="y"), frame["y"]).deviance_path_.mean(axis=0).min()

    return best_of(search)


def peers(frame, family, l1_ratio):
    folds = fold_numbers(FOLDS, frame["y"])
    return {
        "cv.glmnet": partial(glmnet, frame, family, l1_ratio),
        "glum": partial(glum, frame, family, l1_ratio),
        "H2O": partial(h2o_glm, frame, folds, family, ALPHAS, l1_ratio),
    }


def ours(frame, family, l1_ratio):
    model = {"type": family, "alpha": ALPHAS.tolist(), "l1_ratio": l1_ratio}
    with service() as server:
        dataset = upload_table(server, pa.Table.from_pandas(frame, preserve_index=False))
        spec = {"target": "y", "task": "regression", "cv": {"method": "kfold"}, "model": model}
        return time_job(server, dataset=dataset, **spec)


def compare(family, l1_ratio=0.5, rows=200_000):
    frame = claims(family, rows)
    job, (name, peer) = ours(frame, family, l1_ratio), fastest(peers(frame, family, l1_ratio))
    deviance = job.report["mean"][job.report["metric"]]
    work = f"{family.title()} {rows:,} × 10 numbers and {sum(LEVELS)} levels, 30 alphas, 5 folds"
    scores = f"CV deviance {deviance:.5f}; the peer's {peer.value:.5f}"
    yield Result(work, job.seconds, name, peer.seconds, 5, memory=job.memory, note=scores)


CASES = {"poisson": partial(compare, "poisson"), "gamma": partial(compare, "gamma")}
