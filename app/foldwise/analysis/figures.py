"""Numbers as people read them."""

import math

SUFFIXES = {1: "k", 2: "M", 3: "B", 4: "T"}  # by the power of a thousand


def figure(value: float | None) -> str:
    """Write a score to three digits or more, with an exponent only where it is extreme."""
    if value is None or not math.isfinite(value):
        return "undefined"
    if not value or 99.95 <= abs(value) < 999_500:
        return f"{value:,.0f}"
    thousands = math.floor(math.log10(abs(float(f"{value:.3g}")))) // 3
    if thousands in SUFFIXES:
        return figure(value / 1000**thousands) + SUFFIXES[thousands]
    return f"{value:#.3g}"


def setting(value: float | str) -> str:
    """Write a hyperparameter's value, or any other round number."""
    if isinstance(value, str):
        return value
    return f"{value:,.0f}" if 999.5 <= abs(value) < 1e6 else f"{value:.3g}"
