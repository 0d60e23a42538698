"""What `svm` and `svr` tell the rest of the service."""

from collections.abc import Callable
from typing import Any

from foldwise.engines.base import Decision, Family
from foldwise.engines.kernel.model import KernelPredictor
from foldwise.terms.block import Block
from foldwise.terms.encoder import Encoder


class KernelFamily(Family):
    def predictor(self, encoder: Encoder, values: dict[str, Any]) -> Callable[[Block], Decision]:
        return KernelPredictor(encoder, values)
