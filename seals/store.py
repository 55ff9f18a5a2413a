"""Seals on disk: reading one, and listing a folder of numbered seals."""

import os
import re
from pathlib import Path

from seals.envelope import MAX_SEAL_BYTES, BadSeal, Seal, open_seal
from seals.findings import Finding
from seals.keys import PREFIX

EXPORT_TYPE = "urn:sealtrail:export:v1"
MANIFEST = "manifest.json"


def read_text(path: Path) -> bytes:
    """A seal file's bytes, or just enough of them to show that it is too large."""
    with open(path, "rb") as file:
        return file.read(min(os.fstat(file.fileno()).st_size or MAX_SEAL_BYTES, MAX_SEAL_BYTES) + 1)


def read_seal(path: Path) -> Seal:
    return open_seal(read_text(path))


def export_manifest(folder: Path) -> Path | None:
    """The manifest of an export, sound or damaged. None if the folder has none, or a project's own of that name."""
    path = folder / MANIFEST
    if not os.path.isfile(path) or not os.access(path, os.R_OK) or path.stat().st_size > MAX_SEAL_BYTES:
        return None
    with path.open("rb") as file:
        if b'"payloadType"' not in file.read(256):
            return None
    text = read_text(path)
    try:
        return path if open_seal(text).statement.predicate_type == EXPORT_TYPE else None
    except BadSeal:
        return path if PREFIX.encode() in text else None


def numbered(folder: Path) -> list[tuple[int, Path]]:
    """The seal files of a series with their numbers, oldest first."""
    named = [(re.match(r"[0-9]+", path.name), path) for path in folder.iterdir() if path.suffix == ".json"]
    return sorted((int(found[0]), path) for found, path in named if found)


def bad_seal(path: Path, reason: object) -> Finding:
    return Finding("bad_seal", f"This seal can't be accepted: {reason}. Restore it from git or a copy.", path=str(path))
