"""Two bodies on a line that attract with strength `coupling / separation**2`.

Everything here is public. Only an apparatus's coupling is hidden, and it lives in `fixtures.py`.
"""

from collections.abc import Callable, Sequence
from typing import TypedDict

COUPLINGS = (0.002, 0.02)  # every hidden coupling lies in this range
GEOMETRIES = (0.25, 0.3)
CALIBRATION_STEPS = 6
TARGET_STEPS = 12
STEP_S = 0.05
SENSOR_DECIMALS = 6
SHRINK_THRESHOLD = 0.0001

Interval = tuple[float, float]


class Target(TypedDict):
    separation: float
    velocity: float


class Observation(TypedDict):
    geometry: float
    readings: list[float]


def trajectory(coupling: float, separation: float, velocity: float, steps: int) -> list[float]:
    """The separation after each step. A larger coupling makes every one of them smaller."""
    path = []
    for _ in range(steps):
        velocity -= STEP_S * coupling / (separation * separation)
        separation += STEP_S * velocity
        path.append(separation)
    return path


def sense(coupling: float, geometry: float) -> Observation:
    """Release the bodies from rest, `geometry` apart, and read the sensor after each step."""
    path = trajectory(coupling, geometry, 0.0, CALIBRATION_STEPS)
    return {"geometry": geometry, "readings": [round(x, SENSOR_DECIMALS) for x in path]}


def consistent_couplings(observations: Sequence[Observation]) -> Interval:
    """The interval that holds every coupling whose rounded readings are the observed ones."""
    half_digit = 0.5 / 10**SENSOR_DECIMALS

    def residuals(coupling: float) -> list[float]:
        return [
            x - reading
            for seen in observations
            for x, reading in zip(
                trajectory(coupling, seen["geometry"], 0.0, CALIBRATION_STEPS), seen["readings"], strict=True
            )
        ]

    low, _ = _bracket(lambda coupling: max(residuals(coupling)) > half_digit)
    _, high = _bracket(lambda coupling: min(residuals(coupling)) >= -half_digit)
    return low, high


def _bracket(holds: Callable[[float], bool]) -> Interval:
    """Bisect to the coupling at which `holds` stops being true."""
    low, high = COUPLINGS
    while low < (middle := (low + high) / 2) < high:
        low, high = (middle, high) if holds(middle) else (low, middle)
    return low, high


def shrinkage(coupling: float, target: Target) -> float:
    path = trajectory(coupling, target["separation"], target["velocity"], TARGET_STEPS)
    return target["separation"] - path[-1]


def label(interval: Interval, target: Target) -> str:
    """The outcome over a whole interval. Shrinkage grows with the coupling, so the two ends decide it."""
    low, high = (shrinkage(coupling, target) > SHRINK_THRESHOLD for coupling in interval)
    if low != high:
        return "undecided"
    return "shrinks" if low else "holds"
