"""The one place where errors become HTTP: RFC 9457 problem documents."""

import logging
from collections.abc import Mapping
from http import HTTPStatus
from typing import Annotated, TypedDict

import orjson
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import Field
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.types import Scope

from foldwise import errors
from foldwise.api.mistakes import describe_mistakes
from foldwise.api.paths import location, route_path
from foldwise.jobs.readers import Abandoned

logger = logging.getLogger(__name__)

PROBLEM_JSON = "application/problem+json"

_STATUSES: dict[type[errors.FoldwiseError], int] = {
    errors.NotFound: 404,
    errors.Conflict: 409,
    errors.TooLarge: 413,
    errors.InvalidInput: 422,
    errors.TrainingFailed: 422,
    errors.Overloaded: 429,
    errors.FoldwiseError: 500,
    errors.Unavailable: 503,
    errors.DiskFull: 507,
}
_CLIENT_LEFT = 499  # For the log and the metrics, as nginx has it.


class Problem(TypedDict):
    """`code` is stable; `detail` names the cause and the fix."""

    title: Annotated[str, Field(description="The status in words.")]
    status: Annotated[int, Field(description="The HTTP status.")]
    code: Annotated[str, Field(description="Stable, for programs.")]
    detail: Annotated[str, Field(description="The cause, and the fix.")]


def problem(
    scope: Scope, status: int, code: str, detail: str, headers: Mapping[str, str] | None = None
) -> Response:
    detail = detail.encode(errors="replace").decode()  # It may quote a lone surrogate.
    if f"{route_path(scope)}/".startswith("/v2/"):  # That protocol has its own.
        return Response(orjson.dumps({"error": detail}), status, headers, "application/json")
    document = Problem(title=HTTPStatus(status).phrase, status=status, code=code, detail=detail)
    return Response(orjson.dumps(document), status, headers, PROBLEM_JSON)


def _without_slash(scope: Scope) -> Response | None:
    """Send /jobs/ to /jobs, and a proxy's bare prefix to the first page."""
    path = route_path(scope)
    meant = path.rstrip("/") if path else "/"
    if meant == path or not meant or meant.startswith("//"):  # The last would name another host.
        return None
    headers = location(scope, meant)
    if query := scope["query_string"].decode("latin-1"):
        headers["Location"] += f"?{query}"
    return Response(status_code=307, headers=headers)


def answer_errors(app: FastAPI) -> None:
    @app.exception_handler(errors.FoldwiseError)
    async def ours(request: Request, error: errors.FoldwiseError) -> Response:
        status = next(_STATUSES[kind] for kind in type(error).__mro__ if kind in _STATUSES)
        if status >= 500:
            logger.error(error.detail)
        retry = {"Retry-After": "1"} if status in (429, 503) else None
        return problem(request.scope, status, error.code, error.detail, retry)

    @app.exception_handler(RequestValidationError)
    async def invalid(request: Request, error: RequestValidationError) -> Response:
        # Each path begins with the part of the request, such as `query`, which no one writes.
        mistakes = (own | {"loc": own["loc"][1:]} for own in error.errors())
        return problem(request.scope, 422, "invalid_request", describe_mistakes(mistakes))

    @app.exception_handler(HTTPException)
    async def routing(request: Request, error: HTTPException) -> Response:
        if error.status_code == 404 and (redirect := _without_slash(request.scope)):
            return redirect
        detail = f"{error.detail}: {request.method} {request.scope['path']:.200}. See /docs."
        code = HTTPStatus(error.status_code).name.lower()
        return problem(request.scope, error.status_code, code, detail, error.headers)

    @app.exception_handler(ClientDisconnect)
    async def gone(request: Request, _: ClientDisconnect) -> Response:
        return problem(request.scope, 400, "incomplete_body", "The body was cut short.")

    @app.exception_handler(Abandoned)
    async def left(request: Request, _: Abandoned) -> Response:
        return Response(status_code=_CLIENT_LEFT)
