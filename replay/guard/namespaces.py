"""The Linux namespaces that a replay's study runs in. This process holds them open, and stays outside.

The network namespace has nothing in it but its own loopback, so the study can still run a server and talk to it.
"""

import fcntl
import os
import socket
import struct
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from replay.guard.libc import call

_NEW_USER, _NEW_NETWORK, _NEW_MOUNTS = 0x10000000, 0x40000000, 0x20000
_SIOCSIFFLAGS, _IFF_UP = 0x8914, 1


class Namespaces:
    def __init__(self) -> None:
        self._handles: list[int] = []

    @classmethod
    def create(cls) -> "Namespaces | None":
        """None where the system has none to give, or gives one and refuses to set it up, as Ubuntu's AppArmor does."""
        if sys.platform != "linux":
            return None
        made = cls()
        try:
            with _in_child(_unshare) as process:
                _map_ids(process)
                made._handles += [os.open(f"{process}/ns/{kind}", os.O_RDONLY) for kind in ("user", "net")]
        except OSError:
            made.close()
            return None
        return made

    def join(self) -> None:
        """Moves this process inside for good. Call it while there is only one thread."""
        for handle in self._handles:
            call("setns", handle, 0)

    def add_mounts(self, build: Callable[[], None]) -> int:
        """Adds a mount namespace, in which `build` has run. Returns a descriptor of its root, or raises OSError."""

        def job() -> None:
            self.join()
            call("unshare", _NEW_MOUNTS)
            build()

        with _in_child(job) as process:
            root = os.open(f"{process}/root", os.O_PATH)
            self._handles.append(os.open(f"{process}/ns/mnt", os.O_RDONLY))
        return root

    def new_socket(self) -> socket.socket:
        """A TCP socket that belongs to the network inside."""
        ours, theirs = socket.socketpair()

        def job() -> None:
            self.join()
            with socket.socket() as made:
                socket.send_fds(theirs, [b"."], [made.fileno()])

        with ours, theirs, _in_child(job):
            return socket.socket(fileno=socket.recv_fds(ours, 1, 1)[1][0])

    def close(self) -> None:
        while self._handles:
            os.close(self._handles.pop())


@contextmanager
def _in_child(job: Callable[[], None]) -> Iterator[str]:
    """Runs `job` in a fork, and keeps that alive during the block, which gets its folder under /proc.

    Raises OSError if the job fails.
    """
    ours, theirs = socket.socketpair()
    with ours, theirs:
        child = os.fork()
        if child == 0:
            try:
                ours.close()
                process = f"/proc/{os.readlink('/proc/self')}"
                job()
                theirs.send(process.encode())
                theirs.recv(1)
            except Exception as error:
                theirs.send(ascii(error).encode())
            finally:
                os._exit(0)
        try:
            theirs.close()
            answer = ours.recv(1000).decode()
            if not answer.startswith("/proc/"):
                raise OSError(answer)
            yield answer
        finally:
            ours.close()
            with suppress(ChildProcessError):  # SIGCHLD is ignored, so the kernel has reaped it
                os.waitpid(child, 0)


def _unshare() -> None:
    call("unshare", _NEW_USER | _NEW_NETWORK)
    with socket.socket(type=socket.SOCK_DGRAM) as handle:
        fcntl.ioctl(handle, _SIOCSIFFLAGS, struct.pack("16sh22x", b"lo", _IFF_UP))


def _map_ids(process: str) -> None:
    """The user keeps their own id. Root's power over a file ends where its owner is unmapped, so root maps every id."""
    if os.geteuid() == 0:
        settings = {name: _every_id(name) for name in ("uid_map", "gid_map")}
    else:
        uid, gid = os.geteuid(), os.getegid()
        settings = {"setgroups": "deny", "uid_map": f"{uid} {uid} 1", "gid_map": f"{gid} {gid} 1"}
    for name, text in settings.items():
        with open(f"{process}/{name}", "wb", buffering=0) as file:
            file.write(text.encode())


def _every_id(map_name: str) -> str:
    with open(f"/proc/self/{map_name}") as file:
        return "".join(f"{first} {first} {count}\n" for first, _, count in map(str.split, file))
