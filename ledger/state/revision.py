"""One revision as a fold over its events. It has no I/O and no clock, and raises Illegal at a bad event."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

from msgspec import Struct

from ledger.chain.event import FORMAT, Event
from ledger.state import accounting, calls, resumption
from ledger.state import records as r
from ledger.state.admission import CELL_STATUS
from ledger.state.budget import Pace
from ledger.state.entities import Call, Entry, Scored, Task, match_key, schedule_digest
from ledger.state.jobs import Jobs
from ledger.state.protocol import Protocol
from ledger.state.tables import MISSING, REVISION, TASK, Illegal, after
from ledger.values import number

MAX_TASK_DEPTH = 64


class Freeze(Struct):
    """Why a revision admits nothing more, and must freeze."""

    reason: str
    message: str


class Revision:
    """With `detailed`, it keeps every call, and as `entries` the events that no call or task stands for.

    Without, it keeps what the rules still need, and lets each answered request go.
    """

    registration: r.Registration

    def __init__(self, name: str, *, detailed: bool = True) -> None:
        self.name = name
        self.detailed = detailed
        self.phase = "new"
        self.first_seq = self.first_time = self.last_seq = 0
        self.protocol = Protocol()
        self.rules = r.RULES
        self.root = Task(None, 0, None, {})
        self.tasks: dict[int | None, Task] = {None: self.root}
        self.calls: dict[int, Call] = {}
        self.pending: dict[int, Call] = {}
        self.held: dict[int, Call] = {}
        self.unseen: list[tuple[int, Call]] = []
        """The returns that the study's latest process cancelled, each with the seq that says so."""
        self.accepted: list[Call] = []
        self.keyed: dict[tuple[str, str], Call] = {}
        self.entries: list[Entry] = []
        self.starts: dict[int, r.Start] = {}
        self.totals = r.Totals()
        self.pace = Pace()
        self.jobs = Jobs()
        self.stand_in: Call | None = None
        self.freezing: Freeze | None = None
        self.stop: r.Stop | None = None
        self.close: r.Close | None = None
        self.last_start = self.restarts = self.last_restart = self.missing_cells = self.evidence = 0
        self._task_at: dict[int, Task] = {}
        self._schedule: tuple[Event, r.Schedule, list[r.Tree]] | None = None

    @property
    def status(self) -> str:
        return self.close.status if self.close and self.phase == "closed" else "open"

    @property
    def stop_reason(self) -> str | None:
        if self.close:
            return self.close.message or self.close.reason
        return self.stop.reason if self.stop else None

    def task_totals(self, task: Task) -> r.Totals:
        """Those of its own calls, without the tasks inside it."""
        totals = accounting.totals_of(task.calls, self.protocol)
        return totals if task.totals is None else accounting.combined([totals, task.totals])

    def unanswered(self) -> bool:
        """Did a model request outside every task go without a whole reply?"""
        return any(call.asks_model for call in self.root.unanswered())

    def key_of(self, step: r.Step, payload: bytes | memoryview = b"") -> bytes:
        inside = self.calls.get(step.within) if step.within is not None else None
        return match_key(step, payload, inside.key if inside else b"")

    def apply(self, event: Event, record: r.Record | None = None, key: bytes | None = None) -> None:
        """Folds in the next event. A writer passes the record and match key that it already has."""
        phase = after(REVISION, "a revision", self.phase, event.kind)
        if event.kind != "seal":
            if record is None:
                record = self._decode(event)
            if self._schedule is not None and event.kind != "task":
                raise Illegal(f"the schedule at {self._schedule[0].seq} lacks some of its cells")
            task = self.root if event.kind == "task" else self.tasks.get(event.task)
            if task is None:
                raise Illegal(f"its task {event.task} was never begun")
            if key is None and isinstance(record, r.Step):
                key = self._key(event, record)
            if event.kind in calls.KINDS or (event.kind == "terminal" and event.ref in self.calls):
                calls.apply(self, event, task, record, key or b"")
            else:
                if handler := _HANDLERS.get(event.kind):
                    handler(self, event, task, record)
                if self.detailed and event.kind != "terminal" and not (event.kind == "task" and self._is_cell(event)):
                    self.entries.append(Entry(event.seq, event.task, event.ref, event.time, record, key or b""))
        self.phase, self.last_seq = phase, event.seq

    def _is_cell(self, event: Event) -> bool:
        return self.tasks[event.task].scheduled

    def _decode(self, event: Event) -> r.Record:
        try:
            return r.decode(event.kind, event.data or b"")
        except (ValueError, RecursionError) as error:
            raise Illegal(f"its body is no valid `{event.kind}` ({error})") from None

    def _key(self, event: Event, step: r.Step) -> bytes:
        data = event.data or b""
        try:
            return self.key_of(step, memoryview(data)[data.find(b"\n") + 1 or len(data) :])
        except (ValueError, RecursionError) as error:
            raise Illegal(f"its body is no valid `{event.kind}` ({error})") from None

    def step(self, event: Event, task: Task, step: r.Step, *, retry: bool = False) -> None:
        after(TASK, "a task", task.phase, "step")
        if step.within is not None:
            inside = self.pending.get(step.within)
            if inside is None or inside.action is None:
                raise Illegal(f"it claims to be inside {step.within}, which is no running action")
        task.progress[step.lane] = event.seq
        if task.failed and self.rules > 1 and isinstance(step, r.Intent | r.Schedule | r.Begin):
            task.new_work = task.new_work or {}
            task.new_work[step.lane] = event.seq
        if step.born > task.latest_born and not retry:
            task.latest_born = step.born

    def freeze(self, reason: str, message: str) -> None:
        self.freezing = self.freezing or Freeze(reason, message)

    def _registration(self, event: Event, task: Task, record: r.Registration) -> None:
        if not (1 <= record.format <= FORMAT and 1 <= record.rules <= r.RULES):
            raise Illegal(f"it has format {record.format} and rules {record.rules}: upgrade sealtrail")
        self.registration, self.protocol, self.rules = record, record.protocol, record.rules
        self.first_seq, self.first_time = event.seq, event.time

    def _protocol(self, event: Event, task: Task, record: r.PublicProtocol) -> None:
        if record != r.PublicProtocol(rules=self.registration.rules, protocol=self.protocol):
            raise Illegal("it isn't the protocol that was registered")

    def _start(self, event: Event, task: Task, record: r.Start) -> None:
        if blocking := resumption.undecided(self):
            raise Illegal(f"it resumes with no decision on the ambiguous intent {blocking[0].seq}")
        if record != resumption.next_start(self):
            raise Illegal("it tries again other calls or tasks than the rules give")
        calls.interrupt(self)
        self.begin_again(record)
        calls.restore_unseen(self)
        self.starts[event.seq], self.last_start = record, event.seq

    def begin_again(self, record: r.Start) -> None:
        superseded = set(record.superseded)
        for seq in superseded & self.calls.keys():
            self.calls[seq].superseded = True
        for task_id in record.reopened:
            task = self.tasks.get(task_id, self.root)
            task.phase = after(TASK, "a task", task.phase, "reopen")
            if self.rules > 1 and task.is_cell and task.status in MISSING:
                self.missing_cells -= 1
            task.status = task.end = task.result = task.time = None
            task.raised = False
        if superseded:
            self.keyed = {key: call for key, call in self.keyed.items() if not call.superseded}
            for task in self.tasks.values():
                task.scores = [score for score in task.scores if score.within not in superseded]
        self.stop = None

    def _stop(self, event: Event, task: Task, record: r.Stop) -> None:
        self._check_rest(record.totals)
        self.stop = record

    def _check_rest(self, stated: r.Totals) -> None:
        if self.pending:
            raise Illegal(f"intent {min(self.pending)} has neither a return nor a failure")
        self._check_totals(stated, self.totals)

    def _close(self, event: Event, task: Task, record: r.Close) -> None:
        if left := next((task for task in self.tasks.values() if task.id and not task.status), None):
            raise Illegal(f"it closes the revision while task {left.id} has no status")
        if self.held:
            raise Illegal(f"it closes the revision while intent {min(self.held)} awaits attestation")
        if record.status == "completed" and (self.freezing or record.exit_code != 0 or self.phase != "running"):
            why = self.freezing.message if self.freezing else "The script didn't run to its end."
            raise Illegal(f"it completes a revision that had to freeze. {why}")
        if record.unanswered != self.unanswered():
            raise Illegal("it misstates whether every model request was answered")
        self._check_rest(record.totals)
        self.close = record

    def _check_totals(self, stated: r.Totals | None, actual: r.Totals) -> None:
        if stated != actual:
            stated = stated or r.Totals()
            names = [name for name in actual.__struct_fields__ if getattr(stated, name) != getattr(actual, name)]
            raise Illegal(f"its totals aren't those of the calls ({', '.join(names) or 'none are stated'})")

    def _open_schedule(self, event: Event, task: Task, record: r.Schedule) -> None:
        self.step(event, task, record)
        if record.size:
            self._schedule = event, record, []

    def _begin(self, event: Event, _: Task, record: r.Begin) -> None:
        if not isinstance(record.labels, dict):
            raise Illegal("its labels aren't an object")
        scheduled = self._schedule is not None
        if self._schedule is not None:
            opening, schedule, cells = self._schedule
            if event.ref != opening.seq:
                raise Illegal(f"the schedule at {opening.seq} lacks some of its cells")
            parent = self.tasks[opening.task]
            cells.append(record.labels)
            if len(cells) == schedule.size:
                self._schedule = None
                if schedule_digest(cells) != schedule.digest:
                    raise Illegal("the cells aren't those that their schedule names")
        else:
            parent = self.parent_at(event.ref)
            self.step(event, parent, record)
        self.add_task(event, parent, record.labels, scheduled).lane = record.lane

    def parent_at(self, ref: int | None) -> Task:
        if ref is not None and ref not in self._task_at:
            raise Illegal(f"it refers to {ref}, which is no task")
        return self.root if ref is None else self._task_at[ref]

    def add_task(self, event: Event, parent: Task, labels: r.Tree, scheduled: bool) -> Task:
        if event.task != len(self.tasks):
            raise Illegal(f"it begins task {event.task}, and the next task is {len(self.tasks)}")
        if parent is not self.root and sum(1 for _ in parent.lineage()) > MAX_TASK_DEPTH:
            raise Illegal(f"tasks are nested more than {MAX_TASK_DEPTH} deep")
        task = self.tasks[event.task] = self._task_at[event.seq] = Task(
            event.task, event.seq, parent, labels, scheduled
        )
        parent.children.append(task)
        self.root.schedules |= scheduled
        return task

    def _result(self, event: Event, task: Task, record: r.Result) -> None:
        if task.id is None:
            raise Illegal("it belongs to no task")
        task.phase = after(TASK, "a task", task.phase, "result")
        task.result, task.raised = event.seq, record.error is not None

    def task_status(self, task: Task) -> str:
        """The status that ending the task now would give it. A call still in flight never gets its reply."""
        status = task.outcome()
        if status != "quarantined" and (self.pending or self.held):
            waiting = [call for call in task.calls if call.state in ("pending", "held")]
            if any(call.state == "pending" and (call.asks_model or call.action) for call in waiting):
                return "ambiguous"
            if waiting and any(call.asks_model for call in waiting) and status not in MISSING:
                return "provider_missing"
        return status

    def _terminal(self, event: Event, task: Task, record: r.Terminal) -> None:
        if task.id is None or event.ref != task.seq:
            raise Illegal("it refers to neither its task nor a call")
        after(TASK, "a task", task.phase, "terminal")
        if record.status != (status := self.task_status(task)):
            raise Illegal(f"it ends the task as {record.status}, and its events make it {status}")
        self._check_totals(record.totals, self.task_totals(task))
        self.end_task(event, task, record)
        if task.result is not None and (task.scheduled or not task.raised):  # so it is never reopened
            task.progress.clear()
        most = self.protocol.stop.max_missing_cells
        if task.is_cell and status in MISSING:
            self.missing_cells += 1
            if most is not None and self.missing_cells > most:
                self.freeze("missing_cells", f"More cells are missing than max_missing_cells = {most} allows.")

    def end_task(self, event: Event, task: Task, record: r.Terminal) -> None:
        task.phase, task.status, task.end = "ended", record.status, event.seq
        task.time = record.time if self.detailed else None

    def _refusal(self, event: Event, task: Task, record: r.Refusal) -> None:
        after(TASK, "a task", task.phase, "step")
        if record.ends in ("cell", "revision"):
            task.refused = task.refused or CELL_STATUS.get(record.reason, "not_admitted")
        if record.ends == "revision":
            self.freeze(record.reason, record.message)

    def _rejection(self, event: Event, task: Task, record: r.Rejection) -> None:
        self._evidence(event, task, record)
        task.rejections += 1

    def _resubmission(self, event: Event, task: Task, record: r.Resubmission) -> None:
        first = self.keyed.get((record.action, record.key))
        if first is None or first.seq != event.ref or first.state != "returned":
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
        task.scores.append(Scored(event.seq, record.name, value, record.within))

    def _abstention(self, event: Event, task: Task, record: r.Abstention) -> None:
        self.step(event, task, record)
        task.abstained = True

    def _restart(self, event: Event, task: Task, record: r.Restart) -> None:
        self.step(event, task, record)
        self.restarts += 1
        self.last_restart = event.seq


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
