"""What a model predicts: a number, or one of some labels."""

from typing import Literal, TypeAlias

Task = Literal["regression", "classification"]
Label: TypeAlias = str | bool | int | float
