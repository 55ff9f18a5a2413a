"""Keeping a credential that was learnt too late out of whatever is shown or copied."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial

from ledger.chain.event import Event
from ledger.chain.store import Store
from ledger.state import records as r
from ledger.state.exposure import masked
from ledger.state.revision import Revision

Masks = dict[int, Callable[[bytes], bytes]]
"""By seq, a function that takes the credentials out of that event's body."""


def masks_of(store: Store, exposures: Iterable[Event]) -> Masks:
    spans: dict[int, set[tuple[int, int]]] = {}
    for event in exposures:
        with suppress(ValueError):  # verifying reports a malformed one, and a public copy withholds them all
            for place in r.read(r.Exposure, store.event(event.seq).data or b"").places:
                spans.setdefault(place.seq, set()).update(place.spans)
    return {seq: partial(masked, kind, spans=each) for seq, each in spans.items() if (kind := store.kind_at(seq))}


def mask_revision(revision: Revision, store: Store) -> None:
    """Gives a folded revision its exposed records as the masking `store` reads them."""
    for entry in revision.entries:
        if entry.seq in store.masks:
            entry.record = r.decode(entry.record.kind, store.data(entry.seq))
            if isinstance(entry.record, r.Registration):
                revision.registration = entry.record
    for task in revision.tasks.values():
        if task.seq in store.masks and (data := store.event(task.seq).data):
            task.own_labels = r.read(r.Begin, data).labels
