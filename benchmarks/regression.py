"""Lasso and ridge: 100 alphas on 10 folds."""

from functools import partial

import numpy as np
from sklearn.linear_model import LassoCV
from sklearn.model_selection import KFold
from threadpoolctl import threadpool_limits

from benchmarks.glmnet import cv_glmnet
from benchmarks.harness import (
    Result,
    best_of,
    correlated,
    fastest,
    fold_numbers,
    service,
    time_job,
    upload_arrays,
)

FOLDS = KFold(10, shuffle=True, random_state=0)


def regression(rows, columns):
    x, signal = correlated(rows, columns)
    y = signal + np.random.default_rng(1).standard_normal(rows)
    return x, (y - y.mean()) / y.std()


def lasso_alphas(x, y):
    """The default grid of both glmnet and Foldwise, for standardised columns."""
    top = np.abs(x.T @ y).max() / len(y)
    return np.geomspace(top, top * (1e-2 if x.shape[1] > len(x) else 1e-3), 100)


def lasso_cv(x, y, alphas):
    """The better of folds in parallel and BLAS in parallel."""

    def fit(jobs, threads):
        with threadpool_limits(threads):
            search = LassoCV(alphas=alphas, cv=FOLDS, n_jobs=jobs, max_iter=100_000)
            return search.fit(x, y).mse_path_.mean(axis=1)

    ways = (best_of(partial(fit, *way)) for way in ((-1, 1), (1, None)))
    return min(ways, key=lambda timed: timed.seconds)


def compare(kind, x, y, alphas, peers, target):
    with service() as server:
        model, cv = {"type": kind, "alpha": alphas.tolist()}, {"folds": 10}
        job = time_job(server, dataset=upload_arrays(server, x, y), target="y", model=model, cv=cv)
    name, peer = fastest(peers)
    scores = f"CV MSE {job.report['mean']['mse']:.5f}; the peer's {peer.value.min():.5f}"
    work = f"{kind.capitalize()} {len(x):,} × {x.shape[1]:,}, 100 alphas, 10 folds"
    yield Result(work, job.seconds, name, peer.seconds, target, memory=job.memory, note=scores)


def lasso(rows, columns, target):
    x, y = regression(rows, columns)
    alphas = lasso_alphas(x, y)
    peers = {
        "LassoCV": partial(lasso_cv, x, y, alphas),
        "cv.glmnet": partial(cv_glmnet, x, y, fold_numbers(FOLDS, y), alphas),
    }
    return compare("lasso", x, y, alphas, peers, target)


def ridge():
    x, y = regression(200_000, 100)
    alphas = np.geomspace(1e6, 1e-1, 100)
    # With a target of variance 1, glmnet's lambda is alpha over a fold's training rows.
    peer = partial(cv_glmnet, x, y, fold_numbers(FOLDS, y), alphas / (0.9 * len(y)), l1_ratio=0)
    return compare("ridge", x, y, alphas, {"cv.glmnet": peer}, 25)


CASES = {
    "lasso_small": partial(lasso, 2000, 50, 2),
    "lasso_long": partial(lasso, 200_000, 100, 10),
    "lasso_broad": partial(lasso, 20_000, 1000, 5),
    "lasso_wide": partial(lasso, 500, 10_000, 2),
    "ridge": ridge,
}
