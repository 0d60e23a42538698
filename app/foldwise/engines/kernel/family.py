"""What `svm` and `svr` tell the rest of the service."""

from collections.abc import Callable
from typing import Any, ClassVar

from foldwise.engines.base import Decision, Family, Size
from foldwise.engines.kernel.model import KernelPredictor
from foldwise.engines.kernel.options import KernelOptions
from foldwise.terms.design import Block
from foldwise.terms.encoder import Encoder

# What `auto` may spend on a kernel machine, by the estimate for one core.
_AUTOMATIC_SECONDS = 6


class KernelFamily(Family):
    plain: ClassVar[KernelOptions]  # with every default

    def predictor(self, encoder: Encoder, values: dict[str, Any]) -> Callable[[Block], Decision]:
        return KernelPredictor(encoder, values)

    def automatic(self, size: Size) -> KernelOptions | None:
        """Try the default grid or, failing that, one gamma."""
        for options in self.plain, self.plain.model_copy(update={"gamma": "scale"}):
            cost = self.cost(options, size)
            if cost.seconds < _AUTOMATIC_SECONDS and cost.memory < size.budget.memory:
                return options
        return None
