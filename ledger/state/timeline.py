"""The order in which things happened in a revision, in terms that a reuse of it can follow."""

from bisect import bisect_left
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from itertools import accumulate

from msgspec import Struct

from ledger.chain.event import Event
from ledger.state import records as r
from ledger.state.entities import Call, Entry, Lane
from ledger.state.offers import CallSites, Offer, first_attempts
from ledger.state.revision import Revision

MAX_TIMERS_A_CALL = 3
"""Timers that fall more often than this are a heartbeat or a poll. To wait for them would take as long as the run."""

_MAIN: Lane = None, ""


class Moment(Struct, gc=False):
    """A lane asked for something before the study had the event `asked`, and was given it by the event `released`."""

    lane: Lane
    asked: int
    asked_time: int
    released: int
    released_time: int


class Timeline(Struct):
    tasks: dict[bytes, int | None] = {}
    """The id of each task, by the name that `CallSites` gives it in any revision."""
    replies: dict[str, Moment] = {}
    """By draw, the calls that can be reused."""
    waits: dict[tuple[Lane, str], deque[Moment | None]] = {}
    """By lane and name, the ends of what takes real time in a reuse too: timers, actions and GETs.

    None stands for one whose place in the order doesn't matter.
    """
    completions: dict[tuple[Lane, str], list[r.Tree]] = {}
    """By lane and name, the tapes that say in which order futures were handed to the study."""


def name_of_wait(waited: Call | r.Tick) -> str:
    if isinstance(waited, r.Tick):
        return f"timer {waited.site}"
    return f"request {waited.key.hex()}" if waited.action is None else f"action {waited.action}"


def timeline_of(name: str, events: Iterable[Event], offers: Iterable[Offer]) -> Timeline:
    """Of the revision with these events and offers. It is empty if that ran on a cluster, which has no one order."""
    revision, born = Revision(name), {}
    for event in events:
        intent = r.read(r.Intent, event.data or b"") if event.kind == "intent" else None
        revision.apply(event, intent)
        if intent is not None:
            born[event.seq] = intent.born
    if revision.entries.has(r.Worker):
        return Timeline()
    return _Reading(revision, born, {offer.seq: offer.draw for offer in offers if offer.end is not None}).timeline()


class _Reading:
    def __init__(self, revision: Revision, born: dict[int, int], draws: dict[int, str]) -> None:
        self._revision, self._born, self._draws = revision, born, draws
        self._first = first_attempts(revision)
        # A reused call needs none of its earlier attempts, and a reused action none of the calls inside it.
        retried = {call.seq: call for call in revision.calls.values() if call.seq not in self._first}
        retried |= {self._first[seq].seq: revision.calls[seq] for seq in sorted(self._first)}
        self._calls = [call for call in retried.values() if not call.superseded and call.within not in draws]
        self._reused = [call for call in self._calls if call.seq in draws and not call.safe]
        self._asked = sorted(call.seq for call in self._reused)
        self._released = sorted(call.released or 0 for call in self._reused)

    def timeline(self) -> Timeline:
        name_of = CallSites(self._revision).name_of
        timeline = Timeline({name_of(task): task for task in self._revision.tasks})
        for call in self._reused:
            first, lane = self._first.get(call.seq, call), (call.task, call.lane)
            asked = first.asked_before if first.lane == call.lane else call.asked_before
            moment = Moment(lane, asked, call.time, call.released or 0, call.released_time)
            timeline.replies[self._draws[call.seq]] = moment
        for seq, time, lane, name in sorted([*self._timers(), *self._live_calls()]):
            is_alone = lane == _MAIN and not self._in_flight(seq)
            moment = Moment(lane, seq, time, seq, time)
            timeline.waits.setdefault((lane, name), deque()).append(None if is_alone else moment)
        for entry in self._revision.entries.of(r.Ambient):
            if isinstance(tape := entry.record, r.Ambient) and tape.name.startswith(("completed", "waited")):
                timeline.completions.setdefault(((entry.task, tape.lane), tape.name), []).extend(tape.values)
        return timeline

    def _in_flight(self, seq: int) -> bool:
        return bisect_left(self._asked, seq) > bisect_left(self._released, seq)

    def _live_calls(self) -> Iterator[tuple[int, int, Lane, str]]:
        for call in self._calls:
            if call.seq not in self._draws and call.released and not call.unseen:
                yield call.released or 0, call.released_time, (call.task, call.lane), name_of_wait(call)

    def _timers(self) -> Iterator[tuple[int, int, Lane, str]]:
        by_site: dict[tuple[Lane, str], list[Entry]] = {}
        retrying = self._retrying()
        for entry in self._revision.entries.of(r.Tick):
            if isinstance(tick := entry.record, r.Tick):
                lane = entry.task, tick.lane
                if not any(first < entry.seq < last for first, last in retrying.get(lane, ())):
                    by_site.setdefault((lane, name_of_wait(tick)), []).append(entry)
        own, started = self._work_by_lane()
        for (lane, name), ticks in by_site.items():
            later = started.get(lane, [])
            if len(ticks) <= MAX_TIMERS_A_CALL * (own[lane] + len(later) - bisect_left(later, ticks[0].seq)):
                yield from ((tick.seq, tick.time, lane, name) for tick in ticks)

    def _retrying(self) -> dict[Lane, list[tuple[int, int]]]:
        """By lane, from the first attempt of a call to its last. The timers between them are back-offs."""
        spans: dict[Lane, list[tuple[int, int]]] = {}
        for seq, first in self._first.items():
            spans.setdefault((first.task, first.lane), []).append((first.seq, seq))
        return spans

    def _work_by_lane(self) -> tuple[Counter[Lane], dict[Lane, list[int]]]:
        """How many calls each lane made, and for each call of a lane below it, when that lane began."""
        own = Counter((call.task, call.lane) for call in self._reused)
        started: dict[Lane, list[int]] = {}
        for call in sorted(self._reused, key=lambda call: self._born[call.seq]):
            outer = call.lane.split("/")[:-1]
            for lane in ("", *accumulate(outer, "{}/{}".format)) if call.lane else ():
                started.setdefault((call.task, lane), []).append(self._born[call.seq])
        return own, started
