"""What the kernel can do for a replay on this machine. It holds every program, whatever its language."""

import os
import socket

from replay.guard import seccomp
from replay.guard.landlock import Landlock
from replay.guard.namespaces import Namespaces


class Kernel:
    """`SEALTRAIL_GUARD` may name the strongest means to use: "landlock", then "seccomp", then "audit" for none."""

    def __init__(self) -> None:
        setting = os.environ.get("SEALTRAIL_GUARD")
        self.namespaces = None if setting in ("audit", "seccomp", "landlock") else Namespaces.create()
        self._landlock = None if setting in ("audit", "seccomp") else Landlock(tcp=self.namespaces is None)
        holds_sockets = self._landlock is not None and "landlock-unix" in self._landlock.mechanisms
        self._filter = setting != "audit" and not holds_sockets and seccomp.available()

    def mechanisms(self, *, mounted: bool) -> list[str]:
        held = ["network-namespace"] if self.namespaces else []
        held += self._landlock.mechanisms if self._landlock else []
        return [*held, "seccomp-unix"] if self._filter and not mounted else held

    def listen(self, port: int = 0) -> socket.socket:
        """A loopback listener of this process that the study may connect to. Call it before `enter`."""
        listener = self.namespaces.new_socket() if self.namespaces else socket.socket()
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind(("127.0.0.1", port))
        listener.listen(socket.SOMAXCONN)
        if self._landlock is not None:
            self._landlock.ports.append(listener.getsockname()[1])
        return listener

    def enter(self, writable: list[str] | None) -> None:
        """Confines this process and all that it starts, for good. Call it in a fork, just before `exec`.

        `writable` names the only folders that it may change. It is None inside mounts, where every folder is private.
        """
        if self.namespaces is not None:
            self.namespaces.join()
        if self._landlock is not None:
            self._landlock.enter(writable or ["/"])
        if self._filter and writable is not None:
            seccomp.enter()

    def close(self) -> None:
        if self.namespaces is not None:
            self.namespaces.close()
