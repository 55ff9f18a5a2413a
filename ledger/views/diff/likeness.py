"""What `ledger diff` passes over when it compares two different runs."""

from collections import Counter

from ledger.state import records as r
from ledger.state.revision import Revision
from ledger.views.formats import without_addresses


def concurrent(revision: Revision) -> bool:
    return (
        any(getattr(entry.record, "lane", "") for entry in revision.entries)
        or any(call.lane and call.within is None for call in revision.calls.values())
        or any(isinstance(e.record, r.Schedule) and e.record.concurrency > 1 for e in revision.entries)
    )


def text_excuse(was: bytes, now: bytes, *, any_order: bool) -> str | None:
    """What two texts differ in, if that is all. The project's path has been made the same in both."""
    if was == now:
        return "the project's path"
    was, now = without_addresses(was), without_addresses(now)
    if was == now:
        return "memory addresses"
    if any_order and Counter(was.splitlines()) == Counter(now.splitlines()):
        return "the order of its lines, under concurrency"
    return None
