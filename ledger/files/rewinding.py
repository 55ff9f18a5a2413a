"""Putting files back as a revision found them, so that a resume leaves what an unbroken run would have."""

import glob
import os
import shutil
from collections.abc import Iterator
from contextlib import suppress
from itertools import count
from pathlib import Path

from ledger.chain.store import Store
from ledger.files import originals, snapshot
from ledger.files.measuring import changed
from ledger.files.places import in_home
from ledger.files.project import is_secret
from ledger.state import records as r
from ledger.state.workspace import Workspace, outside, well_named
from ledger.watch.databases import SIDE_FILES
from seals.errors import Unusable


def rewind(root: Path, store: Store, name: str, workspace: Workspace) -> list[Path]:
    """Moves aside what earlier attempts wrote, and restores the originals. Returns the folders that now hold it."""
    rewinding = _Rewinding(root, store, name, workspace)
    rewinding.files()
    rewinding.caches()
    return [folder for folder in (rewinding.aside, rewinding.private) if folder.exists()]


def moved_aside(store: Store, name: str) -> Iterator[Path]:
    """Everything that the revision's resumes have moved aside."""
    for start in _aside_folders(store, name):
        for folder in start.parent.glob(f"{glob.escape(start.name)}-*"):
            yield from folder.rglob("*")


def _aside_folders(store: Store, name: str) -> tuple[Path, Path]:
    """How the names of the folders begin: that beside the ledger, and the private one."""
    return store.path.with_name(f"{store.path.stem}.aside") / name, Path(f"{originals.kept(store, 1)}-{name}")


def _unused(start: Path) -> Path:
    return next(folder for n in count(1) if not (folder := Path(f"{start}-{n}")).exists())


class _Rewinding:
    def __init__(self, root: Path, store: Store, name: str, workspace: Workspace) -> None:
        self._root, self._store, self._name, self._space = root, store, name, workspace
        self.aside, self.private = map(_unused, _aside_folders(store, name))
        """What came from the home folder or a temporary one is private, and must not end up in the project."""

    def _aside(self, name: str) -> Path:
        return self.aside / "outside" / name.replace("../", "").lstrip("/") if outside(name) else self.aside / name

    def files(self) -> None:
        root, space = self._root, self._space
        writes = [space.writes[name] for name in sorted(space.writes.keys() - space.flags()) if well_named(name)]
        stale = changed(root, [write.original for write in writes if write.original])
        contents = {file.path: self._original(file) for file in stale}  # this raises before anything has moved
        created = [*(write.path for write in writes if not write.existed), *self._created_unseen()]
        for name in sorted(created, reverse=True):
            if outside(name):
                _move_or_prune(root / name, self._aside(name))
        for name in sorted(name for name in created if not outside(name)):  # a folder takes its contents with it
            if not any(effect.startswith(f"{name}/") for effect in space.effects):
                _move(root / name, self._aside(name))
        known = {*space.sources, *space.inputs, *space.writes}
        for write in writes:  # a database can be unchanged itself, with the attempt's rows in its log
            for side in {f"{write.path}{suffix}" for suffix in SIDE_FILES} - known:
                _move(root / side, self._aside(side))
            if write.folder:
                (root / write.path).mkdir(parents=True, exist_ok=True)
        for file in stale:
            _restore(root / file.path, contents[file.path], self._aside(file.path))
        for file in filter(None, (write.original for write in writes)):
            if file.mode is not None and file.modified is not None:  # `make` goes by the time
                with suppress(PermissionError):
                    os.chmod(root / file.path, file.mode)
                    os.utime(root / file.path, ns=(file.modified, file.modified))
        for name in filter(well_named, space.temporary):  # the study will ask for the same names again
            _move(root / name, self.private / "temporary" / os.path.basename(name))

    def _original(self, file: r.File) -> bytes | Path | int:
        """Its content, a copy of it, or the size to which the file has to be cut."""
        if (data := originals.exact_content(self._store, file)) is not None:
            return data
        if originals.begins_with(self._root / file.path, file):
            return file.size
        copy = originals.kept(self._store, self._space.seqs["write", file.path])
        if originals.begins_with(copy, file):
            return copy
        raise Unusable(
            f"{self._name} can't resume: it overwrote {file.path}, and the ledger has no exact copy of the"
            f" original (sha256 {file.sha256}). Put that back, or keep the paid calls in a new revision"
            f" with `--reuse {self._name}`."
        )

    def _created_unseen(self) -> list[str]:
        """With no watch: the files that appeared since the snapshot. A script is taken to be the user's."""
        if self._space.snapshot is None or self._space.has_actions:  # an action isn't run again to make its file
            return []
        before, space = snapshot.read(self._store, self._space), self._space
        made = (file for name, file in space.unseen.items() if file and name not in before and well_named(name))
        return [file.path for file in made if not file.path.endswith(".py")]

    def caches(self) -> None:
        """A cache that an attempt warmed would keep the resume from asking for what the record holds."""
        home, space = Path(os.path.realpath(Path.home())), self._space
        for name, cache in sorted(space.home_changes.items(), reverse=True):
            copy = originals.kept(self._store, space.seqs["cache", name])
            if is_secret(name) or (cache.existed and not copy.is_file()):  # an old token may no longer be valid
                continue
            for side in {f"{name}{suffix}" for suffix in SIDE_FILES} - space.home_changes.keys():
                _move(Path(in_home(home, side)), self.private / side)
            path = Path(in_home(home, name))
            if not cache.existed:
                _move_or_prune(path, self.private / name)
            elif not path.is_file() or path.read_bytes() != copy.read_bytes():
                _restore(path, copy, self.private / name)


def _restore(target: Path, original: bytes | Path | int, aside: Path) -> None:
    """Writes in place, so that a link to the file, or one that the path goes through, stays as it is."""
    target.parent.mkdir(parents=True, exist_ok=True)
    if target.is_file():
        aside.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(target, aside)
        if not os.access(target, os.W_OK):
            target.chmod(target.stat().st_mode | 0o200)
    else:
        _move(target, aside)
    if isinstance(original, int):
        os.truncate(target, original)
    elif isinstance(original, bytes):
        target.write_bytes(original)
    else:
        shutil.copy2(original, target)


def _move_or_prune(source: Path, target: Path) -> None:
    """Outside the project, others may have put files into a folder that the study made."""
    if source.is_dir() and not source.is_symlink():
        with suppress(OSError):
            source.rmdir()
    else:
        _move(source, target)


def _move(source: Path, target: Path) -> None:
    if os.path.lexists(source):
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.move(source, target)
