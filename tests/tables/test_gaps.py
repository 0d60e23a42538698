"""Values that stand for gaps: those that are guessed, those that are named, and NA in a target."""

import datetime
import json
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from foldwise.client import Client
from foldwise.tables import parse_missing
from tests.tables.support import WRITERS, one_column, refusal, stored

RANDOM = np.random.default_rng(0)
AGES = RANDOM.integers(18, 86, 60).tolist()
SENSOR = RANDOM.normal(1100, 200, 60).round().tolist()
INCOMES = RANDOM.lognormal(10, 1, 60).round().tolist()
CHANGES = RANDOM.normal(0, 8, 60).round(1).tolist()


@pytest.mark.parametrize(
    ("values", "sentinels"),
    [
        (AGES, [-999]),
        (AGES, [999]),
        (AGES, [-9, 9999]),
        (SENSOR, [-200]),
        (INCOMES, [-9999]),
        (CHANGES, [-99.9]),
        (CHANGES, [-200]),
        (CHANGES, [1e20]),
        ([1, 2, 3, 4, 5] * 9, [98, 99]),
        (list(range(1980, 2020)), [-1]),
    ],
)
def test_a_round_repeated_value_far_from_the_rest_is_a_gap(values, sentinels):
    cells = values + sentinels * 3
    table = one_column(*cells)
    assert table.cells["x"] == values + [None] * 3 * len(sentinels)
    assert all(part in table.warnings["missing_values"] for part in (str(sentinels[0]), "missing="))
    assert table.description["columns"][0]["missing_values"] == list(map(str, sentinels))
    assert one_column(*cells, missing=()).cells["x"] == cells


@pytest.mark.parametrize(
    "cells",
    [
        [*SENSOR, 0, 0, 0],
        [*AGES, 99, 99],
        [*AGES, -999],
        [*AGES, -987, -987],
        [*AGES, 999, 999, 1234],
        [*AGES, 999, 999, 2000, 2500],
        [*INCOMES, -100, -100],
        [*CHANGES, -30, -99, -99, -100.5],
        [1, 10, 100, 1000, 10_000] * 9,
        [-1, 0, 1] * 9,
        [0, 99] * 9,
        [9.99, 19.99, 49.99, 99.99] * 9,
    ],
)
def test_data_is_not_taken_for_gaps(cells):
    table = one_column(*cells)
    assert (table.cells["x"], table.warnings) == (cells, {})


def test_a_sentinel_that_is_plain_in_one_column_is_known_in_the_others():
    columns = {"a": [*SENSOR, -200, -200], "b": [*INCOMES, 5, -200], "c": [*INCOMES, -200, -350]}
    last = {name: cells[-2:] for name, cells in stored({"columns": columns}).cells.items()}
    assert last == {"a": [None, None], "b": [5, None], "c": [-200, -350]}


@given(st.lists(st.sampled_from([0, 1, -1, 2.5, 7, 99, 100, -200, -999, 1000]), min_size=1))
def test_only_the_named_values_are_lost_and_the_order_does_not_matter(cells):
    table = one_column(*cells)
    gaps = table.columns[0].missing_numbers
    assert table.cells["x"] == [None if cell in gaps else cell for cell in cells]
    assert 0 not in gaps
    assert one_column(*reversed(cells)).columns == table.columns


@pytest.mark.usefixtures("small_batches")
@pytest.mark.parametrize("name", WRITERS)
def test_in_any_format_new_rows_have_the_same_gaps(name):
    content = WRITERS[name]({"x": [*SENSOR, -999.0, -999.0], "y": [1.5] * 62})
    table = stored(content)
    assert table.cells["x"] == table.read_again(content)["x"] == [*SENSOR, None, None]


def test_named_gaps_hold_in_every_type_of_column_and_end_the_guess():
    rows = "1,5;Rome;2024-01-02;-999\nUnknown;unknown;31.12.9999;-999\n-1,0;-1;-1;5\n7;Oslo;;6\n"
    table = stored("x;city;day;z\n" + rows, missing=parse_missing("-1, unknown,9999-12-31"))
    assert table.cells == {
        "x": [1.5, None, None, 7],
        "city": ["Rome", None, None, "Oslo"],
        "day": [datetime.datetime(2024, 1, 2), None, None, None],
        "z": [-999, -999, 5, 6],
    }
    assert table.read_again("x;city;day;z\n" + rows) == table.cells
    for nothing in ("x;city;day;z\n", [], {"columns": {name: [] for name in table.cells}}):
        assert table.read_again(nothing) == {name: [] for name in table.cells}
    assert refusal(",".join(map(str, range(99))), parse_missing).code == "invalid_missing"


def test_every_way_to_predict_knows_the_gaps(server):
    rows = [{"age": age, "y": 2 * age} for age in AGES]
    rows += [{"age": -999, "y": 70}, {"age": 40, "y": -999}] * 5
    model = server.train(data=rows, target="y", model="linear")

    def predicted(body, **query):
        answer = server.http.post(f"/models/{model}/predict", content=body, params=query)
        return answer.json()["predictions"]

    for body in ('[{"age": 45}, {"age": -999}]', "age\n45\n-999.0\n"):
        assert predicted(body) == pytest.approx([90, 70])
        assert predicted(body, missing="45") == pytest.approx([70, 70])
        assert predicted(body, missing="none") == pytest.approx([90, -1998])
    tensor = {"name": "x", "shape": [2, 1], "datatype": "FP64", "data": [45, -999]}
    answer = server.http.post(f"/v2/models/{model}/infer", json={"inputs": [tensor]}).json()
    assert answer["outputs"][0]["data"] == pytest.approx([90, 70])


@pytest.mark.parametrize(
    ("word", "types", "classes"),
    [
        ("NA", "", ["no", "yes"]),
        ("NA", "y:category", ["NA", "no", "yes"]),
        ("None", "", ["None", "no", "yes"]),
    ],
)
def test_na_in_a_target_is_no_class(server, word, types, classes):
    labels = ["no", "yes", word] * 20
    content = json.dumps({"columns": {"x": CHANGES, "y": labels}})
    dataset = server.upload(content, types=types)
    model = server.train(dataset=dataset, target="y", model={"type": "logistic", "C": 1})
    scored = server.http.post(f"/models/{model}/evaluate", content=content).json()
    assert (scored["confusion_matrix"]["classes"], scored["rows"]) == (classes, 20 * len(classes))
    warnings = server.http.get(f"/models/{model}/cv-report").json()["warnings"]
    assert any("types=y:category" in w["message"] for w in warnings) == (len(classes) == 2)


def test_the_client_and_the_commands_name_gaps(server, tmp_path):
    with Client(server.url) as client:
        (column,) = client.upload({"x": [1, 2, -1, "lost"]}, missing=[-1, "lost"])["columns"]
    assert (column["type"], column["missing"]) == ("number", 2)
    (file := tmp_path / "rows.csv").write_text("x\n1\n2\n-1\n-7\n")
    command = "upload", file, "--missing", "-1,-7", "--url", server.url
    printed = subprocess.check_output([sys.executable, "-m", "foldwise", *command], text=True)
    assert server.http.get(f"/datasets/{printed.strip()}").json()["columns"][0]["missing"] == 2
