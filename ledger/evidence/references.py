"""The rules that the fold can't check, because they involve seals, stored files or other revisions."""

import re

from ledger.chain.event import Event, payload_of
from ledger.chain.store import Store
from ledger.state import records as r
from ledger.state.entities import match_key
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

    def __init__(self, store: Store) -> None:
        self._store = store
        self.kinds = _FILE_KINDS
        self._files: dict[str, Digest] = {}
        self._rules = r.RULES
        self._unlocated: list[r.File] = []
        self._reusable: dict[int | None, int] = {}
        """By intent, the return of each call that the reused revision admitted and this one hasn't used."""
        self._withheld_before = 0
        """In an export, the calls before this seq may be reused from withheld revisions, which can't be checked."""
        self._reused: dict[int | None, int] = {}
        """By this revision's intent, the earlier return that it has to repeat."""

    def apply(self, event: Event) -> None:
        record = r.decode(event.kind, event.data or b"")
        if isinstance(record, r.Registration):
            self._rules = record.rules
            for file in record.sources:
                self._file(file.path, file)
            self._unlocated = record.sources  # their `file` events follow
            if record.reuse is not None:
                self._open_for_reuse(record.reuse, event.seq)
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
        elif isinstance(record, r.Intent) and record.reused is not None:
            self._reuse(event, record, record.reused)
        elif isinstance(record, r.Return) and event.ref in self._reused:
            self._repeat(event, record)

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

    def _open_for_reuse(self, name: str | None, before: int) -> None:
        """A frozen revision passes on what it left unused of the one that it reuses."""
        self.kinds = _FILE_KINDS | {"intent", "return"}
        store, taken = self._store, set[int | None]()
        where = "seq < ? AND revision = ? AND kind IN ('registration', 'return', 'terminal', 'close')"
        while name is not None:
            events = list(store.select(where, before, name, bodies=False))
            if not events:
                raise Illegal("it reuses a revision that doesn't come before it")
            for event in events:
                if event.kind == "return" and event.ref not in taken:
                    self._reusable[event.ref] = event.seq
                elif event.ref in self._reusable and r.read(r.Terminal, store.data(event.seq)).status != "observation":
                    del self._reusable[event.ref]
            first, last = events[0], events[-1]
            if any(store.select("seq = ? AND body IS NULL", first.seq, bodies=False)):
                self._withheld_before = before
                return
            frozen = last.kind == "close" and r.read(r.Close, store.data(last.seq)).status == "frozen"
            passed_on = r.read(r.Registration, store.data(first.seq)).reuse if frozen else None
            if passed_on is not None:
                intents = store.select("revision = ? AND kind = 'intent'", name)
                taken.update(r.read(r.Intent, each.data or b"").reused for each in intents)
            name, before = passed_on, first.seq

    def _reuse(self, event: Event, intent: r.Intent, earlier: int) -> None:
        if earlier < self._withheld_before and self._store.kind_at(earlier) == "intent":
            return  # the call has its own copy of the reply, which is all that a replay needs
        if earlier not in self._reusable:
            raise Illegal(f"it reuses {earlier}, which has no admitted return that is still unused")
        data = self._store.data(earlier)
        if match_key(r.read(r.Intent, data), payload_of(data)) != match_key(intent, event.payload):
            raise Illegal(f"it reuses {earlier}, which is another request")
        self._reused[event.seq] = self._reusable.pop(earlier)

    def _repeat(self, event: Event, record: r.Return) -> None:
        seq = self._reused.pop(event.ref)
        data = self._store.data(seq)
        earlier = r.read(r.Return, data)
        if not earlier.whole or earlier.late:
            raise Illegal(f"it reuses the return {seq}, which came late or wasn't whole")
        if (earlier.status, payload_of(data)) != (record.status, event.payload):
            raise Illegal(f"it isn't the return {seq} that its intent reuses")
