"""Kernel machines: searches of 6 Cs by 3 gammas on 5 folds, and one fit on all of MNIST.

The peer is scikit-learn-intelex. scikit-learn's own LIBSVM is slower on each of these.
"""

import os
from pathlib import Path

import numpy as np
from sklearn.model_selection import GridSearchCV, KFold, StratifiedKFold

from benchmarks.harness import (
    MissingPeer,
    Result,
    best_of,
    correlated,
    service,
    time_job,
    upload_arrays,
)
from examples.mnist import MODEL, digits

COSTS = np.geomspace(0.1, 100, 6).tolist()


def accelerated(name):
    try:
        import sklearnex.svm
    except ImportError:
        raise MissingPeer("install the benchmark extra") from None
    return getattr(sklearnex.svm, name)


def grid_search(estimator, x, y, grid):
    """Run the fits side by side, on the single precision that intelex is fastest in."""
    x = x.astype(np.float32)
    regression = estimator.__name__ == "SVR"
    folds = (KFold if regression else StratifiedKFold)(5, shuffle=True, random_state=0)
    scoring = "neg_mean_squared_error" if regression else "accuracy"
    search = GridSearchCV(estimator(cache_size=2000), grid, cv=folds, scoring=scoring, n_jobs=-1)
    # Starts the worker processes, and loads the library in them.
    search.fit(x[:200], y[:200])
    return best_of(lambda: abs(search.fit(x, y).best_score_))


def compare(work, kind, x, y, gamma, target, scale="standard"):
    estimator = accelerated("SVR" if kind == "svr" else "SVC")
    metric = "mse" if kind == "svr" else "accuracy"
    grid = {"C": COSTS, "gamma": [gamma / 4, gamma, gamma * 4]}
    with service() as server:
        spec = {"model": {"type": kind} | grid, "preprocessing": {"scale": scale}}
        job = time_job(server, dataset=upload_arrays(server, x, y), target="y", **spec)
    name, peer = "GridSearchCV on scikit-learn-intelex", grid_search(estimator, x, y, grid)
    scores = f"CV {metric} {job.report['mean'][metric]:.4f}; the peer's {peer.value:.4f}"
    work += ", 6 Cs × 3 gammas, 5 folds"
    yield Result(work, job.seconds, name, peer.seconds, target, memory=job.memory, note=scores)


def curved(rows=6000, columns=30):
    """Return columns, and a standardised target that is straight, curved and noisy in parts."""
    x, signal = correlated(rows, columns)
    noise = np.random.default_rng(1).standard_normal(rows)
    y = signal + np.sin(2 * x[:, 0]) + 0.7 * x[:, 1] * x[:, 3] + 0.5 * noise
    return x, (y - y.mean()) / y.std()


def mnist_file():
    path = Path(os.environ.get("FOLDWISE_REFERENCE", "")) / "mnist.npz"
    if not path.is_file():
        raise MissingPeer("set FOLDWISE_REFERENCE to a folder that holds mnist.npz")
    return np.load(path)


def rbf():
    x, y = curved()
    return compare("RBF SVM 6,000 × 30", "svm", x, (y > 0).astype(int), 1 / 30, 5)


def svr():
    return compare("RBF SVR 6,000 × 30", "svr", *curved(), 1 / 30, 2)


def rbf_digits():
    file = mnist_file()
    x, y = file["x_train"][:3000].reshape(3000, -1) / 255, file["y_train"][:3000].astype(int)
    return compare("RBF SVM 3,000 MNIST digits", "svm", x, y, 1 / (784 * x.var()), 15, "none")


def poly_mnist():
    file, estimator = mnist_file(), accelerated("SVC")
    x, y = digits(file["x_train"]), file["y_train"].astype(int)
    test = digits(file["x_test"]), file["y_test"].astype(int)
    with service() as server:
        spec = {"model": MODEL, "preprocessing": {"scale": "none"}, "cv": {"method": "none"}}
        job = time_job(server, dataset=upload_arrays(server, x, y), target="y", **spec)
        rows = {"columns": {f"x{j}": column.tolist() for j, column in enumerate(test[0].T)}}
        predicted = server.http.post(f"/models/{job.model}/predict", json=rows).json()
    settings = {name: value for name, value in MODEL.items() if name != "type"}
    peer = best_of(lambda: estimator(**settings, cache_size=4000).fit(x, y))
    own, theirs = np.mean(predicted["predictions"] != test[1]), 1 - peer.value.score(*test)
    work, errors = "Degree-4 SVM, all of MNIST", f"Test error {own:.2%}; the peer's {theirs:.2%}"
    name = "scikit-learn-intelex"
    yield Result(work, job.seconds, name, peer.seconds, 2, memory=job.memory, note=errors)


CASES = {"rbf": rbf, "digits": rbf_digits, "mnist": poly_mnist, "svr": svr}
