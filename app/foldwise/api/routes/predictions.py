"""Predicting new rows."""

import json
import math
from contextlib import suppress
from typing import Annotated, Any, NotRequired, TypedDict

from fastapi import APIRouter, Depends, Query, Request, Response
from fastapi.responses import StreamingResponse
from pydantic import Field

from foldwise.api import metrics, tabular
from foldwise.api.middleware.shortcut import direct
from foldwise.api.new_rows import DatasetInQuery, new_rows
from foldwise.api.openapi.bodies import table_body
from foldwise.api.openapi.examples import NEW_FLATS
from foldwise.api.routes.models import ModelInPath, ModelInQuery
from foldwise.api.service import Service, Services
from foldwise.api.threads import read_rows, streamed
from foldwise.api.uploads import Options
from foldwise.core.tasks import Label
from foldwise.errors import FoldwiseError, Notice
from foldwise.jobs.readers import SMALL_BYTES
from foldwise.serving.predictor import Asked, Predictor, Reading
from foldwise.serving.results import Results
from foldwise.tables import ReadOptions, decode_json

router = APIRouter(tags=["Predictions"])

_FEW_ROWS_BYTES = 8 * 2**10
# nginx allows 4 kB for all of an answer's headers.
_HEADER_BYTES = 3000
_VARY = {"Vary": "Accept"}


Numbers = list[float | None]


class Predictions(TypedDict):
    """Each list has an entry a row. CSV and Arrow answers have `Foldwise-Warnings` as a header."""

    model: Annotated[str, Field(description="The id of the model that answered.")]
    kept: NotRequired[Annotated[dict[str, list[Any]], Field(description="The columns of `keep`.")]]
    predictions: Annotated[list[Label | None], Field(description="A number, or a class.")]
    lower: NotRequired[Annotated[Numbers, Field(description="With `interval`: its lower end.")]]
    upper: NotRequired[Annotated[Numbers, Field(description="With `interval`: its upper end.")]]
    classes: NotRequired[Annotated[list[Label], Field(description="A classifier's, sorted.")]]
    probabilities: NotRequired[Annotated[list[Numbers], Field(description="One for each class.")]]
    threshold: NotRequired[
        Annotated[float, Field(description="The probability from which the positive is predicted.")]
    ]
    distances: NotRequired[
        Annotated[Numbers | list[Numbers], Field(description="From an SVM's separating surfaces.")]
    ]
    contributions: NotRequired[
        Annotated[
            list[dict[str, float | Numbers | None]],
            Field(
                description="With `explain`: the score's parts. Past two classes, each is a list."
            ),
        ]
    ]
    terms: NotRequired[
        Annotated[
            list[dict[str, float | None]],
            Field(description="With `explain`: the words or sparse values that add most to a row."),
        ]
    ]
    warnings: Annotated[list[Notice], Field(description="What training never saw, and drift.")]


async def read_asked(
    interval: Annotated[
        float | None,
        Query(gt=0, lt=1, description="Adds `lower` and `upper`, which hold this share of rows."),
    ] = None,
    threshold: Annotated[
        float | None, Query(ge=0, le=1, description="For two classes: overrides the model's.")
    ] = None,
    explain: Annotated[bool, Query(description="Adds each column's `contributions`.")] = False,
    distances: Annotated[
        bool | None, Query(description="Whether to send an SVM's. True up to ten classes.")
    ] = None,
    keep: Annotated[str, Query(description="Input columns to send back, as `id,region`.")] = "",
) -> Asked:
    kept = dict.fromkeys(filter(None, map(str.strip, keep.split(","))))
    return Asked(interval, threshold, explain, distances, tuple(kept))


Asking = Annotated[Asked, Depends(read_asked)]

_PREDICT: dict[str, Any] = {
    "response_model": Predictions,
    "responses": tabular.OTHER_FORMATS,
    "openapi_extra": table_body(NEW_FLATS),
}


@router.post("/models/{model}/predict", **_PREDICT)
@direct
async def predict(
    request: Request,
    service: Services,
    options: Options,
    model: ModelInPath,
    asked: Asking,
    dataset: DatasetInQuery = None,
) -> Response:
    """Predict a JSON table, or any file that `/datasets` reads. `Accept` chooses the format."""
    predictor = await service.cache.get(model)
    async with new_rows(request, service, options, dataset) as content:
        source, size = _decoded(content, service)
        results = predicted_at_once(service, predictor, source, size, options, asked)
        if results is None:
            work = predictor.predict
            results = await read_rows(request, service, work, content, options, asked)
    metrics.count_predictions(predictor.stored.name, results.rows, results.warnings)
    media_type = tabular.chosen_format(request.headers.get("accept", ""))
    if media_type != tabular.JSON:
        headers = {"Foldwise-Model": results.model, "Foldwise-Warnings": _header(results.warnings)}
        if results.threshold is not None:
            headers["Foldwise-Threshold"] = repr(results.threshold)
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
    asked: Asking,
    dataset: DatasetInQuery = None,
) -> Response:
    """The same as `/models/{model}/predict`."""
    return await predict(request, service, options, model, asked, dataset)


def predicted_at_once(
    service: Service,
    predictor: Predictor,
    source: object,
    size: float,
    options: ReadOptions,
    asked: Asked,
) -> Results | None:
    """Predict what a body of `size` bytes held, if that is quick enough for the event loop."""
    plain = size <= SMALL_BYTES and not asked.keep and options.missing is None
    block = predictor.plain.block(source) if plain else None
    if block is not None:
        quick = predictor.is_quick(block.rows, asked)
        return predictor.predict_block(block, asked) if quick else None
    # A file may unpack to any size, but each cell of a JSON table took two bytes or more.
    few = isinstance(source, dict | list) and size <= _FEW_ROWS_BYTES
    if few and predictor.is_quick(int(size) // (2 * len(predictor.model.schema.columns)), asked):
        reading = Reading(options, service.limits, service.store.blobs.scratch)
        return predictor.predict(source, reading, asked)
    return None


def _decoded(content: object, service: Service) -> tuple[object, float]:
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
