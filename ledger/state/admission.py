"""Whether a request may leave. The runner asks before each intent, and the fold asks again of each stored one."""

from typing import Literal

from msgspec import Struct

from ledger.state import budget
from ledger.state.entities import Call, Task
from ledger.state.protocol import Attest, Protocol
from ledger.state.records import SAFE_METHODS, Intent, Refusal
from ledger.state.revision_state import RevisionState


class RefusalReason(Struct):
    reason: str
    message: str
    ends: Literal["call", "cell", "run", "revision"]


WITHDRAWN = RefusalReason("withdrawn", "The study cancelled this request while it waited for its turn.", "cell")

STILL_ABANDONED = "still_abandoned"
"""The reason for refusing a model request that an earlier revision abandoned. No failed call here shows the gap."""

CELL_STATUS = dict.fromkeys(("ambiguous", "abandoned", STILL_ABANDONED), "ambiguous") | {"retries": "provider_missing"}
"""The status that a refusal gives its task, by reason. Any other reason gives "not_admitted"."""


def may_resend(call: Call, protocol: Protocol) -> bool:
    if call.decision is not None:
        return call.decision == "resend"
    return not call.doubtful or call.safe or (call.action is None and protocol.stop.on_ambiguous == "resend")


def out_of_retries(call: Call, protocol: Protocol) -> bool:
    most = protocol.stop.max_retries
    exempt = call.safe or call.action is not None or call.decision == "resend"
    return most is not None and not exempt and call.attempt >= most


def retried(task: Task, key: bytes, lane: str, protocol: Protocol) -> Call | None:
    """The failed call that an identical request would retry.

    A call that may not be resent is chosen first, because a new identical request could be its retry.
    """
    failed = task.failed.get(key)
    if not failed:
        return None
    return min(failed, key=lambda call: (may_resend(call, protocol), call.lane != lane))


def refused_repeats(revision: RevisionState) -> list[Call]:
    """The ambiguous calls that the study tried to repeat, which stopped the run, and that still await a decision."""
    return [
        call
        for entry in revision.entries.of(Refusal)
        if isinstance(entry.record, Refusal) and (entry.record.reason, entry.record.ends) == ("ambiguous", "run")
        for call in revision.tasks[entry.task].failed.get(entry.key, ())
        if call.decision is None and not may_resend(call, revision.protocol)
    ]


def _unattestable(intent: Intent, route: Attest) -> str | None:
    if intent.opaque:
        return f"[[attest]] can't be enforced: {budget.may_be_paid(intent)}"
    elsewhere = "give [[attest]] a `host` that leaves this one out"
    if intent.format == "batch":
        return f"[[attest]] can't be enforced for a batch. Send its requests one by one, or {elsewhere}."
    if intent.model in route.models:
        return None
    if intent.model is None:
        host = budget.host_of(intent.url)
        return f"A request to {host} names no model, so it can't be attested. Name one, or {elsewhere}."
    return f"The model {intent.model!r} isn't among the [[attest]] models of ledger.toml. Add it there."


def why_refused(revision: RevisionState, task: Task, intent: Intent, previous: Call | None) -> RefusalReason | None:
    protocol = revision.protocol
    if revision.freezing is not None:
        return RefusalReason("frozen", f"{revision.name} admits nothing more. {revision.freezing.message}", "revision")
    if previous is not None:
        in_cell = task.cell() is not None
        undecided = previous.decision is None and previous.action is None and not may_resend(previous, protocol)
        decision = revision.on_ambiguous if undecided else previous.decision
        if decision == "abandon":
            message = f"Intent {previous.seq} was abandoned, so it isn't sent again."
            return RefusalReason("abandoned", message, "cell" if in_cell else "call")
        if decision is None and not may_resend(previous, protocol):
            what = "run, and had its effect" if previous.action else "reached the server, and been billed"
            message = f"Intent {previous.seq} may have {what}, so it isn't repeated without a decision."
            return RefusalReason("ambiguous", message, "cell" if in_cell else "run")
        if out_of_retries(previous, protocol):
            message = f"Intent {previous.seq} failed, and max_retries = {protocol.stop.max_retries} allows no more."
            return RefusalReason("retries", message, "cell" if in_cell else "revision")
    route = protocol.route(intent.url) if intent.asks_model or intent.opaque else None
    if route and (why := _unattestable(intent, route)):
        return RefusalReason("protocol", why, "run")
    if intent.action is not None or intent.method in SAFE_METHODS or intent.reused is not None:
        return None
    if intent.reserved is None:
        return RefusalReason("protocol", "The request has no reservation.", "run")
    if protocol.budget != budget.NO_BUDGET:
        if why := budget.unenforceable(protocol.budget, intent, intent.reserved):
            return RefusalReason("protocol", why, "run")
        if why := budget.too_large(protocol.budget, intent.reserved):
            return RefusalReason("budget", why, "revision")
        if why := budget.over_ceiling(protocol.budget, revision.totals, intent.reserved):
            return RefusalReason("budget", why, "revision")
    return None
