"""Putting into words how a study left its record."""

from ledger.chain.store import Store
from ledger.engine.differences import sort_of
from ledger.engine.effects import Difference, Missing, Unexpected
from ledger.state import records as r
from ledger.state.entities import Call, Entry, describe_labels
from ledger.values.tolerance import explain
from seals.findings import Finding


def in_words(store: Store, difference: Difference) -> Finding:
    if isinstance(difference, Finding):
        return difference
    return _missing(store, difference) if isinstance(difference, Missing) else _unexpected(store, difference)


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


def _record(store: Store, step: Call | Entry) -> r.Record:
    return step.record if isinstance(step, Entry) else r.read(r.Intent, store.data(step.seq))


def _missing(store: Store, missing: Missing) -> Finding:
    record = _record(store, missing.step)
    others = f", nor for {missing.more} later steps of this task" if missing.more else ""
    message = f"{_sentence(describe(record))} was recorded, and the study never asked for it{others}."
    return Finding(f"{sort_of(record)}_missing", message, missing.step.seq, missing.task.name)


def _unexpected(store: Store, step: Unexpected) -> Finding:
    record, task, used = step.record, step.task, step.used
    code, subject = sort_of(record), _sentence(describe(record))
    if step.due is not None:
        message = f"{subject} differs from the recorded one. {_change(store, step.due, step)}"
        return Finding(f"{code}_differs", message, step.due.seq, task.name)
    if used:
        times = "once" if len(used) == 1 else f"{len(used)} times"
        message = f"{subject} is one too many: it was recorded {times}, and its return is used up."
        return Finding(f"{code}_extra", message, used[-1].seq, task.name)
    safe = isinstance(record, r.Intent) and record.method in r.SAFE_METHODS
    cache = " If a library makes it only while its cache is cold, fill the cache first." if safe else ""
    return Finding(f"{code}_extra", f"{subject} was never recorded.{cache}", task.seq or None, task.name)


def _change(store: Store, due: Call | Entry, step: Unexpected) -> str:
    from ledger.views.changes import describe_change

    was = _record(store, due)
    if isinstance(was, r.Refusal):
        return "That one was refused, so its body wasn't stored."
    if isinstance(was, r.Schedule):
        old = [r.read(r.Begin, store.data(due.seq + 1 + index)).labels for index in range(was.size)]
        return f"Its cells: {explain(old, step.cells)}"
    if describe(was) != describe(step.record):
        return f"That was {describe(was)}."
    return describe_change(store.event(due.seq).payload, step.payload)
