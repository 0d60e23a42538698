"""Counts and costs under a log link: mean deviance/2 + alpha (r ‖w‖₁ + (1 - r) ‖w‖²/2)."""

from typing import Any, ClassVar, Literal

from pydantic import Field

from foldwise.core.options import (
    ALPHA,
    DEGREE,
    L1_RATIO,
    POWER,
    Axis,
    Degrees,
    NonNegatives,
    Options,
    Params,
    Shares,
)
from foldwise.engines.linear_grids import alphas
from foldwise.engines.linear_model import LinearFamily
from foldwise.engines.newton.engine import NewtonEngine
from foldwise.engines.sparse.engine import SparseEngine
from foldwise.losses import Loss, Tweedie
from foldwise.penalties import Penalty


class LogLinkOptions(Options):
    alpha: NonNegatives | None = Field(
        None, description="The penalty's strength; 0 gives standard errors. By default, a grid."
    )
    l1_ratio: Shares = Field(
        0.0, description="The lasso's share of the penalty; the rest is ridge."
    )
    degree: Degrees = Field(1, description="Of the polynomial in the number columns.")
    hyperparameters: ClassVar[tuple[Axis, ...]] = (DEGREE, L1_RATIO, ALPHA.with_default(20, alphas))

    def canonical(self, params: Params) -> Params:
        return params if params["alpha"] else params | {"l1_ratio": 0.0}


class PoissonOptions(LogLinkOptions):
    """Regression for counts, or any target of 0 or more whose variance follows its mean."""

    type: Literal["poisson"]
    power: ClassVar[float] = 1


class GammaOptions(LogLinkOptions):
    """Regression for costs, or any target above 0 whose spread is in proportion to its mean."""

    type: Literal["gamma"]
    power: ClassVar[float] = 2


class TweedieOptions(LogLinkOptions):
    """Regression for totals of costs, which are often exactly 0."""

    type: Literal["tweedie"]
    power: float = Field(
        1.5, ge=1, le=2, strict=True, description="Of the mean, which the variance follows."
    )
    hyperparameters = (POWER, *LogLinkOptions.hyperparameters)


class TweedieFamily(LinearFamily):
    options: ClassVar[type[Options]] = TweedieOptions
    task = "regression"
    engines = (SparseEngine, NewtonEngine)

    def loss(self, options: Any, classes: int) -> Loss:
        return Tweedie(options.power)

    def penalty(self, candidate: Params, weight: float) -> Penalty:
        return Penalty.mixed(weight * candidate["alpha"], candidate["l1_ratio"])


class Poisson(TweedieFamily):
    options = PoissonOptions


class Gamma(TweedieFamily):
    options = GammaOptions
