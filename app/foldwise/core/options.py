"""Hyperparameters as users write them, and as the axes of a grid."""

import itertools
import math
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, model_validator

type Value = float | int | str
type Params = dict[str, Any]
type Axes = dict[str, list[Value] | None]


@dataclass(frozen=True)
class Axis:
    """A hyperparameter. A family may give it a default grid, for specs that leave it out."""

    name: str
    direction: int  # 1 if larger values are more flexible, -1 if smaller ones are, else 0
    count: int = 0  # of the default grid's values
    span: Callable[[Any], tuple[float, float]] | None = None  # its ends, found by an engine

    def with_default(self, count: int, span: Callable[[Any], tuple[float, float]]) -> Self:
        return replace(self, count=count, span=span)

    def default(self, engine: object) -> list[float]:
        """Return values that suit the engine's data, ascending evenly on a log scale."""
        assert self.span
        # Rounded, so that a step of 4 from 4 is 16 and not 15.999999999999993.
        return [float(f"{value:.13g}") for value in np.geomspace(*self.span(engine), self.count)]


KERNEL, COEF0, POWER = Axis("kernel", 0), Axis("coef0", 0), Axis("power", 0)
# In the order of their effect on a model's flexibility.
_ORDERED = (
    DEGREE := Axis("degree", 1),
    ALPHA := Axis("alpha", -1),
    COST := Axis("C", 1),
    GAMMA := Axis("gamma", 1),
    MAX_ITERATIONS := Axis("max_iterations", 1),
    EPSILON := Axis("epsilon", -1),
    L1_RATIO := Axis("l1_ratio", -1),
)
FLEXIBILITY = {axis.name: axis.direction for axis in _ORDERED}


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

    min: Positive = Field(description="The lowest value.")
    max: Positive = Field(description="The highest value.")
    count: int = Field(ge=1, le=100_000, description="How many values.")

    @model_validator(mode="after")
    def _ascending(self) -> Self:
        if self.min > self.max:
            raise ValueError(f"min ({self.min:g}) is above max ({self.max:g})")
        return self


Degrees = Degree | Annotated[list[Degree], NotEmpty]
Shares = Share | Annotated[list[Share], NotEmpty]
Positives = Positive | Annotated[list[Positive], NotEmpty] | Range
NonNegatives = NonNegative | Annotated[list[NonNegative], NotEmpty] | Range
_Cost = Positive | Literal["inf"]
Costs = _Cost | Annotated[list[_Cost], NotEmpty] | Range


class Options(Strict):
    """One model of a job spec. A family adds `type` as a literal, and its hyperparameters."""

    type: str
    hyperparameters: ClassVar[tuple[Axis, ...]] = ()

    def axes(self) -> Axes:
        """Return each hyperparameter's values; None where the data must supply them."""
        return {axis.name: values_of(getattr(self, axis.name)) for axis in self.hyperparameters}

    def axis(self, name: str) -> Axis:
        return next(axis for axis in self.hyperparameters if axis.name == name)

    def lengths(self) -> dict[str, int]:
        """Return how many values each axis starts with."""
        return {n: len(v) if v else self.axis(n).count for n, v in self.axes().items()}

    def count(self) -> float:
        """Count the first grid's combinations."""
        return math.prod(map(float, self.lengths().values()))

    def grid(self, axes: Mapping[str, Sequence[Any]]) -> list[Params]:
        """Return the distinct candidates among all the combinations of these values."""
        rows = (dict(zip(axes, row, strict=True)) for row in itertools.product(*axes.values()))
        return list({key_of(params): params for params in map(self.canonical, rows)}.values())

    def variants(self) -> list[Self]:
        """Split into models that are searched apart, each with default grids of its own."""
        return [self]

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


def key_of(params: Params) -> Hashable:
    return frozenset(params.items())


def group_by(candidates: Iterable[Params], key: Callable[[Params], Hashable]) -> list[list[Params]]:
    """Return the groups in the order of their first members."""
    groups: dict[Hashable, list[Params]] = {}
    for candidate in candidates:
        groups.setdefault(key(candidate), []).append(candidate)
    return list(groups.values())


def as_json(params: Params) -> Params:
    return {name: "inf" if value == math.inf else value for name, value in params.items()}
