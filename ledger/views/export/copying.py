"""The ledger and the seals of an export. Both are written anew, so no private byte is left over in them."""

import signal
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from ledger.chain import writer
from ledger.chain.packing import PACKED, Packer
from ledger.chain.store import Store
from ledger.evidence.sealing import Sealed, seals_folder
from seals.errors import Unusable
from seals.paths import write_new
from seals.stamps import stamp_path

Kept = Callable[[int, str | None, str], bool]
"""Says from an event's seq, revision and kind whether the copy keeps its body."""

# With its salt, a short body could be guessed. The LIMIT keeps SQLite from asking `kept` twice for each row.
_COPY = """
INSERT INTO copy.events
SELECT seq, revision, kind, task, ref, time, CASE WHEN public THEN salt END, digest, hash,
    CASE WHEN NOT public THEN NULL WHEN substr(body, 1, 1) = :packed THEN packed_again(seq) ELSE body END
FROM (SELECT *, kept(seq, revision, kind) AS public FROM main.events WHERE seq <= :size ORDER BY seq LIMIT -1)
"""


def copy_ledger(store: Store, target: Path, kept: Kept) -> None:
    connection, packer = store.connection, Packer()

    def packed_again(seq: int) -> bytes:
        """A packed body may be a difference from a private one."""
        event = store.event(seq)
        return packer.pack(event, event.data or b"")

    writer.create(target)
    connection.create_function("kept", 3, kept)
    connection.create_function("packed_again", 1, packed_again)
    try:
        connection.execute("ATTACH ? AS copy", (f"{target.resolve().as_uri()}?mode=rw",))
        with _interruptible(connection):
            connection.execute(_COPY, {"packed": PACKED, "size": store.size})
    except sqlite3.Error as error:
        raise Unusable(f"The copy can't be written ({error}). Free some space, or export to another disk.") from None
    finally:
        with suppress(sqlite3.Error):
            connection.execute("DETACH copy")


@contextmanager
def _interruptible(connection: sqlite3.Connection) -> Iterator[None]:
    """Ctrl-C ends the statement, and is raised after it. SQLite would take it for an error of one of our functions."""
    interrupted = False

    def interrupt(*_: object) -> None:
        nonlocal interrupted
        interrupted = True
        connection.interrupt()

    if (usual := signal.getsignal(signal.SIGINT)) is not signal.SIG_IGN:
        signal.signal(signal.SIGINT, interrupt)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, usual)
        if interrupted:
            raise KeyboardInterrupt from None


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
