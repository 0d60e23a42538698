"""Hyperparameters as users write them, and as the axes of a grid."""

import math
from typing import Annotated, Any, ClassVar, Literal, Self, TypeAlias

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, model_validator

Value: TypeAlias = float | int | str
Params: TypeAlias = dict[str, Any]
Axes: TypeAlias = dict[str, list[Value] | None]

# Which way each hyperparameter makes a model more flexible, the weightiest first.
FLEXIBILITY = {
    "degree": 1,
    "alpha": -1,
    "C": 1,
    "gamma": 1,
    "max_iterations": 1,
    "epsilon": -1,
    "l1_ratio": -1,
}


class Strict(BaseModel):
    """A part of a job spec: unknown fields, NaN and infinity are errors."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, frozen=True)


Positive = Annotated[float, Field(gt=0, le=1e100, strict=True)]
NonNegative = Annotated[float, Field(ge=0, le=1e100, strict=True)]
Share = Annotated[float, Field(ge=0, le=1, strict=True)]
Degree = Annotated[int, Field(ge=1, le=30, strict=True)]
NotEmpty = Field(min_length=1)


class Range(Strict):
    """`count` values from `min` to `max`, evenly spaced on a log scale."""

    min: Positive
    max: Positive
    count: int = Field(ge=1, le=100_000)

    @model_validator(mode="after")
    def _ascending(self) -> Self:
        if self.min > self.max:
            raise ValueError(f"min ({self.min:g}) is above max ({self.max:g})")
        return self


Degrees: TypeAlias = Degree | Annotated[list[Degree], NotEmpty]
Shares: TypeAlias = Share | Annotated[list[Share], NotEmpty]
Positives: TypeAlias = Positive | Annotated[list[Positive], NotEmpty] | Range
NonNegatives: TypeAlias = NonNegative | Annotated[list[NonNegative], NotEmpty] | Range
_Cost: TypeAlias = Positive | Literal["inf"]
Costs: TypeAlias = _Cost | Annotated[list[_Cost], NotEmpty] | Range


class Options(Strict):
    """One model of a job spec. A family adds `type` as a literal, and its hyperparameters."""

    type: str
    hyperparameters: ClassVar[tuple[str, ...]] = ()

    def axes(self) -> Axes:
        """Return each hyperparameter's values; None where the data must supply them."""
        return {name: values_of(getattr(self, name)) for name in self.hyperparameters}

    def canonical(self, params: Params) -> Params:
        """Drop what has no effect on this candidate, so that equal candidates are tried once."""
        return params


def values_of(setting: Value | list[Any] | Range | None) -> list[Value] | None:
    if setting is None:
        return None
    if isinstance(setting, Range):
        return list(np.geomspace(setting.min, setting.max, setting.count).tolist())
    values = setting if isinstance(setting, list) else [setting]
    return [math.inf if value == "inf" else value for value in values]


def as_json(params: Params) -> Params:
    return {name: "inf" if value == math.inf else value for name, value in params.items()}
