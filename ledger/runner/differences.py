"""Putting into words how a study left its record."""

from itertools import islice

from ledger.chain.store import Store
from ledger.runner.desk import Ticket
from ledger.state import records as r
from ledger.state.entities import Call, Entry, Task, describe_labels
from ledger.state.playback import Playback, Recorded, lane_of, required
from ledger.values.tolerance import explain
from ledger.views.changes import describe_change
from seals.findings import Finding

_CODES = {"intent": "request", "resubmission": "action", "rejection": "action", "refusal": "request"}


def _code(record: r.Record) -> str:
    return (
        "action"
        if getattr(record, "action", None) and record.kind != "recall"
        else (_CODES.get(record.kind, record.kind))
    )


def describe(record: r.Record) -> str:
    if isinstance(record, r.Intent) and record.action is None:
        return f"the request {record.method} {record.url}"
    if isinstance(record, r.Intent | r.Resubmission | r.Rejection):
        return f"the action {record.action}"
    if isinstance(record, r.Fact | r.Score):
        return f"the {record.kind} {record.name!r}"
    if isinstance(record, r.Begin):
        return f"the task {describe_labels(record.labels)}"
    if isinstance(record, r.Schedule):
        return f"a schedule of {record.size} cells"
    if isinstance(record, r.Recall):
        return f"a recall of {record.action} with {describe_labels(record.labels) or 'no labels'}"
    return "a request that was refused" if isinstance(record, r.Refusal) else f"a {record.kind}"


def _sentence(text: str) -> str:
    return text[0].upper() + text[1:]


def _record(store: Store, step: Recorded) -> r.Record:
    return step.record if isinstance(step, Entry) else r.read(r.Intent, store.data(step.seq))


def never_made(store: Store, task: Task, step: Recorded, more: int = 0) -> Finding:
    record = _record(store, step)
    others = f", nor for {more} later steps of this task" if more else ""
    message = f"{_sentence(describe(record))} was recorded, and the study never asked for it{others}."
    return Finding(f"{_code(record)}_missing", message, step.seq, task.name)


def unexpected(store: Store, playback: Playback, ticket: Ticket) -> Finding:
    """Why a step matches nothing: it differs from the one that was due, or it is one too many."""
    record, task = ticket.record, ticket.task
    code, subject = _code(record), _sentence(describe(record))
    safe = isinstance(record, r.Intent) and record.method in r.SAFE_METHODS
    used = playback.times_recorded(task.id, ticket.key)
    due = None if safe else _counterpart(store, playback, ticket)
    if due is not None and not (used and lane_of(due) != record.lane):
        change = _change(store, due, ticket)
        return Finding(f"{code}_differs", f"{subject} differs from the recorded one. {change}", due.seq, task.name)
    if used:
        times = "once" if len(used) == 1 else f"{len(used)} times"
        message = f"{subject} is one too many: it was recorded {times}, and its return is used up."
        return Finding(f"{code}_extra", message, used[-1].seq, task.name)
    cache = " If a library makes it only while its cache is cold, fill the cache first." if safe else ""
    return Finding(f"{code}_extra", f"{subject} was never recorded.{cache}", task.seq or None, task.name)


def _counterpart(store: Store, playback: Playback, ticket: Ticket) -> Recorded | None:
    """The recorded step of the same sort that was due, in this lane if it has one."""
    record, fallback = ticket.record, None
    for step in islice(filter(required, playback.left(ticket.task.id)), 10_000):
        if isinstance(step, Call):
            alike = _code(record) == ("request" if step.action is None else "action")
        else:
            alike = _code(step.record) == _code(record) and not isinstance(record, r.Fact | r.Score)
        if alike and lane_of(step) == record.lane:
            return step
        fallback = fallback or (step if alike else None)
    return fallback


def _change(store: Store, due: Recorded, ticket: Ticket) -> str:
    was, new = _record(store, due), ticket.record
    if isinstance(was, r.Refusal):
        return "That one was refused, so its body wasn't stored."
    if isinstance(was, r.Schedule):
        old = [r.read(r.Begin, store.data(due.seq + 1 + index)).labels for index in range(was.size)]
        return f"Its cells: {explain(old, ticket.extra)}"
    if describe(was) != describe(new):
        return f"That was {describe(was)}."
    return describe_change(store.event(due.seq).payload, ticket.payload)
