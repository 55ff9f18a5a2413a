"""What a study states: facts, scores, abstentions and restarts."""

from typing import Any, TypeVar

from ledger.state import records as r
from ledger.tap import recorder as recorders
from ledger.tap.position import here
from ledger.tap.recorder import stamp
from ledger.text import storable
from ledger.values import from_tree, number, to_tree
from ledger.wire.replies import RecordedValue
from seals.errors import Unusable

T = TypeVar("T")


def _name(name: Any) -> str:
    if not isinstance(name, str) or not name:
        raise Unusable(f"A fact or a score needs a name first, as in `ledger.fact('x', 1)`, not {repr(name)[:80]}.")
    return storable(name)


def fact(name: str, value: T, ulps: int = 0) -> T:
    """Records a value that a replay must compute again, and returns it.

    In a replay, floats may differ by `ulps` units in the last place, and the recorded value is then returned.
    """
    if type(ulps) is not int or not 0 <= ulps < 2**63:
        raise Unusable(f"ulps must be a whole number of at least 0, not {ulps!r}.")
    position, recorder = here(), recorders.active
    record = r.Fact(name=_name(name), value=to_tree(value), ulps=ulps, **stamp(position))
    if recorder is None:
        return value
    if not (ulps and recorder.config.history):
        recorder.post(record, position)
    elif isinstance(reply := recorder.state(record, position), RecordedValue):
        return from_tree(reply.value, classes=True)  # type: ignore[no-any-return]
    return value


def score(name: str, value: T) -> T:
    """Records a number or a bool that `ledger show` sums over completed tasks, and returns it."""
    position, tree = here(), to_tree(value)
    if number(tree) is None:
        raise Unusable(
            f"The score {name!r} must be a number or a bool, not {type(value).__name__}."
            " Use ledger.fact for any other value."
        )
    record = r.Score(name=_name(name), value=tree, **stamp(position))
    if recorders.active is not None:
        recorders.active.post(record, position)
    return value


def abstain() -> None:
    """Marks the current task as one in which the model declined to answer."""
    if recorders.active is not None:
        recorders.active.post(r.Abstention(**stamp(position := here())), position)


def restart() -> None:
    """Ends the study's process here. A new one runs the script against the record, and goes on from here."""
    position, recorder = here(), recorders.active
    if position.within is not None:
        raise Unusable("ledger.restart() can't be called inside an action. Call it after the action returns.")
    if recorder is not None:
        recorder.drain()
        recorder.state(r.Restart(**stamp(position)), position)
        recorder.restarts_passed += 1
