"""Reading what the revisions of a ledger offer for reuse.

That takes a pass over each revision. So for a long ledger the result is kept in the user's cache folder, under the
hash of the revision's last event, which no other history has.
"""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import msgspec
from blake3 import blake3

from ledger.evidence.lineage import Lineage
from ledger.state.offers import Offers, offers_in

CACHED_FROM_EVENTS = 2_000
"""A shorter ledger is read afresh each time."""
_CACHE_VERSION = 1


def read_offers(lineage: Lineage, size: int) -> Iterator[tuple[str, Offers]]:
    """Of each revision among the first `size` events that has its bodies, newest first."""
    store, folder = lineage.store, _cache_folder() if size >= CACHED_FROM_EVENTS else None
    for name, first in reversed(lineage.begins.items()):
        if first > size:
            continue
        last, size = size, first - 1
        path = folder and folder / store.hash_at(last).hex()[:32]
        if (offers := _load(path)) is None and lineage.registration(name) is not None:
            _save(path, offers := _read(lineage, name, first, last))
        if offers is not None:
            yield name, offers


def _read(lineage: Lineage, name: str, first: int, last: int) -> Offers:
    return offers_in(
        name, lineage.store.select("seq BETWEEN ? AND ? AND revision = ?", first, last, name), lineage.draw
    )


def _cache_folder() -> Path:
    from platformdirs import user_cache_path

    return user_cache_path("sealtrail") / f"offers-{_CACHE_VERSION}"


def _load(path: Path | None) -> Offers | None:
    """The file begins with a checksum, since a damaged one would have replies paid for again."""
    with suppress(OSError, ValueError):
        if path is not None and (data := memoryview(path.read_bytes()))[:32] == blake3(data[32:]).digest():
            return msgspec.msgpack.decode(data[32:], type=Offers)
    return None


def _save(path: Path | None, offers: Offers) -> None:
    if path is not None:
        with suppress(OSError):  # it is only a cache
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            data, draft = msgspec.msgpack.encode(offers), path.with_suffix(f".{os.getpid()}")
            draft.write_bytes(blake3(data).digest() + data)
            draft.replace(path)
