"""Support vector regression: ||w||^2 / 2 + C Σ max(0, |error| - epsilon).

The target is standardised on each fold's training rows, unless the features are not scaled either.
`kernel_model` describes its fits.
"""

from typing import Literal

from foldwise.core.options import NonNegatives, Positives
from foldwise.engines.kernel.family import KernelFamily
from foldwise.engines.kernel.fold import KernelFold
from foldwise.engines.kernel.options import KernelOptions
from foldwise.engines.kernel.sweep import KernelSweep, Line
from foldwise.solvers.kernel.decomposition import Resources
from foldwise.solvers.kernel.kernels import Points
from foldwise.solvers.kernel.machines import Machines, centre_and_spread, regress


class SVROptions(KernelOptions):
    """Regression with a kernel, in which errors within `epsilon` cost nothing."""

    type: Literal["svr"]
    C: Positives | None = None
    epsilon: NonNegatives = 0.1
    hyperparameters = ("kernel", "degree", "coef0", "gamma", "epsilon", "C")


class SVRSweep(KernelSweep):
    def units(self, fold: KernelFold) -> tuple[float, float]:
        spread = centre_and_spread(self.problem.target[fold.train], fold.weights)[1]
        return spread if self.problem.scale == "none" else 1.0, spread

    def solve(self, fold: KernelFold, line: Line, points: Points, resources: Resources) -> Machines:
        # Standardising the target is the same as giving C and epsilon in its units.
        fitted, own = self.units(fold)
        epsilon, costs = line.candidates[0]["epsilon"] * own / fitted, line.costs * own / fitted
        target = self.problem.target[fold.train]
        return regress(line.kernel, points, target, fold.weights, epsilon, costs, resources)


class SVR(KernelFamily):
    options = SVROptions
    task = "regression"
    sweep = SVRSweep
    plain = SVROptions(type="svr")
