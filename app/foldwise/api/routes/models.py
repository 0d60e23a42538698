"""Describing, listing and removing models, and their cross-validation."""

from datetime import datetime
from functools import partial
from typing import Annotated, Any, TypedDict

import pyarrow as pa
from fastapi import APIRouter, Header, Path, Query, Response
from fastapi.openapi.models import Example
from pydantic import Field

from foldwise.api import tabular
from foldwise.api.answers import Page, Paging, json_answer, moment
from foldwise.api.openapi.bodies import Rows
from foldwise.api.openapi.examples import EXAMPLE_MODEL
from foldwise.api.service import Services
from foldwise.model.answers import Description, FoldReport, Report
from foldwise.storage import files
from foldwise.storage.models import NAME_PATTERN, StoredModel

router = APIRouter(tags=["Models"])

_REFERENCE: dict[str, Any] = {
    "description": "A job's `model` id, a `name` (its newest version), `name@3` or `name@alias`.",
    "openapi_examples": {"name": Example(value=EXAMPLE_MODEL)},
}
ModelInPath = Annotated[str, Path(**_REFERENCE)]
ModelInQuery = Annotated[str, Query(**_REFERENCE)]
FoldCursor = Annotated[int, Query(ge=0, le=2**31, description="An earlier answer's `next`.")]

_FOLDS_A_PAGE = 1000
# These go last, below what a person looks for.
_LONG_LISTS = (
    "calibration",
    "thresholds",
    "stability",
    "coefficient_path",
    "cost_history",
    "candidates",
)
# Few enough that turning them into JSON keeps other requests waiting for milliseconds.
_ROWS_A_BATCH = 8192


class Identity(TypedDict):
    id: Annotated[str, Field(description="It never changes its meaning.")]
    name: Annotated[str | None, Field(description="The job's `name`.")]
    version: Annotated[int | None, Field(description="Among that name's, from 1.")]
    job: Annotated[str, Field(description="The id of the job that made it.")]
    created_at: Annotated[datetime, Field(description="When it was published.")]


class Model(Identity, Description):
    aliases: Annotated[list[str], Field(description="Those that point at it.")]


class ModelSummary(Identity):
    """`score` is the selected candidate's mean `metric` over the folds."""

    type: Annotated[str, Field(description="The type of model.")]
    task: Annotated[str, Field(description="What is predicted.")]
    params: Annotated[dict[str, Any], Field(description="The selected hyperparameters.")]
    target: Annotated[str, Field(description="The column predicted.")]
    metric: Annotated[str, Field(description="The one that selected it.")]
    score: Annotated[float | None, Field(description="Its held-out `metric`.")]
    verdict: Annotated[str | None, Field(description="How it fits.")]


class Folds(TypedDict):
    model: Annotated[str, Field(description="The model's id.")]
    folds: Annotated[list[FoldReport], Field(description="The selected candidate's errors.")]
    next: Annotated[str | None, Field(description="The `cursor` for further folds.")]


class CrossValidation(Folds, Report):
    """The folds come 1,000 at a time."""


@router.get("/models", response_model=Page[ModelSummary])
def list_models(
    service: Services,
    paging: Paging,
    name: Annotated[
        str | None, Query(pattern=f"^{NAME_PATTERN}$", description="Only its versions.")
    ] = None,
) -> Response:
    """The models, newest first."""
    newest = partial(service.store.models.newest, name=name)
    return paging.answer(newest, lambda model: {**_identity(model), **model.summary})


@router.get("/models/{model}", response_model=Model)
def describe_model(service: Services, model: ModelInPath) -> Response:
    """The model, with its coefficients in the data's own units."""
    stored = service.store.models.resolve(model)
    aliases = [f"{row['name']}@{row['alias']}" for row in service.store.models.aliases([stored.id])]
    description = files.read_document(service.store.blobs, stored.id, "description")
    if "importance" not in description and "threshold" in description:
        # Format 1 stored the later class's probability, even where the earlier is the positive.
        flipped = description["positive_class"] == description["classes"][0]
        description["threshold"] = abs(flipped - description["threshold"])
    return json_answer({**_identity(stored), "aliases": aliases, **description})


@router.delete("/models/{model}", status_code=204)
def delete_model(service: Services, model: ModelInPath) -> None:
    """Remove one version, unless an alias points at it."""
    service.store.models.remove(model)


@router.get("/models/{model}/cv-report", response_model=CrossValidation)
def cv_report(service: Services, model: ModelInPath, cursor: FoldCursor = 0) -> Response:
    """Each fold's errors for the selected candidate, and every candidate's score."""
    stored, end = service.store.models.resolve(model), cursor + _FOLDS_A_PAGE
    report = files.read_document(service.store.blobs, stored.id, "report")
    folds = files.read_table(service.store.blobs, stored.id, "folds")
    page = {"folds": folds[cursor:end].to_pylist(), "next": str(end) if end < len(folds) else None}
    lists = {name: report.pop(name) for name in _LONG_LISTS if name in report}
    return json_answer({"model": stored.id, **page, **report, **lists})


@router.get("/cv-report", response_model=CrossValidation)
def cv_report_by_query(service: Services, model: ModelInQuery, cursor: FoldCursor = 0) -> Response:
    """The same as `/models/{model}/cv-report`."""
    return cv_report(service, model, cursor)


@router.get("/models/{model}/cv-predictions", response_model=Rows, responses=tabular.OTHER_FORMATS)
def cv_predictions(
    service: Services,
    model: ModelInPath,
    accept: Annotated[str, Header(include_in_schema=False)] = "",
) -> Response:
    """Each row's fold, target and held-out prediction."""
    stored = service.store.models.resolve(model)
    table = files.read_table(service.store.blobs, stored.id, "cv_predictions")
    batches = table.to_batches(_ROWS_A_BATCH) or [pa.RecordBatch.from_pylist([], table.schema)]
    return tabular.table_answer(batches, tabular.chosen_format(accept))


def _identity(model: StoredModel) -> Identity:
    return Identity(
        id=model.id,
        name=model.name,
        version=model.version,
        job=model.job,
        created_at=moment(model.created_at),
    )
