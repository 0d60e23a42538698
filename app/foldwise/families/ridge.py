"""Ridge: RSS + alpha ‖w‖²."""

from typing import Any, ClassVar, Literal

from pydantic import Field

from foldwise.core.options import ALPHA, DEGREE, Degrees, NonNegatives, Options, Params
from foldwise.engines.descent import DescentOptions
from foldwise.engines.gram.descent import GramDescentEngine
from foldwise.engines.gram.engine import GramEngine
from foldwise.engines.gram.leave_one_out import LeaveOneOutEngine
from foldwise.engines.linear_grids import ridge_alphas
from foldwise.engines.linear_model import LinearFamily
from foldwise.engines.sparse.engine import SparseEngine
from foldwise.losses import Loss, Squared
from foldwise.penalties import Penalty


class RidgeOptions(DescentOptions):
    """Least squares with a penalty on the squared weights."""

    type: Literal["ridge"]
    alpha: NonNegatives | None = Field(None, description="The penalty's strength; else a grid.")
    degree: Degrees = Field(1, description="Of the polynomial in the number columns.")
    hyperparameters = (DEGREE, ALPHA.with_default(50, ridge_alphas))


class Ridge(LinearFamily):
    options: ClassVar[type[Options]] = RidgeOptions
    task = "regression"
    engines = (SparseEngine, GramDescentEngine, LeaveOneOutEngine, GramEngine)
    drops_first_level = False

    def loss(self, options: Any, classes: int) -> Loss:
        return Squared()

    def penalty(self, candidate: Params, weight: float) -> Penalty:
        return Penalty(ridge=candidate.get("alpha", 0.0))
