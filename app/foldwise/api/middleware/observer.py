"""Each request's id, its line in the log and its place in the metrics. Plain ASGI, for speed."""

import logging
import random
import re
import time

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from foldwise import logs
from foldwise.api.metrics import request_seconds
from foldwise.api.problems import problem

logger = logging.getLogger(__name__)

_HEADER = b"x-request-id"
_ACCEPTED_ID = re.compile(rb"[A-Za-z0-9._:=/+-]{1,128}")
# Asked all day, perhaps thousands of times a second: their successes are counted, not logged.
_ROUTINE = ("/predict", "/infer", "/health", "/live", "/ready", "/metrics")
# Labels take only values that we know, or a stranger could fill the memory with series.
_METHODS = frozenset({"GET", "HEAD", "POST", "PUT", "DELETE"})


class Observer:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        started, status, identity = time.perf_counter(), 0, _identity(scope)
        # Each request runs in a task, and so a context, of its own.
        logs.request_id.set(identity.decode())

        async def marked(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                message["headers"] = [*message.get("headers", ()), (_HEADER, identity)]
            await send(message)

        try:
            await self._app(scope, receive, marked)
        except Exception:
            if status:  # Only cutting the connection can now tell the client.
                status = 500
                raise
            logger.exception("A request failed unexpectedly.")
            detail = f"The service failed. Its log has the cause, under {identity.decode()}."
            await problem(scope, 500, "internal_error", detail)(scope, receive, marked)
        finally:
            _record(scope, status, time.perf_counter() - started)


def _identity(scope: Scope) -> bytes:
    for name, value in scope["headers"]:
        if name == _HEADER and _ACCEPTED_ID.fullmatch(value):
            return bytes(value)
    return b"%024x" % random.getrandbits(96)


def _record(scope: Scope, status: int, seconds: float) -> None:
    route = getattr(scope.get("route"), "path", "(none)")
    method = scope["method"] if scope["method"] in _METHODS else "(other)"
    request_seconds(method, route, status).observe(seconds)
    level = logging.DEBUG if status == 200 and route.endswith(_ROUTINE) else logging.INFO
    if logger.isEnabledFor(level):
        # Neither the query nor an error's detail: either may hold a cell, or a secret.
        fields = {"method": method, "path": ascii(scope["path"][:200])[1:-1], "status": status}
        fields["milliseconds"] = round(seconds * 1000, 2)
        logger.log(level, "request", extra={"fields": fields})
