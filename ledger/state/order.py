"""Releasing recorded returns and timers in their recorded order. It has no clock: the caller times a stall."""

from collections import Counter
from collections.abc import Iterator
from typing import Generic, TypeVar

from msgspec import Struct

T = TypeVar("T")
Lane = tuple[int | None, str]


class Place(Struct, gc=False):
    """One point in the order: a call being made, its ending, or a timer's fall.

    `patience_s` is how long the study may need to reach it, going by how long it took when recorded.
    """

    seq: int
    lane: Lane
    patience_s: float
    timer: bool = False


class Order(Generic[T]):
    def __init__(self, places: list[Place]) -> None:
        self._places = sorted(places, key=lambda place: place.seq)
        self._next = 0
        self._passed: set[int] = set()
        self._waiting: dict[int, tuple[T, Lane | None]] = {}
        self._blocked: Counter[Lane | None] = Counter()
        self._overdue: list[T] = []
        self._absent_timers: set[Lane] = set()
        self._ended_tasks: set[int | None] = set()

    def reached(self, seq: int) -> None:
        self._passed.add(seq)

    def end_task(self, task: int | None) -> None:
        self._ended_tasks.add(task)

    def wait(self, seq: int, waiter: T, blocked: Lane | None) -> None:
        """`blocked` is the lane that can do nothing else until the release."""
        if self._next == len(self._places) or seq < self._places[self._next].seq or seq in self._waiting:
            self._overdue.append(waiter)
        else:
            self._waiting[seq] = waiter, blocked
            self._blocked[blocked] += 1

    def due(self) -> Iterator[T]:
        while self._overdue:
            yield self._overdue.pop(0)
        while self._next < len(self._places):
            place = self._places[self._next]
            if place.seq in self._waiting:
                waiter, blocked = self._waiting.pop(place.seq)
                self._blocked[blocked] -= 1
                self._next += 1
                yield waiter
            elif place.seq in self._passed or self._unreachable(place):
                self._passed.discard(place.seq)
                self._next += 1
            else:
                return

    def _unreachable(self, place: Place) -> bool:
        return (
            self._blocked.get(place.lane, 0) > 0
            or place.lane[0] in self._ended_tasks
            or (place.timer and place.lane in self._absent_timers)
        )

    def patience_s(self) -> float | None:
        """How long to bear no progress before `skip`. None if nothing waits."""
        return self._places[self._next].patience_s if self._waiting else None

    def skip(self) -> None:
        """Gives up on everything before the earliest waiter, and never waits for it again."""
        first = min(self._waiting)
        while (place := self._places[self._next]).seq < first:
            if place.timer and place.seq not in self._passed:
                self._absent_timers.add(place.lane)
            self._next += 1
