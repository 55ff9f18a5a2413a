"""Keeping programs from Unix sockets where neither mounts nor Landlock can.

A filter can't read a socket's path, so it refuses to make any Unix socket with the usual protocol number, 0. Linux
takes 1 to mean the same. Python's sockets are made with that, since an audit hook judges where each of them leads.
"""

import ctypes
import errno
import os
import socket
import struct
import sys

from ledger.watch import kernel
from ledger.wire.config import UNIX_PROTOCOL
from replay.guard.libc import call, give_up_privileges

_SOCKET_CALL = {"x86_64": 41, "aarch64": 198}.get(os.uname().machine) if sys.platform == "linux" else None
_PR_GET_SECCOMP, _PR_SET_SECCOMP, _FILTER = 21, 22, 2
_LOAD, _IF_EQUAL, _RETURN = 0x20, 0x15, 0x06
_ALLOW, _ERRNO = 0x7FFF0000, 0x00050000
_NUMBER, _ARCHITECTURE, _FAMILY, _PROTOCOL = 0, 4, 16, 32
"""Where the filter finds each of these."""


def available() -> bool:
    try:
        return _SOCKET_CALL is not None and call("prctl", _PR_GET_SECCOMP, 0, 0, 0, 0) >= 0
    except OSError:
        return False


def enter() -> None:
    """Filters this process and all that it starts, for good."""
    if kernel.MACHINE is None or _SOCKET_CALL is None:
        return
    required = {_ARCHITECTURE: kernel.MACHINE.audit_arch, _NUMBER: _SOCKET_CALL, _FAMILY: socket.AF_UNIX}
    lines = [(_LOAD, 0, 0, _PROTOCOL), (_IF_EQUAL, 1, 0, UNIX_PROTOCOL), (_RETURN, 0, 0, _ERRNO | errno.EACCES)]
    for place, value in required.items():
        lines = [(_LOAD, 0, 0, place), (_IF_EQUAL, 0, len(lines), value), *lines]
    lines.append((_RETURN, 0, 0, _ALLOW))
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *line) for line in lines))
    give_up_privileges()
    call("prctl", _PR_SET_SECCOMP, _FILTER, struct.pack("HP", len(lines), ctypes.addressof(code)), 0, 0)
