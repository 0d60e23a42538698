"""Predicting new rows, and scoring a model on rows with known targets."""

import json
import math
from contextlib import suppress
from typing import Annotated, Any, NotRequired

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import StreamingResponse
from typing_extensions import TypedDict

from foldwise.api import metrics, tabular
from foldwise.api.answers import json_answer
from foldwise.api.middleware.shortcut import direct
from foldwise.api.openapi import table_body
from foldwise.api.routes.models import ModelInPath, ModelInQuery
from foldwise.api.service import Service, Services
from foldwise.api.threads import read_rows, streamed
from foldwise.api.uploads import Content, Options, received_file
from foldwise.core.tasks import Label
from foldwise.errors import FoldwiseError, Notice
from foldwise.jobs.readers import SMALL_BYTES
from foldwise.serving.predictor import Evaluated, Predictor, Reading
from foldwise.serving.results import Results
from foldwise.tables import ReadOptions, decode_json

router = APIRouter(tags=["Predictions"])

Interval = Annotated[
    float | None,
    Query(gt=0, lt=1, description="Adds `lower` and `upper`, which hold this share of new rows."),
]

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
@direct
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
        results = predicted_at_once(service, predictor, source, size, options, interval)
        if results is None:
            work = predictor.predict
            results = await read_rows(request, service, work, content, options, interval)
    metrics.count_predictions(predictor.stored.name, results.rows, results.warnings)
    media_type = tabular.chosen_format(request.headers.get("accept", ""))
    if media_type != tabular.JSON:
        headers = {"Foldwise-Model": results.model, "Foldwise-Warnings": _header(results.warnings)}
        return tabular.table_answer(results.batches(), media_type, headers)
    if results.is_small:
        return Response(results.json(), 200, _VARY, media_type)
    return StreamingResponse(streamed(results.json_chunks()), 200, _VARY, media_type)


@router.post("/predict", **_PREDICT)
@direct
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
    work = (await service.cache.get(model)).evaluate
    async with received_file(request, service) as content:
        return json_answer(await read_rows(request, service, work, content, options, weighted))


def predicted_at_once(
    service: Service,
    predictor: Predictor,
    source: object,
    size: float,
    options: ReadOptions,
    interval: float | None,
) -> Results | None:
    """Predict what a body of `size` bytes held, if that is quick enough for the event loop."""
    if size <= SMALL_BYTES and (block := predictor.plain.block(source)) is not None:
        return predictor.predict_block(block, interval) if predictor.is_quick(block.rows) else None
    # A file may unpack to any size, but each cell of a JSON table took two bytes or more.
    few = isinstance(source, dict | list) and size <= _FEW_ROWS_BYTES
    if few and predictor.is_quick(int(size) // (2 * len(predictor.model.schema.columns))):
        reading = Reading(options, service.limits, service.store.blobs.scratch)
        return predictor.predict(source, reading, interval)
    return None


def _decoded(content: Content, service: Service) -> tuple[object, float]:
    """Return a small body's JSON and its size; or else the content, for the reader to open."""
    if isinstance(content, bytes) and len(content) <= SMALL_BYTES and content[:1] in b"{[":
        with suppress(FoldwiseError):  # It may be JSON Lines; if not, the reader will say why.
            return decode_json(content, service.limits), len(content)
    return content, math.inf


def _header(warnings: list[Notice]) -> str:
    """Write JSON in ASCII, with the messages cut short if that is needed for it to fit."""
    longest = _HEADER_BYTES
    while len(text := json.dumps(warnings)) > _HEADER_BYTES and (longest := longest // 2):
        warnings = [Notice(code=w["code"], message=w["message"][:longest]) for w in warnings]
    return text
