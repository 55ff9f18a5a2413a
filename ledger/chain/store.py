"""Reading the SQLite file. Nothing here writes."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

from ledger.chain.event import FORMAT, GENESIS, MAX_BODY_BYTES, Damaged, Event, body_digest, link
from ledger.chain.packing import PACKED
from ledger.chain.unpacking import Unpacker
from seals.errors import Unusable

APPLICATION_ID = int.from_bytes(b"SLTR")
SCHEMA = (
    "CREATE TABLE events (seq INTEGER PRIMARY KEY, revision TEXT, kind TEXT, task INTEGER, ref INTEGER,"
    " time INTEGER, salt BLOB, digest BLOB, hash BLOB, body BLOB)"
)
_HEADER = "seq, revision, kind, task, ref, time"


def _check_file(path: Path) -> bool:
    """Refuses what is no ledger before SQLite touches it. Returns whether the file is in WAL mode."""
    if not path.exists():
        raise Unusable(f"There is no ledger at {path}. Record one with `ledger run study.py`, or pass --ledger PATH.")
    if not path.is_file():
        raise Unusable(f"{path} is not a file. Pass the ledger itself with --ledger PATH.")
    with path.open("rb") as file:
        start = file.read(100)
    if not start.startswith(b"SQLite format 3\0") or int.from_bytes(start[68:72]) != APPLICATION_ID:
        what = "is not a sealtrail ledger" if start else "is empty"
        raise Unusable(f"{path} {what}. Move it away, or name another file with --ledger PATH.")
    if (version := int.from_bytes(start[60:64])) != FORMAT:
        raise Unusable(f"{path} has format {version}, and this sealtrail reads format {FORMAT}. Upgrade it.")
    return start[18:19] == b"\2"


@contextmanager
def _reading(seq: int | None = None) -> Iterator[None]:
    try:
        yield
    except (sqlite3.Error, UnicodeDecodeError, OverflowError) as error:
        if getattr(error, "sqlite_errorname", "").startswith(("SQLITE_BUSY", "SQLITE_CANTOPEN")):
            raise Unusable(f"The ledger can't be read now ({error}). Try again, or read a copy.") from None
        raise Damaged(f"the file is damaged ({error})", seq) from None


class Store:
    """One consistent view of a ledger's events."""

    def __init__(self, path: Path, *, writable: bool = False) -> None:
        self.path = path
        in_wal_mode = _check_file(path)
        options = "mode=rw" if writable else "mode=ro"
        if in_wal_mode and not writable and not os.path.exists(f"{path.resolve()}-wal"):
            options = "immutable=1"  # otherwise SQLite would create its side files
        with _reading():
            uri = f"{path.resolve().as_uri()}?{options}"
            self.connection = sqlite3.connect(uri, uri=True, isolation_level=None, timeout=30, check_same_thread=False)
            self.connection.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, 2 * MAX_BODY_BYTES)
            if not writable:
                self.connection.execute("BEGIN")
            if self.connection.execute("SELECT sql FROM sqlite_master").fetchall() != [(SCHEMA,)]:
                raise Damaged("its tables aren't a ledger's: one was added, removed or changed")
            last = self.connection.execute("SELECT seq, hash FROM events ORDER BY seq DESC").fetchone()
        self.size: int = last[0] if last else 0
        self.head: bytes = last[1] if last else GENESIS
        self._unpacker = Unpacker(self._stored)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.connection.close()

    def _row(self, columns: str, seq: int) -> tuple[Any, ...]:
        with _reading(seq):
            row = self.connection.execute(f"SELECT {columns} FROM events WHERE seq = ?", (seq,)).fetchone()
        if row is None:
            raise Damaged("it is missing", seq)
        return row  # type: ignore[no-any-return]

    def _stored(self, seq: int) -> bytes:
        (stored,) = self._row("body", seq)
        if not isinstance(stored, bytes):
            raise Damaged("its body is missing", seq)
        return stored

    def data(self, seq: int) -> bytes:
        """The logical bytes of one event's body."""
        return self._unpacker.unpack(seq, self._stored(seq))

    def hash_at(self, seq: int) -> bytes:
        return bytes(self._row("CAST(hash AS BLOB)", seq)[0] or b"")

    def event(self, seq: int) -> Event:
        return self.event_of(self._row(f"{_HEADER}, body", seq))

    def event_of(self, row: tuple[Any, ...]) -> Event:
        """A row of the six header columns and `body`, unpacked."""
        event = Event(*row)
        if event.data is not None:
            if not isinstance(event.data, bytes):
                raise Damaged("its body was changed", event.seq)
            event.data = self._unpacker.unpack(event.seq, event.data)
        return event

    def select(self, where: str = "1", *values: object, bodies: bool = True) -> Iterator[Event]:
        """Events that meet an SQL condition, in order and unchecked."""
        query = f"SELECT {_HEADER}, {'body' if bodies else 'NULL'} FROM events WHERE {where} ORDER BY seq"
        with _reading():
            for row in self.connection.execute(query, values):
                yield self.event_of(row)

    def checked(self, *, bodies_from: int = 1, loose: frozenset[str] | None = None) -> Iterator[Event]:
        """Every event, after checking its place in the chain. Raises Damaged at the first bad one.

        Bodies before `bodies_from` are neither read nor returned, but for seals. With `loose`, events
        of no revision are only checked, unless their kind is in it or their body is withheld.
        """
        body = "body" if bodies_from <= 1 else f"CASE WHEN seq >= {bodies_from:d} OR kind = 'seal' THEN body END"
        previous, expected, unpack = GENESIS, 0, self._unpacker.unpack
        with _reading():
            rows = self.connection.execute(f"SELECT {_HEADER}, salt, digest, hash, {body} FROM events ORDER BY seq")
            for seq, revision, kind, task, ref, time, salt, digest, stored_hash, data in rows:
                expected += 1
                if seq != expected:
                    raise Damaged(f"it is missing: the next event is {seq}", expected)
                try:
                    previous = link(previous, digest, (seq, revision, kind, task, ref, time))
                    # JSON writes a blob as a string, so the hash alone wouldn't tell the two apart.
                    if previous != stored_hash or type(kind) is not str or type(revision) is bytes:
                        raise Damaged("its header, digest or hash was changed, or it was moved", seq)
                    if data is not None:
                        if data[:1] == PACKED:
                            data = unpack(seq, data)
                        if body_digest(salt, data) != digest or len(salt) != 16:
                            raise Damaged("its body or salt was changed", seq)
                        if revision is None and loose is not None and kind not in loose:
                            continue
                    elif seq < bodies_from:
                        continue
                    elif salt is not None:
                        raise Damaged("its body was removed", seq)
                except TypeError:
                    raise Damaged("one of its columns was changed to another type", seq) from None
                yield Event(seq, revision, kind, task, ref, time, data)
        if expected != self.size:
            raise Damaged(f"the file is damaged: it lists {self.size} events and holds {expected}")
