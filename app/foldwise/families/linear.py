"""Ordinary least squares: ridge with no penalty, and no term for a category's first level."""

from typing import Literal

from pydantic import Field

from foldwise.core.options import DEGREE, Degrees
from foldwise.engines.descent import DescentOptions
from foldwise.families.ridge import Ridge


class LinearOptions(DescentOptions):
    """Least squares with no penalty, with standard errors."""

    type: Literal["linear"]
    degree: Degrees = Field(1, description="Of the polynomial in the number columns.")
    hyperparameters = (DEGREE,)


class Linear(Ridge):
    options = LinearOptions
    drops_first_level = True
