"""Keeping a reuse in the order of the revision that it repeats, its original.

Reused replies are there at once, so workers would take other items than they had, and ask in other places for
identical requests. So each reply waits for its turn in the original's order of cause, as it does in a replay. So
does the end of what takes real time again, such as a sleep. Nothing is recorded before its turn, and the new
revision has that order too.

A request that has changed is paid for, and stands in for the one that its lane made there. Later replies wait for it.

That lasts until the study leaves its original. From then on nothing waits.
"""

from bisect import bisect_left
from collections import Counter, deque
from collections.abc import Callable, Iterator
from functools import cached_property
from math import inf

from msgspec import Struct

from ledger.engine.order import Order, Point
from ledger.engine.questions import Question
from ledger.state import records as r
from ledger.state.entities import Call, Lane
from ledger.state.offers import CallSites
from ledger.state.revision import Revision
from ledger.state.timeline import Moment, Timeline, name_of_wait

MAX_SKIPS = 3
"""So many times a study may go without a wait that its original had, as when a cache has become warm."""
MAX_STAND_INS = 10
"""While the reused replies wait for a paid one, the study asks for nothing more. So only a few are waited for."""
STAND_IN_PATIENCE_S = 30.0

_NO_TASK = -1

Then = Callable[[], None]


class _Held(Struct):
    """`then` records and answers it. The ending of a call has to be recorded, whether or not anyone still waits."""

    question: Question
    then: Then
    is_ending: bool


class Following:
    """`load` gives the original's timeline. It is called once the study has something to keep in order."""

    def __init__(self, revision: Revision, load: Callable[[], Timeline] | None) -> None:
        self._revision, self._load = revision, load or Timeline
        self._name_of = CallSites(revision).name_of
        self.has_left = load is None
        self._held: dict[tuple[int, int], _Held] = {}
        """By peer and question."""
        self._held_in: Counter[int | None] = Counter()
        self._renamed: dict[Lane, Lane] = {}
        """By lane, the original's lane whose replies it has been getting."""
        self._stand_ins: dict[Lane, tuple[bytes, Moment]] = {}
        """By lane, the match key of a request that is being paid for, and the moment that it stands in for."""
        self._had: set[int] = set()
        """The replies that have been asked for, by the events that released them."""
        self._skips, self._paid, self._has_begun = 0, 0, False

    @cached_property
    def _timeline(self) -> Timeline:
        return self._load()

    @cached_property
    def _order(self) -> Order[tuple[int, int]]:
        timeline = self._timeline
        moments = [(each, "call") for each in timeline.replies.values()]
        moments += [(each, "wait") for waits in timeline.waits.values() for each in waits if each]
        points = [Point(each.asked, each.released, each.asked_time, each.lane, sort) for each, sort in moments]
        points += [Point(0, x.released, x.released_time, x.lane, "ending") for x in timeline.replies.values()]
        return Order(sorted(points, key=lambda point: point.seq))

    @cached_property
    def _replies_by_lane(self) -> dict[Lane, deque[Moment]]:
        found: dict[Lane, deque[Moment]] = {}
        for moment in sorted(self._timeline.replies.values(), key=lambda moment: moment.released):
            found.setdefault(moment.lane, deque()).append(moment)
        return found

    def _catch_up(self) -> None:
        """A resumed study has had some of the original's moments already."""
        revision, had = self._revision, []
        for call in revision.calls.values():
            if call.draw is not None:
                had.append(self._reply(call.task, call.lane, call.draw))
            elif call.state == "returned":
                self.has_left |= call.may_cost and call.whole
                had.append(self._wait(call.task, call.lane, call))
        ticks = ((entry.task, entry.record) for entry in revision.entries.of(r.Tick))
        had += [self._wait(task, tick.lane, tick) for task, tick in ticks if isinstance(tick, r.Tick)]
        for moment in filter(None, had):
            self._order.reached(moment.released)

    def cut_off_points(self) -> Iterator[Point]:
        """Of a resumed study: the requests that were waiting for their turns, and so left no trace in its record.

        The original tells which lanes had one, and before which of the recorded replies.
        """
        reused = [call for call in self._revision.calls.values() if call.draw is not None and call.released]
        if not reused or self.has_left:
            return
        replies = self._timeline.replies
        had = [(replies[call.draw], call) for call in reused if call.draw in replies]
        had.sort(key=lambda pair: pair[0].released)
        released = [moment.released for moment, _ in had]
        lanes = {moment.lane: (call.task, call.lane) for moment, call in had}
        tasks = {self._timeline.tasks.get(self._name_of(task), _NO_TASK): task for task in self._revision.tasks}
        known = set(released)
        for lane, moments in self._replies_by_lane.items():
            waited = next((moment for moment in moments if moment.released not in known), None)
            if waited and lane[0] in tasks and (at := bisect_left(released, waited.asked)) < len(had):
                call, here = had[at][1], lanes.get(lane, (tasks[lane[0]], lane[1]))
                yield Point(call.released or 0, call.released or 0, call.released_time, here, "cut off")

    def _reply(self, task: int | None, lane: str, draw: str) -> Moment | None:
        if (moment := self._timeline.replies.get(draw)) is not None:
            self._renamed[task, lane] = moment.lane
            self._had.add(moment.released)
        return moment

    def _wait(self, task: int | None, lane: str, waited: Call | r.Tick) -> Moment | None:
        waits = self._timeline.waits.get((self._in_original(task, lane), name_of_wait(waited)))
        return waits.popleft() if waits else None

    def expects(self, task: int | None, tick: r.Tick) -> bool:
        """Did the original have this timer? A heartbeat's don't count."""
        if not self._is_on():
            return False
        return bool(self._timeline.waits.get((self._in_original(task, tick.lane), name_of_wait(tick))))

    def _in_original(self, task: int | None, lane: str) -> Lane:
        return self._renamed.get((task, lane)) or (self._timeline.tasks.get(self._name_of(task), _NO_TASK), lane)

    def _is_on(self) -> bool:
        if not self.has_left and not self._has_begun:
            self._has_begun = True
            self.has_left = not self._timeline.replies
            self._catch_up()
        return not self.has_left

    def holds_reply(self, question: Question, draw: str, then: Then) -> bool:
        """Calls `then` in the turn of the reused reply. False if it needn't wait."""
        if not self._is_on():
            return False
        lane = question.task.id, question.lane or ""
        if (moment := self._reply(*lane, draw)) is None or lane in self._stand_ins:
            self.leave()
            return False
        return self._holds(question, moment, then)

    def paying(self, call: Call) -> None:
        """A request has left that may cost money. It is the original's that failed there, or else a changed one."""
        lane = call.task, call.lane
        if not self._is_on() or self._stand_ins.get(lane, (None,))[0] == call.key:  # a retry
            return
        failed = self._timeline.waits.get((self._in_original(*lane), name_of_wait(call)))
        replies = self._replies_by_lane.get(self._in_original(*lane), deque())
        while replies and replies[0].released in self._had:
            replies.popleft()
        if (moment := failed[0] if failed else replies.popleft() if replies else None) is not None:
            self._stand_ins[lane] = call.key, moment
            self._order.reached(moment.released)

    def paid(self, call: Call) -> None:
        """Its reply has come, and goes into the ledger at once. If that is before its turn, the order is lost."""
        if self.has_left:
            return
        self.advance()
        _, moment = self._stand_ins.pop((call.task, call.lane), (None, None))
        self._wait(call.task, call.lane, call)
        self._paid += 1
        in_turn = moment is not None and moment.released < self._last() and self._order.has_come_to(moment.released)
        if not in_turn or self._paid >= MAX_STAND_INS:
            self.leave()

    def _last(self) -> float:
        """Nothing after this event of the original may be released yet."""
        return min((moment.released for _, moment in self._stand_ins.values()), default=inf)

    def holds_wait(self, question: Question, waited: Call | r.Tick, then: Then) -> bool:
        """The same for a timer that has fallen, or a live call that has ended."""
        if not self._is_on():
            return False
        lane = question.task.id, waited.lane
        if (moment := self._wait(*lane, waited)) and self._stand_ins.get(lane, (None, None))[1] is moment:
            del self._stand_ins[lane]  # it has failed again
        return self._holds(question, moment, then, is_ending=isinstance(waited, Call))

    def _holds(self, question: Question, moment: Moment | None, then: Then, *, is_ending: bool = False) -> bool:
        if moment is None:
            return False
        self._order.reached(moment.released)
        if not question.id:  # the study didn't wait for the answer
            return False
        self._held[question.peer, question.id] = _Held(question, then, is_ending)
        self._held_in[question.task.id] += 1
        self._order.wait(moment.released, (question.peer, question.id), moment.lane)
        return True

    def completions(self, task: int | None, lane: str, name: str) -> list[r.Tree] | None:
        """The original's tape of that name. None if the study has left the original."""
        return self._timeline.completions.get((self._in_original(task, lane), name), []) if self._is_on() else None

    def advance(self) -> None:
        for waiter in self._order.due(self._last()) if self._held else ():
            self._release(waiter)

    def _release(self, waiter: tuple[int, int]) -> None:
        held = self._held.pop(waiter)
        self._held_in[held.question.task.id] -= 1
        if held.is_ending or not held.question.withdrawn:
            held.then()

    def leave(self) -> None:
        """Lets all that waits go, in the original's order."""
        self.has_left = True
        for waiter in self._order.give_up() if self._held else ():
            self._release(waiter)

    def leave_if_holding(self, gives_up: Callable[[Question], bool]) -> None:
        """What the study no longer waits for has to be recorded now."""
        if any(gives_up(held.question) for held in self._held.values()):
            self.leave()

    def lose(self, peer: int) -> None:
        """Its process is gone. What it never had stays unrecorded, so that a resume can have it in its turn."""
        for held in self._held.values():
            held.question.withdrawn |= held.question.peer == peer
        self.leave_if_holding(lambda question: question.peer == peer)

    def end_task(self, task: int | None) -> None:
        if self._held_in[task]:
            self.leave()

    def patience_s(self) -> float | None:
        """How long the study may be idle before `stalled` is due. None if nothing waits."""
        if not self._held:
            return None
        return self._order.patience_s() if self._order.waits_up_to(self._last()) else STAND_IN_PATIENCE_S

    @property
    def longest_gap_s(self) -> float:
        return self._order.longest_gap_s

    def stalled(self) -> None:
        self._skips += 1
        if self._order.waits_up_to(self._last()) and self._order.stuck_at().sort == "wait" and self._skips <= MAX_SKIPS:
            self._order.skip()
        else:
            self.leave()
