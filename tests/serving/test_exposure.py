"""A model with an exposure and an offset, through the service."""

import numpy as np
import pytest

from tests.support import messy_frame


def test_every_form_of_rows_follows_them_and_needs_them(server):
    random, frame = np.random.default_rng(0), messy_frame(200).dropna()
    frame = frame.assign(years=random.uniform(1, 3, len(frame)), shift=frame["age"] / 100)
    frame["y"] = random.poisson(frame["years"] * frame["y"] / 20)
    spec = {"target": "y", "exposure": "years", "offset": "shift", "model": {"type": "poisson"}}
    model = server.train(dataset=server.upload(frame.to_csv(index=False).encode()), **spec)
    url, rows = f"/models/{model}/predict", frame.drop(columns="y")
    csv = {"content": rows.to_csv(index=False), "headers": {"content-type": "text/csv"}}
    accept = {"accept": "application/json"}
    expected = server.http.post(url, content=csv["content"], headers=csv["headers"] | accept).json()
    assert sum(expected["predictions"]) == pytest.approx(frame["y"].sum())
    for body in {"rows": rows.to_dict("records")}, {"columns": rows.to_dict("list")}:
        answer = server.http.post(url, json=body).json()
        np.testing.assert_allclose(answer["predictions"], expected["predictions"], rtol=1e-12)
    first, second = rows[:2].to_dict("records")
    moved = first | {"years": 2 * first["years"], "shift": first["shift"] + 1}
    (found,) = server.http.post(url, json=[moved]).json()["predictions"]
    assert found == pytest.approx(2 * np.e * expected["predictions"][0])
    refusal = server.http.post(url, json=[first, second | {"years": None}])
    assert refusal.status_code == 422 and "row 2 has none" in refusal.text
    del first["years"]
    assert server.http.post(url, json=[first]).status_code == 422
