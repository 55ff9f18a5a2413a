"""A 95% Student-t interval for a mean."""

import math
from collections.abc import Iterable
from functools import cache

_Z = 1.959963984540054
_EXACT_UP_TO = 200  # degrees of freedom; past it the expansion is right to ten digits


def mean_interval(values: Iterable[float]) -> tuple[float, float] | None:
    """None for fewer than two values, or where a value or a bound isn't finite."""
    numbers = list(values)
    n = len(numbers)
    if n < 2 or not all(map(math.isfinite, numbers)):
        return None
    if min(numbers) == max(numbers):
        return float(numbers[0]), float(numbers[0])
    mean = math.fsum(number / n for number in numbers)
    error = math.hypot(*(number - mean for number in numbers)) / math.sqrt(n * (n - 1))
    low, high = mean - _critical(n - 1) * error, mean + _critical(n - 1) * error
    return (low, high) if math.isfinite(low) and math.isfinite(high) else None


@cache
def _critical(df: int) -> float:
    """The 97.5th percentile of Student's t."""
    if df > _EXACT_UP_TO:  # Abramowitz and Stegun, 26.7.5
        z = _Z
        terms = (
            z,
            (z**3 + z) / 4,
            (5 * z**5 + 16 * z**3 + 3 * z) / 96,
            (3 * z**7 + 19 * z**5 + 17 * z**3 - 15 * z) / 384,
            (79 * z**9 + 776 * z**7 + 1482 * z**5 - 1920 * z**3 - 945 * z) / 92160,
        )
        return sum(term / df**power for power, term in enumerate(terms))
    low, high = 0.0, math.pi / 2
    for _ in range(55):
        angle = (low + high) / 2
        low, high = (angle, high) if _coverage(angle, df) < 0.95 else (low, angle)
    return math.sqrt(df) * math.tan(low)


def _coverage(angle: float, df: int) -> float:
    """P(|T| < sqrt(df) tan(angle)), by the finite series of Abramowitz and Stegun, 26.7.3 and 26.7.4."""
    cosine, odd = math.cos(angle), df % 2
    series, term = 0.0, cosine if odd else 1.0
    for power in range(odd, df - 1, 2):
        series += term
        term *= cosine * cosine * (power + 1) / (power + 2)
    series *= math.sin(angle)
    return (angle + series) * 2 / math.pi if odd else series
