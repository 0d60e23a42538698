"""The kernel engine for classes, and for a number."""

from typing import Any

import numpy as np

from foldwise.engines.kernel.engine import KernelEngine, Line
from foldwise.engines.kernel.fold import KernelFold
from foldwise.errors import TrainingFailed
from foldwise.solvers.kernel.decomposition import NARROWEST_MARGIN, Resources
from foldwise.solvers.kernel.kernels import Points
from foldwise.solvers.kernel.machines import Machines, centre_and_spread, classify, regress


class SVMEngine(KernelEngine):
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


class SVREngine(KernelEngine):
    def units(self, fold: KernelFold) -> tuple[float, float]:
        spread = centre_and_spread(self.problem.target[fold.train], fold.weights)[1]
        return spread if self.problem.scale == "none" else 1.0, spread

    def solve(self, fold: KernelFold, line: Line, points: Points, resources: Resources) -> Machines:
        # Standardising the target is the same as giving C and epsilon in its units.
        fitted, own = self.units(fold)
        epsilon, costs = line.candidates[0]["epsilon"] * own / fitted, line.costs * own / fitted
        target = self.problem.target[fold.train]
        return regress(line.kernel, points, target, fold.weights, epsilon, costs, resources)
