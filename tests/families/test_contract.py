"""What every registered family must do."""

import io
import threading

import joblib
import numpy as np
import orjson
import pytest

from foldwise.core.context import Budget, Context
from foldwise.families import FAMILIES
from foldwise.plan import check
from foldwise.training import train, train_piece
from foldwise.tuning import pieces
from foldwise.tuning.outcome import tune
from foldwise.tuning.preparation import prepare
from foldwise.tuning.settling import settle
from foldwise.tuning.spec import JobSpec
from tests.support import as_table, fold_scores, messy_frame, predict, run

pytestmark = pytest.mark.parametrize("name", FAMILIES)

VALUES = {"alpha": [3, 0.1, 0.5], "C": [3, 0.1, 0.5], "gamma": [0.3, 0.05]}
PLAIN = (str, int, float, bool, type(None))


def job(name, classes=3):
    """Return a small grid of the family's hyperparameters, and a table that suits it."""
    family = FAMILIES[name]
    grid = {key: values for key, values in VALUES.items() if key in family.options.model_fields}
    frame = messy_frame(150, classes=classes * (family.task != "regression"))
    # A smooth metric, so that a solver's tolerance cannot move it by a whole row.
    metric = "mse" if family.task == "regression" else "roc_auc"
    return {"model": {"type": name, **grid}, "cv": {"folds": 3}, "metric": metric}, frame


def engine_of(spec, frame):
    settled = settle(JobSpec.model_validate({"target": "y"} | spec), as_table(frame), Budget())
    return FAMILIES[spec["model"]["type"]].engine(settled.spec.model, settled.size)


def is_plain(value):
    if type(value) is dict:
        return all(map(is_plain, [*value, *value.values()]))
    if type(value) in (list, tuple):
        return all(map(is_plain, value))
    return type(value) in PLAIN or (type(value) is np.ndarray and value.dtype.kind in "fiub")


def test_the_same_result_twice_on_any_number_of_threads(name, monkeypatch):
    """On so small a table an engine would not bother with threads, so it is made to."""
    spec, frame = job(name)
    first, threads = run(spec, frame, budget=Budget(threads=1)), set()
    together = threading.Barrier(3, timeout=60)

    class Threaded(engine_of(spec, frame)):
        def prepare(self, paths, repeat):
            super().prepare(paths, repeat)
            return 3

        def fit_fold(self, paths, fold, keep):
            if len(threads) < 3 and len(self.problem.folds) == 3:
                threads.add(threading.get_ident())
                together.wait()
            super().fit_fold(paths, fold, keep)

    monkeypatch.setattr(FAMILIES[name], "engines", (Threaded,))
    second = run(spec, frame, budget=Budget(threads=3))
    assert len(threads) == 3
    assert (first.report, first.description) == (second.report, second.description)


def test_the_inputs_are_untouched(name):
    spec, frame = job(name)
    table = as_table(frame.copy())
    prepared = prepare(JobSpec.model_validate({"target": "y"} | spec), table, None, Context())
    problem = prepared.problem
    inputs = problem.target, problem.weights, problem.folds.parts, problem.design.source_rows
    before = table.to_pydict(), [own.tolist() for own in inputs]
    tune(prepared)
    assert (table.to_pydict(), [own.tolist() for own in inputs]) == before


def test_pieces_from_other_workers_change_no_bit_and_are_not_fitted_again(name, monkeypatch):
    spec, frame = job(name)
    if "degree" in FAMILIES[name].engines[-1].independent:
        spec["model"]["degree"] = [1, 2]
    whole, table, engine = run(spec, frame), as_table(frame), engine_of(spec, frame)
    monkeypatch.setattr(pieces, "folds_per_piece", lambda *_: 1)
    plan = check(JobSpec.model_validate({"target": "y"} | spec), table, None, Budget())
    done = [train_piece(plan.spec, table, None, Budget(1), i) for i in range(plan.pieces + 1)]
    assert [bool(piece and piece["results"]) for piece in done] == [True] * plan.pieces + [False]
    assert plan.pieces >= 3 and is_plain(done)
    partial = train(plan.spec, table, None, Budget(), pieces=done[1:])
    monkeypatch.setattr(engine, "fit_fold", None)
    prepared = prepare(plan.spec, table, None, Context())
    merged = tune(prepared, done)
    assert (partial.report, partial.cv_predictions) == (whole.report, whole.cv_predictions)
    np.testing.assert_array_equal([c.validation for c in merged.candidates], fold_scores(whole))


def test_the_sweep_equals_separate_cold_fits(name):
    spec, frame = job(name)
    trained = run(spec, frame)
    for candidate, scores in zip(trained.report["candidates"], fold_scores(trained), strict=True):
        alone = run(spec | {"model": {"type": name, **candidate["params"]}}, frame)
        np.testing.assert_allclose(fold_scores(alone)[0], scores, rtol=2e-3)


@pytest.mark.parametrize("classes", [2, 3])
def test_the_model_served_is_the_model_that_was_scored(name, classes):
    spec, frame = job(name, classes)
    trained = run(spec, frame)
    held_out = trained.cv_predictions.to_pandas().query("fold == 1")
    model = {"type": name, **trained.description["params"]}
    refit = run(spec | {"model": model, "cv": {"method": "none"}}, frame.drop(held_out["row"]))
    served = predict(refit, frame.loc[held_out["row"]]).values
    if labels := refit.description["classes"]:
        assert [labels[place] for place in served] == list(held_out["prediction"])
    else:
        np.testing.assert_allclose(served, held_out["prediction"], rtol=1e-3)


def test_a_stored_model_is_plain_and_answers_each_row_alike_in_any_batch(name):
    spec, frame = job(name)
    trained, file = run(spec, frame), io.BytesIO()
    assert is_plain(trained.model)
    joblib.dump(trained.model, file)
    loaded = trained._replace(model=joblib.load(io.BytesIO(file.getvalue())))
    for whole, one in zip(predict(trained, frame), predict(loaded, frame[77:78]), strict=True):
        np.testing.assert_array_equal(None if whole is None else whole[77:78], one)


def test_the_default_grid_beats_the_baseline_and_reports_plain_json(name):
    spec, frame = job(name, classes=2)
    trained = run(spec | {"model": {"type": name}}, frame)
    answers = [trained.report, trained.description]
    assert orjson.loads(orjson.dumps(answers, option=orjson.OPT_SERIALIZE_NUMPY)) == answers
    quality = "r2" if "r2" in trained.report["mean"] else "roc_auc"
    assert trained.report["mean"][quality] > trained.report["baseline"][quality] + 0.3
