"""Paths behind a proxy. As ASGI has it, a request's `path` begins with its `root_path`."""

from urllib.parse import quote

from starlette.types import Scope


def route_path(scope: Scope) -> str:
    """Return the request's path as the routes spell it."""
    path: str = scope["path"]
    return path.removeprefix(scope["root_path"])


def location(scope: Scope, path: str) -> dict[str, str]:
    """Return a header with no scheme or host, since only the client knows which it used."""
    return {"Location": quote(scope["root_path"] + path)}
