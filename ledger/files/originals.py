"""Where the content that a file had before the study changed it can still be found."""

import os
import shutil
from contextlib import suppress
from pathlib import Path

from blake3 import blake3

from ledger.chain.store import Store
from ledger.state import records as r
from seals.paths import write_new

MAX_KEPT_BYTES = 256 << 20


def exact_content(store: Store, file: r.File) -> bytes | None:
    """The stored copy, unless credentials were removed from it."""
    data = store.event(file.stored).payload if file.stored else None
    return data if data is not None and blake3(data).hexdigest() == file.blake3 else None


def kept(store: Store, seq: int) -> Path:
    """Where the run kept the original that the `write` or `cache` event at `seq` is about, if it kept one.

    These are the originals that the ledger must not or cannot hold. They stay on the author's machine.
    """
    return _folder() / f"{store.event(seq).time}-{seq}"


def kept_version(digest: str) -> Path:
    """The same by its BLAKE3: for what a program that is an action wrote, and what one overwrote with no watch."""
    return _folder() / blake3(digest.encode()).hexdigest(16)


def _folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "sealtrail", "originals")


def keep(path: str, copy: Path) -> None:
    """Copies a file that is about to change. Without room for it, a resume has to do without."""
    try:
        if os.path.getsize(path) <= MAX_KEPT_BYTES:
            copy.parent.mkdir(0o700, parents=True, exist_ok=True)
            shutil.copy2(path, draft := copy.with_suffix(".part"))
            with draft.open("rb") as file:
                os.fsync(file.fileno())
            draft.rename(copy)
    except OSError:
        with suppress(OSError):
            copy.with_suffix(".part").unlink()


def keep_content(data: bytes, copy: Path) -> None:
    """For a file that has changed already."""
    with suppress(OSError):
        copy.parent.mkdir(0o700, parents=True, exist_ok=True)
        write_new(copy, data, 0o600)


def discard_if_needless(root: Path, write: r.Write, store: Store, seq: int) -> None:
    """A file that was left as it was, or only appended to, still holds its own original."""
    if write.original and (copy := kept(store, seq)).exists() and begins_with(root / write.path, write.original):
        copy.unlink()


def begins_with(path: Path, file: r.File | r.Download) -> bool:
    """Does the path hold that content, perhaps with more appended?"""
    if not path.is_file() or path.stat().st_size < file.size:
        return False
    hasher, left = blake3(), file.size
    with path.open("rb") as stream:
        while left and (block := stream.read(min(left, 1 << 20))):
            hasher.update(block)
            left -= len(block)
    return hasher.hexdigest() == file.blake3
