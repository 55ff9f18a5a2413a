"""Importing installed modules without stopping for the watch, which has no interest in them.

A study opens thousands of these files, and each stop is two switches of process. This module is imported before
the rest of the tap, so it imports next to nothing itself.
"""

import sys
from importlib.machinery import SourceFileLoader
from posix import O_CLOEXEC, O_RDONLY, close, fstat, open, read

from ledger.tap.frames import installed
from ledger.watch import UNWATCHED_FLAG

_get_data = SourceFileLoader.get_data


def _get_unwatched(loader: SourceFileLoader, path: str) -> bytes:
    if not (type(path) is str and path.endswith(".pyc") and installed(path) and "/../" not in path):
        return _get_data(loader, path)
    try:
        fd = open(path, O_RDONLY | O_CLOEXEC | UNWATCHED_FLAG)
    except OSError:
        return _get_data(loader, path)
    try:
        size = fstat(fd).st_size
        data = read(fd, size + 1)
    finally:
        close(fd)
    return data if len(data) == size else _get_data(loader, path)


def install() -> None:
    if sys.platform == "linux":
        SourceFileLoader.get_data = _get_unwatched  # type: ignore[method-assign, assignment]


def uninstall() -> None:
    if vars(SourceFileLoader).get("get_data") is _get_unwatched:
        del SourceFileLoader.get_data
