"""Fills in what an intent asks for and what a return used, from the bytes that went over the wire."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from ledger.providers.read import Asked, read_reply, read_request
from ledger.state import budget
from ledger.state import records as r
from ledger.state.entities import Call

if TYPE_CHECKING:
    from ledger.state.revision import Revision


class Meter:
    """Reads the live requests and replies of one revision. `stored` gives the body of an earlier event by its seq."""

    def __init__(self, revision: Revision, stored: Callable[[int], bytes]) -> None:
        self._revision, self._stored = revision, stored

    def read_request(self, intent: r.Intent, body: bytes) -> Asked:
        """Fills in the intent of an HTTP request of any method. The result is for `reserve`."""
        asked = read_request(intent.method, intent.url, body)
        intent.format, intent.model, intent.asks_model = asked.format, asked.model, asked.is_model
        return asked

    def reserve(self, intent: r.Intent, asked: Asked) -> r.Reserved:
        """The most that the request may use if it is sent now."""
        revision = self._revision
        return budget.reserve(revision.protocol, asked, intent.url, revision.totals, revision.dearest)

    def read_reply(self, ending: r.Return, body: bytes, call: Call) -> None:
        """Fills in the return of an HTTP request that was sent."""
        headers = [(name.lower(), value) for name, value in ending.headers]
        reading = read_reply(call.format, ending.status or 0, headers, body)
        ending.whole = reading.whole and (call.format is not None or not ending.closed)
        ending.usage, ending.model, ending.id = reading.usage, reading.model, reading.id
