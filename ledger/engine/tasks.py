"""Tasks and schedules, and the steps inside them that aren't calls."""

from typing import cast

from ledger.engine.differences import LEFT_THE_RECORD, Differences
from ledger.engine.effects import SendRecalled, Warn
from ledger.engine.matching import Matching
from ledger.engine.outbox import Outbox
from ledger.engine.questions import Question, Step
from ledger.state import records as r
from ledger.state.entities import Entry, Task
from ledger.state.memory import Memory
from ledger.values.tolerance import compare, explain
from ledger.wire import replies
from seals.findings import Finding

MAX_FAILURES_SHOWN = 3
_RESTARTS = "The study restarts."


class Tasks:
    def __init__(self, out: Outbox, matching: Matching, differences: Differences, *, live: bool) -> None:
        self._out, self._revision, self._live = out, out.revision, live
        self._matching, self._differences = matching, differences
        self._memory = Memory(out.revision)
        self.ended: set[int | None] = set()
        """The tasks that have ended in this process of the study."""
        self._failures = 0

    def record(self, step: Step) -> None:
        """A step that the record doesn't hold yet."""
        out, revision, record, task = self._out, self._revision, step.record, step.task
        if isinstance(record, r.Begin):
            event = out.record(record, len(revision.tasks), task.seq or None, key=step.key)
        else:
            if isinstance(record, r.Recall):
                record.count = len(self._memory.recall(record.action, record.labels, revision.last_seq + 1))
            event = out.record(record, task.id, None, step.payload, step.key)
        if isinstance(record, r.Schedule):
            for labels in step.cells or ():
                out.record(r.Begin(labels=labels), len(revision.tasks), event.seq, key=b"")
            out.must_commit = True
        if isinstance(record, r.Restart):
            out.stop("restart", _RESTARTS)
            out.refuse(step, _RESTARTS, "run")  # as a rule, its process ends without this answer
        else:
            self.answer(step, Entry(event.seq, event.task, event.ref, event.time, record))

    def answer(self, question: Question, entry: Entry) -> None:
        """From the entry, which was recorded just now or by an earlier process."""
        out, record = self._out, entry.record
        if isinstance(record, r.Begin):
            out.reply(question, replies.TaskBegun(question.id, entry.task or 0))
        elif isinstance(record, r.Schedule):
            first = self._revision.parent_at(entry.seq + 1).id if record.size else 0
            out.reply(question, replies.Scheduled(question.id, first or 0, record.cluster))
        elif isinstance(record, r.Recall):
            actions = self._memory.recall(record.action, record.labels, entry.seq)
            if len(actions) != record.count:
                message = f"The recall of {record.action} read {record.count} actions; the events hold {len(actions)}."
                self._differences.find(Finding("recall_differs", message, entry.seq, question.task.name))
            out.after_commit.append(SendRecalled(question.peer, question.id, actions))
        else:
            out.reply(question, replies.Ok(question.id))

    def admit(self, question: Question) -> None:
        out, cell = self._out, question.task
        begun = cell.result is not None or cell.work.progress or cell.refused
        is_new = self._live and cell.status is None
        if out.stopping is not None:
            out.refuse(question, out.stopping.message, "run")
        elif begun or (is_new and self._revision.freezing is None):
            out.reply(question, replies.Ok(question.id))
        else:
            status = out.end_task(cell) if is_new else cell.status
            out.reply(question, replies.TaskStatus(question.id, status or "not_admitted"))

    def end(self, question: Question, result: r.Result, time: r.Timing) -> None:
        out, task, differences = self._out, question.task, self._differences
        self.ended.add(task.id)
        diverged, found = differences.has_diverged(task), differences.count
        if task.result is not None and not diverged:
            self._compare(task, task.result, result)
        self._matching.end_task(task)
        if not self._live or task.result is not None:
            status = "failed" if diverged else task.status or "not_admitted"
        elif diverged or differences.count > found:
            out.refuse(question, LEFT_THE_RECORD, "run")
            return
        else:
            out.record(result, task.id)
            status = out.end_task(task, time)
            if status == "failed" and task.scheduled and result.error is not None:
                self._warn_of(task, result.error)
        out.reply(question, replies.TaskStatus(question.id, status))

    def _warn_of(self, task: Task, error: r.Raised) -> None:
        self._failures += 1
        if self._failures <= MAX_FAILURES_SHOWN:
            self._out.effects.append(Warn(f"The cell {task.name} failed: {_error_name(error)}: {error.text[:300]}"))

    def _compare(self, task: Task, seq: int, now: r.Result) -> None:
        was = cast(r.Result, self._revision.entries.at(seq).record)
        if (was.error and was.error.type) != (now.error and now.error.type):
            why = f": {now.error.text[:300]}" if now.error else ""
            message = f"The task ended with {_error_name(was.error)}, and now ends with {_error_name(now.error)}{why}."
        elif compare(was.value, now.value) == "beyond":
            message = f"The cell's value differs: {explain(was.value, now.value)}"
        else:
            self._matching.counts["cells"] += task.is_cell
            return
        self._differences.find(Finding("cell_differs", message, seq, task.name))


def _error_name(error: r.Raised | None) -> str:
    return error.type.partition(":")[2] if error else "no error"
