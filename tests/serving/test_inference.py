"""The Open Inference Protocol, as its specification has it and as tritonclient speaks it."""

import json

import numpy as np
import pytest
import tritonclient.http as triton
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

from tests.serving.support import FEATURES, HOME, RIDGE, predict, records, refusal
from tests.support import messy_frame, numeric_frame

HOMES = messy_frame(20, seed=1)[FEATURES].fillna({"city": "Nice"})
MATRIX = numeric_frame(4, 3, seed=1).drop(columns="y").to_numpy()


@pytest.fixture(scope="module")
def client(server):
    with triton.InferenceServerClient(server.url.removeprefix("http://")) as opened:
        yield opened


@pytest.fixture(scope="module")
def numeric(server):
    data = records(numeric_frame(50, 3))
    return server.train(data=data, target="y", name="serving-numeric", model=RIDGE)


def tensor(name, array, binary=True):
    given = triton.InferInput(name, list(array.shape), np_to_triton_dtype(array.dtype))
    return given.set_data_from_numpy(array, binary)


def infer(server, model, **request):
    return server.http.post(f"/v2/models/{model}/infer", json=request)


def matrix(data, shape=(4, 3), **fields):
    return [{"name": "x", "shape": shape, "datatype": "FP64", "data": data, **fields}]


def test_health_and_metadata(client, grades):
    assert client.is_server_live()
    assert client.is_server_ready()
    assert client.get_server_metadata()["extensions"] == ["binary_tensor_data"]
    assert client.is_model_ready("serving-grades", "1")
    assert not client.is_model_ready("serving-grades", "2")
    metadata = client.get_model_metadata("serving-grades")
    assert (metadata["name"], metadata["versions"]) == ("serving-grades", ["1"])
    assert [tuple(t.values()) for t in metadata["inputs"][:2] + metadata["outputs"]] == [
        ("area", "FP64", [-1]),
        ("city", "BYTES", [-1]),
        ("predictions", "BYTES", [-1]),
        ("probabilities", "FP64", [-1, 3]),
    ]


@pytest.mark.parametrize("binary", [True, False])
@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int16])
def test_one_matrix(server, client, numeric, binary, dtype):
    rows = MATRIX.astype(dtype)
    result = client.infer("serving-numeric", [tensor("x", rows, binary)], "1", request_id="r1")
    expected = predict(server, numeric, rows.tolist())["predictions"]
    assert result.as_numpy("predictions").tolist() == expected
    assert (result.get_response()["id"], result.get_response()["model_version"]) == ("r1", "1")


@pytest.mark.parametrize("binary", [True, False])
def test_a_tensor_for_each_column(server, client, grades, binary):
    inputs = [tensor(name, HOMES[[name]].to_numpy(), binary) for name in reversed(FEATURES)]
    outputs = [triton.InferRequestedOutput(n, binary) for n in ("probabilities", "predictions")]
    result = client.infer(grades, inputs, outputs=outputs)
    expected = predict(server, grades, records(HOMES))
    assert result.as_numpy("predictions").astype(str).tolist() == expected["predictions"]
    assert result.as_numpy("probabilities").tolist() == expected["probabilities"]


def test_an_error_reaches_the_client_in_words(client, numeric):
    with pytest.raises(InferenceServerException, match="reads 3 columns"):
        client.infer(numeric, [tensor("x", MATRIX[:, :2].copy())])


def test_data_may_be_flat_or_nested_and_hold_gaps(server, numeric):
    rows = [[None, 0.5, 1], *MATRIX[1:].tolist()]
    expected = predict(server, numeric, rows, interval=0.5)
    for data in (rows, [cell for row in rows for cell in row]):
        answer = infer(server, numeric, inputs=matrix(data), parameters={"interval": 0.5}).json()
        outputs = {output["name"]: output["data"] for output in answer["outputs"]}
        assert outputs == {name: expected[name] for name in ("predictions", "lower", "upper")}
        assert json.loads(answer["parameters"]["warnings"]) == expected["warnings"]
        assert answer["id"]


@pytest.mark.parametrize(
    ("members", "words"),
    [
        ('"data": [1, 2, 3], "data": [4, 5, 6]', "twice"),
        ('"data": [1, 2, 3], "name": "y"', "twice"),
        ('"data": [1, [2, 3]]', "2 values"),
        ('"data": [1, [2], 3]', "one plain value"),
        ('"parameters": {"data": [1, 2, 3]}, "data": []', "0 values"),
    ],
)
def test_a_list_of_plain_numbers_is_judged_as_any_other(server, numeric, members, words):
    body = f'{{"inputs": [{{"name": "x", "shape": [1, 3], "datatype": "FP64", {members}}}]}}'
    answer = server.http.post(f"/v2/models/{numeric}/infer", content=body)
    assert (answer.is_client_error, words in answer.json()["error"]) == (True, True)


def test_a_matrix_may_mix_words_and_numbers(server, prices):
    answer = infer(server, prices, inputs=matrix([*HOME.values()], [1, 5], datatype="BYTES"))
    assert answer.json()["outputs"][0]["data"] == predict(server, prices, [HOME])["predictions"]


@pytest.mark.parametrize(
    ("sent", "words"),
    [
        ({}, "inputs"),
        ({"inputs": matrix([1.0] * 11)}, "11 values"),
        ({"inputs": matrix([[1, 2, 3], [4, 5, 6, 7], [8, 9], [1, 2, 3]])}, "3 values"),
        ({"inputs": matrix([1.0] * 12, (3, 4))}, "reads 3 columns"),
        ({"inputs": matrix([1.0] * 12, datatype="COMPLEX")}, "datatype"),
        ({"inputs": matrix(["many"] * 12)}, "many"),
        ({"inputs": matrix([1.0] * 12) * 2}, "Two inputs"),
        ({"inputs": matrix([1.0], [1], name="x0")}, "x1"),
        ({"inputs": matrix([1.0] * 12), "outputs": [{"name": "score"}]}, "predictions"),
        ({"inputs": matrix(None, parameters={"binary_data_size": 96})}, "0 values"),
    ],
)
def test_errors_take_the_protocols_form(server, numeric, sent, words):
    problem = refusal(infer(server, numeric, **sent))
    assert list(problem) == ["error"]
    assert words in problem["error"]
