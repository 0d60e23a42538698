"""Sparse tables, text and thousands of levels: a grid of Cs on 5 stratified folds."""

import warnings
from functools import partial

import numpy as np
import pyarrow as pa
from joblib import Parallel, delayed
from scipy import sparse
from sklearn.feature_extraction.text import TfidfTransformer, TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

from benchmarks.classifiers import FOLDS, logistic_cv
from benchmarks.glmnet import cv_glmnet
from benchmarks.harness import Result, Timed, best_of, fold_numbers, service, time_job, upload_table
from benchmarks.serving import compare as compare_serving
from benchmarks.serving import mlserver
from foldwise.tables.sparse import cells_of

ROWS, COLUMNS, VALUES = 40_000, 60_000, 80
# scikit-learn's default grid.
COSTS = np.geomspace(1e-4, 1e4, 10)
AS_THEY_ARE = {"preprocessing": {"scale": "none"}, "cv": {"method": "kfold"}, "target": "y"}


def documents(rows):
    """Return each row's words by Zipf's law, their TF-IDF, and classes that a tenth decide."""
    random, shares = np.random.default_rng(0), 1 / (10 + np.arange(COLUMNS))
    weights = random.normal(size=COLUMNS) * (random.random(COLUMNS) < 0.1)
    words = random.choice(COLUMNS, (rows, VALUES), p=shares / shares.sum()).astype(np.int32)
    starts = VALUES * np.arange(rows + 1, dtype=np.int32)
    counts = sparse.csr_array((np.ones(words.size), words.flatten(), starts), (rows, COLUMNS))
    counts.sum_duplicates()
    x = TfidfTransformer().fit_transform(counts)
    score = x @ weights
    return words, x, (4 * (score - score.mean()) / score.std() + random.logistic(size=rows) > 0) * 1


def texts(rows):
    words, _, y = documents(rows)
    letters = np.random.default_rng(1).choice(list("etaoinshrdlucmfwyp"), (COLUMNS, 8))
    spelt = np.array(["".join(own[: 4 + n % 5]) for n, own in enumerate(letters)], object)
    return [" ".join(own).capitalize() + "." for own in spelt[words]], y


def sparse_job(x, y, model):
    table = pa.table({"x": cells_of(x.indptr, x.indices, x.data), "y": y})
    with service() as server:
        return time_job(server, dataset=upload_table(server, table), model=model, **AS_THEY_ARE)


def result(work, job, name, peer, target):
    metric = job.report["metric"]
    scores = f"CV {metric} {job.report['mean'][metric]:.5f}; the peer's {peer.value:.5f}"
    return Result(work, job.seconds, name, peer.seconds, target, memory=job.memory, note=scores)


def shape(x):
    return f"sparse {x.shape[0]:,} × {x.shape[1]:,} with {VALUES} values a row, 10 Cs, 5 folds"


def logistic():
    _, x, y = documents(ROWS)
    job = sparse_job(x, y, {"type": "logistic", "C": COSTS.tolist()})
    peer = logistic_cv(x, y, COSTS, "lbfgs")
    yield result(f"Logistic, {shape(x)}", job, "LogisticRegressionCV", peer, 3)


def linear_svm():
    _, x, y = documents(ROWS)
    job = sparse_job(x, y, {"type": "linear_svm", "C": COSTS.tolist()})
    search = GridSearchCV(LinearSVC(), {"C": COSTS}, cv=FOLDS, n_jobs=-1)
    with warnings.catch_warnings(action="ignore"):
        peer = best_of(lambda: 1 - search.fit(x, y).best_score_)
    yield result(f"Linear SVM, {shape(x)}", job, "a LinearSVC grid", peer, 3)


def lasso():
    _, x, y = documents(ROWS)
    # From the C that keeps no weight, as far as both default grids go on a wide table.
    costs = np.geomspace(1, 100, 10) / (0.8 * np.abs(x.T @ (y - y.mean())).max())
    job = sparse_job(x, y, {"type": "logistic", "l1_ratio": 1, "C": costs.tolist()})
    lambdas, folds = 1 / (costs * 0.8 * len(y)), fold_numbers(FOLDS, y)
    seconds, deviances = cv_glmnet(x, y, folds, lambdas, family="binomial", sparse=True)
    yield result(
        f"L1 logistic, {shape(x)}", job, "cv.glmnet", Timed(seconds, deviances.min() / 2), 2
    )


def growth():
    model = {"type": "logistic", "C": COSTS.tolist()}
    small, large = (sparse_job(*documents(rows)[1:], model) for rows in (ROWS // 2, 5 * ROWS))
    times = large.seconds / small.seconds
    note = f"{times:.1f}x the time of a tenth of them, which take {small.memory / 1e6:,.0f} MB"
    work = f"Logistic, sparse, {5 * ROWS:,} rows"
    yield Result(work, large.seconds, target=12 * small.seconds, memory=large.memory, note=note)


def vectoriser():
    return TfidfVectorizer(ngram_range=(1, 2), min_df=2, sublinear_tf=True)


def text_fold(cells, y, train, test):
    """Quicker than a GridSearchCV: one vectoriser for all the Cs, each started from the last."""
    terms, model = vectoriser(), LogisticRegression(warm_start=True)
    x, held_out = terms.fit_transform(cells[train]), terms.transform(cells[test])
    fits = (model.set_params(alpha=1 / cost).fit(x, y[train]) for cost in COSTS)
    return [log_loss(y[test], fit.predict_proba(held_out)) for fit in fits]


def text_pipeline(cells, y):
    folds = (delayed(text_fold)(cells, y, *rows) for rows in FOLDS.split(cells, y))
    losses = np.mean(Parallel(-1)(folds), axis=0)
    make_pipeline(vectoriser(), LogisticRegression(alpha=1 / COSTS[losses.argmin()])).fit(cells, y)
    return losses.min()


def text():
    cells, y = texts(ROWS // 2)
    with service() as server:
        dataset = upload_table(server, pa.table({"text": cells, "y": y}))
        model = {"type": "logistic", "C": COSTS.tolist()}
        job = time_job(server, dataset=dataset, model=model, **AS_THEY_ARE)
    peer = best_of(partial(text_pipeline, np.array(cells, object), y))
    work = f"Text to a tuned logistic, {len(y):,} texts of {VALUES} words, 10 Cs, 5 folds"
    yield result(work, job, "TfidfVectorizer and LogisticRegression", peer, 5)


def predict_text():
    cells, y = texts(5000)
    estimator = make_pipeline(vectoriser(), LogisticRegression(alpha=0.1)).fit(cells, y)
    with service() as server, mlserver(estimator) as peer:
        dataset = upload_table(server, pa.table({"text": cells, "y": y}))
        server.train(dataset=dataset, target="y", name="bench", model={"type": "logistic", "C": 10})
        tensor = {"name": "text", "shape": [1], "datatype": "BYTES", "data": cells[:1]}
        body = {"parameters": {"content_type": "str"}, "inputs": [tensor]}
        work = f"Predict 1 text of {VALUES} words"
        yield from compare_serving(work, server, peer, body, 5, [{"text": cells[0]}])


def levels():
    """Ratings by 3,000 people of 1,000 things, beside the same job with 100 levels of each."""
    random = np.random.default_rng(0)
    codes = [random.integers(0, size, 75_000) for size in (3000, 1000)]
    y = sum(random.normal(size=3000)[own] for own in codes) + 2 * random.normal(size=75_000)
    names = {
        name: np.char.add(name, own.astype(str)) for name, own in zip("ab", codes, strict=True)
    }
    with service() as server:
        spec = {"dataset": upload_table(server, pa.table(names | {"y": y})), "model": "ridge"}
        job = time_job(server, target="y", **spec)
        pooled = time_job(server, target="y", preprocessing={"max_levels": 100}, **spec)
    scores = [own.report["mean"]["r2"] for own in (job, pooled)]
    note = f"R² {scores[0]:.3f}; pooled to 100 each, {scores[1]:.3f} in {pooled.seconds:.2f} s"
    work = "Ridge, 75,000 rows of 4,000 levels, default grid"
    yield Result(work, job.seconds, target=None, memory=job.memory, note=note)


CASES = {
    own.__name__: own for own in (logistic, linear_svm, lasso, text, predict_text, levels, growth)
}
