"""The files that one running program has read and changed, and how those changes are found again."""

import os
from contextlib import suppress
from pathlib import Path

from ledger.chain.store import Store
from ledger.files import originals, snapshot
from ledger.files.measuring import changed
from ledger.files.places import HOME, OUTSIDE, PROJECT
from ledger.files.project import is_secret, nameable
from ledger.files.tracking import Files
from ledger.state import records as r
from ledger.state.workspace import well_named
from ledger.watch.access import Access
from ledger.watch.databases import holds_no_data
from ledger.wire.programs import Change


class Footprint:
    def __init__(self, files: Files) -> None:
        self._files = files
        self.reads: dict[str, str] = {}
        """The BLAKE3 of each project file that it read before it changed it, where that can be compared."""
        self.read_data = self.read_settings = False
        self._written: dict[str, bool] = {}
        """For each path that it changed, whether something was there before."""
        self._before: snapshot.Statuses | None = None
        self._temporary: dict[str, int] = {}

    def add(self, access: Access) -> None:
        """Called before the access happens."""
        for use, path in access.uses():
            place = self._files.places.find(path)
            if place is None or not nameable(place[1]) or holds_no_data(self._files.root, path):
                continue
            kind, name = place
            real = os.path.join(self._files.root, path)
            if kind == HOME or is_secret(name):
                self.read_settings = True
                continue
            if kind == OUTSIDE and self._files.is_temporary(name):
                name = os.path.normpath(real)  # it has no place beside the project
            elif kind == OUTSIDE and use == "run":  # software
                continue
            if use in ("read", "run", "update", "named") and name not in self._written and os.path.isfile(real):
                self.read_data = True
                if kind == PROJECT and name not in self.reads and (digest := self._files.comparable_digest(name)):
                    self.reads[name] = digest
            if use in ("write", "update", "folder", "temporary"):
                self._written.setdefault(name, os.path.lexists(real))

    def compare_from_now(self) -> None:
        """For a run with no watch, where only a look before and after shows what a program changed."""
        self._before, self._temporary = self._files.unwatched.before_program(), self._temporary_files()

    def _temporary_files(self) -> dict[str, int]:
        """What is in the study's temporary folders, where an agent may well work, with each time of change."""
        found = {}
        for name in self._files.workspace.temporary:
            for folder, folders, files in os.walk(os.path.normpath(self._files.root / name)):
                for path in (f"{folder}/{child}" for child in (*folders, *files)):
                    with suppress(OSError):
                        if nameable(path) and self._files.places.find(path) and not is_secret(path):
                            found[path] = os.lstat(path).st_ctime_ns
        return found

    @property
    def wrote(self) -> bool:
        return any(existed or os.path.lexists(self._files.root / name) for name, existed in self._written.items())

    def changes(self, streams: list[int]) -> list[Change]:
        """Seals what it left. `streams` are the inodes of the files to which its own output went."""
        if self._before is not None:
            self._written |= self._files.unwatched.after_program(self._before, streams)
            before, now = self._temporary, self._temporary_files()
            self._written |= {path: path in before for path in {*before, *now} if before.get(path) != now.get(path)}
        changes = []
        for name, existed in sorted(self._written.items()):
            path = self._files.root / name
            if path.is_symlink() and not existed:
                changes.append(Change(name, link=os.readlink(path)))
            elif path.is_dir():
                changes.append(Change(name, folder=True))
            elif file := self._files.seal_version(name):
                changes.append(Change(name, file))
            elif existed and not path.exists():
                changes.append(Change(name))
        return changes


def find_content(store: Store, root: Path, file: r.File) -> bytes | Path | None:
    """What an action wrote: from the ledger, else from the author's machine, else as stored without credentials."""
    if (data := originals.exact_content(store, file)) is not None:
        return data
    if (copy := originals.kept_version(file.blake3)).is_file():
        return copy
    aside = store.path.with_name(f"{store.path.stem}.aside")
    for folder in (root, *aside.glob("*")) if well_named(file.path) else ():
        if not changed(folder, [file]):
            return folder / file.path
    return None if file.stored is None else store.event(file.stored).payload
