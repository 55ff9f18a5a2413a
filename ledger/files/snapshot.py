"""The project's files at one moment. Where there is no watch, a run is compared with this afterwards."""

import math
import os
import stat
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import msgspec
from blake3 import blake3

from ledger.chain.store import Store
from ledger.files.project import is_secret, list_project
from ledger.state.workspace import Workspace
from seals.errors import Unusable

MAX_READ_BYTES = 2 << 30
"""How much a snapshot reads, smallest files first. A folder of data sets must not hold up the run."""

Statuses = dict[str, os.stat_result]


class Found(NamedTuple):
    """`blake3` is empty for a file that was too large to read, which is known by its size and time alone."""

    blake3: str
    size: int
    mode: int
    modified: int


def read(store: Store, workspace: Workspace) -> dict[str, Found]:
    """Every project file but the key files, as the revision found it. Empty if the revision took no snapshot."""
    return _at(store, workspace.snapshot)


def _at(store: Store, seq: int | None) -> dict[str, Found]:
    try:
        return {} if seq is None else msgspec.json.decode(store.event(seq).payload, type=dict[str, Found])
    except msgspec.DecodeError as error:
        raise Unusable(f"Event {seq} is no valid snapshot ({error}), so sealtrail didn't record it.") from None


def statuses(root: Path, ledger: Path, *, key_named: bool = False) -> Statuses:
    """Leaves out the files that this command's own output goes to."""
    own = set()
    for descriptor in (1, 2):
        with suppress(OSError):
            own.add(os.fstat(descriptor)[1:3])  # the inode and the device
    found = {}
    for name in list_project(root, ledger, limit=math.inf):  # a file past a limit could change unseen
        with suppress(OSError):
            status = os.stat(f"{root}/{name}")
            if stat.S_ISREG(status.st_mode) and status[1:3] not in own and (key_named or not is_secret(name)):
                found[name] = status
    return found


def _same(found: Found | None, status: os.stat_result) -> bool:
    return found is not None and (found.size, found.modified) == (status.st_size, status.st_mtime_ns)


def take(root: Path, store: Store, found: Statuses) -> bytes:
    """The payload of a `snapshot` event. A file that hasn't changed since the last one isn't read again."""
    last = max(
        store.select("kind = 'snapshot' AND revision IS NOT NULL", bodies=False), key=lambda e: e.seq, default=None
    )
    earlier, since_ns = (_at(store, last.seq), last.time * 1000) if last else ({}, 0)
    files, left = {}, MAX_READ_BYTES
    for name, status in sorted(found.items(), key=lambda item: item[1].st_size):
        digest = earlier[name].blake3 if _same(earlier.get(name), status) and status.st_ctime_ns < since_ns else ""
        if not digest and status.st_size <= left:
            left -= status.st_size
            with suppress(OSError):
                digest = blake3().update_mmap(f"{root}/{name}").hexdigest()
        files[name] = Found(digest, status.st_size, status.st_mode & 0o777, status.st_mtime_ns)
    # The encoder's own `order="sorted"` takes quadratic time on names in the order of a folder listing.
    return msgspec.json.encode(dict(sorted(files.items())))


def written_by_tee(root: Path) -> set[str]:
    """The files of a `tee` that this command's output is piped to. It is still writing them."""
    import subprocess

    try:
        if not any(stat.S_ISFIFO(os.fstat(descriptor).st_mode) for descriptor in (1, 2)):
            return set()
        listed = subprocess.run(["ps", "-A", "-o", "pgid=", "-o", "args="], capture_output=True, check=False).stdout
    except OSError:
        return set()
    rows = (os.fsdecode(line).split() for line in listed.splitlines())
    ours = (row[1:] for row in rows if row[:1] == [str(os.getpgrp())] and row[1:])
    return {os.path.relpath(word, root) for program, *words in ours if program.endswith("tee") for word in words}


def changes(root: Path, ledger: Path, before: dict[str, Found]) -> list[str]:
    """The files that have been added, written or removed since, and all that are named like key files."""
    now = statuses(root, ledger, key_named=True)
    gone = [name for name in before.keys() - now.keys() if not os.path.lexists(f"{root}/{name}")]
    return sorted([*gone, *(name for name, status in now.items() if not _same(before.get(name), status))])
