"""The linear SVM with squared slack: ‖w‖²/2 + C Σξ², each class against the rest."""

from collections.abc import Callable
from typing import Any, Literal

import numpy as np
from pydantic import Field

from foldwise.core.options import COST, DEGREE, Costs, Degrees, Options, Params
from foldwise.engines.base import Decision
from foldwise.engines.linear_grids import costs
from foldwise.engines.linear_model import LinearFamily
from foldwise.engines.newton.margin import MarginEngine, weight_lengths
from foldwise.engines.sparse.engine import SparseMarginEngine
from foldwise.losses import Loss, SquaredHinge
from foldwise.penalties import Penalty
from foldwise.terms.block import Block
from foldwise.terms.encoder import Encoder


class LinearSVMOptions(Options):
    """A linear support vector machine with squared slack. A `C` of "inf" is the hard margin."""

    type: Literal["linear_svm"]
    C: Costs | None = Field(None, description="The cost of slack; else a grid.")
    degree: Degrees = Field(1, description="Of the polynomial in the number columns.")
    hyperparameters = (DEGREE, COST.with_default(20, costs))


class LinearSVM(LinearFamily):
    options = LinearSVMOptions
    task = "classification"
    engines = (SparseMarginEngine, MarginEngine)
    drops_first_level = False

    def loss(self, options: Any, classes: int) -> Loss:
        return SquaredHinge()

    def penalty(self, candidate: Params, weight: float) -> Penalty:
        return Penalty(ridge=1 / candidate["C"])

    def accepts(self, options: Any) -> frozenset[str]:
        hard = np.inf in (options.axes()["C"] or ())
        return frozenset() if hard else super().accepts(options) - {"offset"}

    def predictor(self, encoder: Encoder, values: dict[str, Any]) -> Callable[[Block], Decision]:
        decide, lengths = super().predictor(encoder, values), weight_lengths(values["coefficients"])
        # With no weights there is no surface, and every distance is given as 0.
        lengths = np.where(lengths > 0, lengths, np.inf)

        def with_distances(block: Block) -> Decision:
            outputs = decide(block).outputs
            return Decision(outputs, outputs / lengths)

        return with_distances
