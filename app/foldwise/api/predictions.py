"""Predicting new rows, and scoring a model on rows with known targets."""

import json
from contextlib import suppress
from typing import Annotated, Any, NotRequired

from fastapi import APIRouter, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import StreamingResponse
from typing_extensions import TypedDict

from foldwise.api import metrics, tabular
from foldwise.api.answers import json_answer
from foldwise.api.models import ModelInPath, ModelInQuery
from foldwise.api.openapi import table_body
from foldwise.api.service import Service, Services
from foldwise.api.uploads import Content, Options, received_file
from foldwise.errors import FoldwiseError, Notice
from foldwise.families.problem import Label
from foldwise.serving.predictor import Evaluated, Predictor, Reading
from foldwise.serving.results import Results
from foldwise.tables import ReadOptions, decode_json

router = APIRouter(tags=["Predictions"])

Interval = Annotated[
    float | None,
    Query(gt=0, lt=1, description="Adds `lower` and `upper`, which hold this share of new rows."),
]

# A few milliseconds of parsing, during which a thread would hold the interpreter's lock anyway.
INLINE_BYTES = 2**20
_VARY = {"Vary": "Accept"}


class Predictions(TypedDict):
    """Each list has an entry a row. CSV and Arrow answers have `Foldwise-Warnings` as a header."""

    model: str
    predictions: list[Label | None]
    lower: NotRequired[list[float | None]]
    upper: NotRequired[list[float | None]]
    classes: NotRequired[list[Label]]
    probabilities: NotRequired[list[list[float | None]]]
    distances: NotRequired[list[float | list[float | None] | None]]
    warnings: list[Notice]


_PREDICT: dict[str, Any] = {
    "response_model": Predictions,
    "responses": tabular.OTHER_FORMATS,
    "openapi_extra": table_body({"area": [48, 80], "rooms": [2, 3]}, "area,rooms\n48,2\n80,3\n"),
}
_LABELLED = table_body(
    {"area": [48, 80], "rooms": [2, 3], "rent": [700, 1010]},
    "area,rooms,rent\n48,2,700\n80,3,1010\n",
)


@router.post("/models/{model}/predict", **_PREDICT)
async def predict(
    request: Request,
    service: Services,
    options: Options,
    model: ModelInPath,
    interval: Interval = None,
) -> Response:
    """Predict a JSON table, or any file that `/datasets` reads. `Accept` chooses the format."""
    predictor = await service.cache.get(model)
    async with received_file(request, service) as content:
        table = _decoded(content, service)
        results = await predicted(service, predictor, table, content, options, interval)
    media_type = tabular.chosen_format(request.headers.get("accept", ""))
    if media_type != tabular.JSON:
        # Headers are ASCII, which the standard library's JSON is too.
        headers = {
            "Foldwise-Model": results.model,
            "Foldwise-Warnings": json.dumps(results.warnings),
        }
        return tabular.table_answer(results.batches(), media_type, headers)
    if results.is_small:
        return Response(results.json(), 200, _VARY, media_type)
    return StreamingResponse(results.json_chunks(), 200, _VARY, media_type)


@router.post("/predict", **_PREDICT)
async def predict_by_query(
    request: Request,
    service: Services,
    options: Options,
    model: ModelInQuery,
    interval: Interval = None,
) -> Response:
    """The same as `/models/{model}/predict`."""
    return await predict(request, service, options, model, interval)


@router.post("/models/{model}/evaluate", response_model=Evaluated, openapi_extra=_LABELLED)
async def evaluate(
    request: Request,
    service: Services,
    options: Options,
    model: ModelInPath,
    weighted: Annotated[bool, Query(description="Whether to read the job's `weights`.")] = True,
) -> Response:
    """Every metric of the model's task, on new rows that hold the target."""
    predictor, reading = await service.cache.get(model), _reading(service, options)
    async with received_file(request, service) as content:
        return json_answer(await run_in_threadpool(predictor.evaluate, content, reading, weighted))


async def predicted(
    service: Service,
    predictor: Predictor,
    table: object,
    source: object,
    options: ReadOptions,
    interval: float | None,
) -> Results:
    """Predict `table` here and now if it is plain and small; otherwise `source`, on a thread."""
    block = predictor.plain.block(table)
    if block is not None and predictor.is_quick(block):
        results = predictor.predict_block(block, interval)
    else:
        reading = _reading(service, options)
        results = await run_in_threadpool(predictor.predict, block or source, reading, interval)
    metrics.count_predictions(predictor.stored.name, results)
    return results


def _decoded(content: Content, service: Service) -> object:
    if isinstance(content, bytes) and len(content) <= INLINE_BYTES and content[:1] in b"{[":
        with suppress(FoldwiseError):  # It may be JSON Lines; if not, the reader will say why.
            return decode_json(content, service.limits)
    return None


def _reading(service: Service, options: ReadOptions) -> Reading:
    return Reading(options, service.limits, service.store.blobs.scratch)
