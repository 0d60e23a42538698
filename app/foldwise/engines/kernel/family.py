"""What `svm` and `svr` tell the rest of the service."""

from collections.abc import Callable
from typing import Any, ClassVar

from foldwise.engines.base import Cost, Decision, Family, Size, count_candidates
from foldwise.engines.kernel.cost import Shares
from foldwise.engines.kernel.model import KernelPredictor
from foldwise.engines.kernel.options import DEFAULT_GAMMAS, KernelOptions
from foldwise.terms.design import Block
from foldwise.terms.encoder import Encoder

# A piece costs a worker some hundredths of a second to take up, so it should last far longer.
_PIECE_SECONDS = 1 / 3
# What `auto` may spend on a kernel machine, by the estimate for one core.
_AUTOMATIC_SECONDS = 6


class KernelFamily(Family):
    plain: ClassVar[KernelOptions]  # with every default

    def cost(self, options: KernelOptions, size: Size) -> Cost:
        return Shares(options, size).cost

    def predictor(self, encoder: Encoder, values: dict[str, Any]) -> Callable[[Block], Decision]:
        return KernelPredictor(encoder, values)

    def piece_axis(self, options: KernelOptions, size: Size) -> tuple[str, int] | None:
        axes = options.axes()
        name = "gamma" if "gamma" in axes else "kernel"
        count = count_candidates({name: axes[name]}, len(DEFAULT_GAMMAS))
        seconds = Shares(options, size).fold_seconds / count
        return (name, count) if size.folds > 1 and seconds > _PIECE_SECONDS else None

    def automatic(self, size: Size) -> KernelOptions | None:
        """Try the default grid or, failing that, one gamma."""
        for options in self.plain, self.plain.model_copy(update={"gamma": "scale"}):
            cost = self.cost(options, size)
            if cost.seconds < _AUTOMATIC_SECONDS and cost.memory < size.budget.memory:
                return options
        return None
