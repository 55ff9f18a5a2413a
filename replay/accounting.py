"""Reading each stored reply again, to check what the totals rest on."""

from msgspec import structs

from ledger.chain.event import payload_of
from ledger.chain.store import Store
from ledger.providers.read import read_reply
from ledger.state import records as r
from ledger.state.revision import Revision
from seals.findings import Finding


def recount(store: Store, revision: Revision) -> list[Finding]:
    """The fold has already summed the stated usage, and held the stated totals to that sum."""
    for call in revision.calls.values():
        # The end of a call that was ever ambiguous is its failure, even if a late return followed.
        if call.reserved is not None and call.end is not None and call.state != "unsent" and not call.doubtful:
            data = store.data(call.end)
            stated = r.read(r.Return, data)
            headers = [(name.lower(), value) for name, value in stated.headers]
            usage = read_reply(call.format, stated.status or 0, headers, payload_of(data)).usage
            if usage != stated.usage:
                was, now = structs.asdict(stated.usage), structs.asdict(usage)
                changes = ", ".join(f"{name} {was[name]} against {now[name]}" for name in was if was[name] != now[name])
                message = f"The usage that was accounted isn't the reply's: {changes}."
                return [Finding("accounting_differs", message, call.end, revision.tasks[call.task].name)]
    return []
