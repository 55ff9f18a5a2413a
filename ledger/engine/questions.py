"""A tap's message while it waits for its answer, and the calls that can't end while it does."""

from collections import Counter
from collections.abc import Iterator

from msgspec import Struct

from ledger.state import records as r
from ledger.state.entities import Call, Task
from ledger.wire.messages import AWAITS, BLOCKS_LOOP, Waiting


class Question(Struct, eq=False):
    """It takes no answer if its `id` is 0, or once the study has `withdrawn` it."""

    peer: int
    id: int
    task: Task
    lane: str | None
    waiting: Waiting
    withdrawn: bool = False


class Step(Question, eq=False, kw_only=True):
    """A step that the study wants to take. `key` is what matches it to the record."""

    record: r.Step
    key: bytes
    payload: bytes = b""
    has_payload: bool = True
    """False if the tap sent only the key."""
    took: int = 0
    """The turn of the reply that the tap had been sent ahead, and has taken for it."""
    cells: list[r.Tree] | None = None
    credentials: dict[str, str] | None = None
    can_read_ahead: bool = False


class Blockers:
    """Questions that wait for the calls in flight, indexed by the calls that may be waiting for them in turn.

    A call around a question, such as an action or a stream that is being read, can't end until it is answered.
    Nor can a call that is awaited on an event loop which the question blocks.
    """

    def __init__(self) -> None:
        self._lanes: Counter[tuple[int | None, str]] = Counter()
        self._loops: Counter[int] = Counter()

    def add(self, question: Question, change: int = 1) -> None:
        for lane in _lanes_around(question):
            self._lanes[lane] += change
        if question.waiting == BLOCKS_LOOP:
            self._loops[question.peer] += change

    def remove(self, question: Question) -> None:
        self.add(question, -1)

    def hold_up(self, call: Call, asked: Question | None) -> bool:
        """`asked` is the question with which the call began."""
        on_blocked_loop = asked is not None and asked.waiting == AWAITS and self._loops[asked.peer] > 0
        return on_blocked_loop or self.wait_in(call.task, call.lane)

    def wait_in(self, task: int | None, lane: str) -> bool:
        return self._lanes[task, lane] > 0


def _lanes_around(question: Question) -> Iterator[tuple[int | None, str]]:
    """Its own lane and those from which that was started, in its task and in the tasks around it."""
    lane = question.lane
    for task in question.task.lineage():
        while lane is not None:
            yield task.id, lane
            lane = lane.rpartition("/")[0] if lane else None
        lane = None if task.scheduled else task.lane
