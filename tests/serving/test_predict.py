"""`/predict` and `evaluate`, through a real server."""

import gzip
import io
import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from sklearn import metrics
from sklearn.linear_model import LogisticRegression, Ridge

from tests.serving.support import FEATURES, HOME, RIDGE, post, predict, records, refusal, train_line
from tests.support import messy_frame, pipeline

NEW = messy_frame(40, seed=1)
ROWS = NEW[FEATURES]


def as_arrow(frame):
    sink, table = io.BytesIO(), pa.Table.from_pandas(frame, preserve_index=False)
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return sink.getvalue()


FORMS = {
    "list": records,
    "rows": lambda frame: {"rows": records(frame)},
    "columns": lambda frame: {"columns": {c: [r[c] for r in records(frame)] for c in frame}},
    "arrays": lambda frame: {"rows": [list(row.values()) for row in records(frame)]},
    "lines": lambda frame: "\n".join(map(json.dumps, records(frame))),
    "csv": lambda frame: frame.to_csv(index=False),
    "european": lambda frame: frame.to_csv(index=False, sep=";", decimal=","),
    "gzip": lambda frame: gzip.compress(frame.to_csv(index=False).encode()),
    "parquet": lambda frame: frame.to_parquet(index=False),
    "arrow": as_arrow,
    "reordered": lambda frame: frame.assign(note="x").iloc[:, ::-1].to_csv(index=False),
    "reordered_json": lambda frame: records(frame.assign(note="x").iloc[:, ::-1]),
}


def fitted(frame, estimator):
    return pipeline(frame, estimator).fit(frame[FEATURES], frame["y"])


def codes(answer):
    return [warning["code"] for warning in answer["warnings"]]


def test_a_regression_predicts_as_scikit_learn(server, prices):
    answer = predict(server, "serving-prices", records(ROWS))
    assert answer["model"] == prices
    assert answer["predictions"] == pytest.approx(fitted(messy_frame(), Ridge()).predict(ROWS))
    assert answer["warnings"] == []


def test_a_classifier_predicts_as_scikit_learn(server, grades):
    answer = predict(server, grades, records(ROWS))
    oracle = fitted(messy_frame(classes=3), LogisticRegression(tol=1e-10, max_iter=1000))
    assert answer["classes"] == ["a", "b", "c"]
    assert answer["predictions"] == list(oracle.predict(ROWS))
    np.testing.assert_allclose(answer["probabilities"], oracle.predict_proba(ROWS), atol=1e-4)


def test_an_svm_gives_one_signed_distance_a_row(server, sides):
    answer = predict(server, sides, records(ROWS))
    assert answer["predictions"] == ["b" if d > 0 else "a" for d in answer["distances"]]
    assert set(answer["predictions"]) == {"a", "b"}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_bits_in_a_batch_and_alone(server, prices, sides, form):
    gappy = int(ROWS["age"].isna().argmax())
    for model, field in ((prices, "predictions"), (sides, "distances")):
        expected = predict(server, model, records(ROWS))[field]
        assert predict(server, model, FORMS[form](ROWS))[field] == expected
        assert predict(server, model, FORMS[form](ROWS[gappy:][:1]))[field] == [expected[gappy]]


@pytest.mark.parametrize(
    ("spelt", "meant"),
    [
        ({"age": ""}, {"age": None}),
        ({"age": float("nan")}, {"age": None}),
        ({"age": "NA"}, {"age": None}),
        ({"age": 3}, {"age": 3.0}),
        ({"age": "3"}, {"age": 3.0}),
        ({"city": "PARIS "}, {"city": "Paris"}),
        ({"city": ""}, {"city": None}),
    ],
)
def test_spellings_of_one_cell_agree(server, prices, spelt, meant):
    assert predict(server, prices, json.dumps([HOME | spelt])) == predict(
        server, prices, [HOME | meant]
    )


def test_every_path_reaches_the_same_handler(server, prices):
    paths = [
        f"/models/{prices}/predict?interval=0.8",
        "/predict?model=serving-prices%401&interval=0.8",
        "/predict?interval=.80&model=serving-prices",
        "/models/serving-prices@1/predict?interval=8e-1",
    ]
    form = {"Content-Type": "application/x-www-form-urlencoded"}  # As `curl -d` sends it.
    answers = [server.http.post(path, content=json.dumps([HOME]), headers=form) for path in paths]
    answers.append(server.http.post(paths[0], files={"file": json.dumps([HOME])}))
    assert {answer.text for answer in answers} == {answers[0].text}
    assert answers[0].json()["lower"] < answers[0].json()["predictions"]


def test_intervals_hold_their_share(server, prices):
    new = messy_frame(3000, seed=2)
    answer = predict(server, prices, new.to_csv(index=False), interval=0.9)
    assert 0.85 < new["y"].between(answer["lower"], answer["upper"]).mean() < 0.95


def test_intervals_that_cannot_be_given_are_refused(server, prices, grades):
    assert refusal(post(server, grades, [HOME], interval=0.9))["code"] == "no_interval"
    assert refusal(post(server, prices, [HOME], interval=0.9999))["code"] == "no_interval"
    for level in ("0", "1", "90", "nan"):
        assert "interval" in refusal(post(server, prices, [HOME], interval=level))["detail"]


@pytest.mark.parametrize(
    ("accept", "read"),
    [
        ("text/csv", lambda body: pd.read_csv(io.BytesIO(body))),
        ("application/vnd.apache.arrow.stream", lambda b: pa.ipc.open_stream(b).read_pandas()),
        (
            "text/csv;q=0.5, application/vnd.apache.arrow.file",
            lambda b: pd.read_feather(io.BytesIO(b)),
        ),
    ],
)
def test_accept_chooses_the_format(server, sides, accept, read):
    rows = [*records(ROWS), HOME | {"city": "Köln"}]
    expected, answer = predict(server, sides, rows), post(server, sides, rows, accept)
    assert read(answer.content).to_dict("list") == {
        "prediction": expected["predictions"],
        "probability(a)": [row[0] for row in expected["probabilities"]],
        "probability(b)": [row[1] for row in expected["probabilities"]],
        "distance": expected["distances"],
    }
    assert json.loads(answer.headers["Foldwise-Warnings"]) == expected["warnings"] != []
    assert answer.headers["Foldwise-Model"] == sides


def test_a_kernel_model_gives_the_same_bits_when_spread_over_threads(server, sides):
    rows = records(ROWS)
    many = ROWS.iloc[np.tile(np.arange(len(ROWS)), 1000)].to_parquet(index=False)
    assert (
        predict(server, sides, many)["distances"]
        == predict(server, sides, rows)["distances"] * 1000
    )


def test_rows_set_aside_are_named(server, prices):
    titled = "Homes for sale\n\n" + ROWS.to_csv(index=False)
    answer = predict(server, prices, titled)
    assert answer["predictions"] == predict(server, prices, records(ROWS))["predictions"]
    assert len(answer["warnings"]) == 1


def test_an_empty_row_keeps_its_place_and_is_named(server, prices):
    sheet = io.BytesIO()
    ROWS.reindex([0, -1, 1]).to_excel(sheet, index=False)
    answer = predict(server, prices, sheet.getvalue())
    expected = predict(server, prices, records(ROWS[:2]))["predictions"]
    assert answer["predictions"][::2] == pytest.approx(expected)
    assert codes(answer)[0] == "empty_row"


def test_a_large_file_is_streamed_whole_or_refused_whole(server, grades):
    lines = ROWS.to_csv(index=False).splitlines(keepends=True)
    large = lines[0] + "".join(lines[1:]) * 2500
    small, answer = predict(server, grades, records(ROWS)), post(server, grades, large)
    assert answer.headers["Transfer-Encoding"] == "chunked"
    repeated = {name: small[name] * 2500 for name in ("predictions", "probabilities")}
    assert answer.json() | {"warnings": []} == small | repeated  # Forty rows over and over drift.
    detail = refusal(post(server, grades, large + "12 m2,Paris,1,no,2000\n", "text/csv"))["detail"]
    assert "12 m2" in detail
    assert "100001" in detail.replace(",", "")


@pytest.mark.parametrize(
    ("change", "code", "words"),
    [
        ({"city": "Pariss"}, "unseen_level", ['"city"', "row 2", '"Pariss"']),
        ({"lift": None}, "unseen_level", ['"lift"', "(missing)"]),
        ({"area": 5e4}, "out_of_range", ['"area"', "row 2", "50000"]),
        ({"area": None}, "unseen_gap", ['"area"', "row 2"]),
    ],
)
def test_a_surprise_gets_a_prediction_and_a_warning(server, prices, change, code, words):
    rows = [HOME, HOME | change]
    answer = predict(server, prices, rows)
    assert np.isfinite(answer["predictions"]).all()
    assert codes(answer) == [code]
    assert all(word in answer["warnings"][0]["message"] for word in words)
    assert predict(server, prices, pd.DataFrame(rows).to_csv(index=False)) == answer


def test_warnings_stay_short_however_much_is_wrong(server):
    random = np.random.default_rng(0)
    columns = {f"{'é' * 200}{j}": random.normal(size=60).tolist() for j in range(30)}
    columns = {"kind": ["ash", "elm"] * 30, **columns}
    data = {"columns": columns | {"y": random.normal(size=60).tolist()}}
    model = server.train(data=data, target="y", model=RIDGE, cv={"method": "none"})
    rows = [dict.fromkeys(columns, 1e9) | {"kind": f"{n}{'語' * 500}"} for n in range(100)]
    answer = post(server, model, rows, "text/csv")
    assert len(answer.headers["Foldwise-Warnings"]) <= 3000
    assert sum(len(w["message"]) for w in predict(server, model, rows)["warnings"]) < 3000
    assert json.loads(answer.headers["Foldwise-Warnings"])[-1]["code"] == "more_warnings"


def test_what_overflows_is_null_and_keeps_its_row(server):
    line, rows = train_line(server, 1000), [{"x": 1e308}, {"x": 2}]
    answer = predict(server, line, rows)
    assert answer["predictions"] == [None, pytest.approx(2000)]
    assert "no_prediction" in codes(answer)
    table = pd.read_csv(io.BytesIO(post(server, line, rows, "text/csv").content))
    assert table["prediction"].isna().tolist() == [True, False]


def test_a_class_is_null_where_its_scores_overflow(server):
    data = {"columns": {"x": [0.1, 0.2, 0.3, 0.7, 0.8, 0.9], "y": [0, 0, 0, 1, 1, 1]}}
    spec = {"model": {"type": "logistic", "C": 1, "degree": 3}, "cv": {"method": "none"}}
    answer = predict(server, server.train(data=data, target="y", **spec), [[-1e300], [0.9]])
    assert answer["predictions"] == [None, 1]
    assert type(answer["predictions"][1]) is int


def test_a_label_that_looks_like_a_formula_stays_text(server):
    data = {"columns": {"x": [1, 2, 3, 7, 8, 9], "y": ["=1+1"] * 3 + ["<script>"] * 3}}
    spec = {"model": {"type": "logistic", "C": 1}, "cv": {"method": "none"}}
    model = server.train(data=data, target="y", **spec)
    assert predict(server, model, [[1], [9]])["predictions"] == ["=1+1", "<script>"]
    table = pd.read_csv(io.BytesIO(post(server, model, [[1], [9]], "text/csv").content))
    assert list(table["prediction"]) == ["'=1+1", "<script>"]


def test_dates_are_read_in_the_order_of_training(server):
    days = pd.date_range("2024-01-01", periods=90)
    frame = pd.DataFrame({"day": days.strftime("%d/%m/%Y"), "y": np.arange(90.0)})
    model = server.train(dataset=server.upload(frame.to_csv(index=False)), target="y", model=RIDGE)
    expected = predict(server, model, [{"day": "2024-02-03"}])
    assert predict(server, model, [{"day": "03/02/2024"}]) == expected
    assert predict(server, model, "day\n03/02/2024\n") == expected


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ([{name: HOME[name] for name in FEATURES[1:]}], ["area"]),
        ([HOME, HOME | {"area": "12 m2"}], ["area", "12 m2", "2"]),
        ([HOME | {"area": True}], ["area"]),
        ([HOME | {"area": [1]}], ["area"]),
        (json.dumps([HOME | {"area": float("inf")}]), ["area"]),
        ({"rows": [[50, "Paris"]]}, ["5"]),
        ({"columns": {name: [cell] for name, cell in HOME.items()} | {"age": [1, 2]}}, ["age"]),
        ('{"rows": [', ["JSON"]),
        ("", []),
    ],
)
def test_a_bad_table_is_refused_with_its_cause(server, prices, body, words):
    detail = refusal(post(server, prices, body))["detail"]
    assert all(word in detail for word in words), detail


def test_an_unknown_model_is_not_found(server):
    assert refusal(post(server, "no-such-model", [HOME]), 404)["code"] == "model_not_found"


def test_evaluate_scores_what_predict_answers(server, prices, grades):
    predicted = predict(server, prices, records(ROWS))["predictions"]
    unlabelled = pd.concat([NEW, ROWS[:2]]).to_csv(index=False)
    answer = predict(server, prices, unlabelled, route="evaluate")
    assert (answer["rows"], codes(answer)) == (40, ["missing_target"])
    assert answer["metrics"]["mse"] == pytest.approx(metrics.mean_squared_error(NEW.y, predicted))
    assert answer["metrics"]["r2"] == pytest.approx(metrics.r2_score(NEW.y, predicted))

    new = messy_frame(60, seed=1, classes=3)
    given, answer = (
        predict(server, grades, records(new), route=r) for r in ("predict", "evaluate")
    )
    counts = metrics.confusion_matrix(new.y, given["predictions"])
    assert answer["confusion_matrix"]["counts"] == counts.tolist()
    assert answer["metrics"]["log_loss"] == pytest.approx(
        metrics.log_loss(new.y, given["probabilities"])
    )


def test_evaluate_uses_the_weights_unless_told_not_to(server):
    data = {"columns": {"x": [1, 2, 3, 5], "w": [1, 2, 1, 1], "y": [1, 2, 3, 5]}}
    spec = {"model": {"type": "linear"}, "cv": {"method": "none"}, "weights": "w"}
    model = server.train(data=data, target="y", **spec)
    rows = [{"x": 1, "y": 1, "w": 3}, {"x": 2, "y": 4, "w": 1}]
    for weighted, mse in ((True, 1), (False, 2)):
        answer = predict(server, model, rows, route="evaluate", weighted=weighted)
        assert answer["metrics"]["mse"] == pytest.approx(mse)


def test_evaluate_needs_the_target(server, prices):
    assert '"y"' in refusal(post(server, prices, [HOME], route="evaluate"))["detail"]
