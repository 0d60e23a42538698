"""The kernel SVM: ||w||^2 / 2 + C Σ slack, one against one."""

from typing import Literal

from pydantic import Field

from foldwise.core.options import COEF0, DEGREE, KERNEL, Costs
from foldwise.engines.kernel.family import KernelFamily
from foldwise.engines.kernel.grids import KERNEL_COST, KERNEL_GAMMA
from foldwise.engines.kernel.machines import SVMEngine
from foldwise.engines.kernel.options import KernelOptions


class SVMOptions(KernelOptions):
    """A support vector classifier with a kernel; C "inf" asks for the hard margin."""

    type: Literal["svm"]
    C: Costs | None = Field(None, description="The cost of slack; else a grid.")
    hyperparameters = (KERNEL, DEGREE, COEF0, KERNEL_GAMMA, KERNEL_COST)


class SVM(KernelFamily):
    options = SVMOptions
    task = "classification"
    engines = (SVMEngine,)
