"""Who comes next at one end of a queue. Each lane's tape has the numbers of the items that it moved."""

from _thread import get_native_id
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

from ledger.activity import Patience
from ledger.tap.ambient import tape
from ledger.tap.position import MUTED, Position, at
from ledger.tap.recorder import Recorder

PATIENCE_S = 2.0
"""How long the study may be idle while an item waits for the lane that moved it when recorded.
After that, the queue is first come."""
GLANCE_S = 0.05
_MOVED, _FIRST_COME, _STUCK_AT, _WATCHER = range(FIELDS := 4)


class QueueEnd(ABC):
    """Its state is `FIELDS` integers, which start at 0 and may be in memory that processes share."""

    def __init__(self, fields: Any) -> None:
        self._fields = fields
        self._numbers: dict[int, int] = {}
        """By thread, the number of the item that it has just moved."""

    @abstractmethod
    def _pause(self, waited_s: float) -> float:
        """Waits a moment for the queue to move. Returns `waited_s` with that moment added, unless it was woken."""

    @abstractmethod
    def _patience(self) -> Patience:
        """A time limit that runs while all who share the queue are idle."""

    def count(self) -> None:
        """An item moves. The caller holds the queue's own lock."""
        self._fields[_MOVED] = self._numbers[get_native_id()] = self._fields[_MOVED] + 1

    def last_number(self) -> int:
        """Of the item that this thread has just moved, from 1."""
        return self._numbers.pop(get_native_id(), 0)

    def is_early(self, number: float) -> bool:
        """Are there items that have yet to move before the one with this number?"""
        return not self._fields[_FIRST_COME] and self._fields[_MOVED] < number - 1

    def await_turn(self, number: float, could_move: Callable[[], Any]) -> None:
        fields, waited_s, patience = self._fields, 0.0, None
        with at(MUTED):
            while self.is_early(number):
                moved, waited_s = fields[_MOVED], self._pause(waited_s)
                if fields[_MOVED] != moved:
                    waited_s, patience = 0.0, None
                elif waited_s < GLANCE_S or not could_move():
                    continue
                elif fields[_STUCK_AT] != moved + 1:
                    fields[_STUCK_AT], fields[_WATCHER] = moved + 1, get_native_id()
                elif fields[_WATCHER] == get_native_id() and (patience := patience or self._patience()).is_up():
                    fields[_FIRST_COME] = 1  # one waiter watches for all

    def take_late(self, glance: Callable[[], Any], empty: type[Exception]) -> Any:
        """An item that was there at once when recorded may still be on its way. `glance` waits briefly for it."""
        patience = None
        while True:
            try:
                return glance()
            except empty:
                with at(MUTED):
                    if (patience := patience or self._patience()).is_up():
                        raise

    def take_and_keep(
        self, recorder: Recorder, position: Position, get: Callable[[], Any], empty: type[Exception]
    ) -> Any:
        """Puts the item's number on the tape. If the queue is `empty`, that is the next item's number, negated."""
        try:
            item = get()
        except empty:
            self.keep(recorder, position, "queue", -self._fields[_MOVED] - 1)
            raise
        if number := self.last_number():
            self.keep(recorder, position, "queue", number)
        return item

    def keep(self, recorder: Recorder, position: Position, name: str, number: int) -> None:
        tape.keep(recorder, position, name, number)
