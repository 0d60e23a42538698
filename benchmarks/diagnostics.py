"""Whole jobs with a diagnostic, against scikit-learn's diagnostic alone; and the report's page."""

from functools import partial

import numpy as np
from joblib import Parallel, delayed, parallel_config
from sklearn.linear_model import LassoCV, LogisticRegressionCV, Ridge
from sklearn.model_selection import KFold, cross_val_score, learning_curve
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

from benchmarks.harness import Result, best_of, service, time_job, upload_arrays
from benchmarks.regression import regression

FOLDS = KFold(5, shuffle=True, random_state=0)
ALPHAS = np.geomspace(1e-2, 1e5, 10)


def scaled(model):
    return make_pipeline(StandardScaler(), model)


def compare(name, x, y, model, peer_name, peer):
    with service() as server:
        dataset = upload_arrays(server, x, y)
        job = time_job(server, dataset=dataset, target="y", model=model, diagnostics=[name])
    work = f"{model['type'].capitalize()} {len(x):,} × {x.shape[1]} with {name}"
    # Threads spare the peer the start of new processes, and a copy of the table for each.
    with parallel_config("threading"), threadpool_limits(1):
        seconds = best_of(peer).seconds
    yield Result(work, job.seconds, peer_name, seconds, memory=job.memory)


def learning(rows):
    x, y = regression(rows, 50)
    sizes = 0.5 ** np.arange(5, -1, -1)
    peer = partial(learning_curve, scaled(Ridge()), x, y, train_sizes=sizes, cv=FOLDS, n_jobs=-1)
    return compare("learning_curve", x, y, {"type": "ridge", "alpha": 1}, "learning_curve", peer)


def bootstrap(rows, resamples):
    x, y = regression(rows, 50)

    def fit(drawn):
        scaler = StandardScaler().fit(x[drawn])
        # One target for each alpha lets a single fit serve them all.
        ridge = Ridge(ALPHAS).fit(scaler.transform(x[drawn]), np.tile(y[drawn, None], len(ALPHAS)))
        return ridge.predict(scaler.transform(np.delete(x[:10_000], drawn[drawn < 10_000], axis=0)))

    def peer():
        draws = np.random.default_rng(0).integers(rows, size=(resamples, rows))
        return Parallel(-1)(map(delayed(fit), draws))

    model = {"type": "ridge", "alpha": ALPHAS.tolist()}
    return compare("bias_variance", x, y, model, "Ridge in a loop", peer)


def nested(kind, rows):
    x, y = regression(rows, 50)
    search, model = LassoCV(cv=FOLDS), {"type": kind}
    if kind == "logistic":
        y, model = (y > 0).astype(int), model | {"C": ALPHAS.tolist()}
        search = LogisticRegressionCV(
            alphas=1 / np.sort(ALPHAS), cv=FOLDS, l1_ratios=[0], scoring="neg_log_loss"
        )
    peer = partial(cross_val_score, scaled(search), x, y, cv=FOLDS, n_jobs=-1)
    return compare("nested_cv", x, y, model, type(search).__name__, peer)


def page(rows, columns):
    with service() as server:
        dataset = upload_arrays(server, *regression(rows, columns))
        model = server.train(dataset=dataset, target="y", model={"type": "lasso"})
        timed = best_of(lambda: server.http.get(f"/models/{model}/report.html").raise_for_status())
    yield Result(f"report.html of a lasso on {rows:,} × {columns:,}", timed.seconds, target=0.2)


def submission(rows, repeats):
    with service() as server:
        dataset = upload_arrays(server, *regression(rows, 3))
        spec = {"dataset": dataset, "target": "y", "model": "ridge", "cv": {"repeats": repeats}}
        seconds, answer = best_of(lambda: server.http.post("/jobs", json=spec))
    work = f"Check a job of {repeats} repeats on {rows:,} rows"
    yield Result(work, seconds, target=1, note=f"Answered with {answer.status_code}")


CASES = {
    "learning_small": partial(learning, 2000),
    "learning_long": partial(learning, 200_000),
    "bootstrap_small": partial(bootstrap, 2000, 30),
    "bootstrap_long": partial(bootstrap, 200_000, 10),
    "nested_lasso": partial(nested, "lasso", 50_000),
    "nested_logistic": partial(nested, "logistic", 50_000),
    "submission": partial(submission, 5_000_000, 60),
    "page_long": partial(page, 1_000_000, 5),
    "page_wide": partial(page, 300, 10_000),
}
