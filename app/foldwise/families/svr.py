"""Support vector regression: ||w||^2 / 2 + C Σ max(0, |error| - epsilon).

The target is standardised on each fold's training rows, unless the features are not scaled either.
"""

from typing import Literal

from pydantic import Field

from foldwise.core.options import COEF0, DEGREE, EPSILON, KERNEL, NonNegatives, Positives
from foldwise.engines.kernel.family import KernelFamily
from foldwise.engines.kernel.grids import KERNEL_COST, KERNEL_GAMMA
from foldwise.engines.kernel.machines import SVREngine
from foldwise.engines.kernel.options import KernelOptions


class SVROptions(KernelOptions):
    """Regression with a kernel, in which errors within `epsilon` cost nothing."""

    type: Literal["svr"]
    C: Positives | None = Field(None, description="The cost of errors; else a grid.")
    epsilon: NonNegatives = Field(0.1, description="Errors within this cost nothing.")
    hyperparameters = (KERNEL, DEGREE, COEF0, KERNEL_GAMMA, EPSILON, KERNEL_COST)


class SVR(KernelFamily):
    options = SVROptions
    task = "regression"
    engines = (SVREngine,)
