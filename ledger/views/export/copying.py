"""The ledger and the seals of a public copy. Both are written anew, so no private byte is left over in them."""

import sqlite3
from collections.abc import Collection, Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from ledger.chain import writer
from ledger.chain.packing import Packer
from ledger.chain.store import Store
from ledger.evidence.sealing import Sealed
from seals.errors import Unusable
from seals.paths import write_new


def copy_ledger(store: Store, target: Path, withheld: Collection[str]) -> None:
    writer.create(target)
    try:
        with closing(sqlite3.connect(target)) as copy, copy:
            copy.executemany(writer.INSERT, _rows(store, withheld))
    except sqlite3.Error as error:
        raise Unusable(f"The copy can't be written ({error}). Free some space, or export to another disk.") from None


def _rows(store: Store, withheld: Collection[str]) -> Iterator[tuple[Any, ...]]:
    """A stored body may be a difference from a private one, so each public body is unpacked and packed again."""
    packer = Packer()
    rows = store.connection.execute(
        "SELECT seq, revision, kind, task, ref, time, salt, digest, hash,"
        f" CASE WHEN kind NOT IN ({', '.join('?' * len(withheld))}) THEN body END"
        " FROM events WHERE seq <= ? ORDER BY seq",
        (*withheld, store.size),
    )
    for *header, salt, digest, chained, stored in rows:
        event = store.event_of((*header, stored))
        if event.data is None:
            yield *header, None, digest, chained, None  # with its salt, a short body could be guessed
        else:
            yield *header, salt, digest, chained, packer.pack(event, event.data)


def copy_seals(store: Store, seals: list[Sealed], folder: Path, exporter: str) -> None:
    """The series as the ledger holds it, and the public key of each signer. Nothing else in the folder goes along."""
    for sealed in seals:
        write_new(folder / sealed.predicate.file_name, store.event(sealed.seq).payload)
    for fingerprint in {exporter, *(sealed.signer for sealed in seals)}:
        digits = fingerprint.partition(":")[2]
        key = Ed25519PublicKey.from_public_bytes(bytes.fromhex(digits))
        write_new(folder / f"{digits[:16]}.pem", key.public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo))
