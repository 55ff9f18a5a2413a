"""How the tap tells the watch on whose behalf a thread works.

A mark is a `getsid` call with a negative argument. It fails harmlessly, and stops the thread for the tracer. That is
too slow to do twice for each action, so a thread shows the tracer a cell of its memory once, and then only writes
to that.
"""

import os
import struct
from _thread import _local
from contextlib import suppress
from typing import Any

CELL = struct.Struct("QQ")
"""`_SIGNATURE`, and then the owner."""
_SIGNATURE = int.from_bytes(b"sealtrai")
NEXT_OWNER, SHOWS_CELL, SOCKET = range(3)


class _Thread(_local):
    cell: Any = None


_thread = _Thread()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: setattr(_thread, "cell", None))


def mark_next(owner: int) -> None:
    """Names the owner of this thread's next access or child process."""
    with suppress(OSError):
        os.getsid(-1 - (owner << 1))


def mark_socket(descriptor: int) -> None:
    """Says that the tap accounts for the connection which this thread is about to make."""
    if descriptor >= 0:
        with suppress(OSError):
            os.getsid(-2 - ((descriptor + 1) << 1))


def mark_all(owner: int) -> None:
    """Names the owner of all that this thread does from now on."""
    if (cell := _thread.cell) is None:
        import ctypes

        from ledger.watch import kernel

        cell = _thread.cell = ctypes.create_string_buffer(CELL.size)
        kernel.call("getsid", -2, ctypes.addressof(cell))
    CELL.pack_into(cell, 0, _SIGNATURE, owner)


def read(argument: int) -> tuple[int, int]:
    """A mark's kind and its number. The address of a cell is the call's second argument."""
    number, is_other = divmod(~argument & 0x7FFFFFFF, 2)
    return (NEXT_OWNER, number) if not is_other else (SOCKET, number - 1) if number else (SHOWS_CELL, 0)


def owner_in(cell: bytes) -> int | None:
    """None if this is no cell any more, because its process has become another program."""
    signature, owner = CELL.unpack(cell) if len(cell) == CELL.size else (0, 0)
    return owner if signature == _SIGNATURE else None
