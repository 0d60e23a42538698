"""Aliases, by which a caller follows a model across retraining."""

from typing import Annotated, TypedDict

from fastapi import APIRouter, Path, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.openapi.models import Example
from pydantic import BaseModel, Field, ValidationError

from foldwise.api.mistakes import describe_mistakes
from foldwise.api.openapi.examples import EXAMPLE_MODEL
from foldwise.api.service import Services
from foldwise.api.uploads import received_json
from foldwise.errors import InvalidInput

router = APIRouter(prefix="/aliases", tags=["Aliases"])

AliasInPath = Annotated[
    str,
    Path(
        description="`name@alias`.",
        openapi_examples={"live": Example(value=f"{EXAMPLE_MODEL}@live")},
    ),
]


class Alias(TypedDict):
    alias: Annotated[str, Field(description="`name@alias`.")]
    model: Annotated[str, Field(description="The id that it points at.")]


class Aliases(TypedDict):
    items: Annotated[list[Alias], Field(description="Every alias.")]
    next: Annotated[None, Field(description="Always null: there is one page.")]


class AliasTarget(BaseModel, extra="forbid"):
    """The model's id, or anything else that names it just now."""

    model: str = Field(description="An id, a name, or `name@3`.")
    force: bool = Field(False, description="Allows a model of another name than the alias's.")


_CONTENT = {"schema": AliasTarget.model_json_schema(), "example": {"model": EXAMPLE_MODEL}}
_BODY = {"requestBody": {"required": True, "content": {"application/json": _CONTENT}}}


@router.get("")
def list_aliases(service: Services) -> Aliases:
    """Every alias, with the model that it points at."""
    rows = service.store.models.aliases()
    items = [Alias(alias=f"{row['name']}@{row['alias']}", model=row["model"]) for row in rows]
    return Aliases(items=items, next=None)


@router.put("/{alias}", openapi_extra=_BODY)
async def set_alias(request: Request, service: Services, alias: AliasInPath) -> Alias:
    """Point an alias at a model. Every process follows within a second, and no request fails."""
    async with received_json(request, service) as body:
        text = body if isinstance(body, bytes) else b""  # No large body names a model.
    try:
        target = AliasTarget.model_validate_json(text)
    except ValidationError as error:
        detail = f'{describe_mistakes(error.errors())} Send {{"model": "m_..."}}.'
        raise InvalidInput("invalid_request", detail) from error
    model = await run_in_threadpool(
        service.store.models.set_alias, alias, target.model, target.force
    )
    return Alias(alias=alias, model=model.id)


@router.delete("/{alias}", status_code=204)
def delete_alias(service: Services, alias: AliasInPath) -> None:
    """Remove an alias. Its model stays."""
    service.store.models.remove_alias(alias)
