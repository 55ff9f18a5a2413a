"""What a controller may do. Both controllers get these tools and nothing else."""

from typing import TypedDict

import fixtures
import physics
from physics import Interval, Observation, Target

import ledger


class Row(TypedDict):
    """One scheduled task. These are also its labels in the ledger."""

    condition: str
    block: int
    position: int
    apparatus: str
    visit: str


def legal_geometry(row: Row, geometry: float) -> None:
    if geometry not in physics.GEOMETRIES:
        raise ledger.Rejected(f"the geometry must be one of {physics.GEOMETRIES}")


def once_per_task(row: Row, geometry: float) -> str:
    return f"{row['condition']}/{row['block']}/{row['position']}/{geometry}"


@ledger.action(check=legal_geometry, key=once_per_task)
def calibrate(row: Row, geometry: float) -> Observation:
    return physics.sense(fixtures.fixture(row["block"], row["apparatus"])["coupling"], geometry)


def memory(row: Row) -> list[Observation]:
    """Persistent: this controller's calibrations of this apparatus in this block. Episodic: this task's."""
    if row["condition"].endswith("PERSISTENT"):
        known = ledger.recall(calibrate, condition=row["condition"], block=row["block"], apparatus=row["apparatus"])
    else:
        known = ledger.recall(calibrate, **row)
    return [action.result for action in known]


def estimate(observations: list[Observation]) -> Interval:
    return ledger.fact("interval", physics.consistent_couplings(observations), ulps=8)


def integrate(interval: Interval, target: Target) -> str:
    return ledger.fact("label", physics.label(interval, target))
