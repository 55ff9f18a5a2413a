"""Where in the study the running code is: its task, its lane, and the action around it.

A lane names one thread, pool item, asyncio task or process by how it came to be: its parent's lane, the
function that started it, and how many that function had started before. That is the same in a replay.
"""

from _thread import _local, get_ident
from binascii import crc32
from contextvars import ContextVar
from typing import Any

from ledger.tap.ambient.durations import Lead
from ledger.tap.stopwatch import Stopwatch

MAX_LANE_CHARS = 120

Spec = tuple[int | None, str, int, int | None, bool, bool]


class RunningTask:
    def __init__(
        self, id: int | None, outer: "RunningTask | None" = None, labels: dict[str, Any] | None = None
    ) -> None:
        self.id = id
        self.labels: dict[str, Any] = {**(outer.labels if outer else {}), **(labels or {})}
        self.stopwatch: Stopwatch | None = Stopwatch(outer.stopwatch) if outer is not None else None
        self.history: Any = None
        """Its recorded ambient values and timers, once they were asked for."""


class CurrentItem:
    """What a lane took from a queue or from `as_completed`. `source` has the ids of the queue and the value."""

    __slots__ = ("_counts", "name", "source")

    def __init__(self, name: str, source: tuple[int, int] | None = None) -> None:
        self.name, self.source = name, source
        self._counts: dict[str, int] = {}

    def next_name(self, sort: str) -> str:
        """Names the next thing of a sort that follows from this item."""
        number = self._counts[sort] = self._counts.get(sort, -1) + 1
        name = self.name if len(self.name) <= MAX_LANE_CHARS else f"h{crc32(self.name.encode()):x}"
        return f"{name}/{sort}.{number}"


class Position:
    """Where some code runs: its task, its lane, and the action that it is `within`.

    Where it is `quiet`, as in an action's body, ambient values, prints and files aren't recorded. Where it is
    `muted`, nothing is.
    """

    __slots__ = (
        "born",
        "counts",
        "handling",
        "item",
        "lane",
        "lead",
        "muted",
        "quiet",
        "tapes",
        "task",
        "thread",
        "within",
    )

    def __init__(
        self,
        task: RunningTask,
        lane: str = "",
        born: int = 0,
        within: int | None = None,
        quiet: bool = False,
        muted: bool = False,
        lead: Lead | None = None,
    ) -> None:
        self.task, self.lane, self.born, self.within = task, lane, born, within
        self.quiet, self.muted, self.lead = quiet, muted, lead or Lead()
        self.thread = get_ident()
        self.handling = ""
        """Names the future that `as_completed` has handed over, while the study deals with it."""
        self.item: CurrentItem | None = None
        self.counts: dict[str, int] = {}
        self.tapes: dict[str, Any] = {}

    def count(self, name: str) -> int:
        """Counts the uses of a name in this lane. Returns 0 the first time, then 1, and so on."""
        number = self.counts[name] = self.counts.get(name, -1) + 1
        return number

    def child(self, sort: str, site: str, born: int) -> "Position":
        """The position of something started here.

        `sort` is t for a thread, i for a pool item, a for an asyncio task, or p for a process.
        """
        if self.muted:
            return self
        lane = f"{self.lane}/" if self.lane else ""
        if len(lane) > MAX_LANE_CHARS:
            lane = f"h{crc32(lane.encode()):x}/"
        item = self.item and CurrentItem(self.item.next_name(sort + site))
        site += self.handling  # so what follows from a future is named by that, and not by the order of completion
        lane += f"{sort}{site}.{self.count(sort + site)}"
        child = Position(self.task, lane, born, self.within, self.quiet, lead=Lead(self.lead))
        child.item = item
        return child

    def inside(self, task: RunningTask) -> "Position":
        """The position at the start of an inner task, in which lanes are named afresh."""
        return Position(task, "", 0, self.within, self.quiet, lead=self.lead)

    def spec(self) -> Spec:
        return self.task.id, self.lane, self.born, self.within, self.quiet, self.muted

    def __reduce__(self) -> tuple[Any, ...]:
        return from_spec, (self.spec(),)


def from_spec(spec: Spec) -> Position:
    task, lane, born, within, quiet, muted = spec
    return MUTED if muted else Position(ROOT if task is None else RunningTask(task), lane, born, within, quiet)


ROOT = RunningTask(None)
MUTED = Position(ROOT, quiet=True, muted=True)
variable: ContextVar[Position] = ContextVar("sealtrail_position")
_main = Position(ROOT)


class _Thread(_local):
    item: Position | None = None


_thread = _Thread()


def set_main(position: Position) -> None:
    """Makes this the position of the process, as in a child."""
    global _main
    _main = _thread.item = position
    position.thread = get_ident()
    variable.set(position)


def main() -> Position:
    """The position that this process began in."""
    return _main


def here() -> Position:
    position = variable.get(None)
    if position is not None and (position.muted or position.thread == get_ident()):
        return position
    # Libraries copy the submitter's context into a pool, whose items still need a lane each.
    return _thread.item or position or _main


class at:
    """Runs a block of code in a position.

    With `item`, the position also applies to code in this thread that runs in a copy of another context.
    """

    __slots__ = ("_before", "_item", "_position", "_token")

    def __init__(self, position: Position, *, item: bool = False) -> None:
        self._position, self._item = position, item

    def __enter__(self) -> None:
        self._position.thread = get_ident()
        self._token = variable.set(self._position)
        if self._item:
            self._before, _thread.item = _thread.item, self._position

    def __exit__(self, *_: object) -> None:
        if self._item:
            _thread.item = self._before
        try:  # noqa: SIM105
            variable.reset(self._token)
        except ValueError:  # a generator was finished in another context
            pass
