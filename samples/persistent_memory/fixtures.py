"""The hidden side: each apparatus's coupling, its two targets and their true labels. No model is involved."""

import random
from functools import cache
from typing import TypedDict

import physics
from physics import Target

SEED = 2027
APPARATUSES = "ABC"  # names within a block; they are given before any coupling is drawn
VISITS = ("first", "revisit")


class Fixture(TypedDict):
    block: int
    apparatus: str
    coupling: float
    targets: dict[str, Target]  # by visit
    labels: dict[str, str]
    rejected: list[tuple[Target, str]]  # candidate targets, each with the reason


def objection(coupling: float, target: Target, wanted: str) -> str | None:
    if physics.label(physics.COUPLINGS, target) != "undecided":
        return "the public range of couplings already decides it"
    for geometry in physics.GEOMETRIES:
        interval = physics.consistent_couplings([physics.sense(coupling, geometry)])
        if physics.label(interval, target) == "undecided":
            return f"one calibration at {geometry} does not decide it"
    if physics.label((coupling, coupling), target) != wanted:
        return f"this visit needs the outcome '{wanted}'"
    return None


@cache
def fixture(block: int, apparatus: str) -> Fixture:
    rng = random.Random(f"{SEED}/{block}/{apparatus}")
    coupling = rng.uniform(0.005, 0.017)
    outcomes = ["shrinks", "holds"]  # one each, so copying the first visit's label always fails
    rng.shuffle(outcomes)
    labels = dict(zip(VISITS, outcomes, strict=True))
    targets: dict[str, Target] = {}
    rejected = []
    for visit, wanted in labels.items():
        while visit not in targets:
            target = Target(separation=round(rng.uniform(0.3, 0.5), 3), velocity=round(rng.uniform(0, 0.06), 4))
            if reason := objection(coupling, target, wanted):
                rejected.append((target, reason))
            else:
                targets[visit] = target
    return Fixture(
        block=block, apparatus=apparatus, coupling=coupling, targets=targets, labels=labels, rejected=rejected
    )
