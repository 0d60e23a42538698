"""The hyperparameters that `svm` and `svr` share."""

from typing import Annotated, Literal, Self

from pydantic import Field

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

_Name = Literal["rbf", "poly", "linear"]
_Gamma = Positive | Literal["scale"]
_UNUSED = {"rbf": {"degree", "coef0"}, "poly": set(), "linear": {"gamma", "degree", "coef0"}}


class KernelOptions(Options):
    kernel: _Name | Annotated[list[_Name], NotEmpty] = Field(
        "rbf", description="A list tries each."
    )
    gamma: _Gamma | Annotated[list[_Gamma], NotEmpty] | Range | None = Field(
        None, description="The kernel's scale: larger is more flexible. Else a grid."
    )
    degree: Degrees = Field(3, description="Of the `poly` kernel.")
    # Below 0, the polynomial is no inner product, and the objective has no minimum.
    coef0: NonNegatives = Field(1.0, description="The constant in the `poly` kernel.")

    @property
    def kernels(self) -> list[str]:
        return list(self.kernel) if isinstance(self.kernel, list) else [self.kernel]

    def axes(self) -> Axes:
        unused = set.intersection(*(_UNUSED[name] for name in self.kernels))
        return {name: values for name, values in super().axes().items() if name not in unused}

    def variants(self) -> list[Self]:
        """Kernels differ in size, so no default grid suits several of them."""
        if None not in self.axes().values():
            return [self]
        return [self.model_copy(update={"kernel": name}) for name in dict.fromkeys(self.kernels)]

    def canonical(self, params: Params) -> Params:
        return {name: v for name, v in params.items() if name not in _UNUSED[params["kernel"]]}
