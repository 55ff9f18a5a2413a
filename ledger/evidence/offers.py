"""Reading what the revisions of a ledger offer for reuse.

That takes a pass over each revision. So for a long ledger the result is kept in the user's cache folder, under the
hash of the revision's last event, which no other history has.
"""

from collections.abc import Iterator

from ledger.evidence import caching
from ledger.evidence.lineage import Lineage
from ledger.state.offers import Offers, offers_in
from ledger.state.timeline import Timeline, timeline_of

CACHED_FROM_EVENTS = 2_000
"""A shorter ledger is read afresh each time."""


def read_offers(lineage: Lineage, size: int) -> Iterator[tuple[str, Offers]]:
    """Of each revision among the first `size` events that has its bodies, newest first."""
    store, cached = lineage.store, size >= CACHED_FROM_EVENTS
    for name, first in reversed(lineage.begins.items()):
        if first > size:
            continue
        last, size = size, first - 1
        key = f"offers-{store.hash_at(last).hex()[:32]}"
        offers = caching.load(key, Offers) if cached else None
        if offers is None and lineage.registration(name) is not None:
            events = store.select("seq BETWEEN ? AND ? AND revision = ?", first, last, name)
            offers = offers_in(name, events, lineage.draw)
            if cached:
                caching.save(key, offers)
        if offers is not None:
            yield name, offers


def read_timeline(lineage: Lineage, name: str, size: int, offers: Offers) -> Timeline:
    """Of one revision, as far as it lies among the first `size` events."""
    first = lineage.begins[name]
    last = min([size, *(seq - 1 for seq in lineage.begins.values() if seq > first)])
    events = lineage.store.select("seq BETWEEN ? AND ? AND revision = ?", first, last, name)
    return timeline_of(name, events, offers.decoded())
