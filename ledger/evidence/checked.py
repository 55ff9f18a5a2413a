"""Sparing a writer the check of a very long ledger that nothing has touched since the last writer left it sound.

As with git's index, a file counts as untouched while its inode, size and times are the same. Only writers use this:
`ledger verify` and every reading command check everything.
"""

import os
from collections.abc import Iterable
from pathlib import Path

from blake3 import blake3
from msgspec import Struct

from ledger.evidence import caching
from ledger.evidence.sealing import Sealed

FROM_EVENTS = 100_000
"""A shorter ledger is checked each time."""

Stamps = dict[str, tuple[int, ...]]
"""By a file's name, what changes when it is written."""


class Checked(Struct):
    """A ledger at rest: its last event is a seal, and none of its revisions is open."""

    stamps: Stamps
    head: bytes
    seals: list[Sealed]
    unblinded: set[str]


def stamps_of(files: Iterable[Path]) -> Stamps:
    """A file that is missing has none."""
    stamps: Stamps = {}
    for file in files:
        try:
            status = os.stat(file)
        except OSError:
            continue
        stamps[file.name] = status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
    return stamps


def recall(ledger: Path, stamps: Stamps, head: bytes) -> Checked | None:
    found = caching.load(_name(ledger), Checked)
    return found if found is not None and (found.stamps, found.head) == (stamps, head) else None


def remember(ledger: Path, checked: Checked) -> None:
    caching.save(_name(ledger), checked)


def _name(ledger: Path) -> str:
    return f"checked-{blake3(os.fsencode(ledger.resolve())).hexdigest(16)}"
