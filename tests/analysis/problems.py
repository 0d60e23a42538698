"""Simulated problems whose right verdict is known."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

from tests.support import run


class Problem(NamedTuple):
    truth: str
    rows: int
    columns: int
    signal: Callable  # of the columns: the target's mean, or the classes' logits
    noise: float | None  # the target's deviation around it; None for classes
    model: dict
    verdict: str
    shape: str = "uniform"  # of the columns
    metric: str | None = None

    def frame(self, seed):
        random = np.random.default_rng(seed)
        x = SHAPES[self.shape](random, (self.columns, self.rows))
        signal = self.signal(x)
        if self.noise is not None:
            y = signal + self.noise * random.normal(size=self.rows)
        elif signal.ndim == 1:
            y = (random.random(self.rows) < expit(signal)).astype(int)
        else:
            y = (signal + random.gumbel(size=signal.shape)).argmax(axis=0)
        return pd.DataFrame({f"x{j}": column for j, column in enumerate(x)} | {"y": y})

    def judged(self, seed):
        spec = {"model": self.model, "metric": self.metric}
        return run(spec, self.frame(seed)).report["diagnosis"]["verdict"]


SHAPES = {
    "uniform": lambda random, size: random.uniform(-2, 2, size),
    "correlated": lambda random, size: (
        0.8 * random.normal(size=size) + 0.6 * random.normal(size=size[1])
    ),
    "skewed": lambda random, size: random.exponential(size=size),
    "binary": lambda random, size: 1.0 * (random.random(size) < 0.4),
}
SIGNALS = {
    "nothing": lambda x: 0 * x[0],
    "line": lambda x: x[0] - 0.7 * x[1] + 0.5 * x[2],
    "steep line": lambda x: 2 * x[0] - 1.5 * x[1],
    "dense line": lambda x: x.sum(axis=0) / np.sqrt(len(x)),
    "parabola": lambda x: x[0] ** 2,
    "bent line": lambda x: 2 * x[0] + 0.6 * x[0] ** 2,
    "wave": lambda x: np.sin(2.5 * x[0]),
    "step": lambda x: x[1] + 3 * (x[0] > 0.8),
    "product": lambda x: x[0] + 1.5 * x[1] * x[2],
    "ring": lambda x: 2 * (x[0] ** 2 + x[1] ** 2 - 2.5),
    "wavy border": lambda x: 3 * (x[1] - 1.2 * np.sin(2 * x[0])),
    "three lines": lambda x: 1.5 * np.array([x[0], x[1], -x[0] - x[1]]),
    "three rings": lambda x: np.outer([-2, 0, 2], x[0] ** 2 + x[1] ** 2) + np.c_[[3, 0, -7]],
    "rare class": lambda x: 1.2 * x[0] - 3.7,
    "fading line": lambda x: (1 / np.arange(1, len(x) + 1)) @ x,
    "growth": lambda x: np.exp(x[0]) + x[1],
    "plateau": lambda x: 4 * np.tanh(2 * x[0]),
    "hinge": lambda x: 3 * np.maximum(x[0], 0) - x[1],
    "ratio": lambda x: 3 * x[0] / (0.5 + x[1]),
    "ripple": lambda x: x[0] + np.cos(9 * x[0]),
    "cubic": lambda x: x[0] ** 3 - 2 * x[0],
    "Friedman's first": lambda x: friedman((x + 2) / 4),
    "band": lambda x: 4 - 4 * np.abs(x[0] + x[1]),
    "corner": lambda x: 5 * np.minimum(x[0], x[1]) + 4,
    "four lines": lambda x: 2 * x[:4],
    "four sectors": lambda x: (
        np.array([x[0] ** 2, x[1] ** 2, 2 * x[0] * x[1], -2 * x[0] * x[1]]) * 2
    ),
}


def friedman(x):
    return 10 * np.sin(np.pi * x[0] * x[1]) + 20 * (x[2] - 0.5) ** 2 + 10 * x[3] + 5 * x[4]


def problem(truth, rows, columns, noise, verdict, kind, shape="uniform", metric=None, **params):
    model = {"type": kind, **params}
    return Problem(truth, rows, columns, SIGNALS[truth], noise, model, verdict, shape, metric)


TUNING = [
    problem("line", 300, 5, 3, "good_fit", "linear"),
    problem("line", 2000, 20, 6, "good_fit", "ridge"),
    problem("line", 40, 3, 0.5, "good_fit", "linear"),
    problem("line", 200, 500, 1, "good_fit", "lasso"),
    problem("dense line", 5000, 100, 1, "good_fit", "ridge"),
    problem("parabola", 60, 1, 0.5, "good_fit", "linear", degree=2),
    problem("wave", 300, 1, 0.3, "good_fit", "svr"),
    problem("parabola", 40, 1, 0.4, "underfitting", "linear"),
    problem("bent line", 300, 5, 1, "underfitting", "ridge"),
    problem("wave", 200, 1, 0.3, "underfitting", "linear", degree=2),
    problem("step", 500, 4, 1, "underfitting", "lasso"),
    problem("product", 5000, 50, 2, "underfitting", "ridge"),
    problem("dense line", 500, 30, 0.5, "underfitting", "ridge", alpha=2000),
    problem("line", 300, 10, 1, "underfitting", "lasso", alpha=0.8),
    problem("wave", 30, 1, 0.3, "overfitting", "linear", degree=15),
    problem("line", 100, 5, 1, "overfitting", "linear", degree=3),
    problem("line", 100, 60, 1, "overfitting", "linear"),
    problem("line", 300, 3, 1, "overfitting", "svr", C=10, gamma=50),
    problem("nothing", 500, 300, 1, "no_signal", "ridge"),
    problem("nothing", 60, 3, 1, "no_signal", "linear", degree=3),
    problem("line", 500, 5, None, "good_fit", "logistic"),
    problem("steep line", 400, 4, None, "good_fit", "linear_svm"),
    problem("three lines", 600, 4, None, "good_fit", "logistic"),
    problem("rare class", 3000, 5, None, "good_fit", "logistic"),
    problem("ring", 400, 2, None, "good_fit", "svm"),
    problem("ring", 400, 2, None, "good_fit", "logistic", degree=2),
    problem("ring", 300, 2, None, "underfitting", "logistic"),
    problem("product", 1000, 10, None, "underfitting", "linear_svm"),
    problem("wavy border", 1000, 2, None, "underfitting", "logistic"),
    problem("three rings", 600, 3, None, "underfitting", "logistic"),
    problem("steep line", 500, 5, None, "underfitting", "logistic", C=0.001),
    problem("ring", 400, 2, None, "underfitting", "svm", C=1, gamma=0.001),
    problem("steep line", 300, 4, None, "overfitting", "svm", C=10, gamma=100),
    problem("ring", 400, 2, None, "overfitting", "svm", C=10, gamma=1000),
    problem("steep line", 200, 80, None, "overfitting", "logistic", C=1000),
    problem("steep line", 200, 4, None, "overfitting", "logistic", C=1000, degree=4),
    problem("nothing", 300, 50, None, "no_signal", "logistic"),
    problem("nothing", 200, 5, None, "no_signal", "svm"),
]
FRESH = [
    problem("fading line", 150, 12, 2, "good_fit", "ridge", "correlated"),
    problem("fading line", 20_000, 40, 5, "good_fit", "elastic_net", "skewed"),
    problem("fading line", 400, 8, 0.7, "good_fit", "linear", "binary", "mae"),
    problem("cubic", 120, 1, 1, "good_fit", "linear", degree=[1, 2, 3, 4, 5]),
    problem("plateau", 500, 3, 1, "good_fit", "auto", "uniform", "r2"),
    problem("growth", 250, 6, 1, "underfitting", "ridge"),
    problem("hinge", 600, 15, 1.5, "underfitting", "lasso", "correlated"),
    problem("ratio", 400, 4, 1, "underfitting", "linear", "skewed"),
    problem("ripple", 250, 1, 0.4, "underfitting", "linear", degree=3),
    problem("Friedman's first", 500, 10, 1, "underfitting", "elastic_net"),
    problem("fading line", 300, 6, 0.5, "underfitting", "elastic_net", "correlated", alpha=1.5),
    problem("cubic", 25, 1, 1, "overfitting", "linear", degree=13),
    problem("growth", 120, 6, 1, "overfitting", "ridge", alpha=0.001, degree=3),
    problem("plateau", 200, 4, 1.5, "overfitting", "svr", "correlated", C=1000, gamma=2),
    problem("nothing", 150, 40, 1, "no_signal", "elastic_net", "skewed"),
    problem("nothing", 250, 2, 1, "no_signal", "svr", "correlated"),
    problem("fading line", 1500, 20, None, "good_fit", "logistic", "correlated", l1_ratio=1),
    problem("fading line", 700, 6, None, "good_fit", "linear_svm", "correlated", "roc_auc"),
    problem("four lines", 800, 6, None, "good_fit", "logistic", "correlated"),
    problem("band", 500, 2, None, "good_fit", "svm"),
    problem("band", 400, 5, None, "underfitting", "logistic", "correlated"),
    problem("corner", 800, 3, None, "underfitting", "linear_svm"),
    problem("four sectors", 600, 2, None, "underfitting", "logistic"),
    problem("cubic", 1500, 8, None, "underfitting", "logistic", "uniform", "roc_auc"),
    problem("plateau", 150, 50, None, "overfitting", "logistic", "correlated", C=10_000),
    problem("corner", 300, 3, None, "overfitting", "svm", C=100, gamma=60),
    problem("nothing", 400, 15, None, "no_signal", "linear_svm", "binary"),
    problem("nothing", 1000, 4, None, "no_signal", "logistic", "skewed", degree=2),
]
