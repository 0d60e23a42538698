"""Whoever has been told of a new model, or has moved an alias, predicts with it at once.

Polling alone would serve the old model for a moment more, just when a script that has retrained
a name asks it for predictions. So the answer that tells of a change waits for this process to
know of it, and not the predictions.
"""

import asyncio

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from foldwise.api.paths import route_path
from foldwise.api.service import Service
from foldwise.jobs.bells import Bell, ring

# Routes whose answers can show a client a new model or a moved alias.
_REVEALING = ("/jobs", "/models", "/aliases")


def listen_for_changes(service: Service) -> Bell:
    """Refresh the cache when another API process on this machine announces a change."""
    bell = Bell(service.settings.data_dir, "cache")

    def on_ring() -> None:
        service.cache.expect(max(map(int, filter(str.isdecimal, bell.messages())), default=-1))

    asyncio.get_running_loop().add_reader(bell, on_ring)
    return bell


class AnnounceChanges:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        self._announced = -1

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or not _may_reveal_change(scope):
            return await self._app(scope, receive, send)
        # An answer may be whole with its headers, and an event stream tells part by part.
        by_parts = scope["path"].endswith("/events")

        async def announcing(message: Message) -> None:
            if message.get("status", 400) < 400 or (by_parts and message.get("more_body")):
                await self._announce(scope["state"]["service"])
            await send(message)

        return await self._app(scope, receive, announcing)

    async def _announce(self, service: Service) -> None:
        await service.cache.refresh()
        if service.cache.generation != self._announced:
            self._announced = service.cache.generation
            ring(service.settings.data_dir, "cache", str(self._announced))


def _may_reveal_change(scope: Scope) -> bool:
    return route_path(scope).startswith(("/jobs",) if scope["method"] == "POST" else _REVEALING)
