"""Logistic regression: C Σ log loss + r ‖w‖₁ + (1 - r) ‖w‖²/2, multinomial past two classes."""

from typing import Any, Literal

import numpy as np
from pydantic import Field

from foldwise.core.options import COST, DEGREE, L1_RATIO, Costs, Degrees, Params, Shares
from foldwise.engines.descent import DescentOptions
from foldwise.engines.linear_grids import costs
from foldwise.engines.linear_model import LinearFamily
from foldwise.engines.newton.logistic import LogisticDescentEngine, LogisticEngine
from foldwise.engines.sparse.engine import SparseEngine
from foldwise.losses import Loss, log_loss
from foldwise.penalties import Penalty


class LogisticOptions(DescentOptions):
    """Logistic regression. A `C` of "inf" means no penalty, and gives standard errors."""

    type: Literal["logistic"]
    C: Costs | None = Field(None, description="The inverse of the penalty; else a grid.")
    l1_ratio: Shares = Field(0.0, description="The lasso's share of the penalty.")
    degree: Degrees = Field(1, description="Of the polynomial in the number columns.")
    hyperparameters = (DEGREE, L1_RATIO, COST.with_default(20, costs))

    def canonical(self, params: Params) -> Params:
        return params | {"l1_ratio": 0.0} if params["C"] == np.inf else params


class Logistic(LinearFamily):
    options = LogisticOptions
    task = "classification"
    engines = (SparseEngine, LogisticDescentEngine, LogisticEngine)
    logits = True

    def loss(self, options: Any, classes: int) -> Loss:
        return log_loss(classes)

    def penalty(self, candidate: Params, weight: float) -> Penalty:
        return Penalty.mixed(1 / candidate["C"], candidate["l1_ratio"])
