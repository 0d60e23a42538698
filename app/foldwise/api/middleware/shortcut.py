"""Calls a prediction endpoint directly, when FastAPI has already worked out its arguments.

Its routing and dependency injection cost more than the whole of a one-row prediction. The first
request with a path and query takes the usual way, and so is checked against all that the route
declares; the arguments that it arrives with serve for the next.
"""

from collections.abc import Awaitable, Callable, Mapping
from functools import partial, wraps
from typing import Any

from fastapi import Request, Response
from fastapi.routing import APIRoute
from starlette.middleware.exceptions import ExceptionMiddleware
from starlette.types import ASGIApp, Receive, Scope, Send

# Each is a few hundred bytes, and forgetting one costs a request a tenth of a millisecond.
_MOST_CALLS, _LONGEST_QUERY = 16_384, 1024
_calls: dict[tuple[str, bytes], tuple[APIRoute, Callable[..., Awaitable[Response]]]] = {}


def direct[**Parameters](
    endpoint: Callable[Parameters, Awaitable[Response]],
) -> Callable[Parameters, Awaitable[Response]]:
    """Mark a POST endpoint whose arguments, but for `request`, follow from its path and query."""

    @wraps(endpoint)
    async def remember(*given: Parameters.args, **solved: Parameters.kwargs) -> Response:
        arguments: dict[str, Any] = dict(solved)
        # FastAPI passes the request by name. Another endpoint, calling this one, must not.
        request = arguments.pop("request", None)
        if isinstance(request, Request) and len(request.scope["query_string"]) <= _LONGEST_QUERY:
            if len(_calls) >= _MOST_CALLS:
                _calls.clear()
            _calls[_key(request.scope)] = request.scope["route"], partial(endpoint, **arguments)
        return await endpoint(*given, **solved)

    return remember


class Shortcut:
    def __init__(self, app: ASGIApp, handlers: Mapping[Any, Any]) -> None:
        self._app = app
        self._direct = ExceptionMiddleware(_answer, handlers)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        known = scope.get("method") == "POST" and _key(scope) in _calls
        await (self._direct if known else self._app)(scope, receive, send)


async def _answer(scope: Scope, receive: Receive, send: Send) -> None:
    scope["route"], endpoint = _calls[_key(scope)]
    response = await endpoint(request=Request(scope, receive))
    await response(scope, receive, send)


def _key(scope: Scope) -> tuple[str, bytes]:
    return scope["path"], scope["query_string"]
