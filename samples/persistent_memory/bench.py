"""What a controller may do. Both controllers get these tools and nothing else."""

import fixtures
import physics
from physics import Interval, Observation, Target

import ledger


def legal_geometry(geometry: float) -> None:
    if geometry not in physics.GEOMETRIES:
        raise ledger.Rejected(f"the geometry must be one of {physics.GEOMETRIES}")


@ledger.action(check=legal_geometry, key=lambda geometry: (ledger.labels(), geometry))
def calibrate(geometry: float) -> Observation:
    """Once for each geometry in a task."""
    row = ledger.labels()
    return physics.sense(fixtures.fixture(row["block"], row["apparatus"])["coupling"], geometry)


def memory() -> list[Observation]:
    """Persistent: this controller's calibrations of this apparatus in this block. Episodic: this task's."""
    row = ledger.labels()
    if row["condition"].endswith("PERSISTENT"):
        known = ledger.recall(calibrate, condition=row["condition"], block=row["block"], apparatus=row["apparatus"])
    else:
        known = ledger.recall(calibrate, **row)
    return [action.result for action in known]


def estimate(observations: list[Observation]) -> Interval:
    return ledger.fact("interval", physics.consistent_couplings(observations), ulps=8)


def integrate(interval: Interval, target: Target) -> str:
    return ledger.fact("label", physics.label(interval, target))
