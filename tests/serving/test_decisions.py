"""Thresholds, kept columns, stored rows and comparisons, over HTTP and from the commands."""

import io
import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy import stats
from sklearn import metrics as sk
from sklearn.calibration import calibration_curve

from foldwise.errors import InvalidInput
from tests.serving.support import RIDGE, command, post, predict, records, refusal
from tests.support import messy_frame, run

COSTS = {"false_positive": 1, "false_negative": 4}
ARROW = "application/vnd.apache.arrow.stream"


def rare_frame(rows=400, seed=0):
    frame = messy_frame(rows, seed)
    return frame.assign(y=np.where(frame["y"] > 88, "bad", "good"))


NEW = rare_frame(200, seed=1)


@pytest.fixture(scope="module")
def rare(server):
    return server.upload(rare_frame().to_csv(index=False))


@pytest.fixture(scope="module")
def costed(server, rare):
    model = {"type": "logistic", "C": 1}
    return server.train(dataset=rare, target="y", name="decisions", model=model, costs=COSTS)


def cost_of(actual, flagged):
    return np.mean(np.where(actual == "bad", 4 * ~flagged, flagged))


@pytest.mark.parametrize(
    "model",
    [
        {"type": "logistic", "C": 1},
        {"type": "linear_svm", "C": 1},
        {"type": "svm", "C": 1, "gamma": 0.1},
    ],
)
def test_one_threshold_serves_validation_the_test_set_and_new_rows(server, rare, model):
    test = {"dataset": server.upload(NEW.to_csv(index=False))}
    name = server.train(dataset=rare, target="y", model=model, costs=COSTS, test=test)
    report = server.http.get(f"/models/{name}/cv-report").json()
    held = pd.DataFrame(server.http.get(f"/models/{name}/cv-predictions").json()["rows"])
    flagged = held["probability(bad)"] >= 0.2
    assert (flagged == (held["prediction"] == "bad")).all()
    assert report["pooled"]["cost"] == pytest.approx(cost_of(held["target"], flagged))
    answer = predict(server, name, records(NEW))
    flagged = np.array(answer["probabilities"])[:, 0] >= answer["threshold"]
    assert answer["threshold"] == server.http.get(f"/models/{name}").json()["threshold"] == 0.2
    assert answer["predictions"] == np.where(flagged, "bad", "good").tolist()
    assert report["test"]["cost"] == pytest.approx(cost_of(NEW["y"], flagged))
    assert post(server, name, records(NEW), route="evaluate").json()["metrics"] == report["test"]


@pytest.mark.parametrize("metric", ["cost", "error_rate", "f1"])
def test_candidates_are_scored_at_the_threshold(metric):
    trained = run(
        {"model": {"type": "logistic", "C": 1}, "costs": COSTS, "metric": metric}, rare_frame()
    )
    score = {
        "cost": lambda y, flagged: cost_of(y, flagged),
        "error_rate": lambda y, flagged: np.mean((y == "bad") != flagged),
        "f1": lambda y, flagged: sk.f1_score(y == "bad", flagged),
    }[metric]
    folds = trained.cv_predictions.to_pandas().groupby("fold")
    expected = [score(own["target"], own["probability(bad)"] >= 0.2) for _, own in folds]
    assert trained.report["candidates"][0]["fold_scores"] == pytest.approx(expected)


def test_the_reports_curves_are_those_of_its_held_out_rows():
    trained = run({"model": {"type": "logistic", "C": 1}, "costs": COSTS}, rare_frame())
    held, report = trained.cv_predictions.to_pandas(), trained.report
    actual, chances = held["target"] == "bad", held["probability(bad)"]
    observed, predicted = calibration_curve(actual, chances, n_bins=10, strategy="quantile")
    assert [own["observed"] for own in report["calibration"]] == pytest.approx(observed)
    assert [own["predicted"] for own in report["calibration"]] == pytest.approx(predicted)
    for point in report["thresholds"]:
        flagged = chances >= point["threshold"]
        assert point["recall"] == pytest.approx(flagged[actual].mean())
        assert point["precision"] == (
            pytest.approx(actual[flagged].mean()) if flagged.any() else None
        )
        assert point["cost"] == pytest.approx(cost_of(held["target"], flagged))


def test_a_weighted_svm_says_from_what_probability_it_flags(server, rare):
    model = {"type": "svm", "C": 1, "gamma": 0.1}
    name = server.train(dataset=rare, target="y", model=model, class_weight="balanced")
    answer = predict(server, name, records(NEW))
    flagged = np.array(answer["probabilities"])[:, 0] >= answer["threshold"]
    assert answer["threshold"] < 0.4
    assert (flagged == (np.array(answer["distances"]) < 0)).all()
    assert answer["predictions"] == np.where(flagged, "bad", "good").tolist()


def test_a_request_overrides_the_threshold_to_the_last_bit(server, costed, prices):
    row = records(NEW[:1])
    chance = predict(server, costed, row)["probabilities"][0][0]
    assert predict(server, costed, row, threshold=chance)["predictions"] == ["bad"]
    assert predict(server, costed, row, threshold=np.nextafter(chance, 1))["predictions"] == [
        "good"
    ]
    assert refusal(post(server, prices, row, threshold=0.5))["code"] == "invalid_threshold"


@pytest.mark.parametrize(
    ("spec", "classes", "words"),
    [
        ({"threshold": 0.2}, 3, "two classes"),
        ({"costs": COSTS}, 0, "two classes"),
        (
            {
                "threshold": 0.2,
                "model": {"type": "svm", "C": 1, "gamma": 1},
                "cv": {"method": "none"},
            },
            2,
            "held-out",
        ),
    ],
)
def test_a_threshold_that_cannot_apply_is_refused(spec, classes, words):
    with pytest.raises(InvalidInput, match=words):
        run(spec, messy_frame(classes=classes))


def test_kept_columns_come_back_as_they_were_sent(server, costed):
    frame = NEW[:3].assign(id=["007", "=1+1", " a "], n=[1, 2, 3], area=[50.5, 60.25, 7.125])
    answer = predict(server, costed, records(frame), keep="id,n,area")
    assert json.dumps(answer["kept"]) == json.dumps(frame[["id", "n", "area"]].to_dict("list"))
    text = frame.to_csv(index=False, float_format="%.3f")
    table = pa.ipc.open_stream(post(server, costed, text, ARROW, keep="id,area").content).read_all()
    assert table.column_names[:3] == ["id", "area", "prediction"]
    assert table["id"].to_pylist() == ["007", "=1+1", " a "]
    assert table["area"].to_pylist() == ["50.500", "60.250", "7.125"]
    lines = post(server, costed, text, "text/csv", keep="id").text.splitlines()
    assert [line.split(",")[0] for line in lines] == ['"id"', '"007"', '"\'=1+1"', '" a "']
    assert '"idd"' in refusal(post(server, costed, text, keep="idd"))["detail"]


def test_a_large_file_keeps_its_ids_beside_its_contributions(server, prices):
    frame = messy_frame(15_000, seed=1).assign(id=[f"{n:06}" for n in range(15_000)])
    answer = predict(server, prices, frame.to_csv(index=False), keep="id", explain=True)
    assert answer["kept"]["id"] == frame["id"].tolist()
    np.testing.assert_allclose(
        pd.DataFrame(answer["contributions"]).sum(axis=1), answer["predictions"]
    )


@pytest.mark.parametrize("route", ["predict", "evaluate", "drift"])
def test_a_stored_dataset_is_read_as_a_body_is(server, costed, route):
    text = NEW.to_csv(index=False)
    dataset = server.upload(text)
    stored = post(server, costed, b"", route=route, dataset=dataset)
    assert (stored.status_code, stored.json()) == (
        200,
        post(server, costed, text, route=route).json(),
    )
    assert "both" in refusal(post(server, costed, text, route=route, dataset=dataset))["detail"]


def test_compare_is_the_paired_t_test(server, prices, costed):
    frame = messy_frame(300, seed=1)
    dataset = server.upload(messy_frame().to_csv(index=False))
    blind = server.train(dataset=dataset, target="y", model=RIDGE, exclude=["city"])

    def compare(models, **params):
        return server.http.post(
            "/compare", params={"models": models, **params}, json=records(frame)
        )

    errors = [
        (predict(server, m, records(frame))["predictions"] - frame["y"]) ** 2
        for m in (blind, prices)
    ]
    answer = compare(f"{blind},{prices}").json()
    assert answer["scores"] == pytest.approx(np.mean(errors, axis=1))
    assert answer["std_error"] == pytest.approx(stats.sem(errors[0] - errors[1]))
    assert answer["p_value"] == pytest.approx(stats.ttest_rel(*errors).pvalue)
    assert answer["better"] == compare(f"{prices},{blind}", metric="r2").json()["better"] == prices
    assert compare(f"{prices},{prices}").json()["better"] is None
    assert refusal(compare(f"{prices},{costed}"))["code"] == "not_comparable"
    assert refusal(compare(prices))["code"] == "invalid_request"


def test_compare_keeps_each_threshold_when_the_positive_classes_differ(server, rare, costed):
    spec = {"model": {"type": "logistic", "C": 1}, "positive_class": "good", "threshold": 0.8}
    mirror = server.train(dataset=rare, target="y", **spec)
    params = {"models": f"{mirror},{costed}", "metric": "cost"}
    answer = server.http.post("/compare", params=params, json=records(NEW)).json()
    assert (answer["difference"], answer["better"]) == (0, None)


def test_an_svm_of_many_classes_sends_its_distances_on_request(server):
    frame = pd.DataFrame({"x": np.arange(48.0), "y": [f"class {n // 4}" for n in range(48)]})
    spec = {"model": {"type": "svm", "C": 1, "gamma": 1}, "cv": {"folds": 2}}
    name = server.train(dataset=server.upload(frame.to_csv(index=False)), target="y", **spec)
    assert "distances" not in predict(server, name, [{"x": 1}])
    assert len(predict(server, name, [{"x": 1}], distances=True)["distances"][0]) == 66
    assert refusal(post(server, name, [{"x": 1}], explain=True))["code"] == "not_explainable"
    assert refusal(server.http.get(f"/models/{name}/effects"))["code"] == "not_explainable"


def test_an_alias_takes_another_names_model_only_by_force(server, costed):
    slip = server.http.put("/aliases/decisions-2@live", json={"model": costed})
    assert refusal(slip)["code"] == "alias_name_mismatch"
    assert "decisions@1" in command(server, "alias", "decisions-2@live", costed, "--force").stdout
    assert costed in command(server, "aliases").stdout
    command(server, "alias", "decisions-2@live", "--delete")
    assert costed not in command(server, "aliases").stdout


def test_the_commands_reach_stored_rows_lists_and_exports(server, costed, tmp_path):
    dataset = command(server, "upload", "-", input=NEW.to_csv(index=False)).stdout.strip()
    assert dataset in command(server, "datasets").stdout
    asked = "--dataset", dataset, "--keep", "lift", "--threshold", 0, "--explain"
    scored = pd.read_csv(io.StringIO(command(server, "predict", costed, *asked).stdout))
    assert scored["lift"].tolist() == NEW["lift"].tolist()
    assert set(scored["prediction"]) == {"bad"}
    assert "contribution(area)" in scored
    (listed,) = json.loads(command(server, "models", "--name", "decisions", "--json").stdout)
    assert listed["job"] in command(server, "jobs", "--limit", 1000).stdout
    command(server, "export", costed, "-o", tmp_path / "model.json")
    assert json.loads((tmp_path / "model.json").read_text())["model"]["id"] == costed
