"""The ledger and the seals of an export. Both are written anew, so no private byte is left over in them."""

import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from ledger.chain import writer
from ledger.chain.event import Event
from ledger.chain.packing import Packer
from ledger.chain.rows import INSERT
from ledger.chain.store import Store
from ledger.evidence.sealing import Sealed, seals_folder
from seals.errors import Unusable
from seals.paths import write_new
from seals.stamps import stamp_path

Kept = Callable[[Event], bool]
"""Says from an event's header whether the copy keeps its body."""


def copy_ledger(store: Store, target: Path, kept: Kept) -> None:
    writer.create(target)
    try:
        with closing(sqlite3.connect(target)) as copy, copy:
            copy.executemany(INSERT, _rows(store, kept))
    except sqlite3.Error as error:
        raise Unusable(f"The copy can't be written ({error}). Free some space, or export to another disk.") from None


def _rows(store: Store, kept: Kept) -> Iterator[tuple[Any, ...]]:
    """A stored body may be a difference from a private one, so each public body is unpacked and packed again."""
    packer = Packer()
    columns = "seq, revision, kind, task, ref, time, salt, digest, hash, body"
    query = f"SELECT {columns} FROM events WHERE seq <= ? ORDER BY seq"
    for *header, salt, digest, chained, stored in store.connection.execute(query, (store.size,)):
        if kept(store.event_of((*header, None))):
            event = store.event_of((*header, stored))
            yield *header, salt, digest, chained, packer.pack(event, event.data or store.data(event.seq))
        else:
            yield *header, None, digest, chained, None  # with its salt, a short body could be guessed


def copy_seals(store: Store, seals: list[Sealed], folder: Path, exporter: str) -> None:
    """The series as the ledger holds it, its time stamps, and each signer's public key. Nothing else goes along."""
    for sealed in seals:
        write_new(folder / sealed.predicate.file_name, store.event(sealed.seq).payload)
        stamp = stamp_path(seals_folder(store.path) / sealed.predicate.file_name)
        if stamp.is_file():
            write_new(folder / stamp.name, stamp.read_bytes())
    for fingerprint in {exporter, *(sealed.signer for sealed in seals)}:
        digits = fingerprint.partition(":")[2]
        key = Ed25519PublicKey.from_public_bytes(bytes.fromhex(digits))
        write_new(folder / f"{digits[:16]}.pem", key.public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo))
