"""Calls and tasks, as the events so far have left them."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Protocol

from blake3 import blake3
from msgspec import Struct

from ledger.providers.records import Usage
from ledger.state import records as r
from ledger.state.tables import OWN_FAULTS, STATUSES
from ledger.values import canonical, from_tree, plain

if TYPE_CHECKING:
    from ledger.state.pages import Pages

Lane = tuple[int | None, str]
"""A task's id in its revision, and the name of a lane in it."""

NO_USAGE = Usage()
_NO_FAILURES: Mapping[bytes, list[Call]] = MappingProxyType({})


class Call(Struct, eq=False, gc=False, array_like=True):
    """An HTTP request or an action. Its bodies stay in the ledger, at `seq` and `end`."""

    seq: int
    task: int | None
    key: bytes
    lane: str
    time: int
    action: str | None
    safe: bool
    """GET, HEAD and OPTIONS cost nothing, and may be repeated."""
    asks_model: bool
    format: str | None
    model: str | None
    reserved: r.Reserved | None
    within: int | None
    reused: int | None
    attested: int | None
    """The index of the protocol's route that attests it."""
    before: int = 0
    retry_of: Call | None = None
    attempt: int = 0
    born: int = 0
    """When its lane began. It is kept only for a retry."""
    state: str = "pending"
    end: int | None = None
    """Its return or failure event."""
    released: int | None = None
    """The event after which the study may be given the reply: its return, or the end of its attestation."""
    released_time: int = 0
    status: int | None = None
    ok: bool = False
    """It was answered: whole, or as far as the study cared to read, or refused for a fault of its own."""
    whole: bool = False
    """Its reply is complete, and is no error."""
    usage: Usage = NO_USAGE
    microseconds: int = 0
    generation: str | None = None
    lookups: list[r.Metadata] | None = None
    doubtful: bool = False
    """It has been ambiguous, so sending it again takes a decision."""
    decision: str | None = None
    unseen: bool = False
    """The study cancelled it, and never saw how it ended."""
    lost: bool = False
    """Its process ended before the call did."""
    superseded: bool = False
    url: str = ""
    """Kept only if it has a format, or may cost something."""
    opaque: bool = False
    draw: str | None = None
    prompt_secrets: str | None = None
    item: str = ""
    redrawn: bool = False
    billed: bool = False
    charged: float | None = None
    """The cost that was worked out from its recorded rates. The bill may be higher if it is `partial`."""
    partial: bool = False
    job: str | None = None
    """Of a call that started a job, "open" and then "closed". Of one that asked after a job, the state it was told."""
    results: int = 0
    """How many requests of a job it was the first to fetch the results of."""

    @property
    def asked_before(self) -> int:
        """The first event that the study didn't have when it asked, as far as that matters to the order.

        It matters for a call that was cancelled, which is missed if its cause is released too early. It also matters
        where the intent is recorded late: a reused one in the turn of its reply, and one that a resume tried again.
        """
        is_late = self.draw is not None or (self.retry_of is not None and self.retry_of.superseded)
        return self.before if self.before and (self.unseen or is_late) else self.seq

    @property
    def may_cost(self) -> bool:
        return self.asks_model or self.opaque or self.results > 0

    def __eq__(self, other: object) -> bool:
        """Copies of one call are equal, and other calls are not."""
        return isinstance(other, Call) and (self.seq, self.time) == (other.seq, other.time)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return self.seq


class Scored(Struct, gc=False, array_like=True):
    seq: int
    name: str
    value: float
    within: int | None


class Work(Struct, gc=False, array_like=True):
    """What a task has done. It is packed once the task has ended."""

    calls: list[int] = []
    """Their numbers in the revision's `Calls`."""
    scores: list[Scored] = []
    progress: dict[str, int] = {}
    """The seq of each lane's last step."""
    new_work: dict[str, int] | None = None
    """By lane, the last call, schedule or task that it began while the task had a failed call."""
    latest_born: int = 0
    time: r.Timing | None = None
    totals: r.Totals | None = None
    """As its `terminal` states them, if its calls are withheld."""


_NO_WORK = Work()


class TaskArchive(Protocol):
    """What a revision's tasks share."""

    labels: Pages[r.Tree]
    """Each task's own, by its id. The root's come first."""
    work: Pages[Work]

    def calls_of(self, work: Work) -> Sequence[Call]: ...


class Task(Struct, eq=False):
    """A cell of a schedule, a plain task, or (with no id) the script outside every task."""

    id: int | None
    seq: int
    parent: Task | None
    archive: TaskArchive
    scheduled: bool = False
    lane: str = ""
    phase: str = "open"
    status: str | None = None
    end: int | None = None
    result: int | None = None
    raised: bool = False
    refused: str | None = None
    abstained: bool = False
    rejections: int = 0
    children: Sequence[Task] = ()
    failed: Mapping[bytes, list[Call]] = _NO_FAILURES
    """By match key, the failed calls that no retry has followed."""
    schedules: bool = False
    """Set on the root once the study has scheduled a cell, in any task."""
    _work: Work | int = -1
    """Its place in the archive, once it is packed. -1 until the task does something."""

    @property
    def work(self) -> Work:
        """For reading only."""
        work = self._work
        return work if isinstance(work, Work) else _NO_WORK if work < 0 else self.archive.work[work]

    def edit(self) -> Work:
        """Its work as an object that stays, and may be changed."""
        work = self._work
        if not isinstance(work, Work):
            work = self._work = Work() if work < 0 else self.archive.work[work]
        return work

    def put_away(self) -> None:
        self._work = self.archive.work.append(self.edit())

    @property
    def calls(self) -> Sequence[Call]:
        return self.archive.calls_of(self.work)

    @property
    def scores(self) -> Sequence[Scored]:
        return self.work.scores

    @property
    def time(self) -> r.Timing | None:
        return self.work.time

    @property
    def own_labels(self) -> r.Tree:
        return self.archive.labels[self.id or 0]

    def add_child(self, child: Task) -> None:
        if isinstance(self.children, list):
            self.children.append(child)
        else:
            self.children = [child]

    def add_failure(self, call: Call) -> None:
        if not isinstance(self.failed, dict):
            self.failed = {}
        self.failed.setdefault(call.key, []).append(call)

    def remove_failure(self, call: Call) -> None:
        self.failed[call.key].remove(call)
        if not self.failed[call.key] and isinstance(self.failed, dict):
            del self.failed[call.key]

    @property
    def is_cell(self) -> bool:
        """A scheduled task is a cell. In a study that schedules none, so is each outermost task."""
        parent = self.parent
        return self.scheduled or (parent is not None and parent.parent is None and not parent.schedules)

    @property
    def labels(self) -> dict[str, Any]:
        """The labels that it inherits from the tasks around it, overridden by its own."""
        return {name: from_tree(tree) for name, tree in self.label_trees().items()}

    def label_trees(self) -> dict[str, r.Tree]:
        parent = self.parent
        inherited = parent.label_trees() if parent and parent.id else {}
        return {**inherited, **self.own_labels}

    @property
    def name(self) -> str | None:
        """Its labels as `a=1 b=x`, for a message."""
        if self.id is None:
            return None
        return describe_labels(self.label_trees()) or f"#{self.id}"

    def lineage(self) -> Iterator[Task]:
        task: Task | None = self
        while task is not None:
            yield task
            task = task.parent

    def cell(self) -> Task | None:
        """The scheduled cell that this task is, or is inside."""
        return next((task for task in self.lineage() if task.scheduled), None)

    def unanswered(self) -> Iterator[Call]:
        for calls in self.failed.values():
            yield from calls

    def trouble(self) -> str:
        """The status that its calls, and those of its plain tasks, give it; "completed" if none is bad."""
        if not self.failed and not self.children:
            return self.refused or "completed"
        found = {self.refused or "completed"}
        for call in self.unanswered():
            if call.state == "quarantined":
                found.add("quarantined")
            elif call.doubtful and (call.asks_model or call.action):
                found.add("ambiguous")
            elif call.asks_model:
                found.add("provider_missing")
        found.update(child.trouble() for child in self.children if not child.scheduled)
        return min(found, key=STATUSES.index)

    def outcome(self) -> str:
        """The status that it would end with now."""
        status = self.trouble()
        if self.result is None and status not in ("quarantined", "ambiguous"):
            return "not_admitted"
        return "failed" if status == "completed" and self.raised else status


class Entry(Struct, gc=False, array_like=True):
    """An event that is no part of a call."""

    seq: int
    task: int | None
    ref: int | None
    time: int
    record: r.Record
    key: bytes = b""


def describe_labels(trees: dict[str, r.Tree]) -> str:
    texts = ((name, str(plain(tree))) for name, tree in trees.items())
    return " ".join(f"{name}={text if len(text) <= 40 else text[:39] + '…'}" for name, text in texts)


def answered(ending: r.Return) -> bool:
    status = ending.status
    if status is None:
        return ending.error is None
    if ending.provider_fault:
        return False
    return ending.whole or 300 <= status < 400 or status in OWN_FAULTS or (ending.closed and status < 300)


_NAMED = (r.Fact, r.Score)
_BOUNDARY = re.compile(r'boundary="?([^";]+)')


def match_key(step: r.Step, payload: bytes | memoryview = b"", enclosing: bytes = b"") -> bytes:
    """A digest that is equal for two steps of a task just if they ask for the same thing, in whichever lane."""
    if not payload and isinstance(step, _NAMED):
        return _named_key(enclosing, step.kind, step.name)
    if isinstance(step, r.Intent) and step.action is None:
        url, content_type = step.url, step.headers.get("content-type", "")
        if content_type.startswith("multipart/") and (boundary := _BOUNDARY.search(content_type)):
            payload = bytes(payload).replace(b"--" + boundary[1].encode(), b"--")
        for value in step.fresh:
            url, payload = url.replace(value, ""), bytes(payload).replace(value.encode(), b"")
        name = f"{step.method} {url}"
    elif isinstance(step, r.Intent | r.Rejection | r.Resubmission):
        name = f"action {step.action}"
    elif isinstance(step, r.Refusal):
        return bytes.fromhex(step.request)
    elif isinstance(step, _NAMED):
        name = f"{step.kind} {step.name}"
    elif isinstance(step, r.Begin):
        name, payload = "task", canonical(step.labels)
    elif isinstance(step, r.Recall):
        name, payload = f"recall {step.action}", canonical(step.labels)
    elif isinstance(step, r.Schedule):
        name = f"schedule {step.digest}"
    else:
        name = step.kind
    return _key(enclosing, name, payload)


def _key(enclosing: bytes, name: str, payload: bytes | memoryview) -> bytes:
    return blake3(b"%b%b\n" % (enclosing, name.encode())).update(payload).digest(16)


@lru_cache(1024)
def _named_key(enclosing: bytes, kind: str, name: str) -> bytes:
    return _key(enclosing, f"{kind} {name}", b"")


class ScheduleDigest:
    """Takes a schedule's labels, cell by cell."""

    def __init__(self) -> None:
        self._hash, self.size = blake3(), 0

    def add(self, labels: r.Tree) -> None:
        self._hash.update(b"\n" + canonical(labels) if self.size else canonical(labels))
        self.size += 1

    def __str__(self) -> str:
        return self._hash.hexdigest(16)


def schedule_digest(cells: Iterable[r.Tree]) -> str:
    digest = ScheduleDigest()
    for labels in cells:
        digest.add(labels)
    return str(digest)
