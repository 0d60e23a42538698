"""The statuses with which each route can refuse or fail."""

from collections.abc import Iterator
from typing import Any

from foldwise.api.middleware.guard import OPEN_PATHS
from foldwise.api.openapi.bodies import named
from foldwise.api.problems import PROBLEM_JSON

_MEANINGS = {
    400: "The body was cut short.",
    401: "The service has a key, and the request lacks it.",
    403: "The predict key does not open this route; or, with no key, the caller is not local.",
    404: "What the request names does not exist.",
    409: "A model is stored in the format of a newer release.",
    413: "The body or its table is past a limit.",
    422: "Something in the request is wrong; the answer says what, and the fix.",
    429: "The queue is full. Try again after `Retry-After`.",
    500: "The service failed, or a stored file is damaged.",
    503: "The database or the storage is away. Try again after `Retry-After`.",
    507: "The disk is full.",
}
_CONFLICTS = {
    "submit_job": "The `Idempotency-Key` came with a different request before.",
    "cancel_job": "The job has ended.",
    "delete_job": "The job has not ended, or an unfinished one needs its table.",
    "delete_dataset": "An unfinished job needs the table.",
    "delete_model": "An alias points at the model.",
    "drift": "The model's format keeps no summary of its training rows, or is a newer release's.",
}
# These read what is kept beside a model, and never the model itself.
_LOAD_NO_MODEL = {"describe_model", "cv_report", "cv_report_by_query", "cv_predictions"}
_NEED_NO_CATALOG = {"/health", "/metrics", "/v2", "/v2/health/live"}


def failures(path: str, method: str, operation: dict[str, Any]) -> dict[str, Any]:
    """Return the operation's `responses` from 400 up."""
    content = {PROBLEM_JSON: {"schema": named("Problem")}}
    if path.startswith("/v2"):
        content = {"application/json": {"schema": named("InferenceError")}}
    own = _CONFLICTS.get(operation["operationId"])
    meanings = _MEANINGS | ({409: own} if own else {})
    statuses = sorted(set(_statuses(path, method, operation)))
    return {str(code): {"description": meanings[code], "content": content} for code in statuses}


def _statuses(path: str, method: str, operation: dict[str, Any]) -> Iterator[int]:
    name, parameters = operation["operationId"], operation.get("parameters", [])
    required = {parameter["name"] for parameter in parameters if parameter.get("required")}
    yield from (403, 500) if path in OPEN_PATHS else (401, 403, 500)
    if path not in _NEED_NO_CATALOG:
        yield 503
    if parameters or path == "/aliases":
        yield 422
    if required or name == "submit_job":
        yield 404
    if name in _CONFLICTS or (required & {"model", "models"} and name not in _LOAD_NO_MODEL):
        yield 409
    if "requestBody" in operation:
        yield from (400, 413)
    if name == "submit_job":
        yield 429
    if method != "get":
        yield 507
