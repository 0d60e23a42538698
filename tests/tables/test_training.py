"""From a file to a model and its predictions, through the real service."""

import gzip
import json

import numpy as np
import pytest

from tests.tables.support import WRITERS


@pytest.fixture(scope="module")
def houses():
    random = np.random.default_rng(0)
    area, north = random.integers(5000, 900_000, 40) / 100, random.random(40) < 0.5
    return {
        "area": area.tolist(),
        "zip": np.where(north, "01234", "75001").tolist(),
        "city": random.choice(["Köln", "Paris", "NA"], 40).tolist(),
        "y": (area / 100 + 9 * north + random.normal(size=40)).round(2).tolist(),
    }


def continental(columns):
    """As Excel saves a report in Germany."""
    marks = str.maketrans(",.", ".,")
    lines = ["Bericht;;;", ";;;", ";".join(columns)]
    for row in zip(*columns.values(), strict=True):
        cells = (cell if isinstance(cell, str) else f"{cell:,.2f}".translate(marks) for cell in row)
        lines.append(";".join(cells))
    return "\r\n".join(lines).encode("cp1252")


def test_the_same_model_and_answers_however_the_table_is_saved(server, houses):
    files = [
        WRITERS["parquet"](houses),
        WRITERS["xlsx"](houses),
        gzip.compress(continental(houses)),
    ]
    row = {"city": "PARIS ", "zip": 1234, "area": houses["area"][0]}
    answers = []
    for file in files:
        spec = {"dataset": server.upload(file), "target": "y", "model": {"type": "linear"}}
        predict = f"/models/{server.train(**spec)}/predict"
        for body in [*files, json.dumps([row, row | {"city": "Paris", "zip": "01234"}])]:
            answers.append(server.http.post(predict, content=body).json()["predictions"])
    assert answers == [answers[0], answers[0], answers[0], [answers[3][1]] * 2] * 3


@pytest.mark.parametrize(
    ("file", "target", "kind", "left_out", "metric", "least"),
    [
        ("ames", "price", "ridge", ["Order", "PID"], "r2", 0.8),
        ("diamonds", "price", "ridge", [], "r2", 0.9),
        ("lending_club", "Class", "logistic", [], "roc_auc", 0.7),
        ("penguins_raw", "Species", "logistic", [], "accuracy", 0.97),
    ],
)
def test_real_tables_need_only_a_target_and_a_type(
    reference, server, file, target, kind, left_out, metric, least
):
    content = (reference / f"{file}.csv").read_bytes()
    dataset = server.http.post("/datasets", content=content).json()
    assert [column["name"] for column in dataset["columns"] if column["type"] == "text"] == left_out
    assert [notice["code"] for notice in dataset["warnings"]] == ["text_column"] * bool(left_out)
    model = server.train(dataset=dataset["id"], target=target, model={"type": kind})
    assert server.http.get(f"/models/{model}/cv-report").json()["mean"][metric] > least
    assert server.http.post(f"/models/{model}/evaluate", content=content).is_success
