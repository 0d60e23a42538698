"""The default grids of C and gamma. Tuning widens both where that helps."""

import numpy as np

from foldwise.core.options import COST, GAMMA
from foldwise.engines.kernel.engine import KernelEngine
from foldwise.engines.kernel.fold import KernelFold

# Against a kernel of size 1 and rows of weight 1.
_COSTS = np.array([1 / 4, 64])
# Against 1 over the rows' mean squared length.
_GAMMAS = np.array([1 / 16, 4])


def _gammas(engine: KernelEngine) -> tuple[float, float]:
    (kernel,) = engine.options.kernels
    # A polynomial grows with gamma's power, so it gets there sooner.
    low, high = _GAMMAS / KernelFold(engine.problem, None).mean_norm(kernel)
    return (low / 4, high / 4) if kernel == "poly" else (low, high)


def _costs(engine: KernelEngine) -> tuple[float, float]:
    fold, given = KernelFold(engine.problem, None), engine.options.axes().items()
    least = {name: min(values, key=_numbers_first) for name, values in given if values}
    norm = fold.mean_norm(least["kernel"])
    kernel = fold.kernel(engine.options.canonical({"gamma": 0.25 / norm} | least))
    size = float(np.clip(kernel.diagonal(np.array([norm]))[0], 1e-100, 1e100))
    low, high = _COSTS * engine.units(fold)[0] / size / fold.weights.mean()
    return low, high


def _numbers_first(value: float | str) -> tuple[bool, float | str]:
    return isinstance(value, str), value


# Both in steps of 4.
KERNEL_GAMMA, KERNEL_COST = GAMMA.with_default(4, _gammas), COST.with_default(5, _costs)
