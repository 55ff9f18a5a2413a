"""A file's digests, and whether it is still as it was sealed."""

import os
from collections.abc import Iterable
from pathlib import Path

from ledger.files.project import MAX_STORED_BYTES
from ledger.state import records as r
from ledger.state.workspace import well_named
from seals.digests import digest_bytes, digest_file


def measure(root: Path, name: str) -> tuple[r.File, bytes | None]:
    """A file's digests, and its content if that is small enough to store."""
    path = os.path.join(root, name)
    with open(path, "rb", buffering=0) as file:
        status = os.fstat(file.fileno())
        size, mode, modified = status.st_size, status.st_mode & 0o777, status.st_mtime_ns
        data = file.read() if size <= MAX_STORED_BYTES else None
    digest = digest_file(Path(path)) if data is None else digest_bytes(data)
    size = size if data is None else len(data)
    return r.File(path=name, sha256=digest.sha256, blake3=digest.blake3, size=size, mode=mode, modified=modified), data


def changed(root: Path, files: Iterable[r.File]) -> list[r.File]:
    """Those that the project no longer holds as they were sealed."""
    found = []
    for file in files:
        path = os.path.join(root, file.path)
        sound = well_named(file.path) and os.path.isfile(path) and os.path.getsize(path) == file.size
        if not sound or measure(root, file.path)[0].blake3 != file.blake3:
            found.append(file)
    return found
