"""Tasks and schedules, and the steps inside them that aren't calls."""

import msgspec

from ledger.chain.event import payload_of
from ledger.evidence.journal import Journal
from ledger.runner.desk import Desk, Ticket
from ledger.runner.history import History
from ledger.state import records as r
from ledger.state.entities import Entry, Task
from ledger.state.memory import Memory
from ledger.values.tolerance import compare, explain
from seals.findings import Finding

MAX_FAILURES_SHOWN = 3


class Tasks:
    def __init__(self, desk: Desk, history: History, journal: Journal | None) -> None:
        self._desk, self._history, self._journal = desk, history, journal
        self._revision = desk.revision
        self._memory = Memory(desk.revision)
        self.ended: set[int | None] = set()
        self._failures = 0

    def record(self, ticket: Ticket, journal: Journal) -> None:
        """A step that the record doesn't hold yet."""
        record, task, revision = ticket.record, ticket.task, self._revision
        if isinstance(record, r.Begin):
            event = journal.record(record, len(revision.tasks), task.seq or None, key=ticket.key)
        else:
            if isinstance(record, r.Recall):
                record.count = len(self._memory.recall(record.action, record.labels, journal.writer.size + 1))
            event = journal.record(record, task.id, None, ticket.payload, ticket.key)
        if isinstance(record, r.Schedule):
            for labels in ticket.extra:
                journal.record(r.Begin(labels=labels), len(revision.tasks), event.seq, key=b"")
            self._desk.must_commit = True
        if isinstance(record, r.Restart):
            self._desk.stop("restart", "The study restarts.")
            self._desk.halt(ticket, "The study restarts.", "run")  # as a rule, its process ends without this answer
        else:
            self.answer(ticket, Entry(event.seq, event.task, event.ref, event.time, record))

    def answer(self, ticket: Ticket, entry: Entry) -> None:
        record = entry.record
        value: object = None
        if isinstance(record, r.Begin):
            value = entry.task
        elif isinstance(record, r.Schedule):
            value = self._revision.parent_at(entry.seq + 1).id if record.size else 0, record.cluster
        elif isinstance(record, r.Recall):
            value = self._recall(ticket, entry.seq, record)
        self._desk.reply(ticket, value=value)

    def _recall(self, ticket: Ticket, seq: int, recall: r.Recall) -> list[tuple[int, r.Tree, bytes, bytes]]:
        calls, store = self._memory.recall(recall.action, recall.labels, seq), self._desk.store
        if len(calls) != recall.count:
            message = f"The recall of {recall.action} read {recall.count} actions; the events hold {len(calls)}."
            self._history.find(Finding("recall_differs", message, seq, ticket.task.name))
        return [
            (
                call.seq,
                self._revision.tasks[call.task].label_trees(),
                payload_of(store.data(call.seq)),
                payload_of(store.data(call.end or 0)),
            )
            for call in calls
        ]

    def admit(self, ticket: Ticket) -> None:
        desk, cell = self._desk, ticket.task
        begun = cell.result is not None or cell.progress or cell.refused
        if desk.stopping is not None:
            desk.halt(ticket, desk.stopping.message, "run")
        elif begun or (self._journal is not None and self._revision.freezing is None and cell.status is None):
            desk.reply(ticket)
        else:
            if self._journal is not None and cell.status is None:
                self._journal.end_task(cell)
            desk.reply(ticket, value=cell.status or "not_admitted")

    def end(self, ticket: Ticket) -> None:
        desk, task, result = self._desk, ticket.task, ticket.record
        self.ended.add(task.id)
        diverged = self._history.has_diverged(task)
        found = len(self._history.findings)
        if task.result is not None and not diverged:
            self._compare(task, r.read(r.Result, desk.store.data(task.result)), result)
        self._history.end_task(task)
        if self._journal is None or task.result is not None:
            desk.reply(ticket, value="failed" if diverged else task.status or "not_admitted")
        elif len(self._history.findings) > found or diverged:
            desk.halt(ticket, self._history.findings[-1].message, "run")
        else:
            self._journal.record(result, task.id)
            status = self._journal.end_task(task, msgspec.convert(ticket.extra, r.Timing))
            if status == "failed" and task.scheduled:
                self._failed(task, result.error)
            desk.reply(ticket, value=status)

    def _failed(self, task: Task, error: r.Raised) -> None:
        self._failures += 1
        if self._failures <= MAX_FAILURES_SHOWN:
            self._desk.warn(f"The cell {task.name} failed: {_outcome(error)}: {error.text[:300]}")

    def _compare(self, task: Task, was: r.Result, now: r.Result) -> None:
        if (was.error and was.error.type) != (now.error and now.error.type):
            why = f": {now.error.text[:300]}" if now.error else ""
            message = f"The task ended with {_outcome(was.error)}, and now ends with {_outcome(now.error)}{why}."
        elif compare(was.value, now.value) == "beyond":
            message = f"The cell's value differs: {explain(was.value, now.value)}"
        else:
            self._history.counts["cells"] += task.is_cell
            return
        self._history.find(Finding("cell_differs", message, task.result, task.name))


def _outcome(error: r.Raised | None) -> str:
    return error.type.partition(":")[2] if error else "no error"
