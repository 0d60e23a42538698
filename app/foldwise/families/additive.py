"""The additive model: the task's loss, plus a smoothness penalty on each curve and surface."""

from typing import Any

from foldwise.engines.additive.engine import AdditiveEngine
from foldwise.engines.additive.options import AdditiveOptions
from foldwise.engines.additive.predictor import AdditivePredictor
from foldwise.engines.base import Family
from foldwise.losses import Loss
from foldwise.terms.encoder import Encoder


class Additive(Family):
    options = AdditiveOptions
    task = None
    engines = (AdditiveEngine,)
    logits = True

    def loss(self, options: Any, classes: int) -> Loss:
        assert isinstance(options, AdditiveOptions)
        return options.minimises(classes)

    def accepts(self, options: Any) -> frozenset[str]:
        return frozenset({"offset", "monotone"})

    def predictor(self, encoder: Encoder, values: dict[str, Any]) -> AdditivePredictor:
        return AdditivePredictor(encoder, values)
