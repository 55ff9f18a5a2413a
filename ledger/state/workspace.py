"""A revision's files and environment, gathered from its events."""

import re
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from itertools import chain
from typing import cast
from weakref import WeakKeyDictionary

from ledger.state import records as r
from ledger.state.archive import Entries
from ledger.state.lazy import LazyMap, merged
from ledger.state.revision import Revision
from seals.paths import safe_name

_KINDS = (r.Variable, r.Uncaptured, r.Start, r.Snapshot, r.Cache, r.Loaded, r.Input, r.Write, r.Output)
_shared: "WeakKeyDictionary[Revision, Workspace]" = WeakKeyDictionary()
_WAY_OUT = re.compile(r"^(/|(\.\./)+)")


def outside(name: str) -> bool:
    """Is this the name of a file outside the project? `os.path.join(root, name)` finds either kind."""
    return name.startswith(("../", "/"))


def well_named(name: str) -> bool:
    """Is this a file's name in its one spelling, inside the project or outside it?"""
    return safe_name(_WAY_OUT.sub("", name) if outside(name) else name)


def _input(entries: Entries, seqs: dict[str, int], path: str) -> r.Input:
    return entries.at(seqs[path]).record  # type: ignore[return-value]


class Workspace:
    """`sources`, `inputs`, `writes` and `outputs` also hold the files outside the project: see `outside`."""

    def __init__(self, revision: Revision) -> None:
        self.watched = revision.registration.watch
        """Did the kernel watch every attempt? If not, `inputs` and `writes` hold only what Python opened."""
        self.snapshot: int | None = None
        """The seq of the project's snapshot, which the first attempt with no watch takes."""
        self.has_actions = revision.totals.actions > 0
        self.sources = {file.path: file for file in revision.registration.sources}
        self.loaded: set[str] = set()
        self.input_seqs: dict[str, int] = {}
        """By path, its last `input` event."""
        self.inputs = LazyMap(self.input_seqs, partial(_input, revision.entries, self.input_seqs))
        """Each is unpacked when it is read."""
        self._without_file: set[str] = set()
        self._secret: set[str] = set()
        self.writes: dict[str, r.Write] = {}
        self.outputs: dict[str, r.File | None] = {}
        """What each written path held when the last attempt ended, however it ended. None if it was gone."""
        self.unseen: dict[str, r.File | None] = {}
        """What changed during a run with no watch, with no write seen: by C code, another program or the user."""
        self.effects: dict[str, r.File | None] = {}
        """What the bodies of `@ledger.action`s wrote, as it was left. Neither a replay nor a resume writes it again."""
        self.temporary: set[str] = set()
        """The private files and folders that the study made in a temporary folder. They are no evidence."""
        self.home_reads: dict[str, r.Cache] = {}
        self.home_changes: dict[str, r.Cache] = {}
        """The caches and settings that the study read and changed, by their path in the home folder."""
        self.variables: dict[str, str | None] = {}
        self.uncaptured: list[r.Uncaptured] = []
        self.seqs: dict[tuple[str, str], int] = {}
        """By kind and path, for kinds other than `input`."""
        self._entries, self._taken = revision.entries, 0
        self.catch_up()

    @classmethod
    def of(cls, revision: Revision) -> "Workspace":
        """The one that all readers of a revision share, brought up to date. Don't change it."""
        if (space := _shared.get(revision)) is None:
            space = _shared[revision] = cls(revision)
        space.has_actions = revision.totals.actions > 0
        space.catch_up()
        return space

    def catch_up(self) -> None:
        """Takes in the events that the revision has had since."""
        for entry in self._entries.of(*_KINDS, start=self._taken):
            self._add(entry.seq, entry.record)
        self._taken = len(self._entries)

    def _add(self, seq: int, record: r.Record) -> None:
        if isinstance(record, r.Input):
            self.input_seqs[record.path] = seq
            (self._without_file.discard if record.file else self._without_file.add)(record.path)
            (self._secret.add if record.secret else self._secret.discard)(record.path)
        elif isinstance(record, r.Variable):
            self.variables.setdefault(record.name, record.value)
        elif isinstance(record, r.Uncaptured):
            self.uncaptured.append(record)
        elif isinstance(record, r.Start):  # an attempt begins with the earlier one's files moved aside
            for path in self.flags():
                del self.writes[path]
                self.input_seqs.pop(path, None)
            self.outputs.clear()
            self.unseen.clear()
        elif isinstance(record, r.Snapshot):
            self.watched, self.snapshot = False, self.snapshot or seq
        elif isinstance(record, r.Cache):
            self.seqs[record.kind, record.path] = seq
            (self.home_changes if record.changed else self.home_reads)[record.path] = record
        elif isinstance(record, r.Write) and record.action is not None:
            self.effects.setdefault(record.path, None)
        elif isinstance(record, r.Write) and record.temporary:
            self.temporary.add(record.path)
        elif isinstance(record, r.Loaded | r.Write | r.Output):
            self.seqs[record.kind, record.path] = seq
            if isinstance(record, r.Loaded):
                self.loaded.add(record.path)
            elif isinstance(record, r.Write):
                self.writes[record.path] = record
            elif record.path in self.writes:
                self.outputs[record.path] = record.file
            else:
                (self.effects if record.path in self.effects else self.unseen)[record.path] = record.file

    def key_files(self) -> list[str]:
        """Those that the study read."""
        return list(filter(self._secret.__contains__, self.input_seqs))

    def flags(self) -> set[str]:
        """The empty files outside the project that the last attempt made or removed.

        Such a file signals something to the next attempt or to another program, so a resume finds it as it was left.
        """
        sizes = {path: (self.writes[path].original, left) for path, left in self.outputs.items() if outside(path)}
        return {path for path, files in sizes.items() if not any(file and file.size for file in files)}

    def _rewritten(self, path: str) -> bool:
        return path in self.writes or path in self.effects

    def binding_sources(self) -> dict[str, r.File]:
        """The sources whose change counts. A `*.py` file that the study never loaded doesn't."""
        return {
            path: file
            for path, file in self.sources.items()
            if (path in self.loaded or not path.endswith(".py")) and not self._rewritten(path)
        }

    def input_files(self, without: Iterable[str] = ()) -> Mapping[str, r.File]:
        """The inputs that have a file, as they were read."""
        inputs = self.inputs
        return LazyMap(self.input_seqs, lambda path: cast(r.File, inputs[path].file), {*self._without_file, *without})

    def binding_inputs(self) -> Mapping[str, r.File]:
        """The inputs that the study didn't go on to change. A database is opened for writing even to read it."""
        files = self.input_files()
        same = {path for path, left in self.outputs.items() if left and left == files.get(path)}
        return self.input_files({*self.writes, *self.effects} - same)

    def results(self) -> dict[str, r.File | None]:
        """Each file that the revision changed, whoever wrote it, as it was left. None if it was removed."""
        unseen = self.unseen if self.snapshot else {}  # before snapshots, these were only listed
        return {**unseen, **self.effects, **self.outputs}

    def sealed_files(self) -> Mapping[str, r.File]:
        """The files that the revision vouches for, those outside the project included."""
        results = self.results()
        left = {path: file for path, file in results.items() if file is not None}
        return merged(self.binding_sources(), self.binding_inputs(), left, without=results.keys() - left.keys())

    def files(self) -> Iterator[r.File]:
        """Every version of every file that the revision names."""
        originals = (write.original for write in self.writes.values())
        left = chain(self.outputs.values(), self.unseen.values() if self.snapshot else ())
        return filter(None, chain(self.sources.values(), self.input_files().values(), originals, left))
