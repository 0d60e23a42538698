"""Describing, listing and removing models, and their cross-validation."""

from datetime import datetime
from functools import partial
from typing import Annotated, Any

import pyarrow as pa
from fastapi import APIRouter, Header, Path, Query, Response
from fastapi.openapi.models import Example
from typing_extensions import TypedDict

from foldwise.api import tabular
from foldwise.api.answers import Page, Paging, json_answer, moment
from foldwise.api.openapi import EXAMPLE_MODEL, Rows
from foldwise.api.service import Services
from foldwise.model.answers import Description, FoldReport, Report
from foldwise.storage import files
from foldwise.storage.models import NAME_PATTERN, StoredModel

router = APIRouter(tags=["Models"])

_REFERENCE: dict[str, Any] = {
    "description": "An id, a `name` (its newest version), `name@3` or `name@alias`.",
    "openapi_examples": {"name": Example(value=EXAMPLE_MODEL)},
}
ModelInPath = Annotated[str, Path(**_REFERENCE)]
ModelInQuery = Annotated[str, Query(**_REFERENCE)]
FoldCursor = Annotated[int, Query(ge=0, le=2**31, description="An earlier answer's `next`.")]

_FOLDS_A_PAGE = 1000
# Few enough that turning them into JSON keeps other requests waiting for milliseconds.
_ROWS_A_BATCH = 8192


class Identity(TypedDict):
    id: str
    name: str | None
    version: int | None
    job: str
    created_at: datetime


class Model(Identity, Description):
    aliases: list[str]


class ModelSummary(Identity):
    """`score` is the selected candidate's mean `metric` over the folds."""

    type: str
    task: str
    params: dict[str, Any]
    target: str
    metric: str
    score: float | None
    verdict: str | None


class CrossValidation(Report):
    """`next` is the `cursor` for further folds, where there are more than 1,000."""

    model: str
    folds: list[FoldReport]
    next: str | None


@router.get("/models", response_model=Page[ModelSummary])
def list_models(
    service: Services,
    paging: Paging,
    name: Annotated[str | None, Query(pattern=f"^{NAME_PATTERN}$")] = None,
) -> Response:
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
    return json_answer({"model": stored.id, **report, **page})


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
