"""Sealing files as the study reaches them: its sources, its inputs, and what it writes."""

import os
from collections.abc import Callable
from functools import cached_property
from pathlib import Path

from ledger.credentials import Secrets
from ledger.credentials.contents import stored_form
from ledger.evidence.journal import Journal
from ledger.files import originals
from ledger.files.measuring import changed, measure
from ledger.files.places import ENVIRONMENT_MARKS, HOME, OUTSIDE, PROJECT, Places, name_outside
from ledger.files.project import is_secret, learn_keys, nameable
from ledger.files.sealing import FileSealer
from ledger.files.stored import StoredContents
from ledger.files.unwatched import Unwatched
from ledger.state import records as r
from ledger.state.workspace import outside
from ledger.text import storable
from ledger.watch.access import Access
from ledger.watch.databases import holds_no_data, is_empty_log
from ledger.watch.sieve import within
from ledger.wire.programs import ACTION as PROGRAM
from seals.errors import Unusable
from seals.paths import matcher

__all__ = ["Files", "changed", "measure"]

_SLACK_NS = 2 * 10**9
_DATED = (b"PK\3\4", b"\x1f\x8b", b"%PDF", b"SQLite format")


class Files(FileSealer):
    """The files of one attempt."""

    def __init__(
        self, root: Path, journal: Journal, secrets: Secrets, stored: StoredContents, warn: Callable[[str], None]
    ) -> None:
        super().__init__(root, journal, secrets, stored)
        self._warn = warn
        self.places = Places(root, journal.writer.path)
        self.unwatched = Unwatched(self)
        self._unnameable = False
        self._must_commit = False
        self._only_appended: dict[str, bool] = {}
        """By input: has nothing been able to read what it held at first? One that was simply read has no entry."""

    def tracked(self, name: str) -> bool:
        """Is this the name of an ordinary file of the project?"""
        return self.places.find(name) == (PROJECT, name)

    def seal_version(self, name: str) -> r.File | None:
        """Seals a file as an action left it. What the ledger must not or cannot hold is kept on this machine."""
        file = self.seal(name, store=not outside(name) or self.is_temporary(name), anywhere=True)
        if file is not None and originals.exact_content(self.store, file) is None:
            originals.keep(self._path(name), originals.kept_version(file.blake3))
        return file

    def comparable_digest(self, name: str) -> str | None:
        """The BLAKE3 that the file must have in a replay too, unless it holds a credential or its time of making."""
        try:
            file, data = measure(self.root, name)
        except OSError:
            return None
        varies = name.endswith((".log", ".ipynb")) or self._volatile(name) or (data or b"").startswith(_DATED)
        if varies and name in self.workspace.writes:  # then it is an output, which is compared by its content
            return None
        return file.blake3 if data is None or stored_form(self._secrets, data) in (data, None) else None

    @cached_property
    def _volatile(self) -> Callable[[str], bool]:
        return matcher(self._journal.revision.protocol.volatile)

    def is_temporary(self, name: str) -> bool:
        return within(name_outside(self.root, name) if name.startswith("/") else name, self.workspace.temporary)

    def in_home(self, path: str) -> bool:
        return (self.places.find(path) or ("",))[0] == HOME

    def note(self, access: Access) -> None:
        """Records an access before it happens. What a resume needs to undo it is committed on return."""
        call = self._journal.revision.calls.get(access.owner) if access.owner else None
        action = call.seq if call and (call.state == "pending" or call.action == PROGRAM) else None
        for use, path in access.uses():
            self._use(use, path, action, appends=access.use == "append")
        if self._must_commit:
            self._must_commit = False
            self.store.commit()

    def _use(self, use: str, path: str, action: int | None, *, appends: bool = False) -> None:
        if (place := self.places.find(path)) is None or holds_no_data(self.root, path):
            return
        kind, name = place
        if kind == OUTSIDE and self.is_temporary(name):
            return
        earlier = self.workspace.input_seqs.get(name)
        if not nameable(name):
            if not self._unnameable:
                self._warn(f"{storable(name)} isn't sealed: rename it in valid UTF-8.")
            self._unnameable = True
        elif kind == HOME:
            if action is None:
                self._cache(use, self._path(path), name)
        elif use == "temporary":
            self.record(r.Write(path=name, temporary=True))
        elif action is not None:
            if use in ("write", "update"):
                self.effect(name, action)
        elif use != "run" or kind == PROJECT:  # a program from elsewhere is software
            if use not in ("write", "folder"):
                self.unwatched.check_named(name)  # what C code wrote and then reads back is no input
                self._read(name, unread=use in ("look", "named to write"))
            if use in ("write", "update", "folder"):
                self._write(name)
        if use.startswith("named") and kind != HOME and nameable(name):
            self.unwatched.named(name, action)
        if (appends or earlier) and use != "write" and (read := self.workspace.inputs.get(name)) and read.file:
            first_use = earlier is None or earlier < self._journal.revision.last_start
            only_appended = self._only_appended.setdefault(name, appends and first_use)
            if only_appended and not appends and originals.begins_with(self.root / name, read.file):
                self._only_appended[name] = False

    def load(self, name: str) -> bytes | None:
        """The sealed bytes of a source that the study is about to run. None if it should run the file as it is."""
        file, space = self.workspace.sources.get(name), self.workspace
        self.unwatched.check_named(name)
        if file is None or name in space.writes or name in space.effects:
            self._use("read", name, None)
            return None
        if name not in space.loaded:
            self.record(r.Loaded(path=name))
        if os.path.isfile(self._path(name)):
            today, data = measure(self.root, name)  # unlike the stored copy, it keeps its credentials
            if today.blake3 == file.blake3:
                return data
        if file.stored is None:
            raise _edited(name)
        return self.store.event(file.stored).payload

    def _read(self, name: str, *, unread: bool) -> None:
        space = self.workspace
        if name in space.writes or name in space.loaded:
            return
        if name in space.input_seqs:
            if not unread and (known := space.inputs[name]).unread:
                self.record(r.Input(path=name, file=known.file))
        elif name in space.sources:
            if name not in space.effects and changed(self.root, [space.sources[name]]):
                raise _edited(name)
            self.record(r.Loaded(path=name))
        elif is_secret(name) and not self.key_named.sealed_before(name):
            if learn_keys(self._secrets, self._path(name)):
                self.record(r.Input(path=name, secret=True))
        elif file := self.seal(name):
            self.record(r.Input(path=name, file=file, unread=unread))

    def _write(self, name: str) -> None:
        """Records what the path holds before its first change."""
        if name in self.workspace.writes or name in self.key_named.changed:
            return
        path = self._path(name)
        existed, folder = os.path.lexists(path), os.path.isdir(path)
        if is_secret(name) and not self.key_named.sealed_before(name):
            self.key_named.changed.add(name)
            if name not in self.workspace.inputs:
                self.key_named.made[name] = r.Write(path=name, existed=existed)
            return
        original = self.seal(name)
        if existed and not folder and original is None:  # a pipe or a device
            return
        seq = self.record(r.Write(path=name, existed=existed, folder=folder, original=original))
        if original is not None and originals.exact_content(self.store, original) is None:
            originals.keep(path, originals.kept(self.store, seq))
        self._must_commit = True
        if os.path.basename(name) in ENVIRONMENT_MARKS:  # the study is making a virtual environment
            self.places.make_software(path)

    def _cache(self, use: str, path: str, name: str) -> None:
        space, changing = self.workspace, use in ("write", "update", "folder", "temporary")
        if name in space.home_changes or (not changing and name in space.home_reads) or use == "run":
            return
        is_file = os.path.isfile(path)
        if is_secret(name) and is_file:
            learn_keys(self._secrets, path)
        if changing or is_file:
            size, existed, folder = is_file and os.path.getsize(path), os.path.lexists(path), os.path.isdir(path)
            seq = self.record(r.Cache(path=name, changed=changing, existed=existed, folder=folder, size=int(size)))
            if changing and is_file and not is_secret(name):
                originals.keep(path, originals.kept(self.store, seq))
            self._must_commit |= changing

    def seal_outputs(self, *, crashed_ns: int | None = None) -> None:
        """Records what the attempt left behind, however it ended.

        If its runner died at `crashed_ns`, no content is stored, since the credentials that it had learnt are gone.
        """
        content = crashed_ns is None
        space, store = self.workspace, self.store
        self.places = Places(self.root, store.path)  # the study may have made a folder into software
        self.unwatched.find_writes()
        keys = self._sort_key_named() if content else set(filter(is_secret, [*space.writes, *space.effects]))
        for name in filter(self._only_appended.get, self._only_appended):
            read = space.inputs[name]
            if read.file and not read.unread and not originals.begins_with(self.root / name, read.file):
                self.record(r.Input(path=name, file=read.file, unread=True))  # it was emptied, so nothing rests on it
        for name, write in list(space.writes.items()):
            if self.places.find(name) is not None and name not in keys:
                file = self.seal(name, store=content)
                if (file is not None and not is_empty_log(name, file.size)) or write.original is not None:
                    self.record(r.Output(path=name, file=file))
                originals.discard_if_needless(self.root, write, store, space.seqs["write", name])
        if not space.watched:
            self.unwatched.seal_changes(crashed_ns)
        for name in sorted(space.effects.keys() - space.writes.keys() - keys):
            if self.places.find(name) is not None:
                self.record(r.Output(path=name, file=self.seal(name, store=False)))

    def _sort_key_named(self) -> set[str]:
        """Only now does their content show which are results. Records those as written, and returns the others."""
        key_named, space = self.key_named, self.workspace
        recorded = set(filter(is_secret, [*space.writes, *space.effects]))
        results = set(filter(key_named.is_result, [*key_named.made, *recorded]))
        for name in sorted(results - recorded):
            self.record(key_named.made[name])
        keys = {name for name in key_named.changed | recorded if os.path.isfile(self._path(name))}
        if keys := keys - results:
            self._warn(f"{min(keys)} is taken for a key file, so it isn't sealed. If it is a result, rename it.")
        return keys


def seal_after_crash(journal: Journal, root: Path) -> None:
    """Seals the outputs of the last attempt, if its runner died before it could."""
    revision = journal.revision
    if revision.phase == "running" and revision.rules >= 2 and str(root) == revision.registration.project:
        last_ns = journal.writer.event(journal.writer.size).time * 1000
        Files(root, journal, Secrets({}), StoredContents(), lambda text: None).seal_outputs(
            crashed_ns=last_ns + _SLACK_NS
        )


def _edited(name: str) -> Unusable:
    return Unusable(f"{name} changed after it was registered. Put it back, and run the command again.")
