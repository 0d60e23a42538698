"""Which candidate wins, and how a grid from the data widens."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from foldwise.core.options import Axis
from foldwise.errors import TrainingFailed
from foldwise.tuning.cross_validate import Sweep
from tests.support import fold_scores, numeric_frame, run


@given(st.integers(0, 1000), st.sampled_from(["mse", "r2"]))
def test_one_se_is_the_strongest_penalty_within_a_standard_error(seed, metric):
    alphas = np.random.default_rng(seed).permutation(np.geomspace(0.01, 1000, 12))
    spec = {"model": {"type": "ridge", "alpha": alphas.tolist()}, "metric": metric}
    trained = run(spec | {"select": "one_se"}, numeric_frame(60, seed=seed))
    losses = fold_scores(trained) * (1 if metric == "mse" else -1)
    best = losses.mean(axis=1).argmin()
    close = losses.mean(axis=1) <= losses[best].mean() + losses[best].std(ddof=1) / np.sqrt(5)
    assert [c["params"]["alpha"] for c in trained.report["candidates"]] == alphas.tolist()
    assert trained.report["best_index"] == best
    assert trained.description["params"]["alpha"] == alphas[close].max()


@pytest.mark.parametrize("rule", ["best", "one_se"])
def test_on_a_flat_curve_the_simplest_wins(rule):
    model = {"type": "lasso", "alpha": [100, 300, 200], "degree": [2, 1]}
    trained = run({"model": model, "select": rule}, numeric_frame())
    assert trained.description["params"] == {"degree": 1, "alpha": 300}


def test_one_se_stays_within_the_best_type():
    models = [{"type": "lasso", "alpha": 0.05}, {"type": "ridge", "alpha": [1, 2]}]
    report = run({"model": models, "select": "one_se"}, numeric_frame()).report
    assert [c["type"] for c in report["candidates"]] == ["lasso", "ridge", "ridge"]
    assert report["selected"]["type"] == report["candidates"][report["best_index"]]["type"]


def test_a_derived_grid_widens_past_an_improving_edge(monkeypatch):
    monkeypatch.setattr(Axis, "default", lambda *_: np.geomspace(1e2, 1e9, 8).tolist())
    report = run({"model": {"type": "ridge"}}, numeric_frame()).report
    alphas = [c["params"]["alpha"] for c in report["candidates"]]
    np.testing.assert_allclose(np.diff(np.log10(alphas)), 1)
    assert report["selected"]["params"]["alpha"] <= 1


def test_a_given_grid_is_kept():
    model = {"type": "ridge", "alpha": {"min": 1e2, "max": 1e4, "count": 3}}
    report = run({"model": model}, numeric_frame()).report
    assert [c["params"]["alpha"] for c in report["candidates"]] == pytest.approx([1e2, 1e3, 1e4])


@pytest.mark.parametrize("kind", ["ridge", "lasso"])
def test_r2_of_single_rows_is_pooled(kind):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(12, 3)), columns=["a", "b", "y"])
    trained = run({"model": {"type": kind}, "cv": {"method": "loo"}, "metric": "r2"}, frame)
    report, held_out = trained.report, trained.cv_predictions["prediction"].to_numpy()
    assert {fold["validation"]["r2"] for fold in trained.folds.to_pylist()} == {None}
    expected = 1 - np.mean((frame["y"] - held_out) ** 2) / np.var(frame["y"])
    assert report["pooled"]["r2"] == pytest.approx(expected)
    assert max(c["pooled"] for c in report["candidates"]) == pytest.approx(expected)
    assert expected < 0.1


def test_an_undefined_score_never_wins(monkeypatch):
    real = Sweep.scores

    def spoil_the_first(*arguments):
        scores = real(*arguments)
        scores.validation[2, 0] = np.nan
        return scores

    monkeypatch.setattr(Sweep, "scores", spoil_the_first)
    report = run({"model": {"type": "ridge", "alpha": [1, 1e6]}}, numeric_frame()).report
    assert report["candidates"][0]["mean"] is None
    assert report["selected"]["index"] == 1


def test_if_no_score_is_defined_the_job_says_why():
    frame = numeric_frame(60).assign(y=np.append(np.arange(10.0), np.zeros(50)))
    with pytest.raises(TrainingFailed, match="No candidate has a defined r2"):
        run({"model": {"type": "ridge"}, "cv": {"method": "time"}, "metric": "r2"}, frame)


def test_a_kernel_grid_widens_only_beside_the_winner():
    frame = numeric_frame(300, 2).eval("y = x0 * x1 + x0**2")
    report = run({"model": {"type": "svr", "epsilon": 0.001}}, frame).report
    tried = pd.DataFrame([candidate["params"] for candidate in report["candidates"]])
    highest = tried.groupby("gamma")["C"].max()
    assert report["selected"]["params"]["C"] > 64
    assert highest.iloc[-1] == 64
