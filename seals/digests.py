"""Digests of a file's exact bytes: BLAKE3 for speed, SHA-256 for other tools."""

import hashlib
import os
import stat
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

import msgspec
from blake3 import blake3

CHUNK_BYTES = 1 << 20
WINDOW_BYTES = 32 << 20
MAPPED_BYTES = 16 << 20
MAX_THREADS = 8

# Opening a pipe mustn't block, and Windows mustn't translate line endings. Each flag exists on one system only.
_READ_FLAGS = os.O_RDONLY | getattr(os, "O_NONBLOCK", 0) | getattr(os, "O_BINARY", 0)
_T = TypeVar("_T")


class Digest(msgspec.Struct, frozen=True, gc=False):
    """A file's two digests, in lower-case hex."""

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
        blake = blake3()
        if size_bytes >= MAPPED_BYTES:
            blake = blake3(max_threads=blake3.AUTO)
            os.lseek(fd, _hash_mapped(blake, fd, size_bytes), os.SEEK_SET)
        while chunk := os.read(fd, CHUNK_BYTES):
            blake.update(chunk)
        return blake.hexdigest()


def _hash_mapped(blake: blake3, fd: int, size_bytes: int) -> int:
    """Maps a window at a time, to bound the memory that it takes. Returns how far it came."""
    import mmap

    done = 0
    with suppress(OSError, ValueError):  # the file can't be mapped, or has become shorter
        while done < size_bytes:
            length = min(WINDOW_BYTES, size_bytes - done)
            with mmap.mmap(fd, length, access=mmap.ACCESS_READ, offset=done) as window:
                blake.update(window)
            done += length
    return done


def in_parallel(work: Callable[[str], _T], names: Sequence[str]) -> list[_T]:
    """Calls `work` on each name, and keeps the order. Threads help, because reading and hashing release the GIL."""
    from concurrent.futures import ThreadPoolExecutor

    threads = min(os.cpu_count() or 1, MAX_THREADS)
    step = min(len(names) // (4 * threads) + 1, 64)  # a future for each small file would cost more than it
    batches = (names[start : start + step] for start in range(0, len(names), step))
    with ThreadPoolExecutor(threads) as pool:
        return [result for done in pool.map(lambda batch: list(map(work, batch)), batches) for result in done]


@contextmanager
def _opened(path: str | Path) -> Iterator[tuple[int, int]]:
    """A regular file's descriptor and size. A pipe or a device might never end, so it is an OSError."""
    fd = os.open(path, _READ_FLAGS)
    try:
        status = os.fstat(fd)
        if not stat.S_ISREG(status.st_mode):
            raise OSError(0, "Not a regular file", os.fspath(path))
        yield fd, status.st_size
    finally:
        os.close(fd)
