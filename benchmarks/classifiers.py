"""Logistic regression and the linear SVM: a grid of Cs on 5 stratified folds."""

import contextlib
import io
import warnings
from functools import partial

import numpy as np
from scipy import sparse
from sklearn.linear_model import LogisticRegressionCV
from sklearn.model_selection import StratifiedKFold
from threadpoolctl import threadpool_limits

from benchmarks.glmnet import cv_glmnet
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
    upload_arrays,
)

FOLDS = StratifiedKFold(5, shuffle=True, random_state=0)
# The range of scikit-learn's default grid.
COSTS = np.geomspace(1e-4, 1e4, 30)


def classification(rows, columns, classes=2):
    """Draw classes from a logistic model; with two, about a fifth of the rows are unpredictable."""
    x, signal = correlated(rows, columns)
    random = np.random.default_rng(1)
    if classes == 2:
        return x, (2 * signal + random.logistic(size=rows) > 0).astype(np.int64)
    logits = x @ random.standard_normal((columns, classes)) * 2 / np.sqrt(columns)
    return x, (logits + random.gumbel(size=logits.shape)).argmax(axis=1)


def logistic_cv(x, y, costs, solver, scoring="neg_log_loss", folds=FOLDS, weights=None):
    """The better of folds in parallel and BLAS in parallel. Its value is the best mean score."""

    def fit(jobs, threads):
        options = {"l1_ratios": [0], "scoring": scoring, "solver": solver}
        search = LogisticRegressionCV(alphas=1 / costs, cv=folds, n_jobs=jobs, **options)
        with threadpool_limits(threads), warnings.catch_warnings(action="ignore"):
            return abs(search.fit(x, y, weights).scores_.mean(axis=0).max())

    ways = (best_of(partial(fit, *way)) for way in ((-1, 1), (1, None)))
    return min(ways, key=lambda timed: timed.seconds)


def logistic_peers(x, y, costs, **how):
    """Newton's method only competes where a Hessian is small."""
    classes = len(np.unique(y))
    small = x.shape[1] * (classes if classes > 2 else 1) <= 200
    return {
        f"LogisticRegressionCV ({solver})": partial(logistic_cv, x, y, costs, solver, **how)
        for solver in ("lbfgs", "newton-cholesky")[: 1 + small]
    }


def glmnet_lasso(x, y, costs):
    # Its lambda is 1 / C over a fold's training rows, and its deviance twice the log loss.
    lambdas = 1 / (costs * 0.8 * len(y))
    seconds, deviances = cv_glmnet(x, y, fold_numbers(FOLDS, y), lambdas, family="binomial")
    return Timed(seconds, deviances.min() / 2)


def liblinear_search(x, y):
    """Its `-C` search draws folds of its own, and doubles C until the model stops changing."""
    try:
        from liblinear import liblinearutil
    except ImportError as error:
        raise MissingPeer("pip install liblinear-official") from error
    problem = liblinearutil.problem(y.astype(np.float64), sparse.csr_matrix(x))
    with contextlib.redirect_stdout(io.StringIO()):
        return best_of(lambda: 1 - liblinearutil.train(problem, "-s 2 -B 1 -R -C -v 5 -q")[2])


def compare(work, x, y, model, peers, target):
    with service() as server:
        job = time_job(server, dataset=upload_arrays(server, x, y), target="y", model=model)
    (name, peer), metric = fastest(peers), job.report["metric"]
    scores = f"CV {metric} {job.report['mean'][metric]:.5f}; the peer's {peer.value:.5f}"
    work = f"{work} {len(x):,} × {x.shape[1]:,}, {len(model['C'])} Cs, 5 folds"
    yield Result(work, job.seconds, name, peer.seconds, target, memory=job.memory, note=scores)


def logistic(rows, columns, classes, target):
    x, y = classification(rows, columns, classes)
    work = "Logistic" if classes == 2 else f"Logistic, {classes} classes,"
    model = {"type": "logistic", "C": COSTS.tolist()}
    return compare(work, x, y, model, logistic_peers(x, y, COSTS), target)


def lasso_logistic():
    x, y = classification(20_000, 200)
    # From the C that keeps no weight, as both default grids begin.
    costs = np.geomspace(1, 1000, 50) / (0.8 * np.abs(x.T @ (y - y.mean())).max())
    model = {"type": "logistic", "l1_ratio": 1, "C": costs.tolist()}
    return compare("L1 logistic", x, y, model, {"cv.glmnet": partial(glmnet_lasso, x, y, costs)}, 2)


def linear_svm():
    x, y = classification(100_000, 100)
    # Powers of two, as LIBLINEAR's own grid is, from about where that begins.
    model = {"type": "linear_svm", "C": (2.0 ** np.arange(-25, 5)).tolist()}
    return compare("Linear SVM", x, y, model, {"LIBLINEAR -C": partial(liblinear_search, x, y)}, 10)


CASES = {
    "logistic_long": partial(logistic, 100_000, 100, 2, 5),
    "logistic_broad": partial(logistic, 20_000, 500, 2, 3),
    "logistic_lasso": lasso_logistic,
    "logistic_multinomial": partial(logistic, 20_000, 100, 10, 2),
    "linear_svm": linear_svm,
}
