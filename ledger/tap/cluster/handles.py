"""Project files that a study holds open for writing, such as a table that all of its cells add rows to."""

import fcntl
import gc
import io
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

_KINDS = (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom, io.FileIO)


def open_for_writing(root: str) -> dict[Any, str]:
    """The project files that this process has open for writing, each with its name in the project."""
    found = {}
    for file in [each for each in gc.get_objects() if type(each) in _KINDS]:
        with suppress(ValueError, TypeError, AttributeError, OSError):  # it is closed, or has no path
            path = os.path.abspath(os.fsdecode(file.name))
            if file.writable() and path.startswith(f"{root}/") and os.path.samefile(path, file.fileno()):
                found[file] = path[len(root) + 1 :]
    return found


@contextmanager
def shared_with_cells(root: str) -> Iterator[None]:
    """Keeps this process's open files usable while cells write to them from workers.

    The runner adds the cells' writes to the end of each file, and this process must not write over those.
    """
    files = [file for file in open_for_writing(root) if not file.readable() and file.seekable()]
    for file in files:
        file.flush()
    flags = {file: fcntl.fcntl(file, fcntl.F_GETFL) for file in files if file.tell() == os.fstat(file.fileno()).st_size}
    for file, before in flags.items():
        fcntl.fcntl(file, fcntl.F_SETFL, before | os.O_APPEND)
    try:
        yield
    finally:
        for file, before in flags.items():
            with suppress(ValueError):
                file.seek(0, os.SEEK_END)
                fcntl.fcntl(file, fcntl.F_SETFL, before)
