"""Putting files back as they were when a revision began."""

import os
import shutil
from itertools import count
from pathlib import Path

from blake3 import blake3

from ledger.chain.store import Store
from ledger.files.tracking import changed
from ledger.state import records as r
from ledger.state.workspace import Workspace
from seals.errors import Unusable
from seals.paths import safe_name

_SQLITE_SIDE_FILES = ("-wal", "-shm", "-journal")


def exact_content(store: Store, file: r.File) -> bytes | None:
    """The stored copy, unless credentials were removed from it."""
    data = store.event(file.stored).payload if file.stored else None
    return data if data is not None and blake3(data).hexdigest() == file.blake3 else None


def kept(store: Store, seq: int) -> Path:
    """Where the run kept the original that the `write` or `cache` event at `seq` is about, if it kept one.

    These are the originals that the ledger must not or cannot hold. They stay on the author's machine.
    """
    cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(cache, "sealtrail", "originals", f"{store.event(seq).time}-{seq}")


def begins_with(path: Path, file: r.File) -> bool:
    """Has the file only been appended to?"""
    if not path.is_file() or path.stat().st_size < file.size:
        return False
    hasher, left = blake3(), file.size
    with path.open("rb") as stream:
        while left and (block := stream.read(min(left, 1 << 20))):
            hasher.update(block)
            left -= len(block)
    return hasher.hexdigest() == file.blake3


def copy_start(source: Path, target: Path, size: int) -> None:
    shutil.copyfile(source, target)
    os.truncate(target, size)


def rewind(root: Path, store: Store, name: str, workspace: Workspace) -> Path | None:
    """Moves aside what earlier attempts wrote, and restores the originals. Returns the folder, if one was made."""
    writes = [write for write in workspace.writes.values() if safe_name(write.path)]
    stale = changed(root, [write.original for write in writes if write.original])
    for file in stale:
        if exact_content(store, file) is None and not begins_with(root / file.path, file):
            raise Unusable(
                f"{name} can't resume: it overwrote {file.path}, and the ledger has no exact copy of the"
                f" original (sha256 {file.sha256}). Put that back, or keep the paid calls in a new revision"
                f" with `--reuse {name}`."
            )
    base = store.path.with_name(f"{store.path.stem}.aside")
    aside = next(folder for n in count(1) if not (folder := base / f"{name}-{n}").exists())
    created = [write.path for write in writes if not write.existed]
    appended = {file.path for file in stale if exact_content(store, file) is None}
    for path in sorted([*created, *(file.path for file in stale)]):  # a folder takes its contents with it
        if path not in appended:
            _move(root / path, aside / path)
    known = {*workspace.sources, *workspace.inputs, *workspace.writes}
    for write in writes:  # a database can be unchanged itself, with the attempt's rows in its log
        for side in {f"{write.path}{suffix}" for suffix in _SQLITE_SIDE_FILES} - known:
            _move(root / side, aside / side)
        if write.folder:
            (root / write.path).mkdir(parents=True, exist_ok=True)
    for file in stale:
        target = root / file.path
        target.parent.mkdir(parents=True, exist_ok=True)
        if (data := exact_content(store, file)) is None:
            (aside / file.path).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(target, aside / file.path)
            os.truncate(target, file.size)
        else:
            target.write_bytes(data)
            if (aside / file.path).is_file():
                shutil.copymode(aside / file.path, target)
    return aside if aside.exists() else None


def _move(source: Path, target: Path) -> None:
    if os.path.lexists(source):
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.move(source, target)
