"""What `ledger diff` passes over when it compares two different runs."""

from collections import Counter

import msgspec

from ledger.state import records as r
from ledger.state.revision import Revision
from ledger.views.formats.addresses import without_addresses


def concurrent(revision: Revision) -> bool:
    return (
        any(schedule.concurrency > 1 for schedule in revision.entries.records(r.Schedule))
        or any(getattr(entry.record, "lane", "") for entry in revision.entries)
        or any(call.lane and call.within is None for call in revision.calls.values())
    )


def text_excuse(was: bytes, now: bytes, *, any_order: bool) -> str | None:
    """What two texts differ in, if that is all. The project's path has been made the same in both."""
    if was == now:
        return "the project's path"
    was, now = without_addresses(was), without_addresses(now)
    if was == now:
        return "memory addresses"
    if any_order and (parts := reordered(was, now)):
        return f"the order of its {parts}, under concurrency"
    return None


def reordered(was: bytes, now: bytes) -> str | None:
    """Gives "lines" or "entries" if two different texts hold the same ones. Entries are a JSON document's outermost."""
    old, new = was.splitlines(), now.splitlines()
    if old != new and Counter(old) == Counter(new):
        return "lines"
    old, new = _entries(was), _entries(now)
    return "entries" if old != new and Counter(old) == Counter(new) else None


def _entries(text: bytes) -> list[bytes]:
    try:
        found = msgspec.json.decode(text, type=list[msgspec.Raw] | dict[str, msgspec.Raw])
    except (ValueError, RecursionError):
        return []
    return [msgspec.json.encode(each) for each in (found.items() if isinstance(found, dict) else found)]
