"""A file's digests, and whether it is still as it was sealed."""

import os
from collections.abc import Iterable
from pathlib import Path

from ledger.files.project import MAX_STORED_BYTES
from ledger.state import records as r
from ledger.state.workspace import well_named
from seals.digests import digest_bytes, digest_file

_BINARY = getattr(os, "O_BINARY", 0)
_MODES = tuple(range(0o1000))
"""A study may read hundreds of thousands of files, and these numbers are then shared."""


def path_of(root: Path, name: str) -> str:
    """Like `os.path.join`, and several times as fast."""
    return name if name.startswith("/") else f"{root}/{name}"


def _read(handle: int, size: int) -> bytes:
    """The file may have grown, and the system may give less than it was asked for."""
    parts = [os.read(handle, size + 1)]
    while parts[-1] and (len(parts) > 1 or len(parts[0]) != size):
        parts.append(os.read(handle, 1 << 20))
    return b"".join(parts)


def measure(root: Path, name: str) -> tuple[r.File, bytes | None]:
    """A file's digests, and its content if that is small enough to store."""
    path = path_of(root, name)
    handle = os.open(path, os.O_RDONLY | _BINARY)
    try:
        status = os.fstat(handle)
        size, mode, modified = status.st_size, _MODES[status.st_mode & 0o777], status.st_mtime_ns
        data = _read(handle, size) if size <= MAX_STORED_BYTES else None
    finally:
        os.close(handle)
    digest = digest_file(Path(path)) if data is None else digest_bytes(data)
    size = size if data is None else len(data)
    return r.File(path=name, sha256=digest.sha256, blake3=digest.blake3, size=size, mode=mode, modified=modified), data


def changed(root: Path, files: Iterable[r.File]) -> list[r.File]:
    """Those that the project no longer holds as they were sealed."""
    found = []
    for file in files:
        path = path_of(root, file.path)
        sound = well_named(file.path) and os.path.isfile(path) and os.path.getsize(path) == file.size
        if not sound or measure(root, file.path)[0].blake3 != file.blake3:
            found.append(file)
    return found
