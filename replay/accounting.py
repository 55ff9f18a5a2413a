"""Reading each stored reply again, to check what the totals rest on."""

from itertools import islice

from msgspec import structs

from ledger.chain.event import payload_of
from ledger.chain.store import Store
from ledger.providers.records import Reading, Usage
from ledger.state import job_replies
from ledger.state import records as r
from ledger.state.entities import Call
from ledger.state.metering import reading_of
from ledger.state.revision import Revision
from seals.findings import Finding

_CALLS_AT_ONCE = 16


class Recount:
    """The fold has already summed the stated usage, and held the stated totals to that sum."""

    def __init__(self, store: Store, revision: Revision) -> None:
        self._store, self._revision = store, revision
        self._left = iter(revision.calls.values())
        self._findings: list[Finding] = []

    def advance(self) -> bool:
        """Checks a few calls. False if none was left, or one has differed."""
        calls = [] if self._findings else list(islice(self._left, _CALLS_AT_ONCE))
        self._findings += islice(filter(None, map(self._check, calls)), 1)
        return bool(calls)

    def finish(self) -> list[Finding]:
        while self.advance():
            pass
        return self._findings

    def _check(self, call: Call) -> Finding | None:
        counted = call.reserved is not None or call.results
        # The end of a call that was ever ambiguous is its failure, even if a late return followed.
        if counted and call.end is not None and call.state != "unsent" and not call.doubtful:
            data, revision = self._store.data(call.end), self._revision
            stated = r.read(r.Return, data)
            if changes := _differences(stated.usage, _read_again(call, stated, payload_of(data)), revision.rules):
                message = f"The usage that was accounted isn't the reply's: {', '.join(changes)}."
                return Finding("accounting_differs", message, call.end, revision.tasks[call.task].name)
        return None


def _read_again(call: Call, stated: r.Return, body: bytes) -> Reading:
    if not call.results:
        return reading_of(call, stated, body)
    results = job_replies.results_in(call, job_replies.content_of(stated, body))
    return Reading(job_replies.total_usage([job_replies.reading_of(result).usage for result in results]))


def _differences(stated: Usage, reading: Reading, rules: int) -> list[str]:
    if stated == reading.usage:
        return []
    was, now = structs.asdict(stated), structs.asdict(reading.usage)
    names = [name for name in was if was[name] != now[name]]
    if rules < 2:  # those readers knew fewer formats and fields, and left out an advisor's tokens
        names = [] if reading.passes else [name for name in names if was[name] is not None]
    return [f"{name} {was[name]} against {now[name]}" for name in names]
