"""Judging models on new rows: their scores, which of two is better, and whether the rows drift."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from foldwise.api.answers import json_answer
from foldwise.api.new_rows import DatasetInQuery, new_rows
from foldwise.api.openapi.bodies import table_body
from foldwise.api.openapi.examples import EXAMPLE_MODEL, NEW_FLATS
from foldwise.api.routes.models import ModelInPath
from foldwise.api.service import Services
from foldwise.api.threads import read_rows
from foldwise.api.uploads import Options
from foldwise.errors import InvalidInput
from foldwise.serving import comparison
from foldwise.serving.predictor import Drifted, Evaluated
from foldwise.tuning.spec import MetricName

router = APIRouter(tags=["Predictions"])

_LABELLED = table_body(NEW_FLATS | {"rent": [700, 1010]})
TwoModels = Annotated[
    str,
    Query(
        description="Two ids or names, with a comma between.",
        openapi_examples={"versions": {"value": f"{EXAMPLE_MODEL}@1,{EXAMPLE_MODEL}"}},
    ),
]


@router.post("/models/{model}/evaluate", response_model=Evaluated, openapi_extra=_LABELLED)
async def evaluate(
    request: Request,
    service: Services,
    options: Options,
    model: ModelInPath,
    weighted: Annotated[bool, Query(description="Whether to read the job's `weights`.")] = True,
    dataset: DatasetInQuery = None,
) -> Response:
    """Every metric of the model's task, on new rows that hold the target."""
    work = (await service.cache.get(model)).evaluate
    async with new_rows(request, service, options, dataset) as content:
        return json_answer(await read_rows(request, service, work, content, options, weighted))


@router.post("/compare", response_model=comparison.Comparison, openapi_extra=_LABELLED)
async def compare(
    request: Request,
    service: Services,
    options: Options,
    models: TwoModels,
    metric: Annotated[MetricName | None, Query(description="Else the first model's own.")] = None,
    weighted: Annotated[bool, Query(description="Whether to read the jobs' `weights`.")] = True,
    dataset: DatasetInQuery = None,
) -> Response:
    """Score two models on the same rows, and say whether chance explains the difference."""
    references = [reference.strip() for reference in models.split(",")]
    if len(references) != 2 or not all(references):
        detail = f'models is "{models:.200}". Name two, as in models=houses@live,houses.'
        raise InvalidInput("invalid_request", detail)
    asked = *[await service.cache.get(reference) for reference in references], metric, weighted
    async with new_rows(request, service, options, dataset) as content:
        work = comparison.compare
        return json_answer(await read_rows(request, service, work, content, options, *asked))


@router.post("/models/{model}/drift", response_model=Drifted, openapi_extra=_LABELLED)
async def drift(
    request: Request,
    service: Services,
    options: Options,
    model: ModelInPath,
    dataset: DatasetInQuery = None,
) -> Response:
    """How far each column of these rows, and their predictions, lie from the training rows'."""
    work = (await service.cache.get(model)).drift
    async with new_rows(request, service, options, dataset) as content:
        return json_answer(await read_rows(request, service, work, content, options))
