"""Serves under FOLDWISE_ROOT_PATH, whether or not the proxy takes that prefix off."""

from collections.abc import Iterable

from starlette.types import ASGIApp, Receive, Scope, Send


class RootPath:
    def __init__(self, app: ASGIApp, root: str, routes: Iterable[str]) -> None:
        self._app, self._root = app, root
        # A prefix such as /models cannot be told from a route, so the proxy must take it off.
        self._may_stay = root.split("/")[1] not in {route.split("/")[1] for route in routes}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            scope["root_path"] = self._root
            if not (self._may_stay and f"{scope['path']}/".startswith(f"{self._root}/")):
                scope["path"] = self._root + scope["path"]
        await self._app(scope, receive, send)
