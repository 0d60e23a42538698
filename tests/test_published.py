"""Other people's published results, reproduced through HTTP."""

import json
from decimal import Decimal

import numpy as np
import pytest


@pytest.fixture
def reproduce(server, reference):
    cases = {case["name"]: case for case in json.loads((reference / "published.json").read_text())}

    def train(name):
        case = cases[name]
        dataset = server.upload((reference / case["data"]).read_bytes())
        path = f"/models/{server.train(dataset=dataset, **case['spec'])}"
        return case, server.http.get(path).json(), server.http.get(f"{path}/cv-report").json()

    return train


def listed(entries, field):
    return [entry[field] for entry in entries]


def assert_as_printed(ours, printed):
    for value, figure in zip(ours, printed, strict=True):
        last_digit = 10.0 ** Decimal(str(figure)).as_tuple().exponent
        assert value == pytest.approx(figure, abs=last_digit / 2, rel=1e-12)


@pytest.mark.parametrize("name", ["boston_ridge_cv", "auto_polynomial_loo"])
def test_cross_validated_errors(reproduce, name):
    case, _, report = reproduce(name)
    assert_as_printed(listed(report["candidates"], "mean"), case["candidate_means"])


def test_coefficients_of_a_fit_without_its_test_rows(reproduce):
    case, model, _ = reproduce("boston_holdout")
    ours = listed(model["coefficients"], "value")
    np.testing.assert_allclose(ours, case["coefficients"], rtol=5e-8)


@pytest.mark.parametrize("name", ["nist_longley", "nist_pontius", "nist_filip"])
def test_certified_values(reproduce, name):
    case, model, _ = reproduce(name)
    ours = model["coefficients"]
    np.testing.assert_allclose(listed(ours, "value"), case["coefficients"], rtol=1e-10)
    np.testing.assert_allclose(listed(ours, "std_error"), case["std_errors"], rtol=1e-7)


def test_support_vectors_of_an_rbf_svm(reproduce):
    case, model, _ = reproduce("heart_rbf")
    assert model["support_vectors"] == pytest.approx(case["support_vectors"], abs=1)
