"""Polling for the records that turn held returns into observations. Only the lookup is ever repeated."""

import heapq
import threading
from bisect import bisect_right
from collections import deque
from collections.abc import Mapping

from msgspec import Struct, structs

from ledger.chain.event import now
from ledger.credentials import Secrets
from ledger.evidence.journal import Journal
from ledger.runner.desk import Desk, Ticket
from ledger.runner.lookup import Function, look_up
from ledger.state import attestation
from ledger.state import records as r
from ledger.state.entities import Call

MAX_LOOKUPS = 32


class _Poll(Struct):
    ticket: Ticket
    call: Call
    credentials: Mapping[str, str]
    recorded: bool


class Attestor:
    def __init__(self, desk: Desk, journal: Journal, secrets: Secrets, functions: dict[str, Function]) -> None:
        self._desk, self._journal, self._secrets, self._functions = desk, journal, secrets, functions
        self.polls: dict[int, _Poll] = {}
        self._due: list[tuple[int, int]] = []
        self._answers: deque[tuple[_Poll, r.Metadata, bytes]] = deque()
        self._running = 0

    def begin(
        self,
        ticket: Ticket,
        call: Call,
        credentials: Mapping[str, str] | None,
        *,
        recorded: bool,
        known: list[r.Metadata] | None = None,
    ) -> None:
        """Answers the ticket once the call is settled. `known` are the lookups of a return that is reused."""
        self._secrets.request("", (credentials or {}).items())
        poll = self.polls[call.seq] = _Poll(ticket, call, credentials or {}, recorded)
        if known:
            self._record(poll, structs.replace(known[-1], slot=0), b"")
        else:
            self._next(poll)

    def _next(self, poll: _Poll) -> None:
        call = poll.call
        route = self._desk.revision.protocol.attest[call.attested or 0]
        if verdict := attestation.verdict(call, route):
            status, reason = verdict
            self._journal.record(r.Terminal(status=status, reason=reason), call.task, call.seq)  # type: ignore[arg-type]
            self._desk.must_commit = True
            del self.polls[call.seq]
            self._desk.deliver(poll.ticket, call, recorded=poll.recorded)
        else:
            slot = call.lookups[-1].slot + 1 if call.lookups else 0
            wait_s = 0 if route.via == "response" else route.poll[slot]
            heapq.heappush(self._due, (call.released_time + round(wait_s * 1e6), call.seq))

    def _record(self, poll: _Poll, record: r.Metadata, body: bytes) -> None:
        self._journal.record(record, poll.call.task, poll.call.seq, body)
        self._next(poll)

    def advance(self) -> float | None:
        """Records the answers that came, starts the lookups that are due, and says when the next one is."""
        while self._answers:
            self._running -= 1
            self._record(*self._answers.popleft())
        while self._due and self._running < MAX_LOOKUPS:
            if (wait := self._due[0][0] - now()) > 0:
                return wait / 1e6
            self._start(self.polls[heapq.heappop(self._due)[1]])
        return None

    def _start(self, poll: _Poll) -> None:
        call, store = poll.call, self._desk.store
        route = self._desk.revision.protocol.attest[call.attested or 0]
        # Slots that have all passed, as they do while no process runs, become one lookup.
        passed = bisect_right(route.poll, (now() - call.released_time) / 1e6) - 1
        slot = max(passed, call.lookups[-1].slot + 1 if call.lookups else 0)
        intent, ending = r.read(r.Intent, store.data(call.seq)), store.event(call.end or 0)
        via = self._functions.get(route.via, route.via)

        def look() -> tuple[_Poll, r.Metadata, bytes]:
            returned = r.read(r.Return, ending.data or b"")
            record, body = look_up(via, intent, returned, ending.payload, poll.credentials, self._secrets)
            return poll, structs.replace(record, slot=slot), body

        def in_background() -> None:
            self._answers.append(look())
            self._desk.wake()

        if via == "response":
            self._record(*look())
        else:
            self._journal.writer.commit()  # the return is durable before anything is asked about it
            self._running += 1
            threading.Thread(target=in_background, daemon=True).start()
