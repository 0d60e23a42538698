"""The kernel SVM: ||w||^2 / 2 + C Σ slack, one against one. `kernel_model` describes its fits."""

from typing import Any, Literal

import numpy as np

from foldwise.core.options import Costs
from foldwise.engines.kernel.family import KernelFamily
from foldwise.engines.kernel.fold import KernelFold
from foldwise.engines.kernel.options import KernelOptions
from foldwise.engines.kernel.sweep import KernelSweep, Line
from foldwise.errors import TrainingFailed
from foldwise.solvers.kernel.decomposition import NARROWEST_MARGIN, Resources
from foldwise.solvers.kernel.kernels import Points
from foldwise.solvers.kernel.machines import Machines, classify


class SVMOptions(KernelOptions):
    """A support vector classifier with a kernel; C "inf" asks for the hard margin."""

    type: Literal["svm"]
    C: Costs | None = None
    hyperparameters = ("kernel", "degree", "coef0", "gamma", "C")


class SVMSweep(KernelSweep):
    def solve(self, fold: KernelFold, line: Line, points: Points, resources: Resources) -> Machines:
        labels, classes = self.problem.labels[fold.train], len(self.problem.classes)
        starts = np.searchsorted(labels, np.arange(classes + 1))
        return classify(line.kernel, points, starts, fold.weights, line.costs, resources)

    def describe(self, machines: Machines) -> dict[str, Any]:
        classes = self.problem.classes
        for a, b in np.transpose(np.triu_indices(len(classes), 1))[np.isposinf(machines.gaps[0])]:
            raise TrainingFailed(
                "not_separable",
                f'C "inf" asks for a hard margin, but with this kernel none separates class '
                f'"{classes[a]}" from "{classes[b]}" (or it is under {NARROWEST_MARGIN:g} of the '
                "rows' extent). Use a finite C, or leave C out to have it tuned.",
            )
        margins = [2 / norm if norm > 0 else None for norm in machines.norms[0].tolist()]
        return {"margin": margins if len(classes) > 2 else margins[0]}


class SVM(KernelFamily):
    options = SVMOptions
    task = "classification"
    sweep = SVMSweep
    plain = SVMOptions(type="svm")
