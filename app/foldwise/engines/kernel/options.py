"""The hyperparameters that `svm` and `svr` share, and their default grids."""

from typing import Annotated, Literal, TypeAlias

import numpy as np

from foldwise.core.options import (
    Axes,
    Degrees,
    NonNegatives,
    NotEmpty,
    Options,
    Params,
    Positive,
    Range,
)

_Name: TypeAlias = Literal["rbf", "poly", "linear"]
_Gamma: TypeAlias = Positive | Literal["scale"]
_UNUSED = {"rbf": {"degree", "coef0"}, "poly": set(), "linear": {"gamma", "degree", "coef0"}}

# Against a kernel of size 1 and rows of weight 1. Tuning widens both grids where that helps.
DEFAULT_COSTS = 4.0 ** np.arange(-1, 4)
# Against 1 over the rows' mean squared length.
DEFAULT_GAMMAS = 4.0 ** np.arange(-2, 2)


class KernelOptions(Options):
    kernel: _Name | Annotated[list[_Name], NotEmpty] = "rbf"
    gamma: _Gamma | Annotated[list[_Gamma], NotEmpty] | Range | None = None
    degree: Degrees = 3
    # Below 0, the polynomial is no inner product, and the objective has no minimum.
    coef0: NonNegatives = 1.0

    @property
    def kernels(self) -> list[str]:
        return list(self.kernel) if isinstance(self.kernel, list) else [self.kernel]

    def axes(self) -> Axes:
        unused = set.intersection(*(_UNUSED[name] for name in self.kernels))
        return {name: values for name, values in super().axes().items() if name not in unused}

    def canonical(self, params: Params) -> Params:
        return {name: v for name, v in params.items() if name not in _UNUSED[params["kernel"]]}
