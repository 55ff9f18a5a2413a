"""The rules that the fold can't check, because they involve seals, stored files or other revisions."""

import re

from ledger.chain.event import Event
from ledger.chain.store import Store
from ledger.evidence.reuses import Originals, Reuses
from ledger.state import records as r
from ledger.state.tables import Illegal
from ledger.state.workspace import well_named
from seals.digests import Digest
from seals.envelope import BadSeal, Seal
from seals.paths import safe_name

_FILE_KINDS = frozenset({"registration", "source", "input", "write", "output", "origin", "cache"})


def among_first(name: str, count: int) -> bool:
    """Is this the name of one of a ledger's first `count` revisions?"""
    return bool(re.fullmatch("r[1-9][0-9]{0,17}", name)) and int(name[1:]) <= count


class References:
    """Follows one revision. `apply` takes each event of the `kinds`, once the fold has accepted it."""

    def __init__(self, store: Store, originals: Originals) -> None:
        self._store, self._originals = store, originals
        self.kinds = _FILE_KINDS
        self._files: dict[str, Digest] = {}
        self._rules = r.RULES
        self._unlocated: list[r.File] = []
        self._reuses: Reuses | None = None

    def apply(self, event: Event) -> None:
        record = r.decode(event.kind, event.data or b"")
        if isinstance(record, r.Registration):
            self._rules = record.rules
            for file in record.sources:
                self._file(file.path, file)
            self._unlocated = record.sources  # their `file` events follow
            if offered := record.offered():
                self._reuses = Reuses(self._originals, offered, event.seq)
                self.kinds = _FILE_KINDS | {"intent", "return"}
        elif isinstance(record, r.Loaded):
            self._name(record.path, None)
        elif isinstance(record, r.Cache):
            if not safe_name(record.path):
                raise Illegal(f"the name {record.path[:200]!r} is not a plain path inside the home folder")
        elif isinstance(record, r.Origin):
            self._name(record.path, None)
            if not among_first(record.revision, int((event.revision or "r1")[1:]) - 1):
                raise Illegal("it names no earlier revision")
        elif isinstance(record, r.Write):
            self._name(record.path, record.original)
            self._locate(record.original, event.seq)
        elif isinstance(record, r.Input | r.Output):
            self._file(record.path, record.file)
            self._locate(record.file, event.seq)
        elif self._reuses is not None and isinstance(record, r.Intent | r.Return):
            self._reuses.apply(event, record)

    def sealed(self, event: Event, seal: Seal) -> None:
        for file in self._unlocated:
            self._locate(file, event.seq)
        self._unlocated = []
        for path, digest in seal.statement.files.items():
            if self._files.get(path) != digest:
                raise BadSeal(f"it lists {path}, which isn't a file as the revision recorded it")

    def _name(self, path: str, file: r.File | None) -> None:
        if not (well_named(path) if self._rules >= 2 else safe_name(path)):
            raise Illegal(f"the name {path[:200]!r} is not a plain path")
        if file is not None and file.path != path:
            raise Illegal("it names two paths for one file")

    def _file(self, path: str, file: r.File | None) -> None:
        self._name(path, file)
        if file is None:
            self._files.pop(path, None)
        else:
            self._files[path] = Digest(file.sha256, file.blake3)

    def _locate(self, file: r.File | None, before: int) -> None:
        if file and file.stored is not None and (file.stored >= before or self._store.kind_at(file.stored) != "file"):
            raise Illegal(f"{file.path} is said to be stored at {file.stored}, which is no earlier `file` event")
