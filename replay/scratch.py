"""A folder that looks as the project did when the revision began."""

import os
import re
import shutil
import stat
from collections.abc import Collection, Iterable
from pathlib import Path

from ledger.chain.store import Store
from ledger.credentials import PLACEHOLDER
from ledger.files import originals
from ledger.files.project import is_secret
from ledger.files.tracking import changed
from ledger.state import records as r
from ledger.state.revision import Revision
from ledger.state.workspace import Workspace
from replay.guard.overlay import TREE
from seals.paths import safe_name

MAX_COPIED_BYTES = 1 << 20
MAX_COPIED_TOTAL = 256 << 20
"""Past these, a file is a link to the real one, which the guard replaces by a copy before any write."""


class Scratch:
    def __init__(self, store: Store, revision: Revision, project: Path, home: Path, folder: Path) -> None:
        self._store, self._project = store, project
        self.tree, self.folder = home / TREE, folder
        self.ready_ns = 0
        self._workspace = Workspace(revision)
        self._listing = store.event(revision.first_seq).payload.decode(errors="replace").split("\0")
        self._budget = MAX_COPIED_TOTAL
        self._done: set[str] = set()
        self._folders = {""}
        self.unrestored: list[r.File] = []
        """Originals of which neither the ledger nor the project has a copy."""

    def lay_out(self, stored: Iterable[r.File], today: Collection[str]) -> None:
        """`stored` files are taken from the ledger, and `today` from the project, whatever the revision had."""
        space = self._workspace
        for name in self._listing:
            if name.endswith("/") and safe_name(name[:-1]):
                self._folder(name[:-1])
        for name in today:
            self._today(name, needed=True)
        for write in space.writes.values():
            if write.folder and safe_name(write.path):
                self._folder(write.path)
            elif write.original is not None:
                self._original(write.original)
            elif safe_name(write.path) and (top := write.path.partition("/")[0]) not in space.writes:
                self._folder(top if top != write.path else "")  # it may be a link that is written through
            self._done.add(write.path)
        for file in stored:
            self._original(file)
        for name in (*space.sources, *space.inputs):
            self._today(name, needed=True)
        for name in self._listing:
            self._today(name, needed=False)
        self.tree.touch()
        self.ready_ns = self.tree.stat().st_ctime_ns

    def changed_besides(self, written: set[str]) -> list[str]:
        """The files that changed since the folder was laid out, although the tap saw no write."""
        found = []
        for folder, _, files in os.walk(self.folder):
            prefix = folder[len(str(self.folder)) + 1 :]
            for file in files:
                name, status = os.path.join(prefix, file), os.lstat(os.path.join(folder, file))
                if stat.S_ISREG(status.st_mode) and status.st_ctime_ns > self.ready_ns:
                    found.append(name)
        return sorted(
            name
            for name in found
            if re.sub("-(wal|shm|journal)$", "", name) not in written and "__pycache__" not in name
        )

    def _folder(self, name: str) -> bool:
        """Makes a real folder, so that no name from the ledger leads out through a link. False if a file is there."""
        if name not in self._folders:
            if not self._folder(name.rpartition("/")[0]) or os.path.lexists(self.folder / name):
                return False
            (self.folder / name).mkdir()
            self._folders.add(name)
            if (self._project / name).is_symlink() and (self._project / name).is_dir():
                self._listing += [f"{name}/{child}" for child in os.listdir(self._project / name)]
        return True

    def _claim(self, name: str) -> Path | None:
        if name in self._done or name in self._folders or not safe_name(name):
            return None
        self._done.add(name)
        return self.folder / name if self._folder(name.rpartition("/")[0]) else None

    def _original(self, file: r.File) -> None:
        if (target := self._claim(file.path)) is None:
            return
        real = self._project / file.path
        exact = originals.exact_content(self._store, file)
        if exact is not None:
            target.write_bytes(exact)
        elif not changed(self._project, [file]):
            self._copy(real, target, file.size)
        elif originals.begins_with(real, file):
            originals.copy_start(real, target, file.size)
        else:  # the stored copy lacks only its credentials
            target.write_bytes(self._store.event(file.stored).payload if file.stored else b"")
            if file.stored is None:
                self.unrestored.append(file)
        if not target.is_symlink() and real.is_file():
            target.chmod(real.stat().st_mode & 0o777 | 0o600)

    def _today(self, name: str, *, needed: bool) -> None:
        if (target := self._claim(name)) is None:
            return
        real = self._project / name
        if real.is_dir():
            target.symlink_to(real.resolve())
        elif real.is_file() and os.access(real, os.R_OK):
            self._copy(real, target, 0 if name.endswith(".py") else real.stat().st_size)
        elif is_secret(name):
            target.write_text("" if ".env" in name else PLACEHOLDER)
        elif not needed:  # the study never read it, though it may have seen its name
            target.touch()

    def _copy(self, real: Path, target: Path, size: int) -> None:
        if size <= MAX_COPIED_BYTES and size <= self._budget:
            self._budget -= size
            shutil.copy2(real, target)
        else:
            target.symlink_to(real.resolve())
