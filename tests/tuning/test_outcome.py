"""A job gives the best model that it can, when a search or a refit fails or time runs short."""

import time

import numpy as np
import pytest

from foldwise.core.context import Budget
from foldwise.errors import TrainingFailed
from foldwise.training import train, train_piece
from foldwise.tuning import pieces
from foldwise.tuning.search import Search
from foldwise.tuning.spec import JobSpec
from tests.support import as_table, numeric_frame, run, warning_codes

RIDGE, LASSO = {"type": "ridge", "alpha": [1, 2, 3, 4, 5]}, {"type": "lasso", "alpha": [0.5, 1]}


def fail_refits(monkeypatch, fails):
    start = Search.__init__

    def spoiled(search, *arguments, **named):
        start(search, *arguments, **named)
        refit = search.sweep.refit

        def refit_or_fail(params):
            if fails(search.options.type, params):
                raise TrainingFailed("not_converged", "It diverged.")
            return refit(params)

        search.sweep.refit = refit_or_fail

    monkeypatch.setattr(Search, "__init__", spoiled)


def test_the_next_best_candidate_is_refitted(monkeypatch):
    frame = numeric_frame()
    ranked = sorted(run({"model": RIDGE}, frame).report["candidates"], key=lambda c: c["mean"])
    fail_refits(monkeypatch, lambda _, params: params == ranked[0]["params"])
    trained = run({"model": RIDGE}, frame)
    assert trained.description["params"] == ranked[1]["params"]
    assert trained.report["mean"]["mse"] == ranked[1]["mean"]
    assert "refit_failed" in warning_codes(trained)


def test_a_type_that_cannot_be_refitted_gives_way(monkeypatch):
    fail_refits(monkeypatch, lambda kind, _: kind == "ridge")
    assert run({"model": [RIDGE, LASSO]}, numeric_frame()).description["type"] == "lasso"
    with pytest.raises(TrainingFailed, match="It diverged"):
        run({"model": RIDGE}, numeric_frame())


def test_near_the_time_limit_the_best_so_far_is_kept(monkeypatch):
    clock, run_search, skipped = time.monotonic, Search.run, [0]

    def slowly(search):
        skipped[0] += 400
        return run_search(search)

    monkeypatch.setattr(time, "monotonic", lambda: clock() + skipped[0])
    monkeypatch.setattr(Search, "run", slowly)
    spec = {"model": [LASSO, RIDGE], "timeout_seconds": 900, "diagnostics": ["nested_cv"]}
    trained = run(spec, numeric_frame())
    assert trained.description["type"] == "lasso"
    assert warning_codes(trained) >= {"search_stopped", "diagnostic_failed"}


def test_a_job_in_pieces_counts_the_time_that_they_took(monkeypatch):
    monkeypatch.setattr(
        pieces, "folds_per_piece", lambda _, options, *rest: options.type == "ridge"
    )
    spec = JobSpec(target="y", model=[LASSO, RIDGE], timeout_seconds=1000)
    job = spec, as_table(numeric_frame()), None
    done = [train_piece(*job, Budget(spent=spent), i) for i, spent in enumerate([0, 500, 800])]
    assert [bool(piece["results"]) for piece in done] == [True, True, False]
    trained = train(*job, Budget(spent=800), pieces=done)
    assert trained.description["type"] == "lasso"
    assert "search_stopped" in warning_codes(trained)


@pytest.mark.parametrize("cv", [{"method": "loo"}, {"folds": 40}])
def test_the_rmse_of_single_rows_is_pooled(cv):
    frame = numeric_frame(40, 8, seed=3)
    frame.loc[0, "y"] += 25
    spec = {"model": {"type": "ridge", "alpha": np.geomspace(0.1, 300, 15).tolist()}, "cv": cv}
    rmse, mse, mae = (run(spec | {"metric": m}, frame).report for m in ("rmse", "mse", "mae"))
    assert rmse["selected"] == mse["selected"] != mae["selected"]
    assert (rmse["selected_on"], mse["selected_on"]) == ("pooled", "mean")
    assert rmse["pooled"]["rmse"] == pytest.approx(np.sqrt(mse["mean"]["mse"]))
    assert rmse["baseline"]["rmse"] == pytest.approx(np.sqrt(mse["baseline"]["mse"]))
