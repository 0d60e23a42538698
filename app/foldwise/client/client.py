"""One method for each thing that the service does. Answers are its JSON, as typed dicts."""

# Each answer has the type that its route declares.
# mypy: warn-return-any=False

import os
import time
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, Self, Unpack

import httpx
import orjson

from foldwise.client.arguments import (
    Named,
    NewRows,
    Predicting,
    Reading,
    Scoring,
    id_of,
    query,
    segment,
)
from foldwise.client.bodies import Table, body_of, encode, labelled_body, spec_body
from foldwise.client.connection import Connection
from foldwise.client.files import Destination, writing
from foldwise.errors import Notice, TrainingFailed

if TYPE_CHECKING:
    from foldwise.api.routes.aliases import Alias
    from foldwise.api.routes.datasets import Dataset, DatasetSummary
    from foldwise.api.routes.effects import ModelEffects
    from foldwise.api.routes.jobs import Job
    from foldwise.api.routes.models import CrossValidation, Model, ModelSummary
    from foldwise.api.routes.predictions import Predictions
    from foldwise.serving.comparison import Comparison
    from foldwise.serving.predictor import Drifted, Evaluated

    class Trained(Model):
        """`warnings` are the job's, on how its table was read. The report has the rest."""

        warnings: list[Notice]


DEFAULT_URL = "http://127.0.0.1:8000"
_MEDIA_TYPES = {
    "csv": "text/csv",
    "arrow": "application/vnd.apache.arrow.file",
    "json": "application/json",
}
_RECONNECT_SECONDS = 0.2


class Client:
    """A Foldwise service. `url` and `key` default to FOLDWISE_URL and FOLDWISE_API_KEY.

    A request that is safe to repeat is repeated for `retry_seconds` if the service is restarting
    or busy. Whatever fails raises a `FoldwiseError`, with a `code` and a `detail`.
    """

    def __init__(
        self,
        url: str | None = None,
        key: str | None = None,
        *,
        timeout: float = 600,
        retry_seconds: float = 30,
    ) -> None:
        url = url or os.environ.get("FOLDWISE_URL") or DEFAULT_URL
        key = key or os.environ.get("FOLDWISE_API_KEY") or os.environ.get("FOLDWISE_PREDICT_KEY")
        self._connection = Connection(url, key, timeout, retry_seconds)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._connection.close()

    def upload(self, table: Table, **reading: Unpack[Reading]) -> Dataset:
        """Store a table, to train on it several times."""
        request = {"body": body_of(table), "params": query(reading), "repeatable": False}
        return self._connection.json("POST", "/datasets", **request)

    def train(
        self,
        table: Table = None,
        target: Any = None,
        *,
        progress: Callable[[Job], object] | None = None,
        **spec: Any,
    ) -> Trained:
        """Run a job to its end, and return its model. The arguments are those of `submit`."""
        job = self.wait(self.submit(table, target, **spec), progress)
        return {**self.model(job["model"] or ""), "warnings": job["warnings"]}

    def submit(
        self,
        table: Table = None,
        target: Any = None,
        *,
        idempotency_key: str | None = None,
        **spec: Any,
    ) -> Job:
        """Start a job on a table, or on a stored `dataset`.

        `target` is a column's name, or its values. Other keywords are the job spec's fields, or
        options of `Reading`; `model="ridge"` is short for `{"type": "ridge"}`.
        """
        reading = {name: spec.pop(name) for name in Reading.__annotations__ if name in spec}
        if "dataset" in spec:
            spec["dataset"] = id_of(spec["dataset"])
        request: dict[str, Any] = {"params": query(reading)}
        request["headers"] = {"Idempotency-Key": idempotency_key or uuid.uuid4().hex}
        if table is None:
            request["body"] = spec_body(spec, target)
        elif target is None or isinstance(target, str):
            request["form"] = {"spec": spec_body(spec, target), "file": body_of(table)}
        else:
            body, name = labelled_body(table, target)
            request["form"] = {"spec": spec_body(spec, name), "file": body}
        return self._connection.json("POST", "/jobs", **request)

    def wait(self, job: Named, progress: Callable[[Job], object] | None = None) -> Job:
        """Follow a job's events until it succeeds, through any restart of the service."""
        while True:
            with self._connection.stream("GET", f"/jobs/{segment(job)}/events") as answer:
                for state in _events(answer):
                    if progress:
                        progress(state)
                    if state["status"] == "succeeded":
                        return state
                    if error := state["error"]:
                        raise TrainingFailed(error["code"], error["detail"])
                    if state["status"] == "cancelled":
                        raise TrainingFailed("cancelled", f"Job {state['id']} was cancelled.")
            time.sleep(_RECONNECT_SECONDS)

    def job(self, job: Named) -> Job:
        return self._connection.json("GET", f"/jobs/{segment(job)}")

    def cancel(self, job: Named) -> Job:
        return self._connection.json("POST", f"/jobs/{segment(job)}/cancel")

    def model(self, model: Named) -> Model:
        return self._connection.json("GET", f"/models/{segment(model)}")

    def report(self, model: Named) -> CrossValidation:
        """The cross-validation report, with all its folds."""
        report = self._connection.json("GET", f"/models/{segment(model)}/cv-report")
        while cursor := report["next"]:
            path = f"/models/{report['model']}/cv-report"
            page = self._connection.json("GET", path, params={"cursor": cursor})
            report["folds"] += page["folds"]
            report["next"] = page["next"]
        return report

    def save_report(self, model: Named, destination: Destination) -> None:
        """Write the report, with its charts, as one HTML page."""
        self._save(destination, "GET", f"/models/{segment(model)}/report.html")

    def effects(self, model: Named) -> ModelEffects:
        """Each column's curve or levels, and each pair's surface."""
        return self._connection.json("GET", f"/models/{segment(model)}/effects")

    def predict(
        self,
        model: Named,
        table: Table = None,
        interval: float | None = None,
        **options: Unpack[Predicting],
    ) -> Predictions:
        """A matrix has the model's features as its columns; other tables are matched by name."""
        request = self._rows(model, table, None, {"interval": interval, **options})
        return self._connection.json("POST", f"/models/{segment(model)}/predict", **request)

    def save_predictions(
        self,
        model: Named,
        table: Table,
        destination: Destination,
        interval: float | None = None,
        format: Literal["csv", "arrow", "json"] = "csv",
        **options: Unpack[Predicting],
    ) -> list[Notice]:
        """Stream predictions to a file, and return their warnings, which JSON holds itself."""
        request = self._rows(model, table, None, {"interval": interval, **options})
        request["headers"] = {"Accept": _MEDIA_TYPES[format]}
        headers = self._save(destination, "POST", f"/models/{segment(model)}/predict", **request)
        return list(orjson.loads(headers.get("foldwise-warnings", "[]")))

    def evaluate(
        self, model: Named, table: Table = None, target: Any = None, **options: Unpack[Scoring]
    ) -> Evaluated:
        """Score a model on a table that holds its target, or on a table and the target's values."""
        request = self._rows(model, table, target, options)
        return self._connection.json("POST", f"/models/{segment(model)}/evaluate", **request)

    def compare(
        self,
        first: Named,
        second: Named,
        table: Table = None,
        target: Any = None,
        metric: str | None = None,
        **options: Unpack[Scoring],
    ) -> Comparison:
        """Score two models on rows given as to `evaluate`. `better` is None if it may be chance."""
        asked = {"models": [id_of(first), id_of(second)], "metric": metric, **options}
        return self._connection.json("POST", "/compare", **self._rows(first, table, target, asked))

    def drift(self, model: Named, table: Table = None, **options: Unpack[NewRows]) -> Drifted:
        """How far each column of these rows lies from the model's training rows."""
        request = self._rows(model, table, None, options)
        return self._connection.json("POST", f"/models/{segment(model)}/drift", **request)

    def export(
        self,
        model: Named,
        destination: Destination,
        format: Literal["json", "sklearn", "onnx"] = "json",
    ) -> None:
        path = f"/models/{segment(model)}/export"
        self._save(destination, "GET", path, params={"format": format})

    def set_alias(self, alias: str, model: Named, force: bool = False) -> Alias:
        """Point `name@alias` at a model; at one of another name, only by `force`."""
        body = encode({"model": id_of(model), "force": force})
        return self._connection.json("PUT", f"/aliases/{segment(alias)}", body=body)

    def aliases(self) -> Iterator[Alias]:
        return self._listed("/aliases")

    def datasets(self) -> Iterator[DatasetSummary]:
        return self._listed("/datasets")

    def jobs(self, status: str | None = None) -> Iterator[Job]:
        return self._listed("/jobs", status=status)

    def models(self, name: str | None = None) -> Iterator[ModelSummary]:
        return self._listed("/models", name=name)

    def delete(self, kind: Literal["datasets", "jobs", "models", "aliases"], item: Named) -> None:
        # Never repeated: a second try with a model's name would remove a second version.
        self._connection.json("DELETE", f"/{kind}/{segment(item)}", repeatable=False)

    def _listed(self, path: str, **params: object) -> Iterator[Any]:
        while True:
            page = self._connection.json("GET", path, params=params)
            yield from page["items"]
            if page["next"] is None:
                return
            params["cursor"] = page["next"]

    def _rows(
        self, model: Named, table: Table, target: Any, options: Mapping[str, Any]
    ) -> dict[str, Any]:
        """Return the body and the query of a request that holds new rows, or names a dataset."""
        request: dict[str, Any] = {"params": query(options)}
        if target is not None:
            described = self.model(model)
            known = described["features"]
            request["body"], _ = labelled_body(table, target, described["target"], lambda: known)
        elif table is not None or options.get("dataset") is None:
            request["body"] = body_of(table, partial(self._features, model))
        return request

    def _features(self, model: Named) -> list[dict[str, Any]]:
        """Ask the one route that tells them to a key that may only predict."""
        inputs = self._connection.json("GET", f"/v2/models/{segment(model)}")["inputs"]
        return [own | own.get("parameters", {}) for own in inputs]

    def _save(
        self, destination: Destination, method: str, path: str, **request: Any
    ) -> httpx.Headers:
        with (
            writing(destination) as file,
            self._connection.stream(method, path, **request) as answer,
        ):
            file.writelines(answer.iter_bytes())
            return answer.headers


def _events(answer: httpx.Response) -> Iterator[Job]:
    """Yield the jobs in an event stream, until it ends or is cut."""
    with suppress(httpx.TransportError):
        for line in answer.iter_lines():
            if line.startswith("data:"):
                yield orjson.loads(line.removeprefix("data:"))
