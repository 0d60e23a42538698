"""Jobs that nothing was tuned to, each beside the fastest peer on the grid that Foldwise derived.

The peers are spared per-fold preprocessing: they encode the table once, and search on the array.
"""

import warnings
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
from sklearn import linear_model as lm
from sklearn import model_selection as ms
from sklearn.svm import SVC, LinearSVC

from benchmarks.glmnet import cv_glmnet
from benchmarks.harness import (
    Result,
    best_of,
    correlated,
    fastest,
    fold_numbers,
    service,
    time_job,
    upload_table,
)
from benchmarks.kernels import accelerated, grid_search
from tests.support import FIVE_FOLDS, pipeline

STRATIFIED = ms.StratifiedKFold(5, shuffle=True, random_state=0)


def table(rows, numbers, categories=0, levels=0, classes=0):
    """Correlated numbers; with categories, also gaps, and levels that are ever rarer."""
    x, y = correlated(rows, numbers, seed=7)
    random, frame = np.random.default_rng(8), pd.DataFrame(x).add_prefix("x")
    if categories:
        frame = frame.mask((random.random(x.shape) < 0.05) & (np.arange(numbers) % 3 == 0))
    for place in range(categories):
        codes = np.minimum(random.geometric(4 / levels, rows), levels) - 1
        frame[f"c{place}"] = np.char.add("level ", codes.astype(str))
        y = y + random.normal(0, 0.3, levels)[codes]
    y = y + random.standard_normal(rows)
    if classes:
        y = np.digitize(y, np.quantile(y, np.arange(1, classes) / classes))
    return frame.assign(y=y)


def searching(estimator, **fitting):
    def fit(x, y):
        with warnings.catch_warnings(action="ignore"):
            return estimator.fit(x, y, **fitting)

    return lambda x, y: best_of(partial(fit, x, y))


def glmnet(folds, lambdas, **how):
    def run(x, y):
        return cv_glmnet(x, y, fold_numbers(folds, y), np.sort(lambdas(len(y)))[::-1], **how)

    return run


def lasso(alphas, folds=FIVE_FOLDS, ratio=1.0, **fitting):
    search = lm.ElasticNetCV(alphas=alphas, l1_ratio=ratio, cv=folds, n_jobs=-1)
    peers = {"ElasticNetCV": searching(search, **fitting)}
    if folds is FIVE_FOLDS:
        peers["cv.glmnet"] = glmnet(folds, lambda rows: alphas, l1_ratio=ratio)
    return peers


def ridge(alphas):
    """glmnet's time does not depend on the metric or on weights."""
    return {"cv.glmnet": glmnet(FIVE_FOLDS, lambda rows: alphas / rows, l1_ratio=0)}


def logistic(costs, scoring="neg_log_loss", family="binomial"):
    search = lm.LogisticRegressionCV(
        alphas=1 / costs, cv=STRATIFIED, scoring=scoring, n_jobs=-1, max_iter=1000, l1_ratios=[0]
    )
    by_glmnet = glmnet(STRATIFIED, lambda rows: 1 / (costs * rows), l1_ratio=0, family=family)
    return {"LogisticRegressionCV": searching(search), "cv.glmnet": by_glmnet}


def machine(estimator):
    def peers(costs):
        search = ms.GridSearchCV(estimator(), {"C": costs}, cv=STRATIFIED, n_jobs=-1)
        return {f"GridSearchCV on {estimator.__name__}": searching(search)}

    return peers


def intelex(name, kernel="rbf"):
    def peers(costs):
        grid = {"C": costs, "kernel": [kernel]}
        search = partial(grid_search, accelerated(name), grid=grid)
        return {"GridSearchCV on scikit-learn-intelex": search}

    return peers


def compare(work, shape, model, peers, **spec):
    frame = table(*shape)
    extra = {"w": 1.0 + np.arange(len(frame)) % 3} if "weights" in spec else {}
    extra |= {"key": np.arange(len(frame)) // 20} if "column" in spec.get("cv", {}) else {}
    with service() as server:
        dataset = upload_table(server, pa.Table.from_pandas(frame.assign(**extra)))
        job = time_job(server, dataset=dataset, target="y", model=model, **spec)
    tried = [candidate["params"] for candidate in job.report["candidates"]]
    grid = np.unique([params.get("alpha", params.get("C", 0)) for params in tried])
    encoder = pipeline(frame, "passthrough", degree=model.get("degree", 1))
    encoding = best_of(partial(encoder.fit_transform, frame.drop(columns="y")))
    arrays = encoding.value, frame["y"].to_numpy()
    name, peer = fastest({name: partial(run, *arrays) for name, run in peers(grid).items()})
    yield Result(work, job.seconds, name, encoding.seconds + peer.seconds, memory=job.memory)


def case(*arguments, **spec):
    return partial(compare, *arguments, **spec)


def linear(_):
    search = ms.GridSearchCV(lm.LinearRegression(), {}, cv=FIVE_FOLDS)
    return {"LinearRegression": searching(search)}


def grouped(alphas):
    keys = np.arange(100_000) // 20
    return lasso(alphas, list(ms.GroupKFold(5).split(keys, groups=keys)))


LASSO, RIDGE, LOGISTIC = ({"type": name} for name in ("lasso", "ridge", "logistic"))
SVM = {"type": "svm", "gamma": "scale"}
DESCENT = {"solver": {"method": "gradient_descent"}}
LOO, MIXED = {"method": "loo"}, (50_000, 20, 10, 30)
CASES = {
    "tiny": case("Lasso, 50 × 5", (50, 5), LASSO, lasso),
    "million": case("Lasso, 1,000,000 × 20", (1_000_000, 20), LASSO, lasso),
    "mixed": case("Lasso, 50,000 rows, gaps, 10 categories of 30 levels", MIXED, LASSO, lasso),
    "few_rows": case("Lasso, 3,000 rows, gaps, 40 categories", (3000, 35, 40, 8), LASSO, lasso),
    "cubic": case("Lasso, 20,000 × 10, degree 3", (20_000, 10), LASSO | {"degree": 3}, lasso),
    "gaps": case("Ridge, degree 2 with gaps", (50_000, 12, 2, 8), RIDGE | {"degree": 2}, ridge),
    "net": case(
        "Elastic net, 300 × 3,000", (300, 3000), {"type": "elastic_net"}, partial(lasso, ratio=0.5)
    ),
    "wide": case("Ridge, 400 × 5,000", (400, 5000), RIDGE, ridge),
    "linear": case("Linear, 100,000 × 50", (100_000, 50), {"type": "linear"}, linear),
    "mae": case("Ridge, mae, weights", (100_000, 50), RIDGE, ridge, metric="mae", weights="w"),
    "loo": case(
        "Ridge, leave-one-out, 100,000 × 20",
        (100_000, 20),
        RIDGE,
        lambda alphas: {"RidgeCV": searching(lm.RidgeCV(alphas))},
        cv=LOO,
    ),
    "loo_lasso": case(
        "Lasso, leave-one-out, 500 × 20",
        (500, 20),
        LASSO,
        partial(lasso, folds=ms.LeaveOneOut()),
        cv=LOO,
    ),
    "group": case(
        "Lasso, group folds, 100,000 × 50",
        (100_000, 50),
        LASSO,
        grouped,
        cv={"method": "group", "column": "key"},
    ),
    "time": case(
        "Lasso, time folds, 100,000 × 50",
        (100_000, 50),
        LASSO,
        partial(lasso, folds=ms.TimeSeriesSplit()),
        cv={"method": "time", "column": "key"},
    ),
    "repeats": case(
        "Lasso, 5 folds 4 times, 50,000 × 40",
        (50_000, 40),
        LASSO,
        partial(lasso, folds=ms.RepeatedKFold(n_repeats=4, random_state=0)),
        cv={"repeats": 4},
    ),
    "column": case(
        "Lasso, 100 given folds, 2,000 × 30",
        (2000, 30),
        LASSO,
        partial(lasso, folds=ms.PredefinedSplit(np.arange(2000) // 20)),
        cv={"method": "column", "column": "key"},
    ),
    "none": case(
        "Ridge, no folds, 300,000 × 50",
        (300_000, 50),
        RIDGE | {"alpha": 1},
        lambda _: {"Ridge": searching(lm.Ridge())},
        cv={"method": "none"},
    ),
    "descent": case("Ridge by gradient descent, 50,000 × 20", (50_000, 20), RIDGE | DESCENT, ridge),
    "descent_logistic": case(
        "Logistic by gradient descent, 20,000 × 20",
        (20_000, 20, 0, 0, 2),
        LOGISTIC | DESCENT,
        logistic,
    ),
    "auc": case(
        "Logistic, roc_auc, 50,000 rows, gaps, categories",
        (*MIXED, 2),
        LOGISTIC,
        partial(logistic, scoring="roc_auc"),
        metric="roc_auc",
    ),
    "classes": case(
        "Logistic, 10 classes, 10,000 × 30",
        (10_000, 30, 0, 0, 10),
        LOGISTIC,
        partial(logistic, family="multinomial"),
    ),
    "logistic_tiny": case("Logistic, 50 × 5", (50, 5, 0, 0, 2), LOGISTIC, logistic),
    "logistic_million": case(
        "Logistic, 1,000,000 × 10", (1_000_000, 10, 0, 0, 2), LOGISTIC, logistic
    ),
    "logistic_wide": case("Logistic, 300 × 3,000", (300, 3000, 0, 0, 2), LOGISTIC, logistic),
    "logistic_cubic": case(
        "Logistic, 10,000 × 8, degree 3", (10_000, 8, 0, 0, 2), LOGISTIC | {"degree": 3}, logistic
    ),
    "linear_svm": case(
        "Linear SVM, 10 classes, 10,000 rows, gaps, categories",
        (10_000, 15, 3, 10, 10),
        {"type": "linear_svm"},
        machine(LinearSVC),
    ),
    "svm_tiny": case("SVM, 50 × 5", (50, 5, 0, 0, 2), SVM, machine(SVC)),
    "svm_classes": case(
        "SVM, 10 classes, 5,000 rows, gaps, categories", (5000, 15, 3, 10, 10), SVM, intelex("SVC")
    ),
    "svm_linear": case(
        "SVM, linear kernel, 5,000 × 20",
        (5000, 20, 0, 0, 2),
        {"type": "svm", "kernel": "linear"},
        intelex("SVC", "linear"),
    ),
    "svr": case(
        "SVR, 5,000 rows, gaps, categories",
        (5000, 15, 3, 10),
        SVM | {"type": "svr"},
        intelex("SVR"),
    ),
}
