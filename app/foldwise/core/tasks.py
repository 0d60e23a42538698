"""What a model predicts: a number, or one of some labels."""

from typing import Literal

Task = Literal["regression", "classification"]
Label = str | bool | int | float
