"""A loop that sleeps and looks at the clock until something has happened, or its time is up.

It goes round another number of times in a replay. So each such wait has a tape of its own, and shifts no later
reading. Where it needs more rounds than it had, its time wasn't up in the run, so its clock stands still for a while.
"""

from time import monotonic
from types import FrameType
from typing import Any

from ledger.tap.position import Position

PATIENCE_S = 10.0
_KEY = "poll"
_patient = True
"""False once a wait has outlasted that. The study may be waiting for the time itself, as a rate limiter does."""


class Wait:
    """The lane's latest reading of a clock, and those that repeat it after a sleep."""

    __slots__ = ("code", "line", "number", "overdue_since", "slept", "value")

    def __init__(self, frame: FrameType, number: int) -> None:
        self.code, self.line, self.number = frame.f_code, frame.f_lineno, number
        self.slept, self.overdue_since = False, 0.0
        self.value: Any = None

    def stands_still(self) -> bool:
        """Asked when the wait's tape has run out."""
        global _patient
        self.overdue_since = self.overdue_since or monotonic()
        _patient = _patient and monotonic() - self.overdue_since < PATIENCE_S
        return _patient


def look(position: Position, frame: FrameType, name: str) -> tuple[Wait, bool]:
    """The wait that this reading of the clock `name` belongs to, and whether it is a later round of it."""
    wait: Wait | None = position.tapes.get(_KEY)
    if wait is not None and wait.slept and wait.code is frame.f_code and wait.line == frame.f_lineno:
        wait.slept = False
        return wait, True
    wait = position.tapes[_KEY] = Wait(frame, position.count(f"wait for {name}"))
    return wait, False


def sleeps_past_its_record(position: Position) -> bool:
    """Notes that the lane sleeps. Such a sleep is real, and uses up no recorded one."""
    if (wait := position.tapes.get(_KEY)) is None:
        return False
    wait.slept = True
    return bool(wait.overdue_since)


def end(position: Position) -> None:
    """A loop that makes calls goes round as often in a replay, so it is no such wait."""
    position.tapes.pop(_KEY, None)
