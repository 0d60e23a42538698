"""exp and log to about 15 digits, in arithmetic that vectorises where a library call does not."""

import math

import numpy as np

from foldwise.core.compiler import compiled

_LOG_2 = math.log(2)
_MANTISSA_BITS, _EXPONENT_BIAS = 52, 1023
_ROOT_HALF_BITS = int(np.float64(math.sqrt(0.5)).view(np.int64))
# Taylor coefficients, the highest power first.
_EXP_SERIES = np.array([1 / math.factorial(order) for order in range(12, -1, -1)])
_ARTANH_SERIES = 1 / np.arange(29.0, 0, -2)
# e^-60 is nothing beside 1, and keeps single precision clear of denormal numbers, which are slow.
_LONGEST_DECAY = 60.0


@compiled
def exp(value: float) -> float:
    """For a value from -700 to 700: e^r 2^k, where r is within log(2)/2 of 0."""
    doublings = np.rint(value / _LOG_2)
    rest, series = value - doublings * _LOG_2, 0.0
    for order in range(len(_EXP_SERIES)):
        series = series * rest + _EXP_SERIES[order]
    bits = np.int64(np.int32(doublings) + _EXPONENT_BIAS << _MANTISSA_BITS)
    return float(series * bits.view(np.float64))


@compiled
def decay(distance: float) -> float:
    """exp(-distance), for a distance of 0 or more."""
    return exp(-(distance if distance < _LONGEST_DECAY else _LONGEST_DECAY))


@compiled
def log(value: float) -> float:
    """For a value of 0 or more: log(m) + k log(2), with m near 1. At 0 it gives about -709."""
    bits = np.float64(value).view(np.int64)
    doublings = (bits - _ROOT_HALF_BITS) >> _MANTISSA_BITS
    mantissa = np.int64(bits - (doublings << _MANTISSA_BITS)).view(np.float64)
    return float(np.int32(doublings) * _LOG_2 + log1p(mantissa - 1))


@compiled
def log1p(value: float) -> float:
    """log(1 + value) for a value from -0.5 to 1, as 2 artanh(value / (2 + value))."""
    ratio, series = value / (2 + value), 0.0
    for order in range(len(_ARTANH_SERIES)):
        series = series * (ratio * ratio) + _ARTANH_SERIES[order]
    return 2 * ratio * series
