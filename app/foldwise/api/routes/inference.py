"""The Open Inference Protocol's REST routes, which KServe, Triton and MLServer also speak."""

from importlib.metadata import version as package_version
from typing import Annotated, Any, NotRequired

import msgspec
from fastapi import APIRouter, Path, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.openapi.models import Example
from typing_extensions import TypedDict

from foldwise.api.routes.models import ModelInPath
from foldwise.api.routes.predictions import INLINE_BYTES, call, predicted
from foldwise.api.service import Services
from foldwise.api.uploads import read_json_body
from foldwise.core.tasks import Label
from foldwise.errors import InvalidInput
from foldwise.logs import request_id
from foldwise.serving import tensors
from foldwise.serving.tensors import Datatype
from foldwise.tables import ReadOptions

Version = Annotated[
    str, Path(description="A number, or an alias.", openapi_examples={"first": Example(value="1")})
]

_JSON_LENGTH = "Inference-Header-Content-Length"
_AS_SENT = ReadOptions()
_VERSIONS_LISTED = 1000


class InferenceError(TypedDict):
    error: str


class ServerMetadata(TypedDict):
    name: str
    version: str
    extensions: list[str]


class ServerHealth(TypedDict):
    live: bool
    ready: NotRequired[bool]


class ModelReadiness(TypedDict):
    name: str
    ready: bool


class TensorMetadata(TypedDict):
    name: str
    datatype: Datatype
    shape: list[int]


class ModelMetadata(TypedDict):
    name: str
    versions: list[str]
    platform: str
    inputs: list[TensorMetadata]
    outputs: list[TensorMetadata]


class OutputTensor(TensorMetadata):
    data: list[Label | None]


class InferenceResponse(TypedDict):
    """`parameters` has the `model`'s id and, as JSON text, any `warnings`."""

    model_name: str
    model_version: NotRequired[str]
    id: str
    parameters: dict[str, str]
    outputs: list[OutputTensor]


router = APIRouter(
    prefix="/v2",
    tags=["Open Inference Protocol"],
    responses={status: {"model": InferenceError} for status in ("4XX", "5XX")},
)

_SCHEMAS = "#/components/schemas/{name}"
(_REQUEST,), SCHEMAS = msgspec.json.schema_components(
    [tensors.InferenceRequest], ref_template=_SCHEMAS
)
_EXAMPLE = {"inputs": [{"name": "x", "shape": [2, 2], "datatype": "FP64", "data": [48, 2, 80, 3]}]}
_CONTENT = {"application/json": {"schema": _REQUEST, "example": _EXAMPLE}}
_INFER: dict[str, Any] = {
    "response_model": InferenceResponse,
    "responses": {200: {"content": {"application/octet-stream": {}}}},
    "openapi_extra": {"requestBody": {"required": True, "content": _CONTENT}},
}


@router.get("")
async def server_metadata() -> ServerMetadata:
    version = package_version("foldwise")
    return ServerMetadata(name="foldwise", version=version, extensions=["binary_tensor_data"])


@router.get("/health/live")
async def server_live() -> ServerHealth:
    return ServerHealth(live=True)


@router.get("/health/ready")
def server_ready(service: Services) -> ServerHealth:
    """The catalog answers, so any model can be loaded."""
    service.store.models.generation()
    return ServerHealth(live=True, ready=True)


@router.get("/models/{model}")
async def model_metadata(service: Services, model: ModelInPath) -> ModelMetadata:
    predictor = await service.cache.get(model)
    stored, classes = predictor.stored, predictor.model.target.classes
    newest = service.store.models.newest
    others = (
        await run_in_threadpool(newest, _VERSIONS_LISTED, None, stored.name) if stored.name else []
    )
    inputs = [
        TensorMetadata(
            name=c.name, datatype=tensors.COLUMN_DATATYPES.get(c.type, "BYTES"), shape=[-1]
        )
        for c in predictor.model.schema.columns
    ]
    outputs = [
        TensorMetadata(
            name=name, datatype=tensors.output_datatype(name, classes), shape=[-1, *none.shape[1:]]
        )
        for name, none in predictor.nothing.items()
    ]
    return ModelMetadata(
        name=stored.name or stored.id,
        versions=[str(other.version) for other in reversed(others)],
        platform=f"foldwise_{predictor.model.type}",
        inputs=inputs,
        outputs=outputs,
    )


@router.get("/models/{model}/versions/{version}")
async def version_metadata(
    service: Services, model: ModelInPath, version: Version
) -> ModelMetadata:
    return await model_metadata(service, f"{model}@{version}")


@router.get("/models/{model}/ready")
async def model_ready(service: Services, model: ModelInPath) -> ModelReadiness:
    """Load the model, if this process has not yet."""
    stored = (await service.cache.get(model)).stored
    return ModelReadiness(name=stored.name or stored.id, ready=True)


@router.get("/models/{model}/versions/{version}/ready")
async def version_ready(service: Services, model: ModelInPath, version: Version) -> ModelReadiness:
    return await model_ready(service, f"{model}@{version}")


@router.post("/models/{model}/infer", **_INFER)
async def infer(request: Request, service: Services, model: ModelInPath) -> Response:
    """Predict one matrix with the model's features as its columns, or a tensor for each."""
    predictor = await service.cache.get(model)
    stored, columns = predictor.stored, predictor.model.schema.columns
    body = await read_json_body(request, service.settings)
    sent = body, _json_length(request), columns, service.limits
    asked, table = await call(len(body) <= INLINE_BYTES, tensors.read_request, *sent)
    interval = asked.parameters.interval if asked.parameters else None
    results = await predicted(service, predictor, table, len(body), _AS_SENT, interval)
    head = {"model_name": stored.name or stored.id}
    head["id"] = (request_id.get() or "") if asked.id is None else asked.id
    if stored.version is not None:
        head["model_version"] = str(stored.version)
    text, binaries = await call(results.is_small, tensors.write_response, head, asked, results)
    if not binaries:
        return Response(text, media_type="application/json")
    headers = {_JSON_LENGTH: str(len(text))}
    return Response(b"".join([text, *binaries]), 200, headers, "application/octet-stream")


@router.post("/models/{model}/versions/{version}/infer", **_INFER)
async def infer_version(
    request: Request, service: Services, model: ModelInPath, version: Version
) -> Response:
    return await infer(request, service, f"{model}@{version}")


def _json_length(request: Request) -> int | None:
    length = request.headers.get(_JSON_LENGTH)
    if length is not None and not (length.isdecimal() and len(length) < 20):
        raise InvalidInput("invalid_tensor", f'{_JSON_LENGTH} is "{length:.40}", not a byte count.')
    return None if length is None else int(length)
