"""What each column does to a model's score."""

from typing import Annotated

from fastapi import APIRouter, Response
from fastapi.concurrency import run_in_threadpool
from pydantic import Field

from foldwise.api.answers import json_answer
from foldwise.api.routes.models import ModelInPath
from foldwise.api.service import Services
from foldwise.model.effects import Effects, describe_effects

router = APIRouter(tags=["Models"])


class ModelEffects(Effects):
    model: Annotated[str, Field(description="The model's id.")]


@router.get("/models/{model}/effects", response_model=ModelEffects)
async def effects(service: Services, model: ModelInPath) -> Response:
    """Each column's curve or levels, and each pair's surface, for linear and additive models."""
    predictor = await service.cache.get(model)
    described = await run_in_threadpool(describe_effects, predictor.model)
    return json_answer({"model": predictor.stored.id, **described})
