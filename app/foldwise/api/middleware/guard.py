"""Who may call what. Plain ASGI, since it runs before every prediction.

With a key, a request must bring it. Without one, it must be addressed to this machine and not
come from another site's page.
"""

import base64
import re
from contextlib import suppress
from functools import lru_cache
from hmac import compare_digest

from fastapi import Response
from starlette.datastructures import QueryParams
from starlette.types import ASGIApp, Receive, Scope, Send

from foldwise.api.paths import route_path
from foldwise.api.problems import problem
from foldwise.settings import Settings, is_loopback

Headers = dict[bytes, bytes]

OPEN_PATHS = frozenset({"/health", "/ready", "/v2/health/live", "/v2/health/ready"})
_PREDICTION_PATHS = re.compile(r"/predict|/models/[^/]+/predict|/v2(/.*)?")
_DOCS_PATHS = re.compile(r"/docs|/openapi\.json|/static-offline-docs/[\w-]+(\.\w+)+")
# A browser attaches a remembered password even to requests that other sites cause, so it
# counts only where nothing changes.
_READS = ("GET", "HEAD")
_HOST = re.compile(rb"(?:\[([0-9a-f:]+)\]|([a-z0-9.]+))(?::[0-9]+)?")


class Guard:
    def __init__(self, app: ASGIApp, settings: Settings) -> None:
        self._app = app
        self._api_key = (settings.api_key or "").encode()
        self._predict_key = (settings.predict_key or "").encode()
        self._refusal = self._check_key if self._api_key else _check_local

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = self._refusal(scope, dict(scope["headers"])) if scope["type"] == "http" else None
        await (refusal or self._app)(scope, receive, send)

    def _check_key(self, scope: Scope, headers: Headers) -> Response | None:
        key = _offered_key(headers.get(b"authorization", b""), scope["method"])
        if compare_digest(key, self._api_key) or route_path(scope) in OPEN_PATHS:
            return None
        if not (key and compare_digest(key, self._predict_key)):
            return _unauthorized(scope, headers)
        predicts = _PREDICTION_PATHS.fullmatch(route_path(scope)) and not _names_a_dataset(scope)
        if predicts or _DOCS_PATHS.fullmatch(route_path(scope)):
            return None
        detail = "This key may only have the rows that it sends predicted. Use FOLDWISE_API_KEY."
        return problem(scope, 403, "predict_only", detail)


def _names_a_dataset(scope: Scope) -> bool:
    """With `keep`, a prediction of a stored table would give its cells away."""
    return "dataset" in QueryParams(scope["query_string"])


def _offered_key(authorization: bytes, method: str) -> bytes:
    scheme, _, credentials = authorization.partition(b" ")
    if scheme.lower() == b"bearer":
        return credentials.strip()
    if scheme.lower() == b"basic" and method in _READS:
        with suppress(ValueError):
            return base64.b64decode(credentials).partition(b":")[2]
    return b""


def _unauthorized(scope: Scope, headers: Headers) -> Response:
    browsing = scope["method"] in _READS and b"text/html" in headers.get(b"accept", b"")
    challenge = 'Basic realm="Foldwise: the password is the API key"' if browsing else "Bearer"
    detail = (
        'Send the key as "Authorization: Bearer KEY". In a browser it is the password, which only '
        "reads: for anything else in /docs, press Authorize and give it again."
    )
    return problem(scope, 401, "unauthorized", detail, {"WWW-Authenticate": challenge})


def _check_local(scope: Scope, headers: Headers) -> Response | None:
    host = headers.get(b"host", b"")
    if not _is_local(host):
        detail = "With no key, only localhost is served. Set FOLDWISE_API_KEY to use other names."
        return problem(scope, 403, "foreign_host", detail)
    origin = headers.get(b"origin")
    if origin is not None and origin not in (b"http://" + host, b"https://" + host):
        detail = "With no key, other sites' pages may not call this service."
        return problem(scope, 403, "foreign_origin", detail)
    return None


@lru_cache(16)
def _is_local(host: bytes) -> bool:
    parts = _HOST.fullmatch(host.lower())
    return parts is not None and is_loopback((parts[1] or parts[2]).decode())
