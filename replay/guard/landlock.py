"""Landlock, by which Linux lets a process give up rights for itself and all that it starts."""

import os
import stat
import struct
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from replay.guard.libc import call, give_up_privileges, library
from replay.world.paths import children, is_harmless_device

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_ASK_VERSION, _PATH_BENEATH, _NET_PORT = 1, 1, 2
_WRITE_FILE, _TRUNCATE, _RESOLVE_UNIX = 1 << 1, 1 << 14, 1 << 16
_CHANGE_FOLDER = sum(1 << bit for bit in range(4, 14))  # remove, make, and move between folders
_CONNECT_TCP = 1 << 1
_ABSTRACT_SOCKETS_AND_SIGNALS = 0b11
_LISTENING, _FIRST_FREE_PORT = "0A", 32768


class Landlock:
    """The rules that this kernel can hold. `mechanisms` names them, and is empty if it can hold none."""

    def __init__(self, *, tcp: bool) -> None:
        self.ports: list[int] = []
        """The TCP ports that may be connected to all the same."""
        version = _version()
        self._rights = _WRITE_FILE | _CHANGE_FOLDER
        self._rights |= (_TRUNCATE if version >= 3 else 0) | (_RESOLVE_UNIX if version >= 9 else 0)
        self._network = _CONNECT_TCP if tcp and version >= 4 else 0
        self._scopes = _ABSTRACT_SOCKETS_AND_SIGNALS if version >= 6 else 0
        # The first version forbids every move between folders, the study's own too.
        held = {"landlock": version >= 2, "landlock-tcp": self._network, "landlock-unix": version >= 9}
        self.mechanisms = [name for name, holds in held.items() if holds]

    def enter(self, writable: Sequence[str]) -> None:
        """Confines this process for good. Call it while there is only one thread."""
        if not self.mechanisms:
            return
        handled = struct.pack("3Q", self._rights, self._network, self._scopes)
        ruleset = call("syscall", _CREATE_RULESET, handled, len(handled), 0)
        try:
            devices = filter(is_harmless_device, (f"/dev/{name}" for name in children("/dev")))
            for path in (*writable, *devices, "/dev/shm"):
                if path not in ("/dev/fd", "/dev/stdin"):
                    with suppress(OSError):  # it is absent, or a pipe, which needs no rule
                        self._allow(ruleset, path)
            if self._network:
                _allow_ports(ruleset, {*self.ports, *_ports_for_own_servers()})
            give_up_privileges()
            call("syscall", _RESTRICT_SELF, ruleset, 0)
        finally:
            os.close(ruleset)

    def _allow(self, ruleset: int, path: str) -> None:
        handle = os.open(path, os.O_PATH)
        try:
            rights = (
                self._rights if stat.S_ISDIR(os.fstat(handle).st_mode) else self._rights & (_WRITE_FILE | _TRUNCATE)
            )
            call("syscall", _ADD_RULE, ruleset, _PATH_BENEATH, struct.pack("=Qi", rights, handle), 0)
        finally:
            os.close(handle)


def _ports_for_own_servers() -> set[int]:
    """The ports that the system hands out when asked for any, as for a notebook's kernel, less those in use now."""
    try:
        first, last = map(int, Path("/proc/sys/net/ipv4/ip_local_port_range").read_text().split())
        rows = [row.split() for table in Path("/proc/net").glob("tcp*") for row in table.read_text().splitlines()[1:]]
    except OSError:
        return set()
    taken = {int(row[1].rpartition(":")[2], 16) for row in rows if row[3] == _LISTENING}
    return set(range(max(first, _FIRST_FREE_PORT), last + 1)) - taken


def _allow_ports(ruleset: int, ports: set[int]) -> None:
    """There is no rule for a range, and there are thousands of ports, so this calls the C library directly."""
    add, pack = library.syscall, struct.Struct("2Q").pack
    for port in ports:
        add(_ADD_RULE, ruleset, _NET_PORT, pack(_CONNECT_TCP, port), 0)


def _version() -> int:
    try:
        return call("syscall", _CREATE_RULESET, None, 0, _ASK_VERSION) if sys.platform == "linux" else 0
    except OSError:
        return 0
