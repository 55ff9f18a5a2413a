"""Standard streams whose reader can go away: a closed terminal, or the `tee` that Ctrl-C ended."""

import errno
import os
from collections.abc import Callable
from contextlib import suppress
from typing import Any


def outlive_reader(stream: Any, may_drop: Callable[[int], bool]) -> None:
    """Once nobody reads `stream`, what is written to it is dropped, and raises no error.

    At the first failed write, `may_drop` gets the file descriptor. If it says no, the error is raised as usual.
    """
    buffer = getattr(stream, "buffer", None)
    raw: Any = getattr(buffer, "raw", buffer)
    if raw is None:
        return
    write = raw.write

    def write_or_drop(data: Any) -> Any:
        try:
            return write(data)
        except OSError as error:
            if error.errno not in (errno.EPIPE, errno.EIO) or not may_drop(raw.fileno()):
                raise
        nowhere = os.open(os.devnull, os.O_WRONLY)
        os.dup2(nowhere, raw.fileno())
        os.close(nowhere)
        return write(data)

    with suppress(AttributeError):
        raw.write = write_or_drop
