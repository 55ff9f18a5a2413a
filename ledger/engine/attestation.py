"""Polling for the records that turn held returns into observations. Only the lookup is ever repeated."""

import heapq
from bisect import bisect_right

from msgspec import Struct, structs

from ledger.engine.effects import LookUp
from ledger.engine.inputs import LookedUp
from ledger.engine.outbox import Outbox
from ledger.engine.questions import Question
from ledger.state import records as r
from ledger.state.attestation import verdict
from ledger.state.entities import Call
from ledger.state.protocol import Attest

MAX_LOOKUPS = 32


class _Poll(Struct):
    question: Question
    call: Call
    credentials: dict[str, str]
    tap_has_it: bool


class Attestations:
    def __init__(self, out: Outbox) -> None:
        self._out = out
        self.polls: dict[int, _Poll] = {}
        self._due: list[tuple[int, int]] = []
        """A heap of the time of the next lookup, and the call."""
        self._running: set[int] = set()

    def begin(
        self,
        question: Question,
        call: Call,
        credentials: dict[str, str] | None,
        *,
        tap_has_it: bool = False,
        known: r.Metadata | None = None,
    ) -> None:
        """Answers the question once the call is settled. `known` is the last lookup of a return that is reused."""
        poll = self.polls[call.seq] = _Poll(question, call, credentials or {}, tap_has_it)
        if known is not None:
            self._out.record(structs.replace(known, slot=0), call.task, call.seq)
        self._go_on(poll)

    def looked_up(self, answer: LookedUp) -> None:
        self._running.discard(answer.call)
        poll = self.polls[answer.call]
        self._out.record(answer.record, poll.call.task, answer.call, answer.body)
        self._go_on(poll)

    def _route(self, call: Call) -> Attest:
        return self._out.revision.protocol.attest[call.attested or 0]

    def _go_on(self, poll: _Poll) -> None:
        out, call, route = self._out, poll.call, self._route(poll.call)
        if settled := verdict(call, route):
            out.end_attestation(call, *settled)
            out.must_commit = True
            del self.polls[call.seq]
            out.deliver(poll.question, call, tap_has_it=poll.tap_has_it)
        elif route.via == "response":  # nobody else is asked, so the return needn't be durable first
            out.effects.append(LookUp(call, 0, {}))
        else:
            heapq.heappush(self._due, (call.released_time + round(route.poll[_next_slot(call)] * 1e6), call.seq))

    def advance(self) -> int | None:
        """Starts the lookups that are due. Returns when the next one is."""
        out = self._out
        while self._due and len(self._running) < MAX_LOOKUPS:
            if self._due[0][0] > out.now:
                return self._due[0][0]
            poll = self.polls[heapq.heappop(self._due)[1]]
            call = poll.call
            # Slots that have all passed, as they do while no process runs, become one lookup.
            passed = bisect_right(self._route(call).poll, (out.now - call.released_time) / 1e6) - 1
            self._running.add(call.seq)
            out.must_commit = True  # the return is durable before anything is asked about it
            out.after_commit.append(LookUp(call, max(passed, _next_slot(call)), poll.credentials))
        return None


def _next_slot(call: Call) -> int:
    return call.lookups[-1].slot + 1 if call.lookups else 0
