"""The models that one process holds ready, and what each reference to one means just now."""

import asyncio
from collections import OrderedDict
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import TypeVar

from foldwise.errors import FoldwiseError, Unavailable
from foldwise.serving.predictor import Predictor
from foldwise.storage.models import Models, StoredModel

Value = TypeVar("Value")

# A change made on another machine takes effect within a second, with time to spare for a query.
POLL_SECONDS = 0.25


class ModelCache:
    """Use it from the event loop; `poll` and `forget` may be called from any thread."""

    def __init__(self, models: Models, most_bytes: int, resized: Callable[[int], None]) -> None:
        self._models = models
        self._most_bytes = most_bytes
        self._generation = -1
        self._references: dict[str, asyncio.Future[StoredModel]] = {}
        self._loading: dict[str, asyncio.Future[Predictor]] = {}
        self._ready: OrderedDict[str, Predictor] = OrderedDict()
        self._resized = resized

    async def get(self, reference: str) -> Predictor:
        """A model in steady use costs two look-ups in memory, and no query."""
        stored = await self._resolve(reference)
        if predictor := self._ready.get(stored.id):
            self._ready.move_to_end(stored.id)
            return predictor
        try:
            return await self._load(stored)
        except FoldwiseError:
            # The reference may have moved on, and its last model been deleted, meanwhile.
            self._references.pop(reference, None)
            if (await self._resolve(reference)).id == stored.id:
                raise
            return await self.get(reference)

    def forget(self) -> None:
        """Resolve each reference afresh. The models stay, since an id never changes its meaning."""
        self._references = {}

    def poll(self) -> None:
        """Notice changes made elsewhere. While the catalog is down, what is known still serves."""
        if self._references:
            with suppress(Unavailable):
                if (generation := self._models.generation()) != self._generation:
                    self._generation = generation
                    self.forget()

    def _resolve(self, reference: str) -> Awaitable[StoredModel]:
        return _once(self._references, reference, lambda: self._models.resolve(reference))

    async def _load(self, stored: StoredModel) -> Predictor:
        def load() -> Predictor:
            return Predictor(stored, self._models.load(stored))

        loading = _once(self._loading, stored.id, load)
        self._loading[stored.id].add_done_callback(self._admit)
        return await loading

    def _admit(self, loaded: asyncio.Future[Predictor]) -> None:
        """Make room by dropping the least recently used. The newest stays, however large."""
        if loaded.cancelled() or loaded.exception():
            return
        predictor = loaded.result()
        self._loading.pop(predictor.stored.id, None)
        self._ready[predictor.stored.id] = predictor
        size = sum(held.size for held in self._ready.values())
        while size > self._most_bytes and len(self._ready) > 1:
            size -= self._ready.popitem(last=False)[1].size
        self._resized(size)


def _once(
    calls: dict[str, asyncio.Future[Value]], key: str, call: Callable[[], Value]
) -> Awaitable[Value]:
    """Share one call, on a thread, among all who ask for the key. A failure is not kept."""
    if (future := calls.get(key)) is None:
        future = calls[key] = asyncio.get_running_loop().run_in_executor(None, call)
        future.add_done_callback(
            lambda done: (done.cancelled() or done.exception()) and calls.pop(key, None)
        )
    return future if future.done() else asyncio.shield(future)
