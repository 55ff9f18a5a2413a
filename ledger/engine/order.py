"""Releasing replies in the order in which the recorded study had them.

A reply is released once the study has taken every step that it took before it had that reply. No timer decides
that. One is needed only for a study that has stalled, because it will never take some step.
"""

import heapq
from array import array
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import count, pairwise
from math import inf
from typing import Generic, TypeVar

from msgspec import Struct

from ledger.state import records as r
from ledger.state.entities import Call, Entry, Lane
from ledger.state.pages import Pages
from ledger.state.resumption import still_failing
from ledger.state.revision import Revision

T = TypeVar("T")

MIN_PATIENCE_S = 0.25
_FIRST_STEP_S = 1.5
_MAX_PATIENCE_S = {"call": 30, "wait": 30, "free call": 1, "timer": 1, "step": 5, "cut off": 5}


class Point(Struct, gc=False, array_like=True):
    """A step that the study took, or a timer that it set, before it had the event `before`.

    `patience_s` is how long the study may be idle on its way there, going by how long it took when recorded.
    """

    before: int
    seq: int
    time: int
    lane: Lane
    sort: str
    released: tuple[int, int] | None = None
    """Of a call: the seq and the time of the event that released its reply."""
    patience_s: float = 0


class Order(Generic[T]):
    """`moments` are in the order of the ledger. An "ending" among them only says when its lane could go on."""

    def __init__(self, moments: Iterable[Point]) -> None:
        self.longest_gap_s = 0.0
        """The longest that the recorded study took from one point to the next, in one lane or in all."""
        self.furthest = 0
        """The latest event whose reply has been released."""
        self._let_through = 0
        self._points = _by_before(self._with_patience(moments))
        self._next = 0
        self._reached: set[int] = set()
        self._waiting: list[tuple[int, int, T, Lane | None]] = []
        self._arrival = count().__next__
        self._blocked: Counter[Lane | None] = Counter()
        self._absent_timers: set[Lane] = set()
        self._missing_sorts: set[str] = set()
        self._gone_on: set[Lane] = set()
        self._ended_tasks: set[int | None] = set()

    def _with_patience(self, moments: Iterable[Point]) -> Iterator[Point]:
        """Gives each point its patience, and finds the longest gap."""
        latest: dict[Lane, int] = {}
        previous: int | None = None
        for point in moments:
            took_s = max(0, point.time - latest[point.lane]) / 1e6 if point.lane in latest else _FIRST_STEP_S
            gap_s = 0 if previous is None else (point.time - previous) / 1e6
            self.longest_gap_s = max(self.longest_gap_s, took_s, gap_s)
            latest[point.lane] = previous = point.time
            if point.sort != "ending":
                point.patience_s = MIN_PATIENCE_S + min(2 * took_s, _MAX_PATIENCE_S[point.sort])
                yield point

    def is_used_up(self) -> bool:
        points = self._points
        while not self._waiting and self._next < len(points) and self._pass(points[self._next]):
            pass
        return self._next == len(points) and not self._waiting

    def _pass(self, point: Point) -> bool:
        """Moves past the next point, if the study has reached it or never will."""
        if point.seq not in self._reached and not self._unreachable(point):
            return False
        self._reached.discard(point.seq)
        self._next += 1
        return True

    def first_unreleased(self) -> int:
        """No reply from this event on has been released yet. 0 once the record is used up."""
        if self.is_used_up():
            return 0
        ahead = [self._points[self._next].before] if self._next < len(self._points) else []
        return min(ahead + [seq for seq, *_ in self._waiting[:1]])

    def reached(self, seq: int) -> None:
        self._reached.add(seq)

    def goes_on(self, lane: Lane) -> None:
        """The lane asks for a call that the record doesn't answer, so it is back where it was cut off."""
        if self._next < len(self._points):
            self._gone_on.add(lane)

    def end_task(self, task: int | None) -> None:
        self._ended_tasks.add(task)

    def wait(self, seq: int, waiter: T, blocked: Lane | None) -> None:
        """For the reply that the event `seq` released. `blocked` is the lane that can do nothing else until then."""
        heapq.heappush(self._waiting, (seq, self._arrival(), waiter, blocked))
        self._blocked[blocked] += 1

    def has_come_to(self, seq: int) -> bool:
        """Has all happened that came before the event `seq`?"""
        points = self._points
        while self._next < len(points) and points[self._next].before <= seq and not self.waits_up_to(seq):
            if not self._pass(points[self._next]):
                return False
        return not self.waits_up_to(seq)

    def waits_up_to(self, last: float) -> bool:
        return bool(self._waiting) and self._waiting[0][0] <= last

    def due(self, last: float = inf) -> Iterator[T]:
        """Those whose turn has come, as far as the event `last`."""
        points, waiting = self._points, self._waiting
        while waiting and waiting[0][0] <= last:
            point = points[self._next] if self._next < len(points) else None
            if point is None or waiting[0][0] < point.before or waiting[0][0] == self._let_through:
                seq, _, waiter, blocked = heapq.heappop(waiting)
                self.furthest = max(self.furthest, seq)
                self._blocked[blocked] -= 1
                if not self._blocked[blocked]:
                    del self._blocked[blocked]
                yield waiter
            elif not self._pass(point):
                return

    def unbroken_run(self, lane: Lane) -> Iterator[tuple[Point, float]]:
        """The lane's calls and timers that come next, with no other point between them and no reply waiting.

        Each is given with the first event whose release needs a later point.
        """
        points = self._points
        if self.is_used_up() or self._waiting:
            return
        for at in range(self._next, len(points)):
            if (point := points[at]).lane != lane or point.sort not in ("call", "free call", "timer"):
                return
            yield point, points[at + 1].before if at + 1 < len(points) else inf

    def _unreachable(self, point: Point) -> bool:
        return (
            self._blocked.get(point.lane, 0) > 0
            or point.lane[0] in self._ended_tasks
            or (point.sort == "timer" and point.lane in self._absent_timers)
            or (point.sort == "cut off" and point.lane in self._gone_on)
            or point.sort in self._missing_sorts
        )

    def patience_s(self) -> float | None:
        """How long the study may be idle before `skip` is due. None if nothing waits."""
        return self._points[self._next].patience_s if self._waiting and self._next < len(self._points) else None

    def stuck_at(self) -> Point:
        return self._points[self._next]

    def earliest_waiter(self) -> int:
        return self._waiting[0][0]

    def let_through(self) -> None:
        """Makes the earliest waiter due out of its turn. The points before it still hold for all the others."""
        self._let_through = self.earliest_waiter()

    def give_up(self) -> Iterator[T]:
        """Every waiter, in its order."""
        self._next = len(self._points)
        return self.due()

    def skip(self) -> None:
        """Gives up on everything before the earliest waiter, and never waits for the like of it again."""
        self._missing_sorts |= {self.stuck_at().sort} & {"step", "cut off"}
        while self._next < len(self._points) and (point := self._points[self._next]).before <= self._waiting[0][0]:
            if point.sort == "timer" and point.seq not in self._reached:
                self._absent_timers.add(point.lane)
            self._next += 1


def point_of(revision: Revision, step: Call | Entry, lane: Lane) -> Point | None:
    """None for a call inside an action."""
    if isinstance(step, Call):
        if step.within is not None:
            return None
        released = None if step.released is None else (step.released, step.released_time)
        return Point(step.asked_before, step.seq, step.time, lane, "free call" if step.safe else "call", released)
    # The order of a step matters less where nothing was cancelled, and a looser one is faster.
    strict = isinstance(step.record, r.Refusal) or revision.status != "completed" or revision.tasks[lane[0]].raised
    before = step.record.before if strict and isinstance(step.record, r.Step) else 0
    return Point(before or step.seq, step.seq, step.time, lane, "step")


def cut_off_points(revision: Revision) -> list[Point]:
    """The calls that a resume tries again, if other lanes had replies after they were asked for.

    The record has no answer for them. Yet a lane that had such a reply too soon could take their items.
    """
    calls = [call for call in still_failing(revision) if call.superseded and call.within is None]
    last = (
        max((call.released or 0 for call in revision.calls.values() if not call.superseded), default=0) if calls else 0
    )
    return [
        Point(call.asked_before, call.seq, call.time, (call.task, call.lane), "cut off")
        for call in calls
        if call.asked_before <= last
    ]


def with_endings(points: Iterable[Point]) -> Iterator[Point]:
    """The points, with the release of each call's reply in its place among them."""
    endings: list[tuple[int, int, Lane]] = []

    def up_to(seq: float) -> Iterator[Point]:
        while endings and endings[0][0] < seq:
            yield Point(0, *heapq.heappop(endings), "ending")

    for point in points:
        yield from up_to(point.seq)
        yield point
        if point.released is not None:
            heapq.heappush(endings, (*point.released, point.lane))
    yield from up_to(inf)


def _by_before(points: Iterable[Point]) -> Pages[Point]:
    """Sorted by `before`, as most records are already."""
    found, befores = Pages[Point](Point), array("q")
    for point in points:
        found.append(point)
        befores.append(point.before)
    if all(one <= other for one, other in pairwise(befores)):
        return found
    return Pages(Point, map(found.__getitem__, sorted(range(len(befores)), key=befores.__getitem__)))


def falls_again(revision: Revision) -> Callable[[Entry, r.Tick], bool]:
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
