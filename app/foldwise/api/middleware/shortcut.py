"""Calls the prediction endpoints directly, when a request has nothing for FastAPI to work out.

Its routing and dependency injection cost more than the whole of a one-row prediction. Any request
with another query, valid or not, takes the usual way to the same endpoint.
"""

import inspect
import re
from collections.abc import Awaitable, Callable, Mapping
from functools import lru_cache, partial
from typing import Any, NamedTuple
from urllib.parse import unquote_plus

from fastapi import Request, Response
from fastapi.routing import APIRoute
from starlette.middleware.exceptions import ExceptionMiddleware
from starlette.types import ASGIApp, Receive, Scope, Send

from foldwise.api.routes import inference, predictions
from foldwise.tables import ReadOptions

_ENDPOINTS = (
    predictions.predict,
    predictions.predict_by_query,
    inference.infer,
    inference.infer_version,
)
ROUTES = [
    route
    for route in (*predictions.router.routes, *inference.router.routes)
    if isinstance(route, APIRoute) and route.endpoint in _ENDPOINTS
]
_QUERY = re.compile(
    r"(?:model=(?P<model>[^&]+)(?:&|$))?(?:interval=(?P<interval>0\.[1-9]\d{0,5}))?"
)


class _Call(NamedTuple):
    route: APIRoute
    endpoint: Callable[..., Awaitable[Response]]


class Shortcut:
    def __init__(self, app: ASGIApp, handlers: Mapping[Any, Any]) -> None:
        self._app = app
        self._direct = ExceptionMiddleware(_answer, handlers)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        direct = scope.get("method") == "POST" and _call_for(scope["path"], scope["query_string"])
        await (self._direct if direct else self._app)(scope, receive, send)


async def _answer(scope: Scope, receive: Receive, send: Send) -> None:
    call = _call_for(scope["path"], scope["query_string"])
    assert call
    scope["route"] = call.route
    response = await call.endpoint(Request(scope, receive), scope["state"]["service"])
    await response(scope, receive, send)


@lru_cache(256)
def _call_for(path: str, query: bytes) -> _Call | None:
    if (asked := _QUERY.fullmatch(query.decode("latin-1"))) is None:
        return None
    for route in ROUTES:
        if found := route.path_regex.match(path):
            given = {
                "options": ReadOptions(),
                "model": asked["model"] and unquote_plus(asked["model"]),
                "interval": asked["interval"] and float(asked["interval"]),
                **found.groupdict(),
            }
            taken = inspect.signature(route.endpoint).parameters
            arguments = {name: value for name, value in given.items() if name in taken}
            return _Call(route, partial(route.endpoint, **arguments)) if given["model"] else None
    return None
