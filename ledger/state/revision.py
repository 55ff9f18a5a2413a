"""One revision as a fold over its events. It has no I/O and no clock, and raises Illegal at a bad event."""

from __future__ import annotations

import sys
from bisect import bisect_left
from collections.abc import Callable
from typing import Any

from msgspec import structs

from ledger.chain.event import FORMAT, Event
from ledger.state import calls, resumption
from ledger.state import records as r
from ledger.state.admission import CELL_STATUS, STILL_ABANDONED
from ledger.state.entities import Entry, ScheduleDigest, Scored, Task
from ledger.state.revision_state import RevisionState
from ledger.state.tables import MISSING, REVISION, STATUSES, TASK, Illegal, after
from ledger.values import number

MAX_TASK_DEPTH = 64

UNCHECKED_IF_PUBLIC = (
    "each call's ending, retries and attestation",
    "task statuses and totals against their calls",
    "budgets",
    "sealed files against the registration",
    "replay",
)


def _invalid(event: Event, error: Exception) -> Illegal:
    return Illegal(f"its body is no valid `{event.kind}` ({error})")


class Revision(RevisionState):
    """The same fold reads a revision whose bodies are withheld, and leaves out each rule that rests on one."""

    def __init__(self, name: str, *, detailed: bool = True) -> None:
        super().__init__(name, detailed=detailed)
        self._schedule: tuple[Event, r.Schedule, ScheduleDigest] | None = None
        self._withheld_schedules: dict[int | None, Task] = {}
        self._withheld_intents: set[int | None] = set()

    def apply(self, event: Event, record: r.Record | None = None, key: bytes | None = None) -> None:
        """Folds in the next event. A writer passes the record and match key that it already has."""
        kind = event.kind
        phase = REVISION[self.phase].get(kind) or after(REVISION, "a revision", self.phase, kind)
        if kind != "seal":
            if self.phase == "new":
                self.public, self.first_seq, self.first_time = event.data is None, event.seq, event.time
            # A file's content is the one body that an export may leave out of a whole revision.
            if record is None and (event.data is not None or not (self.public or kind == "file")):
                try:
                    record = r.decode(kind, event.data or b"")
                except (ValueError, RecursionError) as error:
                    raise _invalid(event, error) from None
            if self._schedule is not None and kind != "task":
                raise Illegal(f"the schedule at {self._schedule[0].seq} lacks some of its cells")
            task = self.root if kind == "task" else self.tasks.get(event.task)
            if task is None:
                raise Illegal(f"its task {event.task} was never begun")
            if key is None and self._schedule is None and isinstance(record, r.Step):
                key = self._key(event, record)
            if kind in calls.KINDS or (kind == "terminal" and event.ref != task.seq and self._is_intent(event.ref)):
                if self.public or record is None:
                    self._withheld_call(event)
                else:
                    calls.apply(self, event, task, record, key or b"")
            else:
                if (record is not None or kind in _TOLD_BY_HEADER) and kind in _HANDLERS:
                    _HANDLERS[kind](self, event, task, record)
                listed = self.detailed and kind != "terminal" and kind != "file"
                if listed and record is not None and not (kind == "task" and self.tasks[event.task].scheduled):
                    self.entries.append(Entry(event.seq, event.task, event.ref, event.time, record, key or b""))
        self.phase, self.last_seq = phase, event.seq

    def _is_intent(self, seq: int | None) -> bool:
        return seq in self.calls or seq in self._withheld_intents

    def _withheld_call(self, event: Event) -> None:
        if event.kind == "intent":
            self._withheld_intents.add(event.seq)
        elif event.ref not in self._withheld_intents:
            raise Illegal(f"it answers {event.ref}, which is no intent")

    def _key(self, event: Event, step: r.Step) -> bytes:
        data = event.data or b""
        try:
            return self.key_of(step, memoryview(data)[start:] if (start := data.find(b"\n") + 1) else b"")
        except (ValueError, RecursionError) as error:
            raise _invalid(event, error) from None

    def _registration(self, event: Event, task: Task, record: r.Registration) -> None:
        if not (1 <= record.format <= FORMAT and 1 <= record.rules <= r.RULES):
            raise Illegal(f"it has format {record.format} and rules {record.rules}: upgrade sealtrail")
        self.registration, self.protocol, self.rules = record, record.protocol, record.rules
        self.reuses = record.offered()

    def _protocol(self, event: Event, task: Task, record: r.PublicProtocol) -> None:
        if self.public:
            if not 1 <= record.rules <= r.RULES:
                raise Illegal(f"it has rules {record.rules}: upgrade sealtrail")
            self.protocol, self.rules = record.protocol, record.rules
        elif record != r.PublicProtocol(rules=self.registration.rules, protocol=self.protocol):
            raise Illegal("it isn't the protocol that was registered")

    def _start(self, event: Event, task: Task, record: r.Start) -> None:
        if blocking := resumption.undecided(self):
            raise Illegal(f"it resumes with no decision on the ambiguous intent {blocking[0].seq}")
        if not self.public and structs.replace(record, on_ambiguous=None) != resumption.next_start(self):
            raise Illegal("it tries again other calls or tasks than the rules give")
        calls.interrupt(self)
        self._begin_again(record)
        calls.restore_unseen(self)
        self.starts[event.seq], self.last_start, self.on_ambiguous = record, event.seq, record.on_ambiguous

    def _begin_again(self, record: r.Start) -> None:
        superseded = set(record.superseded)
        for call in filter(None, map(self.calls.edit, superseded)):
            call.superseded = True
        for task_id in record.reopened:
            task = self.tasks.get(task_id, self.root)
            task.phase = after(TASK, "a task", task.phase, "reopen")
            if self.rules > 1 and task.is_cell and task.status in MISSING:
                self.missing_cells -= 1
            task.status = task.end = task.result = task.edit().time = None
            task.raised = False
        if superseded:
            self.keyed = {key: call for key, call in self.keyed.items() if not call.superseded}
            for task in self.tasks.values():
                if any(score.within in superseded for score in task.scores):
                    task.edit().scores = [score for score in task.scores if score.within not in superseded]
        self.stop = None

    def _stop(self, event: Event, task: Task, record: r.Stop) -> None:
        self._check_rest(record.totals)
        self.stop = record

    def _check_rest(self, stated: r.Totals) -> None:
        if self.pending:
            raise Illegal(f"intent {min(self.pending)} has neither a return nor a failure")
        if self.public:
            self.totals = stated
        self._check_totals(stated, self.totals)

    def _close(self, event: Event, task: Task, record: r.Close) -> None:
        if left := next((task for task in self.tasks.values() if task.id and not task.status), None):
            raise Illegal(f"it closes the revision while task {left.id} has no status")
        if self.held:
            raise Illegal(f"it closes the revision while intent {min(self.held)} awaits attestation")
        ran_through = record.exit_code == 0 and self.phase == "running"
        if record.status == "completed" and not self.public and not (ran_through and self.freezing is None):
            why = self.freezing.message if self.freezing else "The script didn't run to its end."
            raise Illegal(f"it completes a revision that had to freeze. {why}")
        if not self.public and record.unanswered != self.unanswered():
            raise Illegal("it misstates whether every model request was answered")
        self._check_rest(record.totals)
        self.close = record

    def _check_totals(self, stated: r.Totals | None, actual: r.Totals) -> None:
        if stated != actual:
            stated = stated or r.Totals()
            names = [name for name in actual.__struct_fields__ if getattr(stated, name) != getattr(actual, name)]
            raise Illegal(f"its totals aren't those of the calls ({', '.join(names) or 'none are stated'})")

    def _open_schedule(self, event: Event, task: Task, record: r.Schedule | None) -> None:
        if record is None or self.public:
            self._withheld_schedules[event.seq] = task
            return
        self.step(event, task, record)
        if record.size:
            self._schedule = event, record, ScheduleDigest()

    def _begin(self, event: Event, _: Task, record: r.Begin | None) -> None:
        if record is not None and not isinstance(record.labels, dict):
            raise Illegal("its labels aren't an object")
        record = record or r.Begin(labels={})
        scheduled = self._schedule is not None or event.ref in self._withheld_schedules
        if self._schedule is not None:
            opening, schedule, cells = self._schedule
            if event.ref != opening.seq:
                raise Illegal(f"the schedule at {opening.seq} lacks some of its cells")
            parent = self.tasks[opening.task]
            cells.add(record.labels)
            if cells.size == schedule.size:
                self._schedule = None
                if str(cells) != schedule.digest:
                    raise Illegal("the cells aren't those that their schedule names")
        elif scheduled:
            parent = self._withheld_schedules[event.ref]
        else:
            parent = self.parent_at(event.ref)
            self.step(event, parent, record)
        self._add_task(event, parent, record.labels, scheduled).lane = record.lane

    def parent_at(self, ref: int | None) -> Task:
        if ref is None:
            return self.root
        task = self.tasks.get(1 + bisect_left(range(1, len(self.tasks)), ref, key=lambda id: self.tasks[id].seq))
        if task is None or task.seq != ref:
            raise Illegal(f"it refers to {ref}, which is no task")
        return task

    def _add_task(self, event: Event, parent: Task, labels: r.Tree, scheduled: bool) -> Task:
        if event.task != len(self.tasks):
            raise Illegal(f"it begins task {event.task}, and the next task is {len(self.tasks)}")
        if parent is not self.root and sum(1 for _ in parent.lineage()) > MAX_TASK_DEPTH:
            raise Illegal(f"tasks are nested more than {MAX_TASK_DEPTH} deep")
        task = self.tasks[event.task] = Task(event.task, event.seq, parent, self.archive, scheduled)
        self.archive.labels.append(labels)
        parent.add_child(task)
        self.root.schedules |= scheduled
        return task

    def _result(self, event: Event, task: Task, record: r.Result | None) -> None:
        if task.id is None:
            raise Illegal("it belongs to no task")
        task.phase = after(TASK, "a task", task.phase, "result")
        task.result, task.raised = event.seq, record is not None and record.error is not None

    def _terminal(self, event: Event, task: Task, record: r.Terminal) -> None:
        if task.id is None or event.ref != task.seq:
            raise Illegal("it refers to neither its task nor a call")
        after(TASK, "a task", task.phase, "terminal")
        if record.status not in STATUSES:
            raise Illegal(f"a task can't end as {record.status}")
        status = record.status if self.public else self.task_status(task)
        if record.status != status:
            raise Illegal(f"it ends the task as {record.status}, and its events make it {status}")
        work = task.edit()
        if self.public:
            work.totals = record.totals
        else:
            self._check_totals(record.totals, self.task_totals(task))
        task.phase, task.status, task.end = "ended", status, event.seq
        work.time = record.time
        if task.result is not None and (task.scheduled or not task.raised):  # so it is never reopened
            work.progress.clear()
        task.put_away()
        if status in MISSING and task.is_cell:
            self.missing_cells += 1
            most = self.protocol.stop.max_missing_cells
            if most is not None and self.missing_cells > most:
                self.freeze("missing_cells", f"More cells are missing than max_missing_cells = {most} allows.")

    def _refusal(self, event: Event, task: Task, record: r.Refusal) -> None:
        after(TASK, "a task", task.phase, "step")
        if record.ends in ("cell", "revision") or record.reason == STILL_ABANDONED:
            task.refused = task.refused or CELL_STATUS.get(record.reason, "not_admitted")
        if record.ends == "revision":
            self.freeze(record.reason, record.message)

    def _rejection(self, event: Event, task: Task, record: r.Rejection | None) -> None:
        if record is not None:
            self._evidence(event, task, record)
        task.rejections += 1

    def _resubmission(self, event: Event, task: Task, record: r.Resubmission) -> None:
        first = self.keyed.get((record.action, record.key))
        if not self.public and (first is None or first.seq != event.ref or first.state != "returned"):
            raise Illegal("it refers to no returned action with its key")
        self.step(event, task, record)

    def _evidence(self, event: Event, task: Task, record: r.Step) -> None:
        self.step(event, task, record)
        self.evidence += 1

    def _score(self, event: Event, task: Task, record: r.Score) -> None:
        value, record.name = number(record.value), sys.intern(record.name)
        if value is None:
            raise Illegal("its score is no number")
        self._evidence(event, task, record)
        task.edit().scores.append(Scored(event.seq, record.name, value, record.within))

    def _abstention(self, event: Event, task: Task, record: r.Abstention) -> None:
        self.step(event, task, record)
        task.abstained = True

    def _restart(self, event: Event, task: Task, record: r.Restart) -> None:
        self.step(event, task, record)
        self.restarts += 1
        self.last_restart = event.seq


_TOLD_BY_HEADER = frozenset({"schedule", "task", "result", "rejection"})
"""The kinds that change a revision even if their bodies are withheld."""

_HANDLERS: dict[str, Callable[[Revision, Event, Task, Any], None]] = {
    "registration": Revision._registration,
    "protocol": Revision._protocol,
    "start": Revision._start,
    "stop": Revision._stop,
    "close": Revision._close,
    "schedule": Revision._open_schedule,
    "task": Revision._begin,
    "result": Revision._result,
    "terminal": Revision._terminal,
    "refusal": Revision._refusal,
    "rejection": Revision._rejection,
    "resubmission": Revision._resubmission,
    "recall": Revision.step,
    "fact": Revision._evidence,
    "score": Revision._score,
    "abstention": Revision._abstention,
    "restart": Revision._restart,
}
