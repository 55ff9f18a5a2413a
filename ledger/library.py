"""`ledger.Ledger`: reading a ledger from Python, and keeping an application's own events in one."""

import os
import re
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from ledger.chain.event import Event
from ledger.evidence.reading import Reader
from ledger.evidence.verify import RESERVED_KINDS
from ledger.evidence.writing import WritableLedger
from ledger.values import dumps
from seals.errors import Unusable

if TYPE_CHECKING:
    from ledger.views.revision import RevisionView


class Ledger:
    """Reading checks the chain and the seals first, and never writes.

    With `create=True` it opens the ledger for writing, making it if need be. Use that as a context manager:
    leaving the block seals what was appended. Threads may share it.
    """

    def __init__(self, path: str | os.PathLike[str] = "study.ledger", *, create: bool = False) -> None:
        self.path = Path(path)
        self._writable = WritableLedger(self.path, create=True) if create else None
        self._reader = None if create else Reader(self.path)
        self._kinds: set[str] = set()
        self._turn = threading.RLock()
        self._busy = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        if self._writable is not None:
            with self._writing() as writable, writable:
                self._writable = None
                if self._kinds and not writable.writer.failed:
                    self._seal(writable)
        if self._reader is not None:
            self._reader.close()
            self._reader = None

    def _read(self) -> Reader:
        if self._reader is None:
            self._reader = Reader(self.path, self._writable.writer if self._writable else None)
        return self._reader

    def events(self, revision: str | None = None, kind: str | None = None) -> Iterator[Event]:
        """In order. Each has `seq, revision, kind, task, ref, time, body` and `payload`.

        The body of a withheld event is None, and so is that of a quarantined reply.
        """
        return self._read().events(revision, kind)

    @property
    def revisions(self) -> list[str]:
        return self._read().names

    def revision(self, name: str | None = None) -> "RevisionView":
        """The newest, if none is named."""
        from ledger.views.revision import RevisionView

        return RevisionView(self._read(), name)

    def append(self, kind: str, body: Any) -> int:
        """Adds one event, which is on disk when this returns its seq."""
        return self.extend([(kind, body)])

    def extend(self, pairs: Iterable[tuple[str, Any]]) -> int:
        """Adds `(kind, body)` pairs in one commit, all of them or none. Returns the last event's seq."""
        with self._writing() as writable:
            kinds = self._kinds
            writable.writer.extend((kind if kind in kinds else self._admit(kind), dumps(body)) for kind, body in pairs)
            return writable.writer.size

    def seal(self) -> Path:
        """Seals every event so far, and returns the seal's file."""
        with self._writing() as writable:
            if not writable.writer.size:
                raise Unusable("There is nothing to seal yet. Append an event first.")
            return self._seal(writable) or writable.sealer.newest_file()

    @staticmethod
    def _seal(writable: WritableLedger) -> Path | None:
        seals = writable.sealer.seals
        if writable.writer.size > (seals[-1].seq if seals else 0):
            return writable.sealer.seal("events")[1]
        return None

    @contextmanager
    def _writing(self) -> Iterator[WritableLedger]:
        with self._turn:
            if self._writable is None:
                raise Unusable("This ledger isn't open for writing. Use `with Ledger(path, create=True) as ledger:`.")
            if self._busy:  # it would commit part of the batch
                raise Unusable("The pairs given to `extend` can't themselves write to the ledger. Make a list first.")
            self._busy = True
            try:
                yield self._writable
            finally:
                self._busy = False

    def _admit(self, kind: str) -> str:
        """A kind goes into the event's header, which no public copy withholds."""
        if type(kind) is not str or not re.fullmatch(r"[A-Za-z][A-Za-z0-9_.-]{0,63}", kind):
            raise Unusable(f"A kind is a name of up to 64 letters, digits, `_`, `.` and `-`, not {kind!r}.")
        if kind in RESERVED_KINDS:
            raise Unusable(f"The kind `{kind}` is the recorder's own. Give the event another.")
        self._kinds.add(kind)
        return kind
