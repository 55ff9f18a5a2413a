"""Matching what a study asks for to what its revision recorded. A resume and a replay both follow this."""

from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Any

from ledger.state import records as r
from ledger.state.entities import Call, Entry
from ledger.state.order import Lane, Place
from ledger.state.revision import Revision

Recorded = Call | Entry

STALL_S = 0.25


def lane_of(step: Recorded) -> str:
    return step.lane if isinstance(step, Call) else step.record.lane  # type: ignore[attr-defined]


def shares_work(lane: str) -> bool:
    """A plain thread may take its work from a queue, so its steps can turn up in a sibling's lane."""
    return lane.startswith("t") or "/t" in lane


def required(step: Recorded) -> bool:
    """A GET may never be repeated, as when a cache is warm. Steps inside an action go with its body. Which
    requests are still made once a revision has frozen is a race."""
    if isinstance(step, Call):
        return not step.safe and step.within is None
    return not (isinstance(step.record, r.Refusal) and step.record.reason == "frozen")


class Playback:
    """Follows the given calls and entries: the whole revision's, or those of a cell that runs apart."""

    def __init__(self, revision: Revision, calls: Collection[Call], entries: Iterable[Entry]) -> None:
        self._revision = revision
        self._steps: dict[tuple[int | None, bytes], dict[str, deque[Recorded]]] = {}
        self._left: dict[int | None, dict[int, Recorded]] = {}
        self._left_in_lane: dict[Lane, int] = {}
        self._calls_left: dict[int | None, int] = {}
        self.steps_left = 0
        self.tapes: dict[int | None, dict[str, dict[str, list[Any]]]] = {}
        self.ticks: dict[int | None, dict[tuple[str, str, int], int]] = {}
        self.known_lanes = {(call.task, call.lane) for call in calls}
        self.places: list[Place] = []

        steps: list[Recorded] = [call for call in calls if self._offered(call)]
        ticks = []
        for entry in entries:
            record = entry.record
            if isinstance(record, r.Ambient):
                lanes = self.tapes.setdefault(entry.task, {})
                lanes.setdefault(record.lane, {}).setdefault(record.name, []).extend(record.values)
            elif isinstance(record, r.Tick):
                ticks.append(entry)
            elif isinstance(record, r.Step) and record.within is None and not self._void(entry):
                steps.append(entry)
        steps.sort(key=lambda step: step.seq)
        for step in steps:
            self._offer(step)
        self._order([step for step in steps if isinstance(step, Call)], ticks)

    def _offered(self, call: Call) -> bool:
        if call.within is None:
            return not call.superseded
        # The calls of an action that runs again are answered from the record, if it makes them again.
        return not call.superseded and self._revision.calls[call.within].superseded

    def _void(self, entry: Entry) -> bool:
        """A refusal that left the revision open is void on a resume."""
        return isinstance(entry.record, r.Refusal) and entry.record.ends == "run"

    def owner(self, step: Recorded) -> int | None:
        """The task that takes the step. A task's own beginning is a step of the task around it."""
        if isinstance(step, Entry) and isinstance(step.record, r.Begin):
            return (self._revision.tasks[step.task].parent or self._revision.root).id
        return step.task

    def _offer(self, step: Recorded) -> None:
        task, lane = self.owner(step), lane_of(step)
        self._steps.setdefault((task, step.key), {}).setdefault(lane, deque()).append(step)
        self._left.setdefault(task, {})[step.seq] = step
        self._count(step, task, lane, 1)

    def _count(self, step: Recorded, task: int | None, lane: str, change: int) -> None:
        if required(step):
            self.steps_left += change
            self._left_in_lane[task, lane] = self._left_in_lane.get((task, lane), 0) + change
            if isinstance(step, Call):
                self._calls_left[task] = self._calls_left.get(task, 0) + change

    def _order(self, calls: list[Call], ticks: list[Entry]) -> None:
        points: list[tuple[int, int, Lane, float, bool]] = []  # with the longest that is worth waiting
        for call in calls:
            if call.within is None:
                lane = call.task, call.lane
                points.append((call.seq, call.time, lane, 1 if call.safe else 30, False))
                if call.released is not None and not call.unseen and not call.lost:
                    points.append((call.released, call.released_time, lane, 0, False))
        void = self._void_timers()
        for entry in ticks:
            tick: r.Tick = entry.record  # type: ignore[assignment]
            if not void(entry, tick):
                self.ticks.setdefault(entry.task, {})[tick.lane, tick.site, tick.number] = entry.seq
                points.append((entry.seq, entry.time, (entry.task, tick.lane), 1, True))
        latest: dict[Lane, int] = {}
        for seq, time, lane, most_s, timer in sorted(points, key=lambda point: point[0]):
            took_s = max(0, time - latest[lane]) / 1e6 if lane in latest else 1.5
            latest[lane] = time
            self.places.append(Place(seq, lane, STALL_S + min(2 * took_s, most_s), timer))

    def _void_timers(self) -> Callable[[Entry, r.Tick], bool]:
        """The timeouts and back-offs of a call that was tried again don't fall on its new attempt."""
        spans: dict[int | None, list[tuple[int, int, str]]] = {}
        for start_seq, start in self._revision.starts.items():
            for seq in start.superseded:
                call = self._revision.calls[seq]
                spans.setdefault(call.task, []).append((seq, start_seq, call.lane))
        return lambda entry, tick: any(
            first < entry.seq < last and lane.startswith(tick.lane) for first, last, lane in spans.get(entry.task, ())
        )

    def take(
        self,
        task: int | None,
        key: bytes,
        lane: str,
        *,
        any_lane: bool,
        fits: Callable[[Recorded], bool] | None = None,
    ) -> Recorded | None:
        """The next recorded step with this key: its own lane's, else another's. `fits` picks among lanes."""
        lanes = self._steps.get((task, key))
        if not lanes:
            return None
        chosen = lane if lane in lanes else next(iter(lanes)) if any_lane else None
        if fits and any_lane and not (chosen is not None and fits(lanes[chosen][0])):
            others = lanes if lane not in lanes else filter(shares_work, lanes if shares_work(lane) else ())
            chosen = next((other for other in others if fits(lanes[other][0])), chosen)
        if chosen is None:
            return None
        step = lanes[chosen].popleft()
        if not lanes[chosen]:
            del lanes[chosen]
        del self._left[task][step.seq]
        self._count(step, task, chosen, -1)
        return step

    def offers(self, task: int | None, key: bytes) -> bool:
        return bool(self._steps.get((task, key)))

    def times_recorded(self, task: int | None, key: bytes) -> list[Call]:
        return [call for call in self._revision.tasks[task].calls if call.key == key and not call.superseded]

    def calls_left(self, task: int | None) -> int:
        return self._calls_left.get(task, 0)

    def left_in_lane(self, task: int | None, lane: str) -> int:
        return self._left_in_lane.get((task, lane), 0)

    def left(self, task: int | None) -> Iterator[Recorded]:
        return iter(self._left.get(task, {}).values())

    def tasks_left(self) -> list[int | None]:
        return [task for task, steps in self._left.items() if steps]

    def give_up(self, task: int | None) -> list[Recorded]:
        """Takes all that is left of a task."""
        steps = list(self._left.pop(task, {}).values())
        for step in steps:
            self._steps.pop((task, step.key), None)
            self._count(step, task, lane_of(step), -1)
        return steps
