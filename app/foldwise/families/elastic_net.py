"""The elastic net, RSS/2m + alpha (r ‖w‖₁ + (1 - r) ‖w‖²/2), and at r = 1 the lasso."""

from typing import Any, ClassVar, Literal

from pydantic import Field

from foldwise.core.options import (
    ALPHA,
    DEGREE,
    L1_RATIO,
    Degrees,
    NonNegatives,
    Options,
    Params,
    Shares,
)
from foldwise.engines.gram.engine import GramEngine
from foldwise.engines.linear_grids import lasso_alphas
from foldwise.engines.linear_model import LinearFamily
from foldwise.engines.sparse.engine import SparseEngine
from foldwise.losses import Loss, Squared
from foldwise.penalties import Penalty

_ALPHA = ALPHA.with_default(100, lasso_alphas)


class ElasticNetOptions(Options):
    """Least squares with a mix of the lasso's and ridge's penalties."""

    type: Literal["elastic_net"]
    alpha: NonNegatives | None = Field(None, description="The penalty's strength; else a grid.")
    l1_ratio: Shares = Field(0.5, description="The lasso's share of the penalty.")
    degree: Degrees = Field(1, description="Of the polynomial in the number columns.")
    hyperparameters = (DEGREE, L1_RATIO, _ALPHA)


class LassoOptions(Options):
    """Least squares with a penalty on the absolute weights, which sets some to zero."""

    type: Literal["lasso"]
    alpha: NonNegatives | None = Field(None, description="The penalty's strength; else a grid.")
    degree: Degrees = Field(1, description="Of the polynomial in the number columns.")
    hyperparameters = (DEGREE, _ALPHA)


class ElasticNet(LinearFamily):
    options: ClassVar[type[Options]] = ElasticNetOptions
    task = "regression"
    engines = (SparseEngine, GramEngine)
    drops_first_level = False

    def loss(self, options: Any, classes: int) -> Loss:
        return Squared()

    def penalty(self, candidate: Params, weight: float) -> Penalty:
        return Penalty.mixed(weight * candidate["alpha"], candidate.get("l1_ratio", 1.0))

    def selects_terms(self, candidate: Params) -> bool:
        return True


class Lasso(ElasticNet):
    options = LassoOptions
