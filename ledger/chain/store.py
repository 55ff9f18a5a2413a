"""Reading the SQLite file. Nothing here writes."""

import math
import os
import sqlite3
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from itertools import islice, starmap
from pathlib import Path
from typing import Any, NamedTuple, Self

from ledger.chain import forks
from ledger.chain.event import FORMAT, GENESIS, MAX_BODY_BYTES, SALT_BYTES, Damaged, Event, Hasher
from ledger.chain.packing import MAX_RATIO, PACKED
from ledger.chain.unpacking import Unpacker
from seals.errors import Unusable

APPLICATION_ID = int.from_bytes(b"SLTR")
SCHEMA = (
    "CREATE TABLE events (seq INTEGER PRIMARY KEY, revision TEXT, kind TEXT, task INTEGER, ref INTEGER,"
    " time INTEGER, salt BLOB, digest BLOB, hash BLOB, body BLOB)"
)
_WAL_HEADER_BYTES = 32  # a read-only SQLite spins on a log that holds nothing else
_HEADER = "seq, revision, kind, task, ref, time"
_FREE_UNPACKING_BYTES = 1 << 30
_WALKED_BY_WRITERS_BYTES = 64 << 20
_LANDMARKS = ("registration", "protocol", "start", "stop", "close", "exposure", "uncaptured")
_BATCH_BYTES = 64 << 10
_HEADER_BYTES = 64
_CHANGED_MEANWHILE = "it was changed while it was being read"

_Fields = tuple[int, str | None, str, int | None, int | None, int, bytes | None]
"""Those of an `Event`."""
_Batch = tuple[list[_Fields], bytes]
"""Some events, and the hash of the last."""


class _Stretch(NamedTuple):
    """The events after the first `after`, up to `last`, and the hashes with which the chain enters and leaves them."""

    after: int
    previous: bytes
    last: int
    head: bytes


_written: set[Path] = set()
"""The ledgers that this process writes to. Closing any other handle on one would drop SQLite's locks."""


def _check_file(path: Path) -> bool:
    """Refuses what is no ledger before SQLite touches it. Returns whether the file is in WAL mode."""
    if not path.exists():
        raise Unusable(f"There is no ledger at {path}. Record one with `ledger run study.py`, or pass --ledger PATH.")
    if not path.is_file():
        raise Unusable(f"{path} is not a file. Pass the ledger itself with --ledger PATH.")
    if path.resolve() in _written:
        return False
    with path.open("rb") as file:
        start = file.read(100)
    if not start.startswith(b"SQLite format 3\0") or int.from_bytes(start[68:72]) != APPLICATION_ID:
        what = "is not a sealtrail ledger" if start else "is empty"
        raise Unusable(f"{path} {what}. Move it away, or name another file with --ledger PATH.")
    if not 1 <= (version := int.from_bytes(start[60:64])) <= FORMAT:
        raise Unusable(f"{path} has format {version}, and this sealtrail reads formats up to {FORMAT}. Upgrade it.")
    return start[18:19] == b"\2"


@contextmanager
def _reading(seq: int | None = None) -> Iterator[None]:
    try:
        yield
    except (sqlite3.Error, UnicodeDecodeError, OverflowError) as error:
        name = getattr(error, "sqlite_errorname", "")
        if name.startswith(("SQLITE_IOERR", "SQLITE_FULL")):
            advice = "Free some space or mend the disk, and try again."
            raise Unusable(f"The ledger can't be read now ({error}). {advice}") from None
        if name.startswith(("SQLITE_BUSY", "SQLITE_CANTOPEN", "SQLITE_READONLY", "SQLITE_PROTOCOL")):
            raise Unusable(f"The ledger can't be read now ({error}). Try again, or read a copy.") from None
        raise Damaged(f"the file is damaged ({str(error)[:200]})", seq) from None


def _read_only(path: Path, in_wal_mode: bool, cleanup: ExitStack) -> str:
    """The URI through which SQLite sees every commit, and neither makes nor changes a side file."""
    log_bytes = os.path.getsize(f"{path}-wal") if os.path.isfile(f"{path}-wal") else None
    switching = os.path.isfile(f"{path}-journal")  # a writer died as it switched modes, which changes no event
    if log_bytes in (None, _WAL_HEADER_BYTES) or (switching and not log_bytes):
        return f"{path.as_uri()}?{'immutable=1' if in_wal_mode or switching else 'mode=ro'}"
    if os.path.exists(f"{path}-shm"):
        return f"{path.as_uri()}?mode=ro&readonly_shm=1"
    import shutil
    import tempfile

    copy = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="sealtrail-")), "copy")
    shutil.copyfile(f"{path}-wal", f"{copy}-wal")
    shutil.copyfile(path, copy)
    return f"{copy.as_uri()}?mode=ro"


class Store:
    """The events that a ledger held when it was opened.

    Events are only ever added, so a reader holds no lock between queries, and doesn't keep a writer out.
    """

    def __init__(self, path: Path, *, writable: bool = False, pages_checked: bool = False) -> None:
        self.path = path
        in_wal_mode, real = _check_file(path), path.resolve()
        with ExitStack() as cleanup, _reading():
            uri = f"{real.as_uri()}?mode=rw" if writable else _read_only(real, in_wal_mode, cleanup)
            self.connection = sqlite3.connect(uri, uri=True, isolation_level=None, timeout=30, check_same_thread=False)
            if writable:
                _written.add(real)
                cleanup.callback(_written.discard, real)
            cleanup.callback(self.connection.close)
            self.connection.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, 2 * MAX_BODY_BYTES)
            skips_pages = pages_checked or (writable and real.stat().st_size >= _WALKED_BY_WRITERS_BYTES)
            self._check_tables(pages=not skips_pages)
            last = self.connection.execute("SELECT seq, CAST(hash AS BLOB) FROM events ORDER BY seq DESC").fetchone()
            self.size: int = last[0] if last else 0
            self.head: bytes = (last[1] or b"") if last else GENESIS
            if not writable:
                self.connection.executescript(
                    "PRAGMA temp_store=MEMORY;"
                    f"CREATE TEMP VIEW events AS SELECT * FROM main.events WHERE +seq <= {self.size:d}"
                )
            self._cleanup = cleanup.pop_all()
        self._unpacker = Unpacker(self._stored)
        self._unchecked_before = 0
        self._headers: dict[str, tuple[int, list[Event]]] = {}
        """By condition, the ledger's size when it was searched, and what was found."""
        self._reached = GENESIS
        """The hash of the last event that `_chained` gave."""
        self.masks: Mapping[int, Callable[[bytes], bytes]] = {}

    def masking(self, masks: Mapping[int, Callable[[bytes], bytes]]) -> Self:
        """A copy of this store for views. It passes the body of each event in `masks` through that event's function."""
        from copy import copy

        twin = copy(self)
        twin.masks = masks
        return twin

    def _check_tables(self, *, pages: bool) -> None:
        if self.connection.execute("SELECT sql FROM sqlite_master LIMIT 2").fetchall() != [(SCHEMA,)]:
            raise Damaged("its tables aren't a ledger's: one was added, removed or changed")
        # With sound pages a scan ends, and finds the same rows as a search by seq.
        if pages and (fault := self.connection.execute("PRAGMA quick_check(1)").fetchone()[0]) != "ok":
            raise Damaged(f"the file is damaged ({fault.splitlines()[-1]})")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._cleanup.close()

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
        """One event's body, uncompressed."""
        cached = self._unpacker.cached(seq) if seq >= self._unchecked_before else None
        data = cached or self._unpack(seq, self._stored(seq))
        return self.masks[seq](data) if seq in self.masks else data

    def _unpack(self, seq: int, stored: bytes) -> bytes:
        data = self._unpacker.unpack(seq, stored)
        if seq < self._unchecked_before:
            salt, digest = self._row("salt, digest", seq)
            if type(salt) is not bytes or len(salt) != SALT_BYTES or Hasher().body_digest(salt, data) != digest:
                raise Damaged("its body or salt was changed", seq)
        return data

    def kind_at(self, seq: int) -> str | None:
        """The kind of the event at `seq`, or None if there is none."""
        return str(self._row("kind", seq)[0]) if 0 < seq <= self.size else None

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
            event.data = self._unpack(event.seq, event.data)
            if event.seq in self.masks:
                event.data = self.masks[event.seq](event.data)
        return event

    def select(self, where: str = "1", *values: object, bodies: bool = True, limit: int = -1) -> Iterator[Event]:
        """Events that meet an SQL condition, in order and unchecked.

        Give a `limit` where only the first are wanted: sqlite3 looks for the next row before it hands one over.
        """
        query = f"SELECT {_HEADER}, {'body' if bodies else 'NULL'} FROM events WHERE {where} ORDER BY seq LIMIT {limit}"
        size = self.size
        with _reading():
            for row in self.connection.execute(query, values):
                if row[0] > size:  # a writer's own, added since this began
                    return
                yield self.event_of(row)

    def of_revision(self, name: str, where: str = "1", *values: object, bodies: bool = True) -> Iterator[Event]:
        """`select` among one revision's events. In a ledger that verifies, they end where the next revision begins."""
        begun = self.landmarks("registration")
        first = next((event.seq for event in begun if event.revision == name), 0)
        end = next((event.seq for event in begun if event.seq > first and event.revision != name), self.size + 1)
        span = f"seq >= {first} AND seq < {end}"
        return self.select(f"{span} AND ({where}) AND revision = ?", *values, name, bodies=bodies)

    def headers(self, where: str) -> list[Event]:
        """The few events that meet a condition, in order and without bodies. One scan serves every call."""
        if where not in self._headers or self._headers[where][0] != self.size:
            self._headers[where] = self.size, list(self.select(where, bodies=False))
        return self._headers[where][1]

    def landmarks(self, *kinds: str) -> list[Event]:
        """Revisions' events of some of the `_LANDMARKS`, as `headers` gives them."""
        assert set(kinds) <= set(_LANDMARKS)
        return [event for event in self.headers(f"revision NOTNULL AND kind IN {_LANDMARKS}") if event.kind in kinds]

    def check_as_read(self) -> None:
        """For a ledger that isn't walked: each body that it holds now is checked when something reads it."""
        self._unchecked_before = self.size + 1

    def checked(self, *, bodies_from: int = 1, loose: frozenset[str] | None = None) -> Iterator[Event]:
        """Every event, after checking its place in the chain. Raises Damaged at the first bad one.

        Events before `bodies_from` are returned only if they are seals or withheld, and their bodies are
        checked when something reads them. With `loose`, events of no revision are only checked, unless
        their kind is in it or their body is withheld.
        """
        self._unchecked_before = bodies_from
        with _reading():
            (file_bytes,) = self.connection.execute(
                "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
            ).fetchone()
            allowance, done, reached = _FREE_UNPACKING_BYTES + 2 * MAX_RATIO * file_bytes, 0, GENESIS
            try:
                if forks.worthwhile(self.size) and not os.path.exists(f"{self.path.resolve()}-wal"):
                    with suppress(forks.Unfinished, Damaged), ExitStack() as stack:
                        for batch, last_hash in self._from_forks(stack, allowance, bodies_from, loose):
                            yield from starmap(Event, batch)
                            done, reached = done + len(batch), last_hash
                        return
                self._unpacker.allowance = allowance
                rows = self._chained(_Stretch(0, GENESIS, self.size, self.head), bodies_from, loose)
                # The events that a fork gave before it failed must be those that this process finds.
                if done and (next(islice(rows, done - 1, None), None) is None or self._reached != reached):
                    raise Damaged(_CHANGED_MEANWHILE)
                yield from starmap(Event, rows)
            finally:
                self._unpacker.allowance = math.inf

    def _from_forks(
        self, stack: ExitStack, allowance: int, bodies_from: int, loose: frozenset[str] | None
    ) -> Iterator[_Batch]:
        """Each half of the chain is checked by a fork, while this process folds the very bytes that passed.

        Where the events are only checked, the two forks work at once. Otherwise the second waits for its turn.
        """

        def batches(stretch: _Stretch) -> Iterator[_Batch]:
            with Store(self.path, pages_checked=True) as own:
                own._unpacker.allowance = allowance // 4
                for batch in _in_batches(own._chained(stretch, bodies_from, loose)):
                    yield batch, own._reached

        self._unpacker.allowance = allowance // 2
        middle = self.size // 2, self.hash_at(self.size // 2)
        halves = _Stretch(0, GENESIS, *middle), _Stretch(*middle, self.size, self.head)
        for half in [stack.enter_context(forks.forked(partial(batches, each))) for each in halves]:
            yield from half

    def _chained(self, stretch: _Stretch, bodies_from: int, loose: frozenset[str] | None) -> Iterator[_Fields]:
        body = f"CASE WHEN seq >= {bodies_from:d} OR kind = 'seal' THEN body WHEN typeof(body) != 'null' THEN 0 END"
        query = f"SELECT {_HEADER}, salt, digest, hash, {body if bodies_from > 1 else 'body'} FROM events ORDER BY seq"
        query += f" LIMIT {stretch.last - stretch.after if stretch.last < self.size else -1:d} OFFSET {stretch.after:d}"
        previous, expected, unpack = stretch.previous, stretch.after, self._unpacker.unpack
        hasher = Hasher()
        for seq, revision, kind, task, ref, time, salt, digest, stored_hash, data in self.connection.execute(query):
            expected += 1
            if seq != expected:
                raise Damaged(f"it is missing: the next event is {seq}", expected)
            try:
                previous = hasher.link(previous, digest, (seq, revision, kind, task, ref, time))
                # JSON writes a blob as a string and an infinity as null, so the hash alone can't tell types.
                if (
                    previous != stored_hash
                    or type(kind) is not str
                    or type(time) is not int
                    or type(revision) is bytes
                    or (task is not None and type(task) is not int)
                    or (ref is not None and type(ref) is not int)
                ):
                    raise Damaged("its header, digest or hash was changed, or it was moved", seq)
                if data is None:
                    if salt is not None or len(digest) != len(GENESIS):
                        raise Damaged("its body was removed", seq)
                elif seq < bodies_from and kind != "seal":
                    continue
                else:
                    if data[:1] == PACKED:
                        data = unpack(seq, data)
                    if hasher.body_digest(salt, data) != digest or len(salt) != SALT_BYTES:
                        raise Damaged("its body or salt was changed", seq)
                    if revision is None and loose is not None and kind not in loose:
                        continue
            except TypeError:
                raise Damaged("one of its columns was changed to another type", seq) from None
            self._reached = previous
            yield seq, revision, kind, task, ref, time, data
        if expected != stretch.last:
            raise Damaged(f"the file is damaged: it lists {stretch.last} events and holds {expected}")
        if previous != stretch.head:
            raise Damaged(_CHANGED_MEANWHILE)


def _in_batches(rows: Iterator[_Fields]) -> Iterator[list[_Fields]]:
    batch, size = [], 0
    for row in rows:
        batch.append(row)
        size += len(row[-1] or b"") + _HEADER_BYTES
        if size >= _BATCH_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
