"""The Open Inference Protocol's REST routes, which KServe, Triton and MLServer also speak."""

from importlib.metadata import version as package_version
from pickle import PickleBuffer
from typing import Annotated, Any, NamedTuple, NotRequired, TypedDict

import msgspec
from fastapi import APIRouter, Path, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.openapi.models import Example
from fastapi.responses import StreamingResponse
from pydantic import Field

from foldwise.api import metrics
from foldwise.api.middleware.shortcut import direct
from foldwise.api.routes.models import ModelInPath
from foldwise.api.routes.predictions import predicted_at_once
from foldwise.api.service import Service, Services
from foldwise.api.threads import promptly, read_rows, streamed
from foldwise.api.uploads import Content, received_json, whole_json
from foldwise.core.tasks import Label
from foldwise.errors import InvalidInput, Notice
from foldwise.jobs.readers import SMALL_BYTES
from foldwise.logs import request_id
from foldwise.serving import tensors
from foldwise.serving.predictor import Asked, Predictor, Reading
from foldwise.serving.results import Results
from foldwise.serving.tensors import Datatype, InferenceRequest
from foldwise.storage.models import StoredModel
from foldwise.tables import ReadOptions

Version = Annotated[
    str, Path(description="A number, or an alias.", openapi_examples={"first": Example(value="1")})
]

_JSON_LENGTH = "Inference-Header-Content-Length"
_AS_SENT = ReadOptions()
_VERSIONS_LISTED = 1000


class _Answer(NamedTuple):
    content: bytes | PickleBuffer
    headers: dict[str, str]
    rows: int
    warnings: list[Notice]


class InferenceError(TypedDict):
    error: Annotated[str, Field(description="The cause, and the fix.")]


class ServerMetadata(TypedDict):
    name: Annotated[str, Field(description="The service's.")]
    version: Annotated[str, Field(description="Its release.")]
    extensions: Annotated[list[str], Field(description="Those of the protocol that it speaks.")]


class ServerHealth(TypedDict):
    live: Annotated[bool, Field(description="The process is alive.")]
    ready: NotRequired[Annotated[bool, Field(description="The catalog answers.")]]


class ModelReadiness(TypedDict):
    name: Annotated[str, Field(description="Its name, or else its id.")]
    ready: Annotated[bool, Field(description="Whether it is loaded.")]


class TensorMetadata(TypedDict):
    name: Annotated[str, Field(description="A feature, or an output.")]
    datatype: Annotated[Datatype, Field(description="Of its values.")]
    shape: Annotated[list[int], Field(description="Rows first; -1 is any number.")]
    parameters: NotRequired[Annotated[dict[str, int], Field(description="Of a sparse column.")]]


class ModelMetadata(TypedDict):
    name: Annotated[str, Field(description="Its name, or else its id.")]
    versions: Annotated[list[str], Field(description="Of that name.")]
    platform: Annotated[str, Field(description="`foldwise_` and its type.")]
    inputs: Annotated[list[TensorMetadata], Field(description="Its features.")]
    outputs: Annotated[list[TensorMetadata], Field(description="What it can answer.")]


class OutputTensor(TensorMetadata):
    data: Annotated[list[Label | None], Field(description="Its values, row by row.")]


class InferenceResponse(TypedDict):
    """`parameters` has the `model`'s id and, as JSON text, any `warnings`."""

    model_name: Annotated[str, Field(description="Its name, or else its id.")]
    model_version: NotRequired[Annotated[str, Field(description="If it has a name.")]]
    id: Annotated[str, Field(description="The request's.")]
    parameters: Annotated[dict[str, str], Field(description="About the answer.")]
    outputs: Annotated[list[OutputTensor], Field(description="Each has an entry a row.")]


router = APIRouter(
    prefix="/v2",
    tags=["Open Inference Protocol"],
    responses={500: {"model": InferenceError}},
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
    """The service's name, release and extensions."""
    version = package_version("foldwise")
    return ServerMetadata(name="foldwise", version=version, extensions=["binary_tensor_data"])


@router.get("/health/live")
async def server_live() -> ServerHealth:
    """The process is alive."""
    return ServerHealth(live=True)


@router.get("/health/ready")
async def server_ready(service: Services) -> ServerHealth:
    """The catalog answers, so any model can be loaded."""
    await promptly(service.store.models.generation)
    return ServerHealth(live=True, ready=True)


@router.get("/models/{model}")
async def model_metadata(service: Services, model: ModelInPath) -> ModelMetadata:
    """The model's versions, inputs and outputs."""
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
    for tensor, column in zip(inputs, predictor.model.schema.columns, strict=True):
        if column.type == "sparse":
            tensor["parameters"] = {"first_index": column.first_index}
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
    """The same, for one version."""
    return await model_metadata(service, f"{model}@{version}")


@router.get("/models/{model}/ready")
async def model_ready(service: Services, model: ModelInPath) -> ModelReadiness:
    """Load the model, if this process has not yet."""
    stored = (await service.cache.get(model)).stored
    return ModelReadiness(name=stored.name or stored.id, ready=True)


@router.get("/models/{model}/versions/{version}/ready")
async def version_ready(service: Services, model: ModelInPath, version: Version) -> ModelReadiness:
    """The same, for one version."""
    return await model_ready(service, f"{model}@{version}")


@router.post("/models/{model}/infer", **_INFER)
@direct
async def infer(request: Request, service: Services, model: ModelInPath) -> Response:
    """Predict one matrix with the model's features as its columns, or a tensor for each."""
    predictor = await service.cache.get(model)
    rest = predictor, _json_length(request), request_id.get() or ""
    async with received_json(request, service) as body:
        answer = _answer_at_once(service, body, *rest) if isinstance(body, bytes) else None
        answer = answer or await read_rows(request, service, _answer, body, _AS_SENT, *rest)
    metrics.count_predictions(predictor.stored.name, answer.rows, answer.warnings)
    if len(content := memoryview(answer.content)) <= SMALL_BYTES:
        return Response(content, 200, answer.headers)
    starts = range(0, len(content), SMALL_BYTES)
    chunks = (bytes(content[start : start + SMALL_BYTES]) for start in starts)
    return StreamingResponse(streamed(chunks), 200, answer.headers)


@router.post("/models/{model}/versions/{version}/infer", **_INFER)
@direct
async def infer_version(
    request: Request, service: Services, model: ModelInPath, version: Version
) -> Response:
    """The same, for one version."""
    return await infer(request, service, f"{model}@{version}")


def _answer_at_once(
    service: Service, body: bytes, predictor: Predictor, json_bytes: int | None, identity: str
) -> _Answer | None:
    columns = predictor.model.schema.columns
    asked, table = tensors.read_request(body, json_bytes, columns, service.limits)
    results = predicted_at_once(service, predictor, table, len(body), _AS_SENT, _wanted(asked))
    return None if results is None else _written(predictor.stored, asked, results, identity)


def _answer(
    body: Content, reading: Reading, predictor: Predictor, json_bytes: int | None, identity: str
) -> _Answer:
    text, columns = whole_json(body, reading.limits), predictor.model.schema.columns
    asked, table = tensors.read_request(text, json_bytes, columns, reading.limits)
    block = predictor.plain.block(table)
    results = predictor.predict(block or table, reading, _wanted(asked))
    # This protocol's answer is written whole, so a large one is work for a reader process.
    reading.limits.check("decompressed_bytes", sum(v.nbytes for v in results.outputs.values()))
    answer = _written(predictor.stored, asked, results, identity)
    return answer._replace(content=PickleBuffer(answer.content))  # So it can travel in a file.


def _wanted(asked: InferenceRequest) -> Asked:
    """Distances that are too many to send unasked are sent if the request names them."""
    given = asked.parameters or tensors.RequestParameters()
    named = any(output.name == "distances" for output in asked.outputs or ())
    return Asked(given.interval, given.threshold, distances=named or None)


def _written(
    stored: StoredModel, asked: InferenceRequest, results: Results, identity: str
) -> _Answer:
    head = {"model_name": stored.name or stored.id}
    head["id"] = identity if asked.id is None else asked.id
    if stored.version is not None:
        head["model_version"] = str(stored.version)
    text, binaries = tensors.write_response(head, asked, results)
    headers = {"Content-Type": "application/octet-stream" if binaries else "application/json"}
    if binaries:
        headers[_JSON_LENGTH] = str(len(text))
    return _Answer(b"".join([text, *binaries]), headers, results.rows, results.warnings)


def _json_length(request: Request) -> int | None:
    length = request.headers.get(_JSON_LENGTH)
    if length is not None and not (length.isdecimal() and len(length) < 20):
        raise InvalidInput("invalid_tensor", f'{_JSON_LENGTH} is "{length:.40}", not a byte count.')
    return None if length is None else int(length)
