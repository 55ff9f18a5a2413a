"""Appending to the SQLite file: one writer, and a commit that is on disk when it returns."""

import os
import sqlite3
from collections.abc import Callable, Iterable
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from ledger.chain import rescue
from ledger.chain.event import FORMAT, SALT_BYTES, Event, Hasher, check_size, now
from ledger.chain.lock import Lock
from ledger.chain.packing import MIN_PACKED_BYTES, Packer
from ledger.chain.rows import LARGE_BYTES, insert, stored_bytes
from ledger.chain.spare import Spare
from ledger.chain.store import APPLICATION_ID, SCHEMA, Store
from seals.errors import Unusable
from seals.paths import write_new

_LOOSE_ROW = "(?, NULL, ?, NULL, NULL, ?, ?, ?, ?, ?)"  # binding None, and a statement for each row, are slow
_LOOSE_VALUES = _LOOSE_ROW.count("?")
_VALUES_AT_ONCE = 128 * _LOOSE_VALUES
# A short log is soon written over, which takes half as long to sync as making it grow.
_DURABLE = "PRAGMA fullfsync=ON; PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; PRAGMA wal_autocheckpoint=200"
_CHECKPOINT_PAGES, _PAGE_BYTES = 200, 4096
_SPILL_ROWS = 4096
_SPILL_BYTES = 8 << 20


class NotStored(Unusable):
    """A write or a sync failed. Whatever was committed before it stands."""


def create(path: Path) -> None:
    """Makes an empty ledger that only its owner can read."""
    script = f"PRAGMA application_id={APPLICATION_ID}; PRAGMA user_version={FORMAT}; {SCHEMA}"
    with closing(sqlite3.connect(":memory:")) as memory:
        memory.executescript(script)
        data = memory.serialize() if hasattr(memory, "serialize") else None
    if data is None:  # SQLite before 3.36 is often built without it
        from tempfile import TemporaryDirectory

        with TemporaryDirectory() as folder:
            with closing(sqlite3.connect(f"{folder}/empty")) as draft:
                draft.executescript(script)
            data = Path(folder, "empty").read_bytes()
    write_new(path, data, 0o600)


class Writer(Store):
    """The one process that may append to a ledger. The file is left untouched until the first commit.

    If the file is moved or deleted meanwhile, the next commit notices, and writing goes on in a rescued copy.
    After `keep_spare` that also holds if the file is overwritten.
    """

    def __init__(self, path: Path, *, create_missing: bool = False) -> None:
        if not create_missing and not path.exists() and not rescue.beside(path).exists():
            Store(path)  # says what is wrong
        try:
            self._lock = Lock(path)
        except OSError as error:
            raise Unusable(f"{path} can't be written: {error.strerror}. Pick another --ledger PATH.") from None
        try:
            rescue.recover(path)
            if create_missing and not path.exists():
                create(path)
            super().__init__(path, writable=True)
        except BaseException:
            self._lock.close()
            raise
        self._packer, self._hasher = Packer(), Hasher()
        self._appended: list[tuple[tuple[Any, ...], Event, bool]] = []
        """Each event with its columns, and whether it is growing. They are packed only as they are written: by then
        the message that brought a large body has been freed."""
        self._loose: list[Any] = []
        """The values of the rows that `extend` makes, one after another."""
        self._row_bytes = 0
        self._salts = b""
        self._started = False
        self.failed: NotStored | None = None
        self.committed = self.size
        self.warn: Callable[[str], None] = lambda text: None
        self._file = path
        """Where the events are going: the ledger's path, or a rescued copy's."""
        self._identities = rescue.identities(path)
        self._spare: Spare | None = None
        self._logged_pages = 0

    def keep_spare(self) -> None:
        """For a writer that stays open while its user works in the folder. Call it before the first `append`."""
        self._spare = Spare(self.connection, self._file)
        self._cleanup.callback(self._spare.close)

    def append(self, event: Event, *, growing: bool = False) -> None:
        """Appends the event to the chain. It is on disk after the next `commit`."""
        data = event.data or b""
        check_size(data)
        if len(self._appended) >= _SPILL_ROWS or self._row_bytes >= _SPILL_BYTES:
            self._spill()
        if not self._salts:
            self._salts = os.urandom(SALT_BYTES * 32)
        salt, self._salts = self._salts[:SALT_BYTES], self._salts[SALT_BYTES:]
        header = event.seq, event.revision, event.kind, event.task, event.ref, event.time
        digest = self._hasher.body_digest(salt, data)
        self.size, self.head = event.seq, self._hasher.link(self.head, digest, header)
        self._appended.append(((*header, salt, digest, self.head), event, growing))
        self._row_bytes += len(data)

    def extend(self, bodies: Iterable[tuple[str, bytes]]) -> None:
        """Appends events that belong to no revision, and commits all of them or none."""
        assert self._spare is None
        self.commit()
        before = seq, head = self.size, self.head
        loose, salts, at, time = self._loose, b"", 0, 0
        try:
            for kind, data in bodies:
                seq += 1
                if at == len(salts):
                    self._spill()
                    salts, at, time = os.urandom(min(2 * at + SALT_BYTES, SALT_BYTES * 1024)), 0, now()
                salt = salts[at : at + SALT_BYTES]
                at += SALT_BYTES
                digest = self._hasher.body_digest(salt, data)
                head = self._hasher.link(head, digest, (seq, None, kind, None, None, time))
                if len(data) >= MIN_PACKED_BYTES:
                    check_size(data)
                    data = self._packer.pack(Event(seq, None, kind, None, None, time, data), data)
                    self._row_bytes += len(data)
                    if self._row_bytes >= _SPILL_BYTES:
                        self._spill()
                loose += seq, kind, time, salt, digest, head, data
            self.size, self.head = seq, head
            self.commit()
        except BaseException:
            loose.clear()
            self.connection.rollback()
            self.size, self.head = before
            self._packer = Packer()
            raise

    def _spill(self, *, commit: bool = False) -> None:
        if self.failed:  # the chain in memory is ahead of the file
            raise self.failed
        self._move_if_overwritten()
        connection, loose, spare, pack = self.connection, self._loose, self._spare, self._packer.pack_in_parts
        rows = [(columns, pack(each, each.data or b"", growing=growing)) for columns, each, growing in self._appended]
        try:
            if not self._started and (rows or loose):
                self._started = True
                if connection.execute("PRAGMA user_version").fetchone()[0] != FORMAT:
                    connection.execute(f"PRAGMA user_version={FORMAT}")  # an earlier release then asks for an upgrade
                connection.executescript(f"{_DURABLE}; SELECT 1 FROM events LIMIT 1")  # which opens the log
                self._identities |= rescue.identities(f"{self._file}-wal")
                if spare is not None:  # it has to know when we change the file, so we make the checkpoints
                    connection.execute("PRAGMA wal_autocheckpoint=0")
                    spare.note_own_change(self._file)
            if commit and len(rows) == 1 and self._row_bytes < LARGE_BYTES // 2 and not connection.in_transaction:
                insert(connection, rows)
            elif rows or loose:
                if not connection.in_transaction:
                    connection.execute("BEGIN")
                insert(connection, rows)
                for at in range(0, len(loose), _VALUES_AT_ONCE):
                    values = loose[at : at + _VALUES_AT_ONCE]
                    places = ", ".join([_LOOSE_ROW] * (len(values) // _LOOSE_VALUES))
                    connection.execute(f"INSERT INTO events VALUES {places}", values)
            if commit and connection.in_transaction:
                connection.execute("COMMIT")
        except sqlite3.Error as error:
            busy = getattr(error, "sqlite_errorname", "").startswith("SQLITE_BUSY")
            remedy = "Close the program that is reading it" if busy else "Free some space or mend the disk"
            self.failed = NotStored(
                f"{self.path} can't be written ({error}). Its first {self.committed} events are safe, and"
                f" nothing was sent without being stored. {remedy}, then run the same command again."
            )
            raise self.failed from None
        if spare is not None and rows:
            spare.add(rows, size := stored_bytes(rows))
            self._logged_pages += 2 + size // _PAGE_BYTES
        self._appended.clear()
        loose.clear()
        self._row_bytes = 0

    def commit(self) -> None:
        if not self._started and rescue.displaced(self._identities):  # SQLite won't begin to write to such a file
            self._move()
        self._spill(commit=True)
        self.committed = self.size
        if rescue.displaced(self._identities):
            self._move()
        if self._spare is not None and self._logged_pages >= _CHECKPOINT_PAGES and not self._move_if_overwritten():
            with suppress(sqlite3.Error):  # the log keeps the events, as when one of SQLite's own checkpoints fails
                self.connection.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()
            self._spare.note_own_change(self._file)
            self._logged_pages = 0

    def _move_if_overwritten(self) -> bool:
        if overwritten := self._spare is not None and self._spare.file_was_changed():
            self._move(overwritten=True)
        return overwritten

    def _move(self, *, overwritten: bool = False) -> None:
        what, spare = "overwritten" if overwritten else "moved or deleted", self._spare
        try:
            source = spare.whole(self.connection) if spare is not None and overwritten else self.connection
            file, lock = rescue.save(source, self.path)
            connection = sqlite3.connect(file, isolation_level=None, timeout=30, check_same_thread=False)
        except (OSError, sqlite3.Error) as error:
            self.failed = NotStored(f"{self.path} was {what} during the run, and no copy could be made: {error}.")
            raise self.failed from None
        if overwritten:
            rescue.close_without_writing(self.connection, self._file)
        else:
            self.connection.close()
        self._lock.close()
        self._cleanup.callback(connection.close)
        self.connection, self._file, self._lock, self._started = connection, file, lock, False
        self._identities = rescue.identities(file)
        if spare is not None:
            spare.note_own_change(file)
        self.warn(f"{self.path} was {what}. Nothing is lost: the ledger goes on in {file}.")

    def _row(self, columns: str, seq: int) -> tuple[Any, ...]:
        if seq > self.committed:
            self._spill()
        elif not self.failed:
            self._move_if_overwritten()
        return super()._row(columns, seq)

    def close(self) -> None:
        """Leaves one self-contained file. What wasn't committed is dropped."""
        try:
            if not self.failed:
                with suppress(NotStored):
                    self._move_if_overwritten()
            if self._started:
                with suppress(sqlite3.Error):  # while a reader is open the log stays, and is empty if it is idle
                    self.connection.rollback()
                    self.connection.executescript(
                        "PRAGMA busy_timeout=500; PRAGMA wal_checkpoint(TRUNCATE); PRAGMA journal_mode=DELETE"
                    )
            super().close()
            if self._file != self.path:
                back = False
                with suppress(OSError, Unusable), closing(Lock(self.path)):
                    back = rescue.put_back(self._file, self.path)
                self.warn(
                    f"The whole ledger is at {self.path} again."
                    if back
                    else f"The whole ledger is in {self._file}, since it couldn't go back to {self.path}."
                )
        finally:
            self._lock.close()
