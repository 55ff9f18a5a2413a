"""The controller with no model: calibrate only when memory is empty, then estimate and integrate."""

from bench import calibrate, estimate, integrate, memory
from physics import Target


def control(target: Target) -> str:
    observations = memory() or [calibrate(0.25)]
    label = integrate(estimate(observations), target)
    return "abstain" if label == "undecided" else label
