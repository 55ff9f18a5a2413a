"""Seals on disk: reading one, and listing a folder of numbered seals."""

import os
import re
from pathlib import Path

from seals.envelope import MAX_SEAL_BYTES, Seal, open_seal
from seals.findings import Finding


def read_text(path: Path) -> bytes:
    """A seal file's bytes, or just enough of them to show that it is too large."""
    with open(path, "rb") as file:
        return file.read(min(os.fstat(file.fileno()).st_size or MAX_SEAL_BYTES, MAX_SEAL_BYTES) + 1)


def read_seal(path: Path) -> Seal:
    return open_seal(read_text(path))


def numbered(folder: Path) -> list[tuple[int, Path]]:
    """The seal files of a series with their numbers, oldest first."""
    named = [(re.match(r"[0-9]+", path.name), path) for path in folder.iterdir() if path.suffix == ".json"]
    return sorted((int(found[0]), path) for found, path in named if found)


def bad_seal(path: Path, reason: object) -> Finding:
    return Finding("bad_seal", f"This seal can't be accepted: {reason}. Restore it from git or a copy.", path=str(path))
