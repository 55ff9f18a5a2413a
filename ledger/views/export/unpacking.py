"""Reading a file in pieces, and what is compressed inside it, so that all of it can be searched."""

import bz2
import gzip
import lzma
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import IO, Any

CHUNK_BYTES, _OVERLAP_BYTES = 8 << 20, 32 << 10
_MAX_NESTING = 3
_ZIP = b"PK\3\4"
_OPENERS: dict[bytes, Callable[[IO[bytes]], Any]] = {b"\x1f\x8b": gzip.open, b"BZh": bz2.open, b"\xfd7zXZ": lzma.open}
_UNREADABLE = (OSError, EOFError, ValueError, RuntimeError, zlib.error, lzma.LZMAError, zipfile.BadZipFile)
"""What the readers raise for a file that is cut short, encrypted, or only begins like an archive."""


def pieces(stream: IO[bytes]) -> Iterator[bytes]:
    """They overlap, so that a credential on a border is whole in one of them."""
    tail = b""
    while chunk := stream.read(CHUNK_BYTES):
        yield tail + chunk
        tail = chunk[-_OVERLAP_BYTES:]


def unpacked_pieces(stream: IO[bytes], depth: int = 1) -> Iterator[bytes]:
    """The content of a zip, gzip, bzip2 or xz file, as far as it can be read. Any other file has none."""
    with suppress(*_UNREADABLE):
        for member in _members(stream):
            with suppress(*_UNREADABLE):
                yield from pieces(member)
            if depth < _MAX_NESTING:
                yield from unpacked_pieces(member, depth + 1)


def _members(stream: IO[bytes]) -> Iterator[IO[bytes]]:
    stream.seek(0)
    start = stream.read(8)
    stream.seek(0)
    if start.startswith(_ZIP):
        with zipfile.ZipFile(stream) as archive:
            for entry in archive.infolist():
                with suppress(*_UNREADABLE), archive.open(entry) as member:
                    yield member
    elif opener := next((opener for magic, opener in _OPENERS.items() if start.startswith(magic)), None):
        with opener(stream) as member:
            yield member
