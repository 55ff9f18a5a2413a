"""Digests of a file's exact bytes: BLAKE3 for speed, SHA-256 for other tools."""

import hashlib
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec
from blake3 import blake3

CHUNK_BYTES = 1 << 20
MAPPED_BYTES = 16 << 20


class Digest(msgspec.Struct, frozen=True):
    """Both in lower-case hex."""

    sha256: str
    blake3: str


def digest_bytes(data: bytes | bytearray | memoryview) -> Digest:
    return Digest(hashlib.sha256(data).hexdigest(), blake3(data).hexdigest())


def digest_file(path: str | Path) -> Digest:
    """Both digests come from one reading, so they describe the same bytes."""
    sha, blake = hashlib.sha256(), blake3()
    with _opened(path) as (fd, _):
        while chunk := os.read(fd, CHUNK_BYTES):
            sha.update(chunk)
            blake.update(chunk)
    return Digest(sha.hexdigest(), blake.hexdigest())


def blake3_file(path: str | Path) -> str:
    """BLAKE3 alone, on every core if the file is large."""
    with _opened(path) as (fd, size_bytes):
        if size_bytes >= MAPPED_BYTES:
            return blake3(max_threads=blake3.AUTO).update_mmap(path).hexdigest()
        blake = blake3()
        while chunk := os.read(fd, CHUNK_BYTES):
            blake.update(chunk)
        return blake.hexdigest()


@contextmanager
def _opened(path: str | Path) -> Iterator[tuple[int, int]]:
    """A regular file's descriptor and size. A pipe or a device might never end, so it is an OSError."""
    fd = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    try:
        status = os.fstat(fd)
        if not stat.S_ISREG(status.st_mode):
            raise OSError(0, "Not a regular file", os.fspath(path))
        yield fd, status.st_size
    finally:
        os.close(fd)
