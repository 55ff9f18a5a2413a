"""A second copy of a ledger during a run, since a file that is overwritten in place takes its events with it.

The copy is one of SQLite's nameless databases. It is in memory while it is small, is never synced, and goes with the
process.
"""

import os
import sqlite3
from pathlib import Path

from ledger.chain.rows import Row, insert

MAX_COPIED_BYTES = 64 << 20
"""A ledger that is larger than this when the run starts gets no copy, which would delay the start."""
_MAX_PAGES = (1 << 30) // 4096
_HELD_ROWS, _HELD_BYTES = 512, 1 << 20


class Spare:
    def __init__(self, ledger: sqlite3.Connection, file: Path) -> None:
        self._copy: sqlite3.Connection | None = None
        self._held: list[Row] = []
        self._held_bytes = 0
        self.note_own_change(file)
        if self._status is not None and self._status.st_size <= MAX_COPIED_BYTES:
            try:
                self._copy = sqlite3.connect("", isolation_level=None, check_same_thread=False)
                ledger.backup(self._copy)
                self._copy.executescript(f"PRAGMA journal_mode=OFF; PRAGMA max_page_count={_MAX_PAGES}")
            except sqlite3.Error:
                self.close()

    def add(self, rows: list[Row], size: int) -> None:
        """Rows are held until there are many, since a call waits for this."""
        self._held += rows
        self._held_bytes += size
        if len(self._held) >= _HELD_ROWS or self._held_bytes >= _HELD_BYTES:
            self._write_held()

    def _write_held(self) -> None:
        """If there is no room for the rows, the run goes on with no copy."""
        rows, self._held, self._held_bytes = self._held, [], 0
        if self._copy is not None and rows:
            try:
                self._copy.execute("BEGIN")
                insert(self._copy, rows)
                self._copy.execute("COMMIT")
            except sqlite3.Error:
                self.close()

    def note_own_change(self, file: Path) -> None:
        self._file = os.fspath(file)
        self._status = self._look()

    def file_was_changed(self) -> bool:
        """Has something else written to the file? One that was moved or replaced is still as we left it."""
        was, now = self._status, self._look()
        if was is None or now is None or not os.path.samestat(was, now):
            return False
        return (was.st_mtime_ns, was.st_size) != (now.st_mtime_ns, now.st_size)

    def _look(self) -> os.stat_result | None:
        try:
            return os.stat(self._file)
        except OSError:
            return None

    def whole(self, ledger: sqlite3.Connection) -> sqlite3.Connection:
        """Where every event still is. With no copy that is the `ledger`, if the change left its events alone."""
        self._write_held()
        if self._copy is not None:
            return self._copy
        ledger.execute("PRAGMA shrink_memory")  # so that the pages are read from the file again
        (fault,) = ledger.execute("PRAGMA quick_check(1)").fetchone()
        count, last = ledger.execute("SELECT count(*), max(seq) FROM events").fetchone()
        if fault != "ok" or count != (last or 0):
            raise sqlite3.DatabaseError("it was too large for a spare, and some of its events are gone")
        return ledger

    def close(self) -> None:
        if self._copy is not None:
            self._copy.close()
        self._copy = None
