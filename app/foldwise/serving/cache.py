"""The models that one process holds ready, and what each reference to one means just now.

A loaded model is served under its last known reference, whatever the catalog is doing. References
are brought up to date beside the requests, never dropped and asked for again.
"""

import asyncio
import time
from collections import OrderedDict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from foldwise.errors import FoldwiseError
from foldwise.serving.predictor import Predictor
from foldwise.storage.database import no_answer
from foldwise.storage.files import Plain
from foldwise.storage.models import Models, StoredModel

# A change made on another machine takes effect within a second, with time to spare for a query.
_POLL_SECONDS = 0.25
# A catalog that takes longer is taken to be away, and what is known goes on serving.
_REFRESH_SECONDS = 1
_RESOLVE_SECONDS = 10
_LOADS_AT_ONCE = 4
_last_revived: dict[str, Predictor] = {}


class _Portable(Predictor):
    """Goes to another process as its plain values, since its file may be out of reach by then."""

    def __init__(self, stored: StoredModel, plain: Plain) -> None:
        super().__init__(stored, plain)
        self._stored_values = plain

    def __reduce__(self) -> tuple[object, ...]:
        return _revive, (self.stored, self._stored_values)


def _revive(stored: StoredModel, plain: Plain) -> Predictor:
    if stored.id not in _last_revived:
        _last_revived.clear()
        _last_revived[stored.id] = Predictor(stored, plain)
    return _last_revived[stored.id]


class ModelCache:
    """Use it from the event loop."""

    def __init__(self, models: Models, most_bytes: int, resized: Callable[[int], None]) -> None:
        self.generation = -1
        self._models = models
        self._most_bytes, self._bytes = most_bytes, 0
        self._resized = resized
        self._references: dict[str, StoredModel] = {}
        self._refreshed_at = 0.0
        self._catching_up: asyncio.Task[None] | None = None
        self._loading: dict[str, asyncio.Future[Predictor]] = {}
        self._ready: OrderedDict[str, Predictor] = OrderedDict()
        # One thread writes all references, so an older answer never replaces a newer one.
        self._catalog = ThreadPoolExecutor(1, "references")
        self._loaders = ThreadPoolExecutor(_LOADS_AT_ONCE, "loading")

    async def get(self, reference: str) -> Predictor:
        """A model in steady use costs two look-ups in memory, and no query."""
        if self._catching_up is not None and not self._catching_up.done():
            await asyncio.shield(self._catching_up)
        stored = self._references.get(reference) or await self._resolve(reference)
        if predictor := self._ready.get(stored.id):
            self._ready.move_to_end(stored.id)
            return predictor
        try:
            return await self._load(stored)
        except FoldwiseError:
            # The reference may have moved on, and its last model been deleted, meanwhile.
            await self.refresh()
            if self._references.get(reference) == stored:
                raise
            return await self.get(reference)

    async def refresh(self) -> None:
        """Take in every change made before now, if the catalog answers."""
        loop = asyncio.get_running_loop()
        with suppress(FoldwiseError, TimeoutError):
            async with asyncio.timeout(_REFRESH_SECONDS):
                await loop.run_in_executor(self._catalog, self._reread, time.monotonic())

    def expect(self, generation: int) -> None:
        """Another process has told a client of a change, which its next request must see."""
        if generation > self.generation:
            self._catching_up = asyncio.create_task(self.refresh())

    async def poll(self) -> None:
        """After a pause, take in any change made on another machine."""
        await asyncio.sleep(_POLL_SECONDS)
        if self._references:
            await self.refresh()

    def _reread(self, asked_at: float) -> None:
        if asked_at < self._refreshed_at:  # All who asked during one query share the next.
            return
        began = time.monotonic()
        if (generation := self._models.generation()) != self.generation:
            self._references = self._models.resolve_again(self._references)
            self.generation = generation
        self._refreshed_at = began

    async def _resolve(self, reference: str) -> StoredModel:
        def resolve() -> StoredModel:
            if reference not in self._references:
                self._references[reference] = self._models.resolve(reference)
            return self._references[reference]

        try:
            async with asyncio.timeout(_RESOLVE_SECONDS):
                return await asyncio.get_running_loop().run_in_executor(self._catalog, resolve)
        except TimeoutError:
            raise no_answer(_RESOLVE_SECONDS) from None

    async def _load(self, stored: StoredModel) -> Predictor:
        """Share one load among all who ask for the model. A failure is not kept."""
        if (loading := self._loading.get(stored.id)) is None:
            loading = self._loading[stored.id] = asyncio.get_running_loop().run_in_executor(
                self._loaders, lambda: _Portable(stored, self._models.load(stored))
            )
            loading.add_done_callback(lambda _: self._admit(self._loading.pop(stored.id)))
        return await asyncio.shield(loading)

    def _admit(self, loaded: asyncio.Future[Predictor]) -> None:
        """Make room by dropping the least recently used. The newest stays, however large."""
        if loaded.cancelled() or loaded.exception():
            return
        predictor = loaded.result()
        self._ready[predictor.stored.id] = predictor
        self._bytes += predictor.size
        while self._bytes > self._most_bytes and len(self._ready) > 1:
            self._bytes -= self._ready.popitem(last=False)[1].size
        self._resized(self._bytes)
