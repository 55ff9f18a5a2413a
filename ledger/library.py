"""`ledger.Ledger`: reading a ledger from Python, and keeping an application's own events in one."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from ledger.chain.event import Event
from ledger.chain.values import dumps
from ledger.evidence.keeper import Keeper
from ledger.evidence.reading import Reader
from ledger.evidence.verify import RESERVED_KINDS
from seals.errors import Unusable

if TYPE_CHECKING:
    from ledger.views.revision import RevisionView


class Ledger:
    """Reading checks the chain and the seals first, and never writes.

    With `create=True` it opens the ledger for writing, making it if need be. Use that as a context manager:
    leaving the block seals what was appended.
    """

    def __init__(self, path: str | os.PathLike[str] = "study.ledger", *, create: bool = False) -> None:
        self.path = Path(path)
        self._keeper = Keeper(self.path, create=True) if create else None
        self._reader = None if create else Reader(self.path)
        self._kinds: set[str] = set()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        keeper, self._keeper = self._keeper, None
        if self._reader is not None:
            self._reader.close()
            self._reader = None
        if keeper is not None:
            with keeper:
                if self._kinds and not keeper.writer.failed:
                    self._seal(keeper)

    def _read(self) -> Reader:
        if self._reader is None or (self._keeper and self._reader.store.size != self._keeper.writer.size):
            store = self._keeper.writer if self._keeper else None
            self._reader = Reader(self.path, store)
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
        self.extend([(kind, body)])
        return self._write().writer.size

    def extend(self, pairs: Iterable[tuple[str, Any]]) -> None:
        """Adds `(kind, body)` pairs in one commit: all of them, or none."""
        writer, kinds = self._write().writer, self._kinds
        writer.extend((kind if kind in kinds else self._admit(kind), dumps(body)) for kind, body in pairs)

    def seal(self) -> Path:
        """Seals every event so far, and returns the seal's file."""
        keeper = self._write()
        if not keeper.writer.size:
            raise Unusable("There is nothing to seal yet. Append an event first.")
        return self._seal(keeper) or keeper.sealer.newest_file()

    @staticmethod
    def _seal(keeper: Keeper) -> Path | None:
        seals = keeper.sealer.seals
        if keeper.writer.size > (seals[-1].seq if seals else 0):
            return keeper.sealer.seal("events")[1]
        return None

    def _write(self) -> Keeper:
        if self._keeper is None:
            raise Unusable("This ledger is open for reading. Use `with Ledger(path, create=True) as ledger:`.")
        return self._keeper

    def _admit(self, kind: str) -> str:
        """A kind goes into the event's header, which no public copy withholds."""
        if type(kind) is not str or not re.fullmatch(r"[A-Za-z][A-Za-z0-9_.-]{0,63}", kind):
            raise Unusable(f"A kind is a name of up to 64 letters, digits, `_`, `.` and `-`, not {kind!r}.")
        if kind in RESERVED_KINDS:
            raise Unusable(f"The kind `{kind}` is the recorder's own. Give the event another.")
        self._kinds.add(kind)
        return kind
