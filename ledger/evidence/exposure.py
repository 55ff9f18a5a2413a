"""Keeping a credential that was learnt too late out of whatever is shown or copied."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial

from msgspec import structs

from ledger.chain.event import Event
from ledger.chain.store import Store
from ledger.credentials.binary import may_hide_text
from ledger.credentials.known import PLACEHOLDER, Known
from ledger.state import records as r
from ledger.state.exposure import masked, readable
from ledger.state.revision import Revision

Masks = dict[int, Callable[[bytes], bytes]]
"""By seq, a function that takes the credentials out of that event's body."""


Spans = dict[int, set[tuple[int, int]]]
_PIECE_BYTES = 8
_MAX_BYTES = 20_000
"""A longer span is no credential, but packed data that holds one."""


def exposed_spans(store: Store, exposures: Iterable[Event]) -> Spans:
    """By seq, where the events hold a credential."""
    spans: Spans = {}
    for event in exposures:
        with suppress(ValueError):  # verifying reports a malformed one, and a public copy withholds them all
            for place in r.read(r.Exposure, store.event(event.seq).data or b"").places:
                if store.kind_at(place.seq) is not None:
                    spans.setdefault(place.seq, set()).update(place.spans)
    return spans


def masks_of(store: Store, spans: Spans) -> Masks:
    return {seq: partial(masked, store.kind_at(seq) or "", spans=each) for seq, each in spans.items()}


def text_mask(store: Store, spans: Spans) -> Callable[[str], str]:
    """For text that was made from unmasked events. It replaces pieces too, since a quotation may be cut short."""
    pieces = Known()
    for seq, places in spans.items():
        event = store.event(seq)
        data = readable(event.kind, event.data or b"")
        for value in {data[start:end] for start, end in places}:
            for at in () if may_hide_text(value) or len(value) > _MAX_BYTES else range(len(value) - _PIECE_BYTES + 1):
                pieces.add(value[at : at + _PIECE_BYTES].decode(errors="replace"), PLACEHOLDER)
    return lambda text: pieces.replace(text.encode(errors="surrogatepass")).decode(errors="replace") if spans else text


def mask_revision(revision: Revision, store: Store) -> None:
    """Gives a folded revision its exposed records as the masking `store` reads them."""
    for entry in filter(None, map(revision.entries.get, store.masks)):
        record = r.decode(entry.record.kind, store.data(entry.seq))
        revision.entries.replace(structs.replace(entry, record=record))
        if isinstance(record, r.Registration):
            revision.registration = record
    for task in revision.tasks.values():
        if task.seq in store.masks and (data := store.event(task.seq).data):
            revision.archive.labels[task.id or 0] = r.read(r.Begin, data).labels
