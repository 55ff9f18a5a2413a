"""Fills in what an intent asks for and what a return used, from the bytes that went over the wire."""

from collections.abc import Callable

from ledger.providers import jobs
from ledger.providers.encoding import decode_content
from ledger.providers.read import OTHER, Asked, Reading, read_reply, read_request
from ledger.providers.records import Job, Usage
from ledger.state import job_replies, reserving, tariffs
from ledger.state import records as r
from ledger.state.entities import Call
from ledger.state.protocol import FREE
from ledger.state.revision_state import RevisionState

_NOTHING_USED = Usage(0, 0)


class Meter:
    """Reads the live requests and replies of one revision. `stored` gives the body of an earlier event by its seq."""

    def __init__(self, revision: RevisionState, stored: Callable[[int], bytes]) -> None:
        self._revision, self._stored = revision, stored

    def read_request(self, intent: r.Intent, body: bytes) -> Asked:
        """Fills in the intent of an HTTP request of any method. The result is for `reserve`."""
        provider = self._revision.protocol.provider(intent.url)
        if coding := intent.headers.get("content-encoding"):
            body = decode_content(body, coding)
        if (part := jobs.format_of(intent.method, intent.url, body)) == jobs.SUBMISSION:
            asked = self._read_batch(intent.url, body, provider)
        elif part is not None:
            asked = Asked(part)
        else:
            asked = read_request(intent.method, intent.url, body, provider)
            if provider == FREE and asked.format is None and asked.model is None:
                asked = Asked()
        intent.format, intent.model = asked.format, asked.model
        intent.asks_model, intent.opaque = asked.is_model, asked.opaque
        return asked

    def _read_batch(self, url: str, body: bytes, provider: str | None) -> Asked:
        requests = jobs.requests(url, body, job_replies.input_of(self._revision, self._stored, body))
        if requests is None:
            return Asked(jobs.SUBMISSION, is_model=True)
        each = [read_request("POST", request.url, request.body, provider) for request in requests]
        models = {asked.model for asked in each}
        return Asked(jobs.SUBMISSION, models.pop() if len(models) == 1 else None, True, requests=each)

    def reserve(self, intent: r.Intent, asked: Asked) -> r.Reserved:
        """The most that the request may use."""
        if intent.reserved is not None:  # it has waited for room, and is tried again
            return intent.reserved
        return reserving.reserve(self._revision.protocol, asked, intent.url, self._revision.first_time)

    def read_reply(self, ending: r.Return, body: bytes, call: Call) -> None:
        """Fills in the return of an HTTP request that was sent."""
        reading = reading_of(call, ending, body)
        knows_its_end = call.asks_model and call.format is not None
        ending.whole = reading.whole and (knows_its_end or not ending.closed)
        ending.provider_fault, ending.billed, ending.usage = reading.provider_fault, reading.billed, reading.usage
        if call.format in jobs.FORMATS:
            if ending.whole:
                job_replies.read(self._revision, ending, job_replies.content_of(ending, body), call)
        elif call.asks_model:
            ending.model, ending.id = reading.model, reading.id
            if reading.background and reading.id:
                # One that was streamed to its end is settled, so retrieving it adds nothing.
                ending.job = Job(reading.id, "running" if reading.running else "settled")
            if reading.usage.cost_usd is None and not reading.running:
                protocol = self._revision.protocol
                ending.charge = tariffs.charge(protocol, call.url, call.model, call.format, reading, call.time)


def reading_of(call: Call, ending: r.Return, body: bytes) -> Reading:
    """What the reply itself says. A replay reads it again, to check the usage that was recorded."""
    format = call.format
    if call.asks_model and format in (None, jobs.SUBMISSION):
        format = OTHER
    reading = read_reply(format, ending.status or 0, [(name.lower(), value) for name, value in ending.headers], body)
    if call.reserved is not None and not call.may_cost:
        reading.usage = _NOTHING_USED
    return reading
