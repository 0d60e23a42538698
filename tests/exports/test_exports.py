"""Exports reproduce the service's predictions, with no code of ours."""

import io
import json
import subprocess
import sys

import joblib
import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest

from foldwise.families import FAMILIES
from tests.exports import from_json
from tests.serving.support import RIDGE, predict, records, refusal, rich_frame
from tests.support import messy_frame
from tests.terms.tables import reviews

TRANSFORMS = {"transforms": {"area": ["log", "sqrt"], "age": ["sqrt"]}, "max_levels": 6}
COSTS = {"costs": {"false_positive": 1, "false_negative": 19}, "positive_class": "a"}
# Each case is the number of classes, the model, the preprocessing and perhaps more of the spec.
LINEAR = {
    "linear": (0, {"type": "linear", "degree": 2}, {}),
    "ridge": (0, {"type": "ridge", "alpha": 1, "degree": 3}, TRANSFORMS | {"target": "log"}),
    "lasso": (0, {"type": "lasso", "alpha": 0.05, "degree": 2}, {"scale": "minmax"}),
    "elastic_net": (0, {"type": "elastic_net", "alpha": 0.05}, TRANSFORMS | {"scale": "none"}),
    "logistic": (2, {"type": "logistic", "C": 1, "degree": 2}, TRANSFORMS),
    "logistic_3": (3, {"type": "logistic", "C": 1}, {}),
    "linear_svm": (2, {"type": "linear_svm", "C": 0.1}, {}),
    "linear_svm_3": (3, {"type": "linear_svm", "C": 0.1, "degree": 2}, TRANSFORMS),
    "poisson": (0, {"type": "poisson", "alpha": 0.1}, {}, {"exposure": "years", "offset": "lead"}),
    "gamma": (0, {"type": "gamma", "alpha": 0.1}, TRANSFORMS),
    "tweedie": (0, {"type": "tweedie", "alpha": 0.1}, {}, {"exposure": "years"}),
    "logistic_costs": (2, {"type": "logistic", "C": 0.1}, {}, COSTS | {"offset": "lead"}),
    "linear_svm_costs": (2, {"type": "linear_svm", "C": 0.1}, {}, COSTS),
    "linear_svm_threshold": (2, {"type": "linear_svm", "C": 0.1}, {}, {"threshold": 0.9}),
}
KERNEL = {
    "svm": (2, {"type": "svm", "C": 1, "kernel": "poly", "gamma": 0.1}, TRANSFORMS),
    "svm_4": (4, {"type": "svm", "C": 3, "gamma": 0.1}, {}),
    "svm_linear": (3, {"type": "svm", "C": 1, "kernel": "linear"}, {"scale": "minmax"}),
    "svr": (0, {"type": "svr", "C": 1, "gamma": 0.1}, TRANSFORMS | {"target": "log"}),
}
ADDITIVE = {
    "additive": (0, {"type": "additive", "pairs": [["area", "age"], ["city", "year"]]}, TRANSFORMS),
    "additive_3": (3, {"type": "additive", "pairs": [["city", "lift"]]}, {}),
    "additive_counts": (0, {"type": "additive", "loss": "poisson"}, {}, {"exposure": "years"}),
    "additive_costs": (2, {"type": "additive"}, {}, COSTS),
}
CASES = LINEAR | KERNEL | ADDITIVE


def table(rows=240, **how):
    return rich_frame(rows, **how).assign(
        years=np.linspace(1, 1.3, rows), lead=np.sin(range(rows)) / 9
    )


NEW = table(30, seed=1).drop(columns="y")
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


ONNX_WITHOUT_FOLDWISE = """
import json, sys
sys.modules["foldwise"] = None
import onnxruntime, pandas
frame, answers = pandas.read_parquet("rows.parquet"), {}
for case in sys.argv[1:]:
    session = onnxruntime.InferenceSession(case)
    names = [own.name for own in session.get_inputs()]
    results = session.run(None, {name: frame[[name]].to_numpy() for name in names})
    answers[case] = dict(zip(["predictions", "probabilities"], [own.tolist() for own in results]))
print(json.dumps(answers))
"""


@pytest.fixture(scope="module")
def models(server):
    datasets = {n: server.upload(table(classes=n).to_csv(index=False)) for n in (0, 2, 3, 4)}
    return {
        case: server.train(
            dataset=datasets[classes],
            target="y",
            model=model,
            preprocessing=how,
            cv={"folds": 2},
            **dict(*more),
        )
        for case, (classes, model, how, *more) in CASES.items()
    }


def export(server, model, form):
    return server.http.get(f"/models/{model}/export", params={"format": form})


def assert_same(ours, theirs, rounding=1e-8):
    if isinstance(ours[0], str):
        assert ours == theirs
    else:
        np.testing.assert_allclose(np.ravel(theirs), np.ravel(ours), rounding, rounding / 100)


def for_onnx(frame):
    """Doubles with NaN, strings with "", and dates as days since 1970."""

    def cells(column):
        if column.dtype.kind == "M":
            return (column.dt.tz_localize(None) - pd.Timestamp(0)) / pd.Timedelta(days=1)
        return (
            column.astype(float)
            if column.dtype.kind in "fi"
            else column.astype("string").fillna("")
        )

    return frame.apply(cells)


def from_onnx(server, model, frame):
    session, frame = (
        onnxruntime.InferenceSession(export(server, model, "onnx").content),
        for_onnx(frame),
    )
    return session.run(
        None, {own.name: frame[[own.name]].to_numpy() for own in session.get_inputs()}
    )


def test_the_cases_cover_every_family():
    assert {model["type"] for _, model, *_ in CASES.values()} == set(FAMILIES)


@pytest.mark.parametrize("case", CASES)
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


def test_onnx_runtime_predicts_where_foldwise_cannot_be_imported(server, models, tmp_path):
    for_onnx(NEW).to_parquet(tmp_path / "rows.parquet")
    for case in CASES:
        (tmp_path / case).write_bytes(export(server, models[case], "onnx").content)
        onnx.checker.check_model(tmp_path / case, full_check=True)
    command = [sys.executable, "-c", ONNX_WITHOUT_FOLDWISE, *CASES]
    ran = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    for case, answer in json.loads(ran.stdout).items():
        ours = predict(server, models[case], records(NEW))
        assert answer.keys() == ours.keys() & {"predictions", "probabilities"}
        for name, values in answer.items():
            assert_same(ours[name], values)


def test_onnx_knows_the_calendar_on_every_day_and_hour(server):
    at = pd.Series(pd.date_range("1968-01-01", periods=3000, freq="7h"))
    frame = pd.DataFrame({"at": at, "y": at.dt.month**2 + 3 * at.dt.day_of_week + at.dt.hour % 5})
    model = server.train(dataset=server.upload(frame.to_parquet()), target="y", model=RIDGE)
    new = pd.DataFrame({"at": pd.date_range("1895-01-01", "2105-01-01", freq="101h")})
    assert_same(
        predict(server, model, new.to_parquet())["predictions"], from_onnx(server, model, new)[0]
    )


@pytest.mark.parametrize(("rows", "classes"), [(500, 3), (1600, 0)])
def test_a_kernel_part_is_exported_to_single_precision(server, rows, classes):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(rows + 20, 3)), columns=[*"abc"])
    frame["y"] = np.tanh(frame.prod(axis=1)) + frame["a"] / 5 + 9
    frame["y"] = pd.qcut(frame["y"], 3, [*"pqr"]).astype(str) if classes else frame["y"]
    spec = {"model": {"type": "additive", "kernel": True}, "cv": {"method": "none"}}
    model = server.train(dataset=server.upload(frame[20:].to_parquet()), target="y", **spec)
    document, new = export(server, model, "json").json(), frame[:20].drop(columns="y")
    assert (len(document["decision"]["kernel"]["cells"]) > 1) == (rows > 1400)
    ours = predict(server, model, records(new))["probabilities" if classes else "predictions"]
    assert_same(ours, [from_json.predict(document, row)[classes > 0] for row in records(new)], 1e-3)
    assert_same(ours, from_onnx(server, model, new)[-1], 1e-3)


@pytest.mark.parametrize(
    ("spec", "version"),
    [
        ({"model": {"type": "linear_svm", "C": 1}}, 1),
        ({"model": {"type": "logistic", "C": 1}}, 1),
        ({"model": {"type": "logistic", "C": 1}, "threshold": 0.2}, 2),
        ({"model": {"type": "additive"}}, 2),
    ],
)
def test_the_version_rises_only_where_old_rules_would_be_wrong(server, spec, version):
    dataset = server.upload(messy_frame(classes=2).to_csv(index=False))
    document = export(server, server.train(dataset=dataset, target="y", **spec), "json").json()
    assert (document["format_version"], "threshold" in document) == (version, "threshold" in spec)


@pytest.mark.parametrize("kind", ["logistic", "additive"])
def test_the_json_holds_text_and_sparse_columns(server, kind):
    rows = records(reviews(3, rows=260))
    for n, row in enumerate(rows):
        row["review"] += " 很好吃 Good" * (n % 3)
        row["x"] = {str(n % 7): row["y"] + 0.5, str(100 + n): 1}
    rows[-1] |= {"review": None, "x": None}
    model = server.train(data=rows[:240], target="y", task="classification", model=kind)
    document = export(server, model, "json").json()
    assert [own["kind"] for own in document["terms"][-2:]] == ["words", "sparse"]
    found = [from_json.predict(document, row)[1] for row in rows[240:]]
    np.testing.assert_allclose(found, predict(server, model, rows[240:])["probabilities"], 1e-6)


@pytest.mark.parametrize("form", ["sklearn", "onnx"])
def test_text_is_refused_by_name(server, form):
    dataset = server.upload(reviews().to_csv(index=False), types="review:text")
    model = server.train(dataset=dataset, target="y", model={"type": "logistic", "C": 1})
    assert '"review"' in refusal(export(server, model, form))["detail"]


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
    assert from_onnx(server, model, pd.DataFrame({"shop": ["Hill"] * 2}))[0].tolist() == [3.5, 3.5]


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
    clock = pd.to_datetime("1970-01-01T" + frame["leaves"])
    assert_same(expected, from_onnx(server, model, frame.assign(leaves=clock))[0])
