"""Releasing recorded returns and timers in their recorded order."""

from collections import Counter, deque
from collections.abc import Callable, Iterator
from typing import Generic, TypeVar

from msgspec import Struct

from ledger.state import records as r
from ledger.state.entities import Call, Entry
from ledger.state.revision import Revision

T = TypeVar("T")
Lane = tuple[int | None, str]
"""A task's id, and the name of a lane in it."""

MIN_PATIENCE_S = 0.25
_FIRST_STEP_S = 1.5


class Point(Struct, gc=False):
    """One point in the order: a call being made, its ending, or a timer's fall.

    `patience_s` is how long the study may be idle on its way there, going by how long it took when recorded.
    """

    seq: int
    lane: Lane
    patience_s: float
    timer: bool = False


class Order(Generic[T]):
    """Holds each waiter back until every earlier point has been passed, or can't be."""

    def __init__(self, revision: Revision, calls: list[Call], ticks: list[tuple[Entry, r.Tick]]) -> None:
        self.timers: dict[int | None, dict[tuple[str, str, int], Entry]] = {}
        """By task, and then by lane, site and number, the timers that fall again."""
        self.longest_gap_s = 0.0
        """The longest that the recorded study took from one point to the next, in one lane or in all."""
        self._points: list[Point] = []
        falls_again = _falls_again(revision)
        self._lay_out(calls, [each for each in ticks if falls_again(*each)])
        self._next = 0
        self._passed: set[int] = set()
        self._waiting: dict[int, tuple[T, Lane | None]] = {}
        self._blocked: Counter[Lane | None] = Counter()
        self._overdue: deque[T] = deque()
        self._absent_timers: set[Lane] = set()
        self._ended_tasks: set[int | None] = set()

    def _lay_out(self, calls: list[Call], ticks: list[tuple[Entry, r.Tick]]) -> None:
        moments: list[tuple[int, int, Lane, float, bool]] = []  # each with the longest that is worth waiting
        for call in calls:
            if call.within is None:
                lane = call.task, call.lane
                moments.append((call.seq, call.time, lane, 1 if call.safe else 30, False))
                if call.released is not None and not call.unseen and not call.lost:
                    moments.append((call.released, call.released_time, lane, 0, False))
        for entry, tick in ticks:
            self.timers.setdefault(entry.task, {})[tick.lane, tick.site, tick.number] = entry
            moments.append((entry.seq, entry.time, (entry.task, tick.lane), 1, True))
        moments.sort(key=lambda moment: moment[0])
        latest: dict[Lane, int] = {}
        previous, longest_s = moments[0][1] if moments else 0, 0.0
        for seq, time, lane, most_s, timer in moments:
            took_s = max(0, time - latest[lane]) / 1e6 if lane in latest else _FIRST_STEP_S
            longest_s = max(longest_s, took_s, (time - previous) / 1e6)
            latest[lane] = previous = time
            self._points.append(Point(seq, lane, MIN_PATIENCE_S + min(2 * took_s, most_s), timer))
        self.longest_gap_s = longest_s

    def reached(self, seq: int) -> None:
        self._passed.add(seq)

    def end_task(self, task: int | None) -> None:
        self._ended_tasks.add(task)

    def wait(self, seq: int, waiter: T, blocked: Lane | None) -> None:
        """`blocked` is the lane that can do nothing else until the release."""
        if self._next == len(self._points) or seq < self._points[self._next].seq or seq in self._waiting:
            self._overdue.append(waiter)
        else:
            self._waiting[seq] = waiter, blocked
            self._blocked[blocked] += 1

    def due(self) -> Iterator[T]:
        while self._overdue:
            yield self._overdue.popleft()
        while self._next < len(self._points):
            point = self._points[self._next]
            if point.seq in self._waiting:
                waiter, blocked = self._waiting.pop(point.seq)
                self._blocked[blocked] -= 1
                self._next += 1
                yield waiter
            elif point.seq in self._passed or self._unreachable(point):
                self._passed.discard(point.seq)
                self._next += 1
            else:
                return

    def _unreachable(self, point: Point) -> bool:
        return (
            self._blocked.get(point.lane, 0) > 0
            or point.lane[0] in self._ended_tasks
            or (point.timer and point.lane in self._absent_timers)
        )

    def patience_s(self) -> float | None:
        """How long the study may be idle before `skip` is due. None if nothing waits."""
        return self._points[self._next].patience_s if self._waiting else None

    def skip(self) -> None:
        """Gives up on everything before the earliest waiter, and never waits for it again."""
        first = min(self._waiting)
        while (point := self._points[self._next]).seq < first:
            if point.timer and point.seq not in self._passed:
                self._absent_timers.add(point.lane)
            self._next += 1


def _falls_again(revision: Revision) -> Callable[[Entry, r.Tick], bool]:
    """The timeouts and back-offs of a call that was tried again don't fall on its new attempt."""
    spans: dict[int | None, list[tuple[int, int, str]]] = {}
    for start_seq, start in revision.starts.items():
        for seq in start.superseded:
            call = revision.calls[seq]
            spans.setdefault(call.task, []).append((seq, start_seq, call.lane))
    return lambda entry, tick: (
        not any(
            first < entry.seq < last and lane.startswith(tick.lane) for first, last, lane in spans.get(entry.task, ())
        )
    )
