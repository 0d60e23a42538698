"""Exports reproduce the service's predictions, with no code of ours."""

import io
import json
import subprocess
import sys

import joblib
import numpy as np
import pandas as pd
import pytest

from foldwise.families import FAMILIES
from tests.serving import from_json
from tests.serving.support import RIDGE, predict, records, refusal, rich_frame

TRANSFORMS = {"transforms": {"area": ["log", "sqrt"], "age": ["sqrt"]}, "max_levels": 6}
# Each case is the number of classes, the model and the preprocessing.
LINEAR = {
    "linear": (0, {"type": "linear", "degree": 2}, {}),
    "ridge": (0, {"type": "ridge", "alpha": 1, "degree": 3}, TRANSFORMS | {"target": "log"}),
    "lasso": (0, {"type": "lasso", "alpha": 0.05, "degree": 2}, {"scale": "minmax"}),
    "elastic_net": (0, {"type": "elastic_net", "alpha": 0.05}, TRANSFORMS | {"scale": "none"}),
    "logistic": (2, {"type": "logistic", "C": 1, "degree": 2}, TRANSFORMS),
    "logistic_3": (3, {"type": "logistic", "C": 1}, {}),
    "linear_svm": (2, {"type": "linear_svm", "C": 0.1}, {}),
    "linear_svm_3": (3, {"type": "linear_svm", "C": 0.1, "degree": 2}, TRANSFORMS),
}
KERNEL = {
    "svm": (2, {"type": "svm", "C": 1, "kernel": "poly", "gamma": 0.1}, TRANSFORMS),
    "svm_4": (4, {"type": "svm", "C": 3, "gamma": 0.1}, {}),
    "svm_linear": (3, {"type": "svm", "C": 1, "kernel": "linear"}, {"scale": "minmax"}),
    "svr": (0, {"type": "svr", "C": 1, "gamma": 0.1}, TRANSFORMS | {"target": "log"}),
}
NEW = rich_frame(30, seed=1).drop(columns="y")
NEW.loc[0, "city"], NEW.loc[1, "area"] = "Oslo", np.nan

WITHOUT_FOLDWISE = """
import json, sys
sys.modules["foldwise"] = None
import joblib, pandas
frame, answers = pandas.read_parquet("rows.parquet"), {}
for case in sys.argv[1:]:
    pipeline = joblib.load(case)
    answers[case] = {"predictions": pipeline.predict(frame).tolist()}
    if hasattr(pipeline, "predict_proba"):
        answers[case]["probabilities"] = pipeline.predict_proba(frame).tolist()
print(json.dumps(answers))
"""


@pytest.fixture(scope="module")
def models(server):
    datasets = {n: server.upload(rich_frame(classes=n).to_csv(index=False)) for n in (0, 2, 3, 4)}
    return {
        case: server.train(
            dataset=datasets[classes], target="y", model=model, preprocessing=how, cv={"folds": 2}
        )
        for case, (classes, model, how) in (LINEAR | KERNEL).items()
    }


def export(server, model, form):
    return server.http.get(f"/models/{model}/export", params={"format": form})


def assert_same(ours, theirs):
    if isinstance(ours[0], str):
        assert ours == theirs
    else:
        np.testing.assert_allclose(np.ravel(theirs), np.ravel(ours), rtol=1e-8, atol=1e-10)


def test_the_cases_cover_every_family():
    assert {model["type"] for _, model, _ in (LINEAR | KERNEL).values()} == set(FAMILIES)


@pytest.mark.parametrize("case", LINEAR | KERNEL)
def test_the_json_predicts_by_its_documented_rules(server, models, case):
    document, rows = export(server, models[case], "json").json(), records(NEW)
    ours = predict(server, models[case], rows)
    theirs = zip(*(from_json.predict(document, row) for row in rows), strict=True)
    for name, values in zip(("predictions", "probabilities", "distances"), theirs, strict=True):
        if name in ours:
            assert_same(ours[name], list(values))
        else:
            assert not any(values)


def test_pipelines_predict_where_foldwise_cannot_be_imported(server, models, tmp_path):
    NEW.iloc[:, ::-1].to_parquet(tmp_path / "rows.parquet")
    for case in LINEAR:
        (tmp_path / case).write_bytes(export(server, models[case], "sklearn").content)
    command = [sys.executable, "-W", "error", "-c", WITHOUT_FOLDWISE, *LINEAR]
    ran = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    for case, answer in json.loads(ran.stdout).items():
        ours = predict(server, models[case], records(NEW))
        assert ("probabilities" in answer) == case.startswith("logistic")
        for name, values in answer.items():
            assert_same(ours[name], values)


@pytest.mark.parametrize(
    "held",
    [
        lambda frame: pd.read_csv(io.StringIO(frame.to_csv(index=False))),
        lambda frame: frame.convert_dtypes(),
        lambda frame: frame.astype({"city": "category", "zip": "category", "area": object}),
        lambda frame: frame.assign(city=frame.city.str.upper() + " ", lift=frame.lift.str.title()),
        lambda frame: frame.assign(sold=frame.sold.dt.tz_localize("Etc/GMT-9")),
    ],
)
def test_a_pipeline_takes_the_dtypes_that_pandas_gives(server, models, held):
    pipeline = joblib.load(io.BytesIO(export(server, models["ridge"], "sklearn").content))
    ours = predict(server, models["ridge"], records(NEW))["predictions"]
    assert_same(ours, pipeline.predict(held(NEW)))
    assert_same(ours[:1], pipeline.predict(held(NEW[:1])))


def test_a_pipeline_of_categories_alone_keeps_short_codes_apart(server):
    frame = pd.DataFrame({"gene": ["AA", "Aa", "aa"] * 9, "y": [1.0, 2.0, 4.0] * 9})
    model = server.train(dataset=server.upload(frame.to_csv(index=False)), target="y", model=RIDGE)
    pipeline = joblib.load(io.BytesIO(export(server, model, "sklearn").content))
    assert_same(predict(server, model, records(frame))["predictions"], pipeline.predict(frame))


def test_a_kernel_model_has_no_pipeline(server, models):
    problem = refusal(export(server, models["svr"], "sklearn"))
    assert problem["code"] == "not_exportable"
    assert "format=json" in problem["detail"]


def test_a_model_with_no_term_has_no_pipeline(server):
    data = {"columns": {"shop": ["Harbour"] * 6, "y": [1, 2, 3, 4, 5, 6]}}
    model = server.train(data=data, target="y", model=RIDGE)
    assert refusal(export(server, model, "sklearn"))["code"] == "not_exportable"


def test_exports_know_local_times_clocks_and_named_gaps(server):
    random = np.random.default_rng(0)
    at = pd.date_range("2024-03-20", periods=300, freq="97min", tz="Europe/Berlin")
    frame = pd.DataFrame({"at": at, "leaves": random.permutation(at.strftime("%H:%M"))})
    frame["age"] = random.choice([20, 35, 50, -999], 300)
    frame["city"] = random.choice(["Rome", "Oslo", "unknown"], 300)
    frame.loc[3, ["at", "leaves"]] = None
    content = frame.assign(y=random.normal(size=300)).to_csv(index=False)
    model = server.train(
        dataset=server.upload(content, missing="-999,unknown"), target="y", model=RIDGE
    )
    expected = predict(server, model, content)["predictions"]
    document = export(server, model, "json").json()
    assert {"time(at)", "hour(at)=7", "time(leaves)"} <= {t["name"] for t in document["terms"]}
    assert_same(expected, predict(server, model, records(frame))["predictions"])
    assert_same(expected, [from_json.predict(document, row)[0] for row in records(frame)])
    pipeline = joblib.load(io.BytesIO(export(server, model, "sklearn").content))
    assert_same(expected, pipeline.predict(frame))
    assert_same(expected, pipeline.predict(frame.convert_dtypes()))
