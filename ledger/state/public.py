"""The fold for a public copy, in which some kinds have no body.

Headers are still held to the revision's table. What rests on a withheld body can't be checked, so statuses
and totals are taken as the `terminal`, `stop` and `close` events state them.
"""

from ledger.chain.event import Event
from ledger.state import records as r
from ledger.state.entities import Entry, Scored, Task
from ledger.state.revision import Revision
from ledger.state.tables import REVISION, STATUSES, TASK, Illegal, after
from ledger.values import number

UNCHECKED = (
    "each call's ending, retries and attestation",
    "task statuses and totals against their calls",
    "budgets",
    "sealed files against the registration",
    "replay",
)


class PublicRevision(Revision):
    def __init__(self, name: str, *, detailed: bool = True) -> None:
        super().__init__(name, detailed=detailed)
        self._schedules: dict[int, Task] = {}
        self._intents: set[int] = set()

    def task_totals(self, task: Task) -> r.Totals:
        return task.totals if task.status and task.totals else r.Totals()

    def unanswered(self) -> bool:
        return self.close is not None and self.close.unanswered

    def apply(self, event: Event, record: r.Record | None = None, key: bytes | None = None) -> None:
        self.phase = after(REVISION, "a revision", self.phase, event.kind)
        if event.kind == "seal":
            return
        record = None if event.data is None else self._decode(event)
        task = self.root if event.kind == "task" else self.tasks.get(event.task)
        if task is None:
            raise Illegal(f"its task {event.task} was never begun")
        self._header(event, task, record)
        if record is not None:
            self._body(event, task, record)
            if self.detailed:
                self.entries.append(Entry(event.seq, event.task, event.ref, event.time, record))

    def _header(self, event: Event, task: Task, record: r.Record | None) -> None:
        kind = event.kind
        if kind == "registration":
            self.first_seq, self.first_time = event.seq, event.time
        elif kind == "schedule":
            self._schedules[event.seq] = task
        elif kind == "task":
            scheduled = event.ref in self._schedules
            parent = self._schedules[event.ref or 0] if scheduled else self.parent_at(event.ref)
            labels = record.labels if isinstance(record, r.Begin) and isinstance(record.labels, dict) else {}
            self.add_task(event, parent, labels, scheduled)
        elif kind == "result":
            if task.id is None:
                raise Illegal("it belongs to no task")
            task.phase = after(TASK, "a task", task.phase, "result")
        elif kind == "intent":
            self._intents.add(event.seq)
        elif kind == "rejection":
            task.rejections += 1
        elif kind in ("return", "failure", "metadata", "unseen", "decision") and event.ref not in self._intents:
            raise Illegal(f"it answers {event.ref}, which is no intent")

    def _body(self, event: Event, task: Task, record: r.Record) -> None:
        if isinstance(record, r.Score | r.Abstention | r.Restart):
            after(TASK, "a task", task.phase, "step")
        if isinstance(record, r.PublicProtocol):
            if not 1 <= record.rules <= r.RULES:
                raise Illegal(f"it has rules {record.rules}: upgrade sealtrail")
            self.protocol, self.rules = record.protocol, record.rules
        elif isinstance(record, r.Start):
            self.begin_again(record)
        elif isinstance(record, r.Terminal) and event.ref not in self._intents:
            if task.id is None or event.ref != task.seq:
                raise Illegal("it refers to neither its task nor a call")
            if record.status not in STATUSES:
                raise Illegal(f"a task can't end as {record.status}")
            after(TASK, "a task", task.phase, "terminal")
            self.end_task(event, task, record)
            task.totals = record.totals
        elif isinstance(record, r.Score):
            if (value := number(record.value)) is None:
                raise Illegal("its score is no number")
            task.scores.append(Scored(event.seq, record.name, value, record.within))
        elif isinstance(record, r.Abstention):
            task.abstained = True
        elif isinstance(record, r.Restart):
            self.restarts += 1
        elif isinstance(record, r.Stop):
            self.stop, self.totals = record, record.totals
        elif isinstance(record, r.Close):
            if left := next((task for task in self.tasks.values() if task.id and not task.status), None):
                raise Illegal(f"it closes the revision while task {left.id} has no status")
            self.close, self.totals = record, record.totals
