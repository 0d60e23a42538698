"""Each metric against scikit-learn's, with weights and ties."""

from dataclasses import replace

import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from scipy import special
from sklearn import metrics as sk
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold

from foldwise.core.folds import Folds
from foldwise.metrics.calibration import calibrate
from foldwise.metrics.held_out import baseline_metrics
from foldwise.metrics.readout import probabilities
from foldwise.metrics.scored import Costs, Truth
from foldwise.metrics.scoring import Scoring
from tests.support import messy_frame, oracle, run

seeds = st.integers(0, 10_000)


@given(seeds, st.sampled_from([0, 1e9]))
def test_regression_metrics(seed, level):
    random = np.random.default_rng(seed)
    (y, guess), weights = level + random.normal(size=(2, 40)), random.uniform(0.1, 3, 40)
    functions = {
        "mse": sk.mean_squared_error,
        "rmse": sk.root_mean_squared_error,
        "mae": sk.mean_absolute_error,
        "r2": sk.r2_score,
    }
    expected = {name: f(y, guess, sample_weight=weights) for name, f in functions.items()}
    assert Scoring(y, weights, metric="mse").every_metric(guess[:, None]) == pytest.approx(expected)


@given(seeds, st.integers(2, 4), st.integers(0, 1))
def test_classification_metrics(seed, classes, positive):
    random, binary = np.random.default_rng(seed), classes == 2
    y, weights = np.arange(60) % classes, random.uniform(0.1, 3, 60)
    logits = random.normal(size=(60, 1 if binary else classes))
    logits[::2] = logits[0]
    chances = special.softmax(np.hstack([0 * logits, logits]) if binary else logits, axis=1)
    chosen, hits = chances.argmax(axis=1), np.eye(classes)[y]
    ranked = (hits[:, positive], chances[:, positive]) if binary else (hits, chances)
    average = {"pos_label": positive} if binary else {"average": "macro"}
    weighted = {"sample_weight": weights}
    expected = {
        "log_loss": sk.log_loss(y, chances, **weighted),
        "error_rate": sk.zero_one_loss(y, chosen, **weighted),
        "accuracy": sk.accuracy_score(y, chosen, **weighted),
        "balanced_accuracy": sk.balanced_accuracy_score(y, chosen, **weighted),
        "f1": sk.f1_score(y, chosen, **average, **weighted),
        "roc_auc": sk.roc_auc_score(*ranked, **weighted),
        "average_precision": sk.average_precision_score(*ranked, **weighted),
        "brier": sk.brier_score_loss(y, chances, **weighted),
    }
    scoring = Scoring(y, weights, metric="f1", classes=classes, positive=positive, logits=True)
    assert scoring.every_metric(logits) == pytest.approx(expected)
    counts = scoring.scored(logits).confusion[0]
    np.testing.assert_allclose(counts, sk.confusion_matrix(y, chosen, **weighted))


@given(seeds, st.sampled_from([1, 1.2, 1.5, 2]))
def test_a_deviance_is_reported_for_its_own_power(seed, power):
    random = np.random.default_rng(seed)
    y, logs = random.poisson(2, 40) + 0.5 * (power == 2), random.normal(size=40)
    weights = random.uniform(0.1, 3, 40)
    scoring = Scoring(y, weights, power=power, metric="mse", log_target=True)
    scores = scoring.every_metric(logs[:, None])
    name = {1: "poisson", 2: "gamma"}.get(power, "tweedie") + "_deviance"
    assert list(scores) == ["mse", "rmse", "mae", "r2", name]
    expected = sk.mean_tweedie_deviance(y, np.exp(logs), sample_weight=weights, power=power)
    assert scores[name] == pytest.approx(expected)


@given(seeds, st.integers(0, 1))
def test_labels_and_their_cost_follow_the_threshold(seed, positive):
    random = np.random.default_rng(seed)
    y, logits, weights = np.arange(60) % 2, random.normal(size=(60, 1)), random.uniform(0.1, 3, 60)
    chances = probabilities(logits)[:, positive]
    rule = {"classes": 2, "positive": positive, "logits": True, "threshold": chances[0]}
    scoring = Scoring(y, weights, Costs(1, 7), metric="cost", **rule)
    flagged, wanted = chances >= chances[0], y == positive
    np.testing.assert_array_equal(scoring.labels(logits) == positive, flagged)
    costs = (flagged & ~wanted) + 7 * (~flagged & wanted)
    assert scoring.score(logits) == pytest.approx(np.average(costs, weights=weights))


@pytest.mark.parametrize("metric", ["mse", "mae", "poisson_deviance", "gamma_deviance"])
def test_no_other_constant_beats_a_metrics_own(metric):
    random = np.random.default_rng(0)
    scoring = Scoring(random.gamma(2, size=51), random.uniform(0.1, 3, 51), metric=metric)
    others = [scoring.score(np.full((51, 1), value)) for value in np.linspace(0.5, 4, 200)]
    assert scoring.mean(scoring.constant_losses()) <= min(others)


@pytest.mark.parametrize("classes", [0, 2, 3])
def test_a_rows_influence_is_the_scores_derivative_by_its_weight(classes):
    random = np.random.default_rng(0)
    y = np.arange(30) % classes if classes else random.gamma(2, size=30)
    outputs = random.normal(size=(30, 3 if classes == 3 else 1)).round(1)
    weights, costs = random.uniform(0.5, 2, 30), Costs(1, 3) if classes == 2 else None
    readout = {"classes": classes, "logits": True, "log_target": not classes, "positive": 0}
    scoring = Scoring(y, weights, costs, 1.5, metric="", **readout)
    for metric in scoring.reported:
        own = replace(scoring, metric=metric.name)
        steps = [replace(own, weights=weights + step) for step in 1e-6 * np.eye(30)]
        slopes = [(step.score(outputs) - own.score(outputs)) / 1e-6 for step in steps]
        np.testing.assert_allclose(metric.influence(own.scored(outputs)), slopes, atol=1e-6)


def test_the_baseline_is_each_folds_constant_prediction():
    frame = messy_frame()
    baseline = run({"model": {"type": "linear"}}, frame).report["baseline"]
    assert baseline["mse"] == pytest.approx(oracle(frame, DummyRegressor())[0].mean())
    assert baseline["r2"] == pytest.approx(oracle(frame, DummyRegressor(), "r2")[0].mean())


@pytest.mark.parametrize("classes", [2, 3])
def test_the_baseline_of_classes_is_their_shares(classes):
    y = np.random.default_rng(0).choice(
        classes, 240, p=np.diff(np.linspace(0, 1, classes + 1) ** 2)
    )
    splitter, parts = StratifiedKFold(5), np.empty(240, np.int64)
    for fold, (_, rows) in enumerate(splitter.split(y, y)):
        parts[rows] = fold
    scoring = Scoring(y, np.ones(240), metric="f1", classes=classes)
    baseline, frame = baseline_metrics(scoring, Folds(parts[None], 5)), messy_frame().assign(y=y)
    for name, theirs in {"log_loss": "neg_log_loss", "accuracy": "accuracy"}.items():
        expected = oracle(frame, DummyClassifier(), theirs, splitter)[0].mean()
        assert baseline[name] == pytest.approx(expected)


@pytest.mark.parametrize("power", [0, 1, 1.5, 2, None])
def test_the_baseline_beside_an_offset_is_the_model_with_no_terms(power):
    random = np.random.default_rng(0)
    offset, parts = random.normal(size=400), np.arange(400) % 4
    if power is None:
        y, family = 1.0 * (random.logistic(offset - 1) > 0), sm.families.Binomial()
        rule = {"metric": "log_loss", "classes": 2, "logits": True}
    else:
        y = random.gamma(2, np.exp(offset))
        family = sm.families.Tweedie(var_power=power) if power else sm.families.Gaussian()
        rule = {"metric": "mse", "log_target": bool(power)}
    scores = []
    for train in parts != np.arange(4)[:, None]:
        fit = sm.GLM(y[train], np.ones(300), family, offset[train]).fit()
        score = sk.log_loss if power is None else sk.mean_squared_error
        scores.append(score(y[~train], fit.predict(np.ones(100), offset=offset[~train])))
    scoring = Scoring(y, np.ones(400), None, power or None, offset, **rule)
    baseline = baseline_metrics(scoring, Folds(parts[None], 4))[scoring.metric]
    assert baseline == pytest.approx(np.mean(scores), rel=1e-3 if power is None else 1e-6)


def test_calibration_recovers_a_known_link():
    random = np.random.default_rng(0)
    scores = 50 * random.normal(size=(5000, 1))
    y = (random.random(5000) < special.expit(0.04 * scores[:, 0] - 1)).astype(np.int64)
    slope, offset = calibrate(scores, Truth(y, np.ones(5000), classes=2))
    expected = LogisticRegression(alpha=0).fit(scores, y).predict_proba(scores)
    np.testing.assert_allclose(probabilities(slope * scores + offset), expected, atol=2e-3)


def test_calibration_of_a_perfect_split_is_never_certain():
    scores, y = np.linspace(-1, 1, 10)[:, None], np.repeat([0, 1], 5)
    slope, offset = calibrate(scores, Truth(y, np.ones(10), classes=2))
    assert 0.7 < probabilities(slope * scores + offset)[-1, 1] < 0.99
