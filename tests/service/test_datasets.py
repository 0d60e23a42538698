import gzip
import io

import pyarrow as pa
import pyarrow.parquet
import pytest

from tests.server import eventually
from tests.service.support import RIDGE, SPEC, as_csv, blobs, listed, refusal, results, table

TABLE = table()
CSV = as_csv(TABLE)
ROWS = pa.table(TABLE["columns"]).to_pylist()


def parquet():
    file = io.BytesIO()
    pyarrow.parquet.write_table(pa.table(TABLE["columns"]), file)
    return file.getvalue()


BODIES = {
    "csv": {"content": CSV},
    "curl": {"content": CSV, "headers": {"Content-Type": "application/x-www-form-urlencoded"}},
    "chunked": {"content": [CSV[:100], CSV[100:]]},
    "gzip": {"content": gzip.compress(CSV)},
    "parquet": {"content": parquet()},
    "form file": {"files": {"file": ("../t.csv", CSV)}},
    "form field": {"files": {"file": (None, CSV)}},
    "columns": {"json": TABLE},
    "rows": {"json": {"rows": ROWS}},
    "list": {"json": ROWS},
}


@pytest.mark.parametrize("way", BODIES)
def test_every_way_of_sending_a_table_gives_the_same_model(server, way):
    answer = server.http.post("/datasets", **BODIES[way])
    assert answer.status_code == 201, answer.text
    dataset = answer.json()
    assert dataset["rows"] == 40
    columns = [(column["name"], column["type"], column["missing"]) for column in dataset["columns"]]
    assert columns == [(name, "number", 0) for name in "xzy"]
    assert server.http.get(answer.headers["location"]).json() == dataset
    stored = server.train(dataset=dataset["id"], **RIDGE)
    assert results(server, stored) == results(server, server.train(**SPEC))


@pytest.mark.parametrize("as_form", [False, True])
def test_a_body_too_large_to_hold_in_memory_arrives_whole(server, as_form):
    csv = b"n,m\n" + b"".join(b"%d.5,1234567.125\n" % row for row in range(450_000))
    body = {"files": {"file": csv}} if as_form else {"content": csv}
    assert server.http.post("/datasets", **body).json()["rows"] == 450_000
    eventually(lambda: not blobs(server, "scratch"))


def test_options_come_from_the_query(server):
    dataset = server.upload(b"zip,y\n1,2\n3,4\n1,5\n", types="zip:category")
    assert server.http.get(f"/datasets/{dataset}").json()["columns"][0]["type"] == "category"
    answer = server.http.post("/datasets?types=zip:colour", content=CSV)
    assert "zip:colour" in refusal(answer, 422, "invalid_types")


def form(*chunks):
    headers = {"Content-Type": "multipart/form-data; boundary=b"}
    return {"content": b"".join(chunks), "headers": headers}


PART = b'--b\r\nContent-Disposition: form-data; name="file"; filename="t.csv"\r\n\r\n'
UNUSABLE = {
    "empty": {"content": b""},
    "cut parquet": {"content": parquet()[:-20]},
    "cut json": {"content": b'{"rows": [{"a": 1}'},
    "unequal columns": {"json": {"columns": {"a": [1], "b": [1, 2]}}},
    "other part": {"files": {"upload": CSV}},
    "two files": {"files": [("file", CSV), ("file", CSV)]},
    "cut form": form(PART, CSV),
    "no form": form(CSV),
    "no boundary": {"content": CSV, "headers": {"Content-Type": "multipart/form-data"}},
}


@pytest.mark.parametrize("way", UNUSABLE)
def test_a_refused_upload_leaves_nothing(server, way):
    before = listed(server, "/datasets"), blobs(server, "datasets")
    refusal(server.http.post("/datasets", **UNUSABLE[way]), 422)
    assert (listed(server, "/datasets"), blobs(server, "datasets")) == before
    eventually(lambda: not blobs(server, "scratch"))


def test_an_abandoned_upload_leaves_nothing(server):
    def body():
        yield b"x,y\n" + b"1,2\n" * 2**21
        eventually(lambda: blobs(server, "scratch"))
        raise InterruptedError

    before = blobs(server, "datasets")
    with pytest.raises(InterruptedError):
        server.http.post("/datasets", content=body())
    eventually(lambda: not blobs(server, "scratch"))
    assert blobs(server, "datasets") == before


def test_the_list_is_paged_newest_first(server):
    made = [server.upload(CSV) for _ in range(5)]
    first = server.http.get("/datasets?limit=2").json()
    assert [item["id"] for item in first["items"]] == made[:-3:-1]
    assert listed(server, "/datasets", limit=2) == listed(server, "/datasets", limit=1000)
    assert "cursor" in refusal(server.http.get("/datasets?cursor=x"), 422)


def test_deleting_a_dataset_frees_its_file_and_keeps_its_models(server):
    dataset = server.upload(CSV)
    model = server.train(dataset=dataset, **RIDGE)
    assert server.http.delete(f"/datasets/{dataset}").status_code == 204
    assert not any(dataset in path.name for path in blobs(server))
    refusal(server.http.get(f"/datasets/{dataset}"), 404, "dataset_not_found")
    refusal(server.http.delete(f"/datasets/{dataset}"), 404, "dataset_not_found")
    refusal(server.http.post("/jobs", json={"dataset": dataset, **RIDGE}), 422, "dataset_not_found")
    assert len(results(server, model)["folds"]) == 5
