"""Refusing Python's connections to Unix sockets that the study didn't make, such as Docker's or tmux's."""

import _socket
import errno
import os
from collections.abc import Callable
from typing import Any

from ledger.tap.hooks import when_audited
from ledger.tap.wrappers import wraps
from ledger.wire.config import UNIX_PROTOCOL


def pass_the_filter(socket: Any) -> None:
    """Makes Python's Unix sockets in the way that `replay.guard.seccomp` allows."""
    initialise = socket.socket.__init__

    @wraps(initialise)
    def allowed(self: Any, family: int = -1, type: int = -1, proto: int = -1, fileno: int | None = None) -> None:
        initialise(self, family, type, UNIX_PROTOCOL if family == _socket.AF_UNIX and fileno is None else proto, fileno)

    socket.socket.__init__ = allowed


def refuse_sockets(is_own: Callable[[str], bool], refused: Callable[[str], None]) -> None:
    """`is_own` judges a socket's path. An abstract socket, which has none, is given to it with "@" in front."""
    bound: set[str] = set()

    def name(address: Any) -> str:
        return os.fsdecode(bytes(address) if isinstance(address, bytearray) else address).replace("\0", "@")

    def bind(sock: Any, address: Any) -> None:
        if sock.family == _socket.AF_UNIX:
            bound.add(name(address))

    def connect(sock: Any, address: Any) -> None:
        if sock.family == _socket.AF_UNIX and address and (path := name(address)) not in bound and not is_own(path):
            refused(path)
            raise ConnectionRefusedError(errno.ECONNREFUSED, f"A replay makes no connection ({path})")

    when_audited("socket.bind", bind)
    for event in ("socket.connect", "socket.sendto", "socket.sendmsg"):
        when_audited(event, connect)
