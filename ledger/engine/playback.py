"""The recorded steps that a study has yet to ask for again, by task, match key and lane."""

import heapq
from array import array
from bisect import bisect_left
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from operator import attrgetter

from ledger.state import records as r
from ledger.state.entities import Call, Entry, Lane
from ledger.state.revision import Revision

RecordedStep = Call | Entry
_NUMBERS = 1 << 32


def lane_of(step: RecordedStep) -> str:
    return step.lane if isinstance(step, Call) else step.record.lane  # type: ignore[attr-defined]


def shares_work(lane: str) -> bool:
    """A plain thread may take its work from a queue, so its steps can turn up in a sibling's lane."""
    return lane.startswith("t") or "/t" in lane


def required(step: RecordedStep) -> bool:
    """Does the study have to ask for the step again?

    A GET may never be repeated, as when a cache is warm. Steps inside an action go with its body. Which requests
    are still made once a revision has frozen is a race.
    """
    if isinstance(step, Call):
        return not step.safe and step.within is None
    return not (isinstance(step.record, r.Refusal) and step.record.reason == "frozen")


class Playback:
    """Follows the given calls and entries: the whole revision's, or those of a cell that runs apart."""

    def __init__(self, revision: Revision, calls: Iterable[Call], entries: Iterable[Entry]) -> None:
        self._revision = revision
        self._seqs = array("q")
        """Of every step that is offered. A step's index here is its number."""
        self._taken = bytearray()
        self._of_task: dict[int | None, array[int]] = {}
        self._steps: dict[tuple[int | None, bytes], dict[str, deque[int]]] = {}
        """The numbers of the steps that are left, for each key that has been asked for."""
        self._left_in_lane: dict[Lane, int] = {}
        self._calls_left: dict[int | None, int] = {}
        self._renamed: dict[Lane, str] = {}
        """By lane, the recorded lane whose steps it has been taking. Lanes are numbered as they start, so one
        helper more or less gives the later ones other names."""
        self.steps_left = 0
        self.tapes: dict[int | None, dict[str, dict[str, list[r.Tree]]]] = {}
        self.ticks: dict[int, tuple[Entry, r.Tick]] = {}
        """By seq."""
        self._known_lanes: set[Lane] = set()
        self._swapped_work = False
        """Whether a thread has taken a step that another thread took in the record."""
        steps: Iterable[RecordedStep] = heapq.merge(self._calls(calls), self._entries(entries), key=attrgetter("seq"))
        self._index = array("Q", sorted(map(self._offer, steps)))
        """For each step, the hash of its task and key, and its number in the low bits. It takes 8 bytes a step."""
        self._listed = bytearray(len(self._index))
        """Set at the start of each run of equal hashes in the index whose steps have been put in `_steps`."""

    def _calls(self, calls: Iterable[Call]) -> Iterator[Call]:
        for call in calls:
            self._known_lanes.add((call.task, call.lane))
            if self._offered(call):
                yield call

    def _entries(self, entries: Iterable[Entry]) -> Iterator[Entry]:
        """Gives those that are steps, and keeps the ambient values and the ticks."""
        for entry in entries:
            record = entry.record
            if isinstance(record, r.Ambient):
                lanes = self.tapes.setdefault(entry.task, {})
                lanes.setdefault(record.lane, {}).setdefault(record.name, []).extend(record.values)
            elif isinstance(record, r.Tick):
                self.ticks[entry.seq] = entry, record
            elif isinstance(record, r.Step) and record.within is None and not self._is_void(entry):
                yield entry

    def steps(self) -> Iterator[tuple[RecordedStep, Lane]]:
        """Every step that is offered, in order, with the lane that takes it."""
        return ((step, (self._owner(step), lane_of(step))) for step in map(self._step, range(len(self._seqs))))

    def _step(self, number: int) -> RecordedStep:
        seq = self._seqs[number]
        return self._revision.entries.get(seq) or self._revision.calls[seq]

    def _offered(self, call: Call) -> bool:
        if call.within is None:
            return not call.superseded
        # The calls of an action that runs again are answered from the record, if it makes them again.
        return not call.superseded and self._revision.calls[call.within].superseded

    def _is_void(self, entry: Entry) -> bool:
        """Is it a refusal that stopped only one attempt, or that of a repeat which the user has since allowed?"""
        if not isinstance(entry.record, r.Refusal):
            return False
        if entry.record.reason == "ambiguous" and entry.record.ends != "run":
            revision = self._revision
            since = (start.superseded for seq, start in revision.starts.items() if seq > entry.seq)
            allowed = (revision.calls[seq] for superseded in since for seq in superseded if seq < entry.seq)
            return any((call.task, call.key) == (entry.task, entry.key) for call in allowed)
        return entry.record.ends == "run"

    def _owner(self, step: RecordedStep) -> int | None:
        """The task that takes the step. A task's own beginning is a step of the task around it."""
        if isinstance(step, Entry) and isinstance(step.record, r.Begin):
            return (self._revision.tasks[step.task].parent or self._revision.root).id
        return step.task

    def _offer(self, step: RecordedStep) -> int:
        """Returns its line of the index."""
        task, number = self._owner(step), len(self._seqs)
        self._seqs.append(step.seq)
        self._taken.append(False)
        if task not in self._of_task:
            self._of_task[task] = array("i")
        self._of_task[task].append(number)
        self._count(step, task, lane_of(step), 1)
        return _hash(task, step.key) + number

    def _lanes(self, task: int | None, key: bytes) -> dict[str, deque[int]]:
        """By lane, the numbers of the steps with this key that are left."""
        if (lanes := self._steps.get((task, key))) is not None:
            return lanes
        index, first = self._index, _hash(task, key)
        at = bisect_left(index, first)
        if at < len(index) and index[at] < first + _NUMBERS and not self._listed[at]:
            self._listed[at] = True
            for line in index[at : bisect_left(index, first + _NUMBERS, at)]:
                if not self._taken[number := line - first]:
                    step = self._step(number)  # another key may have the same hash
                    lanes = self._steps.setdefault((self._owner(step), step.key), {})
                    lanes.setdefault(lane_of(step), deque()).append(number)
        return self._steps.get((task, key), {})

    def _count(self, step: RecordedStep, task: int | None, lane: str, change: int) -> None:
        if required(step):
            self.steps_left += change
            self._left_in_lane[task, lane] = self._left_in_lane.get((task, lane), 0) + change
            if isinstance(step, Call):
                self._calls_left[task] = self._calls_left.get(task, 0) + change

    def take(
        self,
        task: int | None,
        key: bytes,
        lane: str,
        *,
        any_lane: bool,
        fits: Callable[[RecordedStep], bool] | None = None,
    ) -> RecordedStep | None:
        """The next recorded step with this key: its own lane's, else another's. `fits` picks among lanes."""
        lanes = self._lanes(task, key)
        if not lanes:
            return None
        own = renamed if (renamed := self._renamed.get((task, lane), lane)) in lanes else lane
        chosen = own if own in lanes else next(iter(lanes)) if any_lane else None
        if fits and any_lane and not (chosen is not None and fits(self._step(lanes[chosen][0]))):
            others = lanes if own not in lanes else filter(shares_work, lanes if shares_work(lane) else ())
            chosen = next((other for other in others if fits(self._step(lanes[other][0]))), chosen)
        if chosen is None:
            return None
        if chosen != own and lane and chosen and not shares_work(lane):
            self._renamed.setdefault((task, lane), chosen)
        if shares_work(lane):
            self._swapped_work |= chosen != lane
        step = self._step(number := lanes[chosen].popleft())
        if not lanes[chosen]:
            del lanes[chosen]
            if not lanes:
                del self._steps[task, key]
        self._taken[number] = True
        self._count(step, task, chosen, -1)
        return step

    def offers(self, task: int | None, key: bytes) -> bool:
        return bool(self._lanes(task, key))

    def would_take(self, lane: Lane, call: Call, after: int) -> bool:
        """Is the call what the lane gets for its key, `after` so many others? False if another lane has that key."""
        lanes = self._lanes(lane[0], call.key)
        if lane in self._renamed or lanes.keys() != {lane[1]}:
            return False
        return after < len(steps := lanes[lane[1]]) and self._seqs[steps[after]] == call.seq

    def calls_left(self, task: int | None) -> int:
        return self._calls_left.get(task, 0)

    def recorded_lane(self, task: int | None, lane: str) -> str:
        return self._renamed.get((task, lane), lane)

    def has_finished(self, task: int | None, lane: str) -> bool:
        """Did the lane make calls in the record, and has it asked for its whole share of the record again?

        Once threads have swapped work, any step that is left may be a thread's own.
        """
        if (task, self.recorded_lane(task, lane)) not in self._known_lanes:
            return False
        if shares_work(lane) and self._swapped_work:
            return False
        return not self.left_in_lane(task, lane)

    def left_in_lane(self, task: int | None, lane: str) -> int:
        return self._left_in_lane.get((task, self.recorded_lane(task, lane)), 0)

    def _numbers_left(self, task: int | None) -> Iterator[int]:
        return (number for number in self._of_task.get(task, ()) if not self._taken[number])

    def left(self, task: int | None) -> Iterator[RecordedStep]:
        return map(self._step, self._numbers_left(task))

    def first_left(self) -> int | None:
        """The seq of the earliest step that hasn't been asked for."""
        return self._seqs[number] if (number := self._taken.find(False)) >= 0 else None

    def tasks_left(self) -> list[int | None]:
        return [task for task in self._of_task if next(self._numbers_left(task), None) is not None]

    def give_up(self, task: int | None) -> list[RecordedStep]:
        """Takes all that is left of a task."""
        steps = list(self.left(task))
        for number in self._of_task.pop(task, ()):
            self._taken[number] = True
        for step in steps:
            self._steps.pop((task, step.key), None)
            self._count(step, task, lane_of(step), -1)
        return steps


def _hash(task: int | None, key: bytes) -> int:
    return hash((task or 0, key)) % _NUMBERS * _NUMBERS
