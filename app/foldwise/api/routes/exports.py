"""Models in formats that others read."""

from typing import Literal

from fastapi import APIRouter, Response
from fastapi.concurrency import run_in_threadpool

from foldwise.api.answers import json_answer
from foldwise.api.routes.models import ModelInPath
from foldwise.api.service import Services
from foldwise.exports.document import ExportedModel, as_document
from foldwise.serving.predictor import Predictor
from foldwise.storage import files

router = APIRouter(tags=["Models"])

_JOBLIB = "application/octet-stream"


@router.get(
    "/models/{model}/export",
    response_model=ExportedModel,
    responses={200: {"content": {_JOBLIB: {"schema": {"type": "string", "format": "binary"}}}}},
)
async def export_model(
    service: Services, model: ModelInPath, format: Literal["json", "sklearn"] = "json"
) -> Response:
    """The model with its preprocessing: as JSON, or as a scikit-learn pipeline in a joblib file."""
    predictor = await service.cache.get(model)
    return await run_in_threadpool(_json if format == "json" else _sklearn, predictor)


def _json(predictor: Predictor) -> Response:
    return json_answer(as_document(predictor), 200, _attachment(predictor, "json"))


def _sklearn(predictor: Predictor) -> Response:
    from foldwise.exports.pipeline import as_pipeline  # It would slow every start.

    pipeline = files.joblib_bytes(as_pipeline(predictor.model))
    return Response(pipeline, 200, _attachment(predictor, "joblib"), _JOBLIB)


def _attachment(predictor: Predictor, extension: str) -> dict[str, str]:
    stored = predictor.stored
    stem = f"{stored.name}-{stored.version}" if stored.name else stored.id
    return {"Content-Disposition": f'attachment; filename="{stem}.{extension}"'}
