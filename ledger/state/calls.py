"""The part of the fold that follows a call from its intent to its end."""

import sys

from ledger.chain.event import Event
from ledger.state import accounting, admission, attestation, budget
from ledger.state import records as r
from ledger.state.entities import Call, Task, answered
from ledger.state.revision_state import RevisionState
from ledger.state.tables import CALL, Illegal, after

KINDS = frozenset({"intent", "return", "failure", "metadata", "unseen", "decision"})


def apply(revision: RevisionState, event: Event, task: Task, record: r.Record, key: bytes) -> None:
    if isinstance(record, r.Intent):
        _intent(revision, event, task, record, key)
        return
    call = revision.calls.edit(event.ref)
    if call is None or call.task != event.task:
        raise Illegal(f"it answers {event.ref}, which is no intent of its task")
    if isinstance(record, r.Return):
        _return(revision, event, task, call, record)
    elif isinstance(record, r.Failure):
        _leave(revision, call, "unsent" if record.unsent else "ambiguous")
        _end(call, event, record)
        call.unseen, call.lost = record.cancelled, record.lost
        _arrive(revision, call)
    elif isinstance(record, r.Metadata):
        _metadata(revision, call, record)
    elif isinstance(record, r.Terminal):
        _attested(revision, event, call, record)
    elif isinstance(record, r.Decision):
        interrupt(revision)
        after(CALL, "a call", call.state, "decision")
        if call.decision or not (call.doubtful or (call.action and not call.ok)):
            raise Illegal(f"intent {call.seq} isn't waiting for a decision")
        call.decision = record.choice
    else:
        after(CALL, "a call", call.state, "unseen")
        call.unseen = True
        if call.state in ("returned", "held"):
            revision.unseen.append((event.seq, call))


def restore_unseen(revision: RevisionState) -> None:
    """Lets a resume have the replies that were cancelled only because the study was dying. No step follows those."""
    if revision.unseen:
        last = max(max([task.end or 0, *task.work.progress.values()]) for task in revision.tasks.values())
        for seq, call in revision.unseen:
            call.unseen = seq < last
        revision.unseen.clear()


def interrupt(revision: RevisionState) -> None:
    """The study's process is gone, so its pending calls will never end."""
    for call in list(revision.pending.values()):
        _leave(revision, call, "interrupt")
        call.lost = True
        _arrive(revision, call)


def is_late(revision: RevisionState, call: Call, microseconds: int) -> bool:
    deadline = revision.protocol.budget.seconds_per_call
    return (
        call.state == "ambiguous"
        or revision.tasks[call.task].phase != "open"
        or (deadline is not None and call.reserved is not None and microseconds > deadline * accounting.MICRO)
    )


def _intent(revision: RevisionState, event: Event, task: Task, intent: r.Intent, key: bytes) -> None:
    protocol = revision.protocol
    previous = admission.retried(task, key, intent.lane, protocol) if task.failed else None
    if event.ref != (previous and previous.seq):
        raise Illegal(f"it claims to retry {event.ref}, and the rules give {previous and previous.seq}")
    if refused := admission.why_refused(revision, task, intent, previous):
        raise Illegal(f"this request had to be refused. {refused.message}")
    if intent.reused is not None and not revision.reuses:
        raise Illegal("it claims to reuse a return, and nothing was registered for that")
    once = (intent.action, intent.key) if intent.action is not None and intent.key is not None else None
    if once in revision.keyed:
        raise Illegal("it runs an action whose key was already used")
    revision.step(event, task, intent, retry=previous is not None)
    route = protocol.route(intent.url) if intent.asks_model else None
    call = Call(
        event.seq,
        event.task,
        key,
        intent.lane,
        event.time,
        intent.action,
        intent.method in r.SAFE_METHODS,
        intent.asks_model,
        intent.format and sys.intern(intent.format),
        intent.model and sys.intern(intent.model),
        intent.reserved,
        intent.within,
        intent.reused,
        None if route is None else protocol.attest.index(route),
    )
    if intent.asks_model or intent.opaque or intent.format:
        call.url, call.opaque = sys.intern(intent.url), intent.opaque
    if intent.model:
        revision.models.add(intent.model)
    if intent.reserved is not None:
        revision.pace.in_flight += 1
    call.before, call.draw, call.prompt_secrets = intent.before, intent.draw, intent.prompt_secrets
    call.item = intent.item
    if previous is not None:
        task.remove_failure(previous)
        call.retry_of, call.attempt, call.born = previous, previous.attempt + 1, intent.born
    if once is not None:
        revision.keyed[once] = call
    revision.pending[call.seq] = call
    task.edit().calls.append(revision.calls.add(call))
    revision.evidence += 1
    accounting.count(revision.totals, call, protocol)


def _return(revision: RevisionState, event: Event, task: Task, call: Call, record: r.Return) -> None:
    if record.late != is_late(revision, call, record.microseconds):
        raise Illegal("it misstates whether it came late")
    if (record.status is None) != (call.action is not None):
        raise Illegal("it isn't the form of return that its intent takes")
    if record.whole and not 200 <= (record.status or 0) < 300:
        raise Illegal("it calls a reply whole that has no 2xx status")
    # Part of a generation needs attesting as much as all of it. An error that names none has nothing to attest.
    generated = record.whole or ((record.status or 0) < 300 and bool(record.id or record.model))
    held = call.attested is not None and generated
    _leave(revision, call, "late return" if record.late else "held return" if held else "return")
    _end(call, event, record)
    call.ok = not record.late and answered(record)
    call.whole, call.usage, call.billed = record.whole, record.usage, record.billed
    call.redrawn = record.redrawn
    if record.charge is not None:
        call.charged, call.partial = record.charge.usd, record.charge.partial
    if record.job is not None and (started := revision.jobs.note(call, record.job)):
        accounting.count(revision.totals, started, revision.protocol, -1)
        started.job = "closed"
        accounting.count(revision.totals, started, revision.protocol)
    elif call.format == "upload" and record.whole:
        revision.jobs.note_upload(call, record.id)
    if held:
        call.generation = record.id
    if call.ok and call.action is not None:
        revision.accepted.append(call)
    _arrive(revision, call)


def _metadata(revision: RevisionState, call: Call, record: r.Metadata) -> None:
    after(CALL, "a call", call.state, "metadata")
    route = revision.protocol.attest[call.attested or 0]
    last = call.lookups[-1].slot if call.lookups else -1
    if attestation.verdict(call, route) or not last < record.slot < len(route.poll):
        raise Illegal("it is a lookup outside the registered polling schedule")
    _leave(revision, call, "metadata")
    call.lookups = [*(call.lookups or ()), record]
    _arrive(revision, call)


def _attested(revision: RevisionState, event: Event, call: Call, record: r.Terminal) -> None:
    after(CALL, "a call", call.state, record.status)
    verdict = attestation.verdict(call, revision.protocol.attest[call.attested or 0])
    # With no verdict yet, only a freeze ends the wait, and it can only quarantine.
    if record.status != (verdict[0] if verdict else "quarantined"):
        raise Illegal(f"its metadata doesn't make intent {call.seq} {record.status}")
    _leave(revision, call, record.status)
    call.released, call.released_time = event.seq, event.time
    if record.status == "quarantined":
        call.ok = False
        revision.freeze("attestation", f"The reply to intent {call.seq} is quarantined: {record.reason}.")
    _arrive(revision, call)


def _leave(revision: RevisionState, call: Call, move: str) -> None:
    """Takes the call out of the totals and into its next state. `_arrive` puts it back."""
    state = after(CALL, "a call", call.state, move)
    accounting.count(revision.totals, call, revision.protocol, -1)
    if call.state == "pending":
        del revision.pending[call.seq]
        revision.pace.in_flight -= call.reserved is not None
    elif call.state == "held":
        del revision.held[call.seq]
    call.state = state


def _end(call: Call, event: Event, ending: r.Ending) -> None:
    call.status, call.microseconds = ending.status, ending.microseconds
    if not call.doubtful:  # a fenced worker's return doesn't replace the failure that the study saw
        call.end = call.released = event.seq
        call.released_time = event.time


def _arrive(revision: RevisionState, call: Call) -> None:
    protocol = revision.protocol
    accounting.count(revision.totals, call, protocol)
    if call.state == "held":
        revision.held[call.seq] = call
    elif not call.ok and not call.doubtful:
        revision.tasks[call.task].add_failure(call)
    if call.state == "ambiguous":
        call.doubtful = True
        if protocol.stop.on_ambiguous == "freeze" and not call.safe:
            revision.freeze("ambiguous", f'Intent {call.seq} is ambiguous, and on_ambiguous = "freeze".')
    elif protocol.budget != budget.NO_BUDGET:
        if call.reserved is not None and call.may_cost:
            pace = revision.pace
            pace.answered += call.ok and call.state == "returned"
            pace.slowest_microseconds = max(pace.slowest_microseconds, call.microseconds)
        if why := budget.overspent(protocol, revision.totals, call):
            revision.freeze("budget", why)
    # Other parts of the state hold on to actions, jobs, retries and unseen returns, so those stay at hand.
    if call.ok and call.state == "returned" and call.action is call.job is None and not (call.attempt or call.unseen):
        revision.calls.put_away(call)
