"""What every registered family must do."""

import io

import joblib
import numpy as np
import orjson
import pytest

from foldwise.core.context import Budget
from foldwise.families import FAMILIES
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


def is_plain(value):
    if type(value) is dict:
        return all(map(is_plain, [*value, *value.values()]))
    if type(value) in (list, tuple):
        return all(map(is_plain, value))
    return type(value) in PLAIN or (type(value) is np.ndarray and value.dtype.kind in "fiub")


def test_the_same_result_twice_on_any_number_of_threads(name):
    spec, frame = job(name)
    table = as_table(frame)
    first, second = (run(spec, table, budget=Budget(threads=threads)) for threads in (1, 3))
    assert (first.report, first.description) == (second.report, second.description)
    assert table.equals(as_table(frame))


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
