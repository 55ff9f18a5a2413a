"""Connections that no adapter records: noted in a run, and refused in a replay."""

import _socket
import errno
import re
from contextlib import suppress
from typing import Any
from weakref import WeakSet

from ledger.state.records import Uncaptured
from ledger.tap.frames import study_line
from ledger.tap.hooks import when_audited
from ledger.tap.place import here
from ledger.tap.recorder import Recorder, storable

_LOOPBACK = r"localhost|127\.[0-9.]+|\[?::1\]?|0\.0\.0\.0|"
_listeners: WeakSet[Any] = WeakSet()
_on_any_port: WeakSet[Any] = WeakSet()


def _ports(sockets: WeakSet[Any]) -> set[int]:
    ports = set()
    for bound in list(sockets):
        with suppress(OSError):
            ports.add(bound.getsockname()[1])
    return ports


def stable_url(url: str) -> str:
    """The study's own server gets another free port each time, so its URL is recorded with port 0."""
    if _on_any_port and (found := re.match(rf"(\w+://(?:{_LOOPBACK}):)([0-9]+)", url)):  # noqa: SIM102
        if int(found[2]) in _ports(_on_any_port):
            return f"{found[1]}0{url[found.end() :]}"
    return url


def install(recorder: Recorder) -> None:
    reported: set[str] = set()

    def bind(sock: Any, address: Any) -> None:
        if sock.family in (_socket.AF_INET, _socket.AF_INET6):
            with suppress(TypeError):  # only `socket.socket` can be referred to weakly
                _listeners.add(sock)
                if not address[1]:
                    _on_any_port.add(sock)

    def outgoing(host: Any, port: Any) -> None:
        place = here()
        address = storable(f"{host.decode(errors='replace') if isinstance(host, bytes) else host}:{port}")
        if address not in reported and (recorder.config.replay or not place.quiet):
            reported.add(address)
            recorder.post(Uncaptured(address=address, where=storable(study_line())), place)
        if recorder.config.replay:
            raise ConnectionRefusedError(errno.ECONNREFUSED, f"A replay makes no connection ({address})")

    def connect(sock: Any, address: Any) -> None:
        if isinstance(address, tuple) and sock.family in (_socket.AF_INET, _socket.AF_INET6):
            local = re.fullmatch(_LOOPBACK, str(address[0]))
            if not (local and address[1] in _ports(_listeners)):
                outgoing(*address[:2])

    def look_up(host: Any, port: Any = 0, *_: Any) -> None:
        name = host.decode(errors="replace") if isinstance(host, bytes) else str(host or "")
        if not re.fullmatch(rf"{_LOOPBACK}|[0-9.]+|.*:.*", name) and name != _socket.gethostname():
            outgoing(name, port)

    when_audited("socket.bind", bind)
    for event in ("socket.connect", "socket.sendto", "socket.sendmsg"):
        when_audited(event, connect)
    if recorder.config.replay:
        when_audited("socket.getaddrinfo", look_up)
        when_audited("socket.gethostbyname", look_up)
