"""What the routes work with, made once in each API process."""

from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, Request

from foldwise.jobs.readers import Readers
from foldwise.jobs.submission import Submitter
from foldwise.jobs.watcher import Watcher
from foldwise.serving.cache import ModelCache
from foldwise.settings import Settings
from foldwise.storage.store import Store
from foldwise.tables import Limits


@dataclass(frozen=True)
class Service:
    settings: Settings
    limits: Limits
    store: Store
    readers: Readers
    submitter: Submitter
    watcher: Watcher
    cache: ModelCache


async def service_of(request: Request) -> Service:
    service: Service = request.state.service
    return service


Services = Annotated[Service, Depends(service_of)]
