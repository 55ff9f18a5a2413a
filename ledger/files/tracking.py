"""Sealing files as the study reaches them: its sources, its inputs, and what it writes."""

import os
from collections.abc import Callable
from pathlib import Path

from ledger.credentials import Secrets
from ledger.evidence.journal import Journal
from ledger.files import originals, snapshot
from ledger.files.measuring import changed, measure
from ledger.files.places import ENVIRONMENT_MARKS, HOME, OUTSIDE, PROJECT, Places
from ledger.files.project import MAX_STORED_BYTES, is_secret, learn_keys, nameable
from ledger.state import records as r
from ledger.state.workspace import Workspace, outside
from ledger.text import storable
from ledger.watch.access import Access
from ledger.watch.databases import holds_no_data
from ledger.watch.sieve import within
from seals.errors import Unusable

__all__ = ["Files", "changed", "measure"]

_SLACK_NS = 2 * 10**9


class Files:
    """One attempt's files. `stored` maps the BLAKE3 of each content that the ledger has to its `file` event."""

    def __init__(
        self,
        root: Path,
        journal: Journal,
        secrets: Secrets,
        stored: dict[str, int],
        warn: Callable[[str], None],
    ) -> None:
        self._root, self._journal, self._secrets = root, journal, secrets
        self._stored, self._warn = stored, warn
        self.workspace = Workspace(journal.revision)
        self._stored.update({file.blake3: file.stored for file in self.workspace.files() if file.stored})
        self._places = Places(root, journal.writer.path)
        self._named: set[str] = set()
        """With no watch: the files whose names went to C code or another program."""
        self._named_by_action: dict[str, int] = {}
        self._unnameable = False
        self._must_commit = False

    def tracked(self, name: str) -> bool:
        """Is this the name of an ordinary file of the project?"""
        return self._places.find(name) == (PROJECT, name)

    def _path(self, name: str) -> str:
        return os.path.join(self._root, name)

    def _record(self, record: r.Record, payload: bytes = b"") -> int:
        seq = self._journal.record(record, payload=payload).seq
        self.workspace.add(seq, record)
        return seq

    def _seal(self, name: str, *, store: bool = True) -> r.File | None:
        """None for what is no regular file, or can't be read."""
        if not os.path.isfile(self._path(name)):
            return None
        try:
            file, data = measure(self._root, name)
        except OSError:
            return None
        if store and (not outside(name) or name in self.workspace.sources):
            if data is not None and file.blake3 not in self._stored:
                content = self._secrets.scrub_file(data)
                self._stored[file.blake3] = self._journal.record(r.Content(), payload=content).seq
            file.stored = self._stored.get(file.blake3)
        return file

    def take_snapshot(self) -> None:
        """For an attempt with no watch."""
        if self.workspace.snapshot is None:
            self._record(r.Snapshot(), snapshot.take(self._root, self._journal.writer))
            self._journal.writer.commit()

    def touched(self, path: str, use: str, action: int = 0) -> bytes | None:
        """What a tap reports. For the use "load", it returns the bytes to run."""
        if use == "load":
            return self.load(path)
        self.note(Access(use, path, owner=action))
        return None

    def note(self, access: Access) -> None:
        """Records an access before it happens. What a resume needs to undo it is committed on return."""
        action = access.owner if access.owner in self._journal.revision.pending else None
        if access.use == "move":
            for old, new in _renamed(access.path, access.other):
                self._use("update", old, action)
                self._use("write", new, action)
        else:
            self._use(access.use, access.path, action)
        if self._must_commit:
            self._must_commit = False
            self._journal.writer.commit()

    def _use(self, use: str, path: str, action: int | None) -> None:
        if use == "read" and path.endswith(".pyc") and "/__pycache__/" in path:
            folder, _, compiled = path.rpartition("/__pycache__/")
            path = f"{folder}/{compiled.partition('.')[0]}.py"  # Python runs it without opening the source
        if (place := self._places.find(path)) is None or holds_no_data(self._root, path):
            return
        kind, name = place
        if kind == OUTSIDE and within(name, self.workspace.temporary):
            return
        if not nameable(name):
            if not self._unnameable:
                self._warn(f"{storable(name)} isn't sealed: rename it in valid UTF-8.")
            self._unnameable = True
        elif action is not None:
            if kind != HOME and use in ("write", "update"):
                self._effect(name, action)
            elif use == "named":
                self._named_by_action[name] = action
        elif kind == HOME:
            self._cache(use, self._path(path), name)
        elif use == "temporary":
            self._record(r.Write(path=name, temporary=True))
        elif use != "run" or kind == PROJECT:  # a program from elsewhere is software
            if use not in ("write", "folder"):
                self._read(name)
            if use == "named" and name not in self._named:
                self._named.add(name)
                if (copy := self._spare_copy(name)) is not None:
                    originals.keep(self._path(name), copy)
            if use in ("write", "update", "folder"):
                self._write(name)

    def load(self, name: str) -> bytes | None:
        """The sealed bytes of a source that the study is about to run. None if it should run the file as it is."""
        file, space = self.workspace.sources.get(name), self.workspace
        if name in self._named and name not in space.writes:
            self._write_after_the_fact(name)
        if file is None or name in space.writes or name in space.effects:
            self._use("read", name, None)
            return None
        if name not in space.loaded:
            self._record(r.Loaded(path=name))
        if os.path.isfile(self._path(name)):
            today, data = measure(self._root, name)  # unlike the stored copy, it keeps its credentials
            if today.blake3 == file.blake3:
                return data
        if file.stored is None:
            raise _edited(name)
        return self._journal.writer.event(file.stored).payload

    def _read(self, name: str) -> None:
        space = self.workspace
        if name in space.writes or name in space.inputs or name in space.loaded:
            return
        if name in space.sources:
            if name not in space.effects and changed(self._root, [space.sources[name]]):
                raise _edited(name)
            self._record(r.Loaded(path=name))
        elif is_secret(name):
            if learn_keys(self._secrets, self._path(name)):
                self._record(r.Input(path=name, secret=True))
        elif file := self._seal(name):
            self._record(r.Input(path=name, file=file))

    def _write(self, name: str) -> None:
        """Records what the path holds before its first change."""
        if name in self.workspace.writes or is_secret(name):
            return
        path = self._path(name)
        existed, folder = os.path.lexists(path), os.path.isdir(path)
        original = self._seal(name)
        if existed and not folder and original is None:  # a pipe or a device
            return
        seq = self._record(r.Write(path=name, existed=existed, folder=folder, original=original))
        if original is not None and originals.exact_content(self._journal.writer, original) is None:
            originals.keep(path, originals.kept(self._journal.writer, seq))
        self._must_commit = True
        if os.path.basename(name) in ENVIRONMENT_MARKS:  # the study is making a virtual environment
            self._places.make_software(path)

    def _effect(self, name: str, action: int) -> None:
        if name not in self.workspace.effects and not is_secret(name) and not os.path.isdir(self._path(name)):
            self._record(r.Write(path=name, existed=os.path.lexists(self._path(name)), action=action))

    def _cache(self, use: str, path: str, name: str) -> None:
        space, changing = self.workspace, use in ("write", "update", "folder")
        if name in space.home_changes or (not changing and name in space.home_reads) or use in ("run", "temporary"):
            return
        is_file = os.path.isfile(path)
        if is_secret(name) and is_file:
            learn_keys(self._secrets, path)
        if changing or is_file:
            size, existed, folder = is_file and os.path.getsize(path), os.path.lexists(path), os.path.isdir(path)
            seq = self._record(r.Cache(path=name, changed=changing, existed=existed, folder=folder, size=int(size)))
            if changing and is_file and not is_secret(name):
                originals.keep(path, originals.kept(self._journal.writer, seq))
            self._must_commit |= changing

    def seal_outputs(self, *, crashed_ns: int | None = None) -> None:
        """Records what the attempt left behind, however it ended.

        If its runner died at `crashed_ns`, no content is stored, since the credentials that it had learnt are gone.
        """
        content = crashed_ns is None
        space, store = self.workspace, self._journal.writer
        self._places = Places(self._root, store.path)  # the study may have made a folder into software
        for name in sorted(self._named - space.writes.keys() - space.effects.keys()):
            self._write_after_the_fact(name)
            if (copy := self._spare_copy(name)) is not None:
                copy.unlink(missing_ok=True)
        for name, write in list(space.writes.items()):
            if self._places.find(name) is not None:
                file = self._seal(name, store=content)
                if (file is not None and not _empty_log(file)) or write.original is not None:
                    self._record(r.Output(path=name, file=file))
                originals.discard_if_needless(self._root, write, store, space.seqs["write", name])
        if not space.watched:
            for name in snapshot.changes(self._root, store.path, snapshot.read(store, space)):
                if name in self._named_by_action:
                    self._effect(name, self._named_by_action[name])
                known = name in space.writes or name in space.effects or name in space.sources
                if not known and not holds_no_data(self._root, name):
                    file = self._seal(name, store=content)
                    later = crashed_ns is not None and (file is None or (file.modified or 0) > crashed_ns)
                    if not _empty_log(file) and not later:
                        self._record(r.Output(path=name, file=file))
        for name in sorted(space.effects.keys() - space.writes.keys()):
            if self._places.find(name) is not None:
                self._record(r.Output(path=name, file=self._seal(name, store=False)))

    def _write_after_the_fact(self, name: str) -> None:
        """With no watch, a file whose name went to C code or another program was written if it has changed."""
        space = self.workspace
        was = space.sources.get(name) or (space.inputs[name].file if name in space.inputs else None)
        if not is_secret(name) and (changed(self._root, [was]) if was else os.path.isfile(self._path(name))):
            seq = self._record(r.Write(path=name, existed=was is not None, original=was))
            if (copy := self._spare_copy(name)) is not None and copy.exists():
                copy.rename(originals.kept(self._journal.writer, seq))

    def _spare_copy(self, name: str) -> Path | None:
        """Where a small input from outside is kept until it is known whether C code changed it."""
        read = self.workspace.inputs.get(name)
        if read is None or read.file is None or read.file.stored or read.file.size > MAX_STORED_BYTES:
            return None
        return originals.kept(self._journal.writer, self.workspace.seqs["input", name])


def seal_after_crash(journal: Journal, root: Path) -> None:
    """Seals the outputs of the last attempt, if its runner died before it could."""
    revision = journal.revision
    if revision.phase == "running" and revision.rules >= 2 and str(root) == revision.registration.project:
        last_ns = journal.writer.event(journal.writer.size).time * 1000
        Files(root, journal, Secrets({}), {}, lambda text: None).seal_outputs(crashed_ns=last_ns + _SLACK_NS)


def _edited(name: str) -> Unusable:
    return Unusable(f"{name} changed after it was registered. Put it back, and run the command again.")


def _empty_log(file: r.File | None) -> bool:
    """SQLite leaves one beside a database that was only read."""
    return file is not None and not file.size and file.path.endswith("-wal")


def _renamed(source: str, target: str) -> list[tuple[str, str]]:
    """The old and new path of everything that a rename moves."""
    inside = []
    if not os.path.islink(source):
        for folder, folders, files in os.walk(source):
            inside += [os.path.relpath(os.path.join(folder, name), source) for name in (*folders, *files)]
    return [(source, target), *((os.path.join(source, name), os.path.join(target, name)) for name in inside)]
