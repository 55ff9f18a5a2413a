"""What the kernel can do for a replay on this machine. It holds every program, whatever its language."""

import os
import socket

from replay.guard.landlock import Landlock
from replay.guard.namespaces import Namespaces


class Kernel:
    """`SEALTRAIL_GUARD=landlock` leaves out the namespaces, and `SEALTRAIL_GUARD=audit` Landlock too."""

    def __init__(self) -> None:
        setting = os.environ.get("SEALTRAIL_GUARD")
        self.namespaces = None if setting in ("audit", "landlock") else Namespaces.create()
        self._landlock = None if setting == "audit" else Landlock(tcp=self.namespaces is None)

    @property
    def mechanisms(self) -> list[str]:
        held = ["network-namespace"] if self.namespaces else []
        return held + (self._landlock.mechanisms if self._landlock else [])

    def listen(self, port: int = 0) -> socket.socket:
        """A loopback listener of this process that the study may connect to. Call it before `enter`."""
        listener = self.namespaces.new_socket() if self.namespaces else socket.socket()
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind(("127.0.0.1", port))
        listener.listen(socket.SOMAXCONN)
        if self._landlock is not None:
            self._landlock.ports.append(listener.getsockname()[1])
        return listener

    def enter(self, writable: list[str]) -> None:
        """Confines this process and all that it starts, for good. Call it in a fork, just before `exec`."""
        if self.namespaces is not None:
            self.namespaces.join()
        if self._landlock is not None:
            self._landlock.enter(writable)

    def close(self) -> None:
        if self.namespaces is not None:
            self.namespaces.close()
