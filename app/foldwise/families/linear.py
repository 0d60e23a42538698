"""Ordinary least squares: ridge with no penalty, and no term for a category's first level."""

from typing import Literal

from foldwise.core.options import Degrees
from foldwise.engines.base import Size
from foldwise.engines.descent import DescentOptions
from foldwise.families.ridge import Ridge, RidgeSweep


class LinearOptions(DescentOptions):
    """Least squares with no penalty, with standard errors."""

    type: Literal["linear"]
    degree: Degrees = 1
    hyperparameters = ("degree",)


class LinearSweep(RidgeSweep):
    drop_first = True


class Linear(Ridge):
    options = LinearOptions
    sweep = LinearSweep

    def automatic(self, size: Size) -> None:
        """Ridge's grid reaches down to this fit."""
