"""Predicting new rows, and scoring a model on rows with known targets."""

import json
import math
from collections.abc import Callable
from contextlib import suppress
from typing import Annotated, Any, NotRequired, TypeVar

from fastapi import APIRouter, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import StreamingResponse
from typing_extensions import TypedDict

from foldwise.api import metrics, tabular
from foldwise.api.answers import json_answer
from foldwise.api.openapi import table_body
from foldwise.api.routes.models import ModelInPath, ModelInQuery
from foldwise.api.service import Service, Services
from foldwise.api.uploads import Content, Options, received_file
from foldwise.core.tasks import Label
from foldwise.errors import FoldwiseError, Notice
from foldwise.serving.predictor import Evaluated, Predictor, Reading
from foldwise.serving.results import Results
from foldwise.tables import ReadOptions, decode_json

router = APIRouter(tags=["Predictions"])

Value = TypeVar("Value")
Interval = Annotated[
    float | None,
    Query(gt=0, lt=1, description="Adds `lower` and `upper`, which hold this share of new rows."),
]

# A few milliseconds of parsing, during which a thread would hold the interpreter's lock anyway.
INLINE_BYTES = 2**20
_FEW_ROWS_BYTES = 8 * 2**10
# nginx allows 4 kB for all of an answer's headers.
_HEADER_BYTES = 3000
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
        source, size = _decoded(content, service)
        results = await predicted(service, predictor, source, size, options, interval)
    media_type = tabular.chosen_format(request.headers.get("accept", ""))
    if media_type != tabular.JSON:
        headers = {"Foldwise-Model": results.model, "Foldwise-Warnings": _header(results.warnings)}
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
    source: object,
    size: float,
    options: ReadOptions,
    interval: float | None,
) -> Results:
    """Predict what a body of `size` bytes held: here if that is quick, or else on a thread."""
    block = predictor.plain.block(source) if size <= INLINE_BYTES else None
    if block is not None and predictor.is_quick(block.rows):
        results = predictor.predict_block(block, interval)
    else:
        # A file may unpack to any size, but each cell of a JSON table took two bytes or more.
        few = block is None and isinstance(source, dict | list) and size <= _FEW_ROWS_BYTES
        quick = few and predictor.is_quick(int(size) // (2 * len(predictor.model.schema.columns)))
        reading = _reading(service, options)
        results = await call(quick, predictor.predict, block or source, reading, interval)
    metrics.count_predictions(predictor.stored.name, results)
    return results


async def call(quick: bool, work: Callable[..., Value], *arguments: object) -> Value:
    return work(*arguments) if quick else await run_in_threadpool(work, *arguments)


def _decoded(content: Content, service: Service) -> tuple[object, float]:
    """Return a small body's JSON and its size; or else the content, for the reader to open."""
    if isinstance(content, bytes) and len(content) <= INLINE_BYTES and content[:1] in b"{[":
        with suppress(FoldwiseError):  # It may be JSON Lines; if not, the reader will say why.
            return decode_json(content, service.limits), len(content)
    return content, math.inf


def _header(warnings: list[Notice]) -> str:
    """Write JSON in ASCII, with the messages cut short if that is needed for it to fit."""
    longest = _HEADER_BYTES
    while len(text := json.dumps(warnings)) > _HEADER_BYTES and (longest := longest // 2):
        warnings = [Notice(code=w["code"], message=w["message"][:longest]) for w in warnings]
    return text


def _reading(service: Service, options: ReadOptions) -> Reading:
    return Reading(options, service.limits, service.store.blobs.scratch)
