"""Whoever has been told of a new model, or has moved an alias, predicts with it at once.

Polling alone would serve the old model for a moment more, just when a script that has retrained
a name asks it for predictions.
"""

import asyncio

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from foldwise.api.service import Service
from foldwise.jobs.bells import Bell, ring
from foldwise.jobs.processes import repeat
from foldwise.serving.cache import POLL_SECONDS

_TELLING = ("/jobs", "/models", "/aliases")


def follow_changes(service: Service) -> Bell:
    """Keep this process's cache fresh: by its bell on this machine, by polling across machines."""
    bell = Bell(service.settings.data_dir, "cache")

    def heard() -> None:
        bell.messages()
        service.cache.forget()

    asyncio.get_running_loop().add_reader(bell, heard)
    repeat(service.cache.poll, POLL_SECONDS)
    return bell


class AnnounceChanges:
    """Rings this machine's caches before any answer that may tell of a change."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or not _may_tell(scope):
            return await self._app(scope, receive, send)
        service: Service = scope["state"]["service"]
        succeeded = False

        async def announce(message: Message) -> None:
            nonlocal succeeded
            if message["type"] == "http.response.start":
                succeeded = message["status"] < 400
            # An answer may be whole with its headers, and an event stream tells part by part.
            if succeeded and (message.get("more_body") or "status" in message):
                service.cache.forget()
                ring(service.settings.data_dir, "cache", "forget")
            await send(message)

        return await self._app(scope, receive, announce)


def _may_tell(scope: Scope) -> bool:
    return bool(scope["path"].startswith(("/jobs",) if scope["method"] == "POST" else _TELLING))
