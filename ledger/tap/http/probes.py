"""A connection that carries nothing, as in a wait for a server's port: its outcome is recorded and fed back.

It becomes uncaptured when the study first sends on it, receives from it, or takes its file descriptor.
"""

import _socket
import errno
import os
import sys
from collections.abc import Callable
from time import monotonic, sleep
from typing import Any
from weakref import WeakKeyDictionary

from msgspec import Struct

from ledger.tap import errors, sockets
from ledger.tap.ambient import tape
from ledger.tap.hooks import wraps
from ledger.tap.position import MUTED, Position, at, here
from ledger.tap.recorder import Recorder
from ledger.text import storable

LISTENER_PATIENCE_S = 10
_OWN_LISTENER = "own listener"
_POLLERS = ("selectors", "asyncio.selector_events", "asyncio.base_events")
_USES = "send sendall sendto sendmsg sendfile recv recv_into recvfrom recvfrom_into recvmsg recvmsg_into detach dup"


class _Probe(Struct):
    address: tuple[Any, ...]
    position: Position
    peer: Any = None
    """In a replay, the other end of the pair that stands in for the connection."""


_probes: WeakKeyDictionary[Any, _Probe] = WeakKeyDictionary()
_names: dict[str, str] = {}
"""The name that each address was looked up by."""


def _tape_name(address: tuple[Any, ...]) -> str:
    return storable(f"connect {sockets.host_text(address[0])}:{address[1]}")


def _keep(recorder: Recorder, position: Position, name: str, outcome: Any) -> None:
    if not recorder.config.history or tape.recorded(recorder, position, name) is tape.NOTHING:
        tape.keep(recorder, position, name, outcome)


def _live(recorder: Recorder, position: Position, name: str, operation: Callable[[], Any]) -> Any:
    """Also in a resume, which has to wait for the real server."""
    try:
        value = operation()
    except OSError as error:
        _keep(recorder, position, name, errors.capture_value(error))
        raise
    _keep(recorder, position, name, {"value": value})
    return value


def _recorded(recorder: Recorder, position: Position, name: str) -> Any:
    outcome = tape.recorded(recorder, position, name)
    if outcome is not tape.NOTHING and "error" in outcome:
        raise errors.rebuild_value(outcome)
    return outcome if outcome is tape.NOTHING else outcome["value"]


def _await_own_listener(address: tuple[Any, ...]) -> None:
    """A replay skips the sleeps that gave another thread the time to start its server."""
    end = monotonic() + LISTENER_PATIENCE_S
    with at(MUTED):
        while monotonic() < end and not sockets.own_listener(*address[:2], listening=True):
            sleep(0.005)


def _watched_class(recorder: Recorder, plain: Any) -> Any:
    def use(sock: Any) -> None:
        if (probe := _probes.get(sock)) is not None:
            host, port = probe.address[:2]
            sockets.uncaptured(f"{_names.get(host) or sockets.host_text(host)}:{port}")
        if not here().quiet:  # an action may use it first, and the study itself later
            sock.__class__ = plain

    def using(name: str) -> Any:
        def method(self: Any, *arguments: Any, **options: Any) -> Any:
            use(self)
            return getattr(plain, name)(self, *arguments, **options)

        return method

    class socket(plain):  # type: ignore[misc]
        __slots__ = ()

        def fileno(self) -> Any:
            asker = sys._getframe(1)
            if asker.f_globals.get("__name__") not in _POLLERS and asker.f_code.co_name != "__repr__":
                use(self)
            return plain.fileno(self)

        def getsockopt(self, level: int, option: int, *size: int) -> Any:
            """SO_ERROR is how a connection that doesn't block learns its outcome."""
            if (level, option, *size) != (_socket.SOL_SOCKET, _socket.SO_ERROR):
                return plain.getsockopt(self, level, option, *size)
            probe = _probes[self]
            if not recorder.config.replay:
                return _live(
                    recorder, probe.position, _tape_name(probe.address), lambda: plain.getsockopt(self, level, option)
                )
            code = _recorded(recorder, probe.position, _tape_name(probe.address))
            return code if isinstance(code, int) else errno.ECONNREFUSED

        def setsockopt(self, *arguments: Any) -> None:
            if not recorder.config.replay:
                plain.setsockopt(self, *arguments)

        def getpeername(self) -> Any:
            return _probes[self].address if recorder.config.replay else plain.getpeername(self)

    for name in _USES.split():
        setattr(socket, name, using(name))
    return socket


def _stand_in(sock: Any, probe: _Probe) -> None:
    """Connects the socket to nobody, so that an event loop finds it ready."""
    near, probe.peer = _socket.socketpair()
    near.setblocking(sock.gettimeout() is None)
    os.dup2(near.fileno(), _socket.socket.fileno(sock), inheritable=False)
    near.close()


def patch(recorder: Recorder, module: Any) -> None:
    plain, look_up, replay = module.socket, module.getaddrinfo, recorder.config.replay
    watched = _watched_class(recorder, plain)

    def probing(connect: Any) -> Any:
        @wraps(connect)
        def method(self: Any, address: Any) -> Any:
            position = here()
            ours = type(self) in (plain, watched) and self.family in sockets.INTERNET and isinstance(address, tuple)
            if position.quiet or not ours or self.type != _socket.SOCK_STREAM or len(address) < 2:
                return connect(self, address)
            name = _tape_name(address)
            if not replay and sockets.own_listener(*address[:2], listening=name in position.counts):
                if name in position.counts:
                    _keep(recorder, position, name, {"value": _OWN_LISTENER})
                return connect(self, address)
            probe = _Probe(address, position)
            if replay:
                outcome = tape.recorded(recorder, position, name)
                if outcome == {"value": _OWN_LISTENER}:
                    _await_own_listener(address)
                if outcome is tape.NOTHING or outcome == {"value": _OWN_LISTENER}:
                    return connect(self, address)
                _stand_in(self, probe)
            _probes[self], self.__class__ = probe, watched
            sockets.watched.add(self)
            if not replay:
                return _live(recorder, position, name, lambda: connect(self, address))
            if "error" in outcome:
                raise errors.rebuild_value(outcome)
            return outcome["value"]

        return method

    @wraps(look_up)
    def getaddrinfo(host: Any, port: Any, *arguments: Any, **options: Any) -> Any:
        if (position := here()).quiet or not sockets.needs_resolver(host):
            return look_up(host, port, *arguments, **options)
        name = storable(f"look up {sockets.host_text(host)}:{port}")
        if not replay:
            found = _live(recorder, position, name, lambda: look_up(host, port, *arguments, **options))
        elif (found := _recorded(recorder, position, name)) is tape.NOTHING:
            return look_up(host, port, *arguments, **options)
        _names.update({entry[4][0]: sockets.host_text(host) for entry in found})
        return [(module.AddressFamily(f), module.SocketKind(k), p, c, tuple(at_)) for f, k, p, c, at_ in found]

    plain.connect, plain.connect_ex = probing(plain.connect), probing(plain.connect_ex)
    module.getaddrinfo = getaddrinfo
