"""Text and sparse tables through the service, from upload to explanation."""

import io
import json

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.datasets import dump_svmlight_file
from sklearn.linear_model import Ridge

from foldwise import Client, FoldwiseError
from tests.serving.support import post, predict, records
from tests.terms.tables import reviews, sparse_problem

RIDGE = {"model": {"type": "ridge", "alpha": 2}, "preprocessing": {"scale": "none"}}
NEW = pd.DataFrame({"review": ["NOT good, tab", "awful ré\u0301b", None, "unheard"], "price": 0.5})


@pytest.fixture(scope="module")
def client(server):
    with Client(server.url) as opened:
        yield opened


@pytest.fixture(scope="module", params=["logistic", "additive"])
def opinions(client, request):
    frame = reviews().assign(ticket=[f"T-{n}" for n in range(300)])
    return client.train(frame.to_csv(index=False).encode(), "y", model=request.param)


def test_text_is_a_feature_and_its_words_are_named(opinions):
    assert [own["name"] for own in opinions["features"]] == ["review", "price"]
    text = opinions["importance"][0]
    assert text["column"] == "review"
    leading = {own["term"] for own in text["terms"][:3]}
    assert leading >= {"review:awful", "review:not good"}


def test_every_way_of_sending_text_gives_one_answer(server, opinions):
    rows, model = records(NEW), opinions["id"]
    bodies = NEW.to_csv(index=False), {"columns": {n: [row[n] for row in rows] for n in NEW}}, rows
    first, *others = (predict(server, model, body)["probabilities"] for body in bodies)
    np.testing.assert_allclose(others, [first] * 2, rtol=1e-12)
    assert first[2] == first[3]


def test_a_row_is_explained_by_its_words(server, opinions):
    answer = predict(server, opinions["id"], records(NEW), explain=True)
    assert answer["terms"][1].keys() == {"review:awful"}
    assert answer["terms"][0]["review:not good"] < 0 < answer["terms"][0]["review:good"]
    assert answer["terms"][2] == {}
    odds = [np.log(later / first) for first, later in answer["probabilities"]]
    np.testing.assert_allclose([sum(row.values()) for row in answer["contributions"]], odds)
    table = post(server, opinions["id"], records(NEW), "text/csv", explain=True).text
    assert list(map(json.loads, pd.read_csv(io.StringIO(table))["terms"])) == answer["terms"]


def test_the_other_routes_take_a_text_model(server, opinions):
    new, model = reviews(seed=1).to_csv(index=False), opinions["id"]
    assert post(server, model, new, route="evaluate").json()["metrics"]["accuracy"] > 0.7
    assert not any(
        own["drifted"] for own in post(server, model, new, route="drift").json()["columns"]
    )
    assert server.http.get(f"/models/{model}/effects").json()["effects"][0]["name"] == "price"
    assert "not good" in server.http.get(f"/models/{model}/report.html").text


def test_a_matrix_and_its_libsvm_file_give_one_model(client):
    x, y = sparse_problem()
    dump_svmlight_file(x, y, file := io.BytesIO(), zero_based=False)
    expected = Ridge(2).fit(x.toarray(), y).predict(x.toarray()[:5])
    for table, target in ((x, y), (sparse.dok_matrix(x), y), (file.getvalue(), "label")):
        model = client.train(table, target, **RIDGE)
        assert model["features"][0]["type"] == "sparse"
        np.testing.assert_allclose(client.predict(model, x[:5])["predictions"], expected, atol=1e-5)
    metrics = client.evaluate(model, file.getvalue())["metrics"]
    assert client.evaluate(model, x, y)["metrics"] == pytest.approx(metrics)
    row = {f"x{j + 1}": value for j, value in enumerate(x[[0]].toarray()[0].tolist()) if value}
    np.testing.assert_allclose(client.predict(model, [row])["predictions"], expected[0], atol=1e-5)


def test_a_model_of_columns_written_out_takes_a_sparse_matrix(client):
    x, y = sparse_problem(columns=12)
    model = client.train(x.toarray(), y, **RIDGE)
    assert client.predict(model, x[:3]) == client.predict(model, x.toarray()[:3])
    with pytest.raises(FoldwiseError, match="11 columns"):
        client.predict(model, x[:3, 1:])


def test_a_kernel_type_refuses_a_sparse_table_at_submission(client):
    with pytest.raises(FoldwiseError, match="types=x:number"):
        client.submit(*sparse_problem(), model="svr")
