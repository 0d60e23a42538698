import io
import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import pytest

from tests.service.support import RIDGE, SPEC, blobs, listed, refusal, results, table


def resolved(server, reference):
    return server.http.get(f"/models/{reference}").json().get("id")


def test_versions_count_up_and_are_never_reused(server):
    first, second = (server.train(**SPEC, name="counted") for _ in range(2))
    references = ("counted", "counted@1", "counted@2", "counted@3", first)
    assert [resolved(server, r) for r in references] == [second, first, second, None, first]

    assert server.http.delete("/models/counted").status_code == 204
    assert resolved(server, "counted") == first
    assert not any(second in path.name for path in blobs(server))
    third = server.train(**SPEC, name="counted")
    versions = [(m["id"], m["version"]) for m in listed(server, "/models", name="counted", limit=1)]
    assert versions == [(third, 3), (first, 1)]


def test_both_paths_give_the_same_report_and_the_list_sums_it_up(server):
    model = server.train(**SPEC, name="reported")
    report = server.http.get("/cv-report", params={"model": "reported"}).json()
    assert report == server.http.get(f"/models/{model}/cv-report").json()
    assert report["model"] == model
    scores = [fold["validation"]["mse"] for fold in report["folds"]]
    assert scores == pytest.approx(report["candidates"][report["selected"]["index"]]["fold_scores"])
    (summary,) = listed(server, "/models", name="reported")
    assert (summary["type"], summary["params"]["alpha"]) == ("ridge", 0.1)
    assert summary["score"] == pytest.approx(np.mean(scores))


def test_held_out_predictions_give_the_reports_errors(server):
    model = server.train(**SPEC)
    path = f"/models/{model}/cv-predictions"
    rows = pd.DataFrame(server.http.get(path).json()["rows"])
    csv = server.http.get(path, headers={"Accept": "text/csv"}).text
    pd.testing.assert_frame_equal(pd.read_csv(io.StringIO(csv)), rows)
    errors = ((rows["prediction"] - rows["target"]) ** 2).groupby(rows["fold"]).mean()
    expected = [fold["validation"]["mse"] for fold in results(server, model)["folds"]]
    assert errors.tolist() == pytest.approx(expected)


def test_past_a_thousand_folds_the_report_is_paged(server):
    model = server.train(**RIDGE, data=table(1200), cv={"method": "loo"})
    first = server.http.get(f"/models/{model}/cv-report").json()
    rest = server.http.get(f"/models/{model}/cv-report", params={"cursor": first["next"]}).json()
    assert [fold["fold"] for fold in first["folds"] + rest["folds"]] == list(range(1200))
    assert rest["next"] is None


@pytest.mark.parametrize(
    "reference", ["nobody", "nobody@1", "a@b@c", "m_" + "0" * 24, "../x", "\0"]
)
def test_an_unknown_model_is_not_found(server, reference):
    refusal(server.http.get("/cv-report", params={"model": reference}), 404, "model_not_found")


def flip_a_bit(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 4] ^= 1
    path.write_bytes(content)


DAMAGE = {
    "flipped": flip_a_bit,
    "cut": lambda path: path.write_bytes(path.read_bytes()[:200]),
    "emptied": lambda path: path.write_bytes(b""),
    "removed": lambda path: path.unlink(),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_model_is_named_and_spoils_no_other(server, damage):
    model, other = server.train(**SPEC), server.train(**SPEC)
    for path in blobs(server, "models"):
        if model in path.name:
            DAMAGE[damage](path)

    rows = {"rows": [{"x": 0, "z": 0}]}
    prediction = server.http.post(f"/models/{model}/predict", json=rows)
    assert model in refusal(prediction, 500, "damaged_file")
    assert "backup" in refusal(server.http.get(f"/models/{model}/cv-report"), 500, "damaged_file")
    predicted = server.http.post(f"/models/{other}/predict", json=rows).json()["predictions"]
    assert predicted == pytest.approx([1], abs=0.1)
    assert model in [found["id"] for found in listed(server, "/models")]
    assert server.http.delete(f"/models/{model}").status_code == 204


def overwrite(path, start, content):
    with path.open("r+b") as file:
        file.seek(start)
        file.write(content)


def labelled_table(rows):
    return {"columns": table(rows)["columns"] | {"kind": ["some", "other"] * (rows // 2)}}


def break_offsets(path):
    """Overwrite where a category's cells begin, which sends an unchecked reader far astray."""
    overwrite(path, path.read_bytes().index(b"someother") - 1024, b"\x7f" * 512)


DATASET_DAMAGE = DAMAGE | {
    "zeroed": lambda path: overwrite(path, 2048, bytes(4096)),
    "offsets": break_offsets,
}


def file_of(server, dataset):
    return next(path for path in blobs(server) if dataset in path.name)


@pytest.mark.parametrize("damage", DATASET_DAMAGE)
def test_a_dataset_damaged_after_use_is_named_until_it_is_restored(server, damage):
    dataset = server.upload(labelled_table(1000))
    before = results(server, server.train(**RIDGE, dataset=dataset))
    whole = (path := file_of(server, dataset)).read_bytes()
    DATASET_DAMAGE[damage](path)
    for spec in ({"dataset": dataset}, {"data": table(), "test": {"dataset": dataset}}):
        assert dataset in refusal(server.http.post("/jobs", json=RIDGE | spec), 500, "damaged_file")
    path.write_bytes(whole)
    assert results(server, server.train(**RIDGE, dataset=dataset)) == before
    assert server.http.delete(f"/datasets/{dataset}").status_code == 204


def test_a_dataset_with_no_checksum_trains_and_crashes_nothing_if_damaged(server):
    dataset = server.upload(labelled_table(1000))
    with closing(sqlite3.connect(server.data_dir / "catalog.sqlite", timeout=60)) as catalog:
        catalog.execute("UPDATE datasets SET checksum = NULL WHERE id = ?", [dataset])
        catalog.commit()
    server.train(**RIDGE, dataset=dataset)
    break_offsets(file_of(server, dataset))
    refusal(server.http.post("/jobs", json=RIDGE | {"dataset": dataset}), 500, "damaged_file")
