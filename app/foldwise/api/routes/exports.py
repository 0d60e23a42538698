"""Models in formats that others read."""

from typing import Annotated, Literal

from fastapi import APIRouter, Query, Response
from fastapi.concurrency import run_in_threadpool

from foldwise.api.answers import json_answer
from foldwise.api.routes.models import ModelInPath
from foldwise.api.service import Services
from foldwise.exports.document import ExportedModel, as_document
from foldwise.serving.predictor import Predictor
from foldwise.storage import files

router = APIRouter(tags=["Models"])

Format = Annotated[
    Literal["json", "sklearn", "onnx"], Query(description="`sklearn` is a pipeline, for joblib.")
]

_BINARY = "application/octet-stream"
_EXTENSIONS = {"json": "json", "sklearn": "joblib", "onnx": "onnx"}


@router.get(
    "/models/{model}/export",
    response_model=ExportedModel,
    responses={200: {"content": {_BINARY: {"schema": {"type": "string", "format": "binary"}}}}},
)
async def export_model(service: Services, model: ModelInPath, format: Format = "json") -> Response:
    """The model with its preprocessing: as JSON, a scikit-learn pipeline, or ONNX."""
    return await run_in_threadpool(_exported, await service.cache.get(model), format)


def _exported(predictor: Predictor, form: str) -> Response:
    """The other formats' libraries are imported here, since they would slow every start."""
    stored, document = predictor.stored, as_document(predictor)
    stem = f"{stored.name}-{stored.version}" if stored.name else stored.id
    headers = {"Content-Disposition": f'attachment; filename="{stem}.{_EXTENSIONS[form]}"'}
    if form == "json":
        return json_answer(document, 200, headers)
    columns = {column.name: column for column in predictor.model.schema.columns}
    if form == "onnx":
        from foldwise.exports.onnx import as_onnx

        return Response(as_onnx(document, columns), 200, headers, _BINARY)
    from foldwise.exports.pipeline import as_pipeline

    return Response(files.joblib_bytes(as_pipeline(document, columns)), 200, headers, _BINARY)
