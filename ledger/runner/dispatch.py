"""Live calls: admitting an intent, and recording how it ends."""

from collections import deque
from collections.abc import Iterable

from msgspec import structs

from ledger.evidence.journal import Journal
from ledger.providers.read import read_reply, read_request
from ledger.runner.attestor import Attestor
from ledger.runner.desk import Desk, Ticket, blocked_by
from ledger.runner.reuse import Reusable
from ledger.state import admission, budget
from ledger.state import records as r
from ledger.state.accounting import combined, totals_of
from ledger.state.admission import Denial
from ledger.state.calls import is_late
from ledger.state.entities import Call
from ledger.wire.messages import AWAITS, BLOCKS, Peer
from seals.findings import INCONCLUSIVE, USAGE

MAX_ABANDONED_RETRIES = 100


class Dispatch:
    def __init__(self, desk: Desk, journal: Journal, attestor: Attestor, reusable: Reusable | None) -> None:
        self._desk, self._journal, self._attestor, self._reusable = desk, journal, attestor, reusable
        self._revision = desk.revision
        self._flying: dict[int, Ticket] = {}
        self._queued: deque[Ticket] = deque()
        """Requests that fit the budget only once the reservations of the calls in flight are released."""
        self._resubmitted: dict[int, list[Ticket]] = {}
        self._abandoned_retries = 0
        self.withdrawn: list[Ticket] = []
        """Requests cancelled while they waited. That is history only if the study goes on: a crash cancels too."""

    def waiting(self) -> list[Ticket]:
        return [*self._queued, *(ticket for tickets in self._resubmitted.values() for ticket in tickets)]

    def moving(self, calls: Iterable[Call], waiting: list[Ticket]) -> list[Call]:
        """Those of the calls that can end while the tickets wait. One that is awaited on a blocked loop can't."""
        stalled = [ticket.peer for ticket in waiting if ticket.on_loop == BLOCKS]
        stuck = stalled and {
            seq for seq, ticket in self._flying.items() if ticket.on_loop == AWAITS and ticket.peer in stalled
        }
        return [call for call in calls if call.seq not in stuck and not blocked_by(call, waiting, self._revision)]

    def request(self, ticket: Ticket) -> None:
        intent: r.Intent = ticket.record
        if intent.action is None:
            asked = read_request(intent.method, intent.url, ticket.payload)
            intent.format, intent.model, intent.asks_model = asked.format, asked.model, asked.is_model
            ticket.extra = asked, ticket.extra
        elif first := self._revision.keyed.get((intent.action, intent.key or "")):
            self._resubmit(ticket, first)
            return
        if not self._admit(ticket):
            self._queued.append(ticket)

    def _admit(self, ticket: Ticket) -> bool:
        """False if the request has to wait."""
        desk, revision, intent = self._desk, self._revision, ticket.record
        if desk.stopping is not None and intent.within is None:
            desk.halt(ticket, desk.stopping.message, "run")
            return True
        earlier = None
        if intent.action is None and intent.method not in r.SAFE_METHODS:
            earlier = self._reusable and self._reusable.find(ticket.task, ticket.key)
            intent.reused = earlier.seq if earlier else None
            if not earlier:
                asked = ticket.extra[0]
                intent.reserved = budget.reserve(
                    revision.protocol, asked, intent.url, revision.totals, revision.dearest
                )
        previous = admission.retried(ticket.task, ticket.key, intent.lane, revision.protocol)
        denial = admission.deny(revision, ticket.task, intent, previous)
        if denial is None and not earlier and self._reusable is not None:
            denial = self._reusable.deny(ticket.task, ticket.key)
        if denial is not None:
            if denial.reason == "budget" and self._may_fit_later(ticket):
                return False
            self._refuse(ticket, denial)
            return True
        event = self._journal.record(
            intent, ticket.task.id, previous.seq if previous else None, ticket.payload, ticket.key
        )
        call = revision.calls[event.seq]
        desk.must_commit = True
        ticket.payload = b""
        if earlier and self._reusable:
            self._reuse(ticket, call, earlier, self._reusable)
        else:
            self._flying[call.seq] = ticket
            deadline = call.reserved is not None and revision.protocol.budget.seconds_per_call is not None
            desk.reply(ticket, "hold" if call.attested is not None or deadline else "go", call.seq)
        return True

    def _may_fit_later(self, ticket: Ticket) -> bool:
        revision, reserved = self._revision, ticket.record.reserved
        ceilings, waiting = revision.protocol.budget, [ticket, *self._queued]
        if budget.too_large(ceilings, reserved):
            return False
        calls = (*revision.pending.values(), *revision.held.values())
        flying = self.moving((call for call in calls if call.reserved is not None), waiting)
        held = totals_of(flying, revision.protocol)
        released = r.Totals(
            held_input_tokens=-held.held_input_tokens,
            held_output_tokens=-held.held_output_tokens,
            held_microseconds=-held.held_microseconds,
            held_picodollars=-held.held_picodollars,
        )
        return bool(flying) and not budget.over_ceiling(ceilings, combined([revision.totals, released]), reserved)

    def admit_queued(self) -> None:
        while self._queued:
            ticket = self._queued.popleft()
            if not ticket.withdrawn and ticket.task.phase == "open" and not self._admit(ticket):
                self._queued.appendleft(ticket)
                return

    def _refuse(self, ticket: Ticket, denial: Denial) -> None:
        if denial.ends == "call":
            self._abandoned_retries += 1
            if self._abandoned_retries > MAX_ABANDONED_RETRIES:
                denial = Denial(denial.reason, f"{denial.message} The study keeps asking for it.", "revision")
        self._record_refusal(ticket, denial)
        if denial.ends == "run":
            self._desk.stop(denial.reason, denial.message, USAGE if denial.reason == "protocol" else INCONCLUSIVE)
        self._desk.halt(ticket, denial.message, denial.ends)

    def _record_refusal(self, ticket: Ticket, denial: Denial) -> None:
        intent = ticket.record
        refusal = r.Refusal(
            lane=intent.lane,
            within=intent.within,
            request=ticket.key.hex(),
            reason=denial.reason,
            message=denial.message,
            ends=denial.ends,
        )
        self._journal.record(refusal, ticket.task.id, key=ticket.key)

    def _resubmit(self, ticket: Ticket, first: Call) -> None:
        intent = ticket.record
        if ticket.withdrawn:
            return
        if first.state == "pending":
            self._resubmitted.setdefault(first.seq, []).append(ticket)
        elif first.state != "returned":
            message = f"The action with this key, intent {first.seq}, may have had its effect. It isn't repeated."
            self._refuse(ticket, Denial("ambiguous", message, "cell" if ticket.task.cell() else "run"))
        elif ticket.task.phase == "open":
            again = r.Resubmission(
                lane=intent.lane, born=intent.born, within=intent.within, action=intent.action, key=intent.key
            )
            self._journal.record(again, ticket.task.id, first.seq, ticket.payload, ticket.key)
            self._desk.deliver(ticket, first)

    def _reuse(self, ticket: Ticket, call: Call, earlier: Call, reusable: Reusable) -> None:
        ending, payload = reusable.take(earlier)
        self._journal.record(structs.replace(ending, microseconds=0), call.task, call.seq, payload)
        if call.state == "held":
            self._attestor.begin(ticket, call, ticket.extra[1], recorded=True, known=earlier.lookups)
        else:
            self._desk.deliver(ticket, call)

    def end(self, ticket: Ticket) -> None:
        """The ticket holds a return or a failure of the intent `ref`."""
        desk, ending = self._desk, ticket.record
        call, asking = self._revision.calls[ticket.ref or 0], self._flying.pop(ticket.ref or 0, None)
        if call.state != "pending" and (asking is None or not isinstance(ending, r.Return)):
            desk.halt(ticket, "This call was already given up.", "cell")
            return
        if isinstance(ending, r.Return) and asking is not None:
            ending.late = is_late(self._revision, call, ending.microseconds)
            if ending.status is not None:
                headers = [(name.lower(), value) for name, value in ending.headers]
                format = call.format
                reading = read_reply(format, ending.status, headers, ticket.payload)
                ending.whole = reading.whole and (format is not None or not ending.closed)
                ending.usage, ending.model, ending.id = reading.usage, reading.model, reading.id
        self._journal.record(ending, call.task, call.seq, ticket.payload)
        desk.must_commit = True
        if call.state == "held" and asking is not None:
            self._attestor.begin(ticket, call, asking.extra[1], recorded=False)
        elif call.doubtful and call.state == "late":
            desk.halt(ticket, "This call was already given up.", "cell")
        else:
            desk.deliver(ticket, call, recorded=False)
        self._ended(call)

    def _ended(self, call: Call) -> None:
        for ticket in self._resubmitted.pop(call.seq, ()):
            self._resubmit(ticket, call)

    def withdraw(self, peer: Peer, ticket_id: int) -> None:
        for ticket in self.waiting():
            if ticket.peer is peer and ticket.id == ticket_id:
                ticket.withdrawn = True
                self.withdrawn.append(ticket)
        for seq, ticket in list(self._flying.items()):
            if ticket.peer is peer and ticket.id == ticket_id:
                call = self._revision.calls[seq]
                del self._flying[seq]
                self._journal.record(r.Failure(unsent=True, cancelled=True), call.task, seq)
                self._ended(call)

    def record_withdrawn(self) -> None:
        for ticket in self.withdrawn:
            if ticket.task.phase == "open":
                self._record_refusal(ticket, admission.WITHDRAWN)
        self.withdrawn.clear()

    def lose(self, peer: Peer) -> None:
        """The peer's calls in flight are ambiguous. A return that it still brings is late."""
        for ticket in self.waiting():
            ticket.withdrawn = ticket.withdrawn or ticket.peer is peer
        for seq, ticket in self._flying.items():
            if ticket.peer is peer and (call := self._revision.calls[seq]).state == "pending":
                self._journal.lose(call)
                self._ended(call)
