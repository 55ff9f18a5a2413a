"""Which process is at the other end of a connection to the gateway, and whether it is one of the study's.

Linux tells by the socket, so no secret has to be kept in a URL, where `ps` would show it to other users.
"""

import os
import socket
import struct
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from ledger.wire.config import FOLDER_VARIABLE, POSITION_VARIABLE

_NETLINK_SOCK_DIAG, _SOCK_DIAG_BY_FAMILY = 4, 20
_EXITING = 0x4
_RECENT = 8


@dataclass
class Caller:
    """`position` is what the Python process that started it passed on, if one did. `pid` is 0 where it is unknown."""

    pid: int
    program: str
    environment: dict[str, str]
    position: str | None = None

    def has_ended(self) -> bool:
        status = _status(self.pid)
        return bool(self.pid) and (not status or bool(int(status[6]) & _EXITING))

    def is_busy(self) -> bool:
        """Whether any of its threads is running, or could."""
        with suppress(OSError):
            threads = os.listdir(f"/proc/{self.pid}/task")
            return any(_status(int(thread))[:1] in ([b"R"], [b"D"]) for thread in threads)
        return False


def _read(pid: int, name: str) -> bytes:
    try:
        with open(f"/proc/{pid}/{name}", "rb", buffering=0) as file:
            return file.read()
    except OSError:
        return b""


def _status(pid: int) -> list[bytes]:
    """The fields of its `stat` that follow its name: state, parent, group, session, terminal, group, flags."""
    return _read(pid, "stat").rpartition(b")")[2].split()


def _environment(pid: int) -> dict[str, str]:
    pairs = (entry.partition("=") for entry in os.fsdecode(_read(pid, "environ")).split("\0"))
    return {name: value for name, equals, value in pairs if equals}


def _ask_the_kernel(theirs: tuple[str, int], ours: tuple[str, int]) -> tuple[int, int] | None:
    """The user and the inode of the caller's socket, as sock_diag(7) gives them."""
    ends = struct.pack("!HH16s16s", theirs[1], ours[1], socket.inet_aton(theirs[0]), socket.inet_aton(ours[0]))
    question = struct.pack("=BBxxI", socket.AF_INET, socket.IPPROTO_TCP, 0xFFFFFFFF) + ends + bytes(4) + b"\xff" * 8
    with suppress(OSError), socket.socket(socket.AF_NETLINK, socket.SOCK_DGRAM, _NETLINK_SOCK_DIAG) as kernel:
        kernel.send(struct.pack("=IHHII", 16 + len(question), _SOCK_DIAG_BY_FAMILY, 1, 0, 0) + question)
        answer = kernel.recv(4096)
        if struct.unpack_from("=H", answer, 4)[0] == _SOCK_DIAG_BY_FAMILY and answer[20:24] == ends[:4]:
            return struct.unpack_from("=II", answer, 80)
    return None


def _search_the_table(pid: int, theirs: tuple[str, int], ours: tuple[str, int]) -> tuple[int, int] | None:
    """The same, more slowly, in the network namespace of this process."""
    host, our_host = (f"{int.from_bytes(socket.inet_aton(end[0]), sys.byteorder):08X}" for end in (theirs, ours))
    for table in ("net/tcp", "net/tcp6"):
        for line in _read(pid, table).decode().splitlines():
            if f"{host}:{theirs[1]:04X} " in line:
                fields = line.split()
                if fields[1].endswith(f"{host}:{theirs[1]:04X}") and fields[2].endswith(f"{our_host}:{ours[1]:04X}"):
                    return int(fields[7]), int(fields[9])
    return None


def _holds(pid: int, inode: int) -> bool:
    wanted = f"socket:[{inode}]"
    with suppress(OSError):
        for fd in reversed(os.listdir(f"/proc/{pid}/fd")):
            with suppress(OSError):
                if os.readlink(f"/proc/{pid}/fd/{fd}") == wanted:
                    return True
    return False


class Callers:
    """`folder` is the runner's, which the study's processes have in a variable. A replay has a network of its own."""

    def __init__(self, folder: str, study_pid: int, *, replay: bool) -> None:
        self._folder, self._study_pid, self._replay = folder, study_pid, replay
        self._recent: list[int] = []

    def identify(self, theirs: tuple[str, int], ours: tuple[str, int]) -> Caller | None:
        """None for a stranger. Where the system can't tell, the secret in the gateway's address has to."""
        if sys.platform != "linux":
            return Caller(0, "a program", dict(os.environ))
        found = None if self._replay else _ask_the_kernel(theirs, ours)
        user, inode = found or _search_the_table(self._study_pid, theirs, ours) or (-1, 0)
        if not inode or os.geteuid() not in (0, user):
            return None
        pid = next((pid for pid in self._likely_first() if _holds(pid, inode)), None)
        if pid is None:
            return None
        self._recent = [pid, *(each for each in self._recent[:_RECENT] if each != pid)]
        return self._of_the_study(pid)

    def _likely_first(self) -> Iterator[int]:
        yield from self._recent
        yield from sorted((int(name) for name in os.listdir("/proc") if name.isdigit()), reverse=True)

    def _of_the_study(self, pid: int) -> Caller | None:
        """A process belongs if it, or one that it descends from, is the study's command or has the tap's variable."""
        caller = Caller(pid, os.fsdecode(_read(pid, "comm")).strip(), _environment(pid))
        environment = caller.environment
        while status := _status(pid):
            caller.position = caller.position or environment.get(POSITION_VARIABLE)
            if environment.get(FOLDER_VARIABLE) == self._folder or self._study_pid in (pid, int(status[3])):
                return caller
            pid = int(status[1])
            environment = _environment(pid)
        return None
