"""What a load balancer or an operator asks."""

from typing import Annotated, Literal, TypedDict

from fastapi import APIRouter
from pydantic import Field

from foldwise.api.service import Services
from foldwise.api.threads import promptly

router = APIRouter(tags=["Operations"])


class Health(TypedDict):
    status: Annotated[Literal["ok"], Field(description="Anything else is an error.")]


class Readiness(Health):
    """A warm worker has loaded all its compiled code. Jobs need not wait for that."""

    workers: Annotated[int, Field(description="How many are alive.")]
    warm_workers: Annotated[int, Field(description="How many of those are warm.")]


@router.get("/health")
async def health() -> Health:
    """The process is alive."""
    return Health(status="ok")


@router.get("/ready")
async def ready(service: Services) -> Readiness:
    """The catalog answers, so jobs are accepted and models served. 503 otherwise."""
    workers = await promptly(service.store.workers.alive)
    return Readiness(status="ok", workers=len(workers), warm_workers=sum(workers.values()))
