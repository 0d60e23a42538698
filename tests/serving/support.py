"""A table with every kind of column, and short ways to ask for its predictions."""

import json

import numpy as np
import pandas as pd
from typer.testing import CliRunner

from foldwise.cli import app
from tests.support import messy_frame

FEATURES = ["area", "city", "age", "lift", "year"]
HOME = {"area": 50.0, "city": "Paris", "age": 3.0, "lift": "no", "year": 2001.0}
RIDGE = {"type": "ridge", "alpha": 1}


def rich_frame(rows=240, seed=0, classes=0):
    """The messy table, with a date, a boolean and postcodes as well, each with gaps."""
    frame, random = messy_frame(rows, seed, classes), np.random.default_rng(seed + 100)
    hours = pd.to_timedelta(random.integers(0, 24 * 900, rows), "h")
    frame.insert(1, "sold", (pd.Timestamp("1968-06-01") + hours).where(random.random(rows) > 0.1))
    frame["cellar"] = random.choice(np.array([True, False, None]), rows)
    frame["zip"] = random.choice(np.array([*(f"0{n}" for n in range(1200, 1208)), None]), rows)
    return frame


def records(frame):
    """Rows as JSON has them. `to_json` would round the numbers."""
    rows = frame.astype(object).where(frame.notna(), None).to_dict("records")
    return json.loads(json.dumps(rows, default=pd.Timestamp.isoformat))


def post(server, model, body, accept="application/json", route="predict", **params):
    sent = {"content" if isinstance(body, bytes | str) else "json": body}
    path = f"/models/{model}/{route}"
    return server.http.post(path, params=params, headers={"Accept": accept}, **sent)


def predict(server, model, body, **params):
    answer = post(server, model, body, **params)
    assert answer.status_code == 200, answer.text
    return answer.json()


def refusal(answer, status=422):
    assert answer.status_code == status, answer.text
    return answer.json()


def command(server, *arguments, **options):
    result = CliRunner().invoke(app, [*map(str, arguments), "--url", server.url], **options)
    if result.exception:
        raise result.exception
    return result


def train_line(server, slope, name=None):
    """A model that predicts exactly `slope` times x."""
    columns = {"x": [1, 2, 3, 5], "y": [slope * x for x in (1, 2, 3, 5)]}
    spec = {"model": {"type": "linear"}, "cv": {"method": "none"}, "name": name}
    return server.train(data={"columns": columns}, target="y", **spec)
