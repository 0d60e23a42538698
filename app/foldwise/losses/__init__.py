"""The losses. A new one is a file in this package and a branch of `evaluate`."""

from foldwise.core.arrays import Matrix, Vector
from foldwise.core.compiler import compiled
from foldwise.losses import logistic, softmax, squared, squared_hinge, tweedie, zero_one
from foldwise.losses.base import Derivatives, Loss
from foldwise.losses.logistic import Logistic
from foldwise.losses.softmax import Softmax
from foldwise.losses.squared import Squared
from foldwise.losses.squared_hinge import SquaredHinge
from foldwise.losses.tweedie import Tweedie
from foldwise.losses.zero_one import ZeroOne

__all__ = [
    "Derivatives",
    "Logistic",
    "Loss",
    "Softmax",
    "Squared",
    "SquaredHinge",
    "Tweedie",
    "ZeroOne",
    "evaluate",
    "log_loss",
]


def log_loss(classes: int) -> Loss:
    return Logistic() if classes == 2 else Softmax(classes)


@compiled
def evaluate(
    kind: int,
    parameter: float,
    scores: Matrix,
    target: Vector,
    weights: Vector,
    values: Vector,
    gradient: Matrix,
    curvature: Matrix,
) -> None:
    """Run a loss's kernel from inside another kernel, which cannot take the loss as an object."""
    block = parameter, scores, target, weights, values, gradient, curvature
    if kind == squared.KIND:
        squared.kernel(*block)
    elif kind == logistic.KIND:
        logistic.kernel(*block)
    elif kind == softmax.KIND:
        softmax.kernel(*block)
    elif kind == squared_hinge.KIND:
        squared_hinge.kernel(*block)
    elif kind == tweedie.KIND:
        tweedie.kernel(*block)
    elif kind == zero_one.KIND:
        zero_one.kernel(*block)
    else:
        raise ValueError("unknown kind of loss")
