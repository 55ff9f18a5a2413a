"""A connection that the study makes by itself. How its lookup, connect and handshake ended is recorded and fed back.

A replay connects it to nobody. That is all there is to a connection that carries nothing, as in a wait for a
server's port. What any other one carries is seen by its class, in `watched.py`.
"""

import _socket
import os
from collections.abc import Callable
from time import monotonic, sleep
from typing import Any
from weakref import WeakKeyDictionary

from ledger.tap import errors, sockets
from ledger.tap.ambient import tape
from ledger.tap.position import MUTED, ROOT, Position, at
from ledger.tap.recorder import Recorder
from ledger.text import storable

LISTENER_PATIENCE_S = 10
_OWN_LISTENER = "own listener"
_HTTP_SERVERS = "http servers"

connections: WeakKeyDictionary[Any, "Connection"] = WeakKeyDictionary()
"""What is known about each socket that the tap watches."""
_names: dict[str, str] = {}
"""The name that each address was looked up by."""
_http_servers: set[str] = set()


class Connection:
    """`origin` is the host and port that its requests are for: the address, or where a proxy's tunnel leads."""

    def __init__(self, recorder: Recorder, position: Position, address: tuple[Any, ...]) -> None:
        self.recorder, self.position, self.address = recorder, position, address
        self.origin: tuple[str, int] = _names.get(address[0]) or sockets.host_text(address[0]), address[1]
        self._server = "{}:{}".format(*self.origin)
        self.tls: Any = None
        self.server_name: str | None = None
        self.tunnel = b""
        """The CONNECT request that opened a tunnel, if there is one."""
        self.tunnel_answer: bytes | None = None
        self.conversation: Any = None
        self.polled = False
        """Something waits on the real descriptor, and wouldn't hear of a recorded reply."""
        self._peer: Any = None

    def secure(self, context: Any, server_name: str | None) -> None:
        self.tls, self.server_name = context, server_name
        self.origin = server_name or self.origin[0], self.origin[1]

    def uncaptured(self) -> None:
        sockets.uncaptured("{}:{}".format(*self.origin))

    def note_http(self, url: str) -> None:
        """A pool may connect from other lanes in a replay, or with no proxy. Those connects are let through."""
        scheme, _, authority = url.split("/")[:3]
        if not authority.rpartition(":")[2].isdecimal():
            authority += ":443" if scheme == "https:" else ":80"
        for server in {self._server, authority} - _http_servers:
            _http_servers.add(server)
            tape.keep(self.recorder, Position(ROOT), _HTTP_SERVERS, storable(server))

    def handshake(self, shake: Callable[[], Any]) -> None:
        self._outcome(storable(f"handshake {self._server}"), shake, None)

    def error_code(self, ask: Callable[[], int], refused: int) -> Any:
        """The outcome of a non-blocking connect, which the client reads as SO_ERROR."""
        known = self.recorder.config.replay and self._is_http_server()
        code = self._outcome(_tape_name(self.address), ask, 0 if known else refused)
        return code if isinstance(code, int) else refused

    def _outcome(self, name: str, operation: Callable[[], Any], unrecorded: Any) -> Any:
        if not self.recorder.config.replay:
            return _live(self.recorder, self.position, name, operation)
        value = _recorded(self.recorder, self.position, name)
        return unrecorded if value is tape.NOTHING else value

    def _is_http_server(self) -> bool:
        return _served_http(self.recorder, self._server)

    def connect(self, sock: Any, connect: Callable[[], Any], watch: Callable[[], None], success: Any) -> Any:
        """`watch` is called first, unless the connection is to the study's own server."""
        recorder, position, name = self.recorder, self.position, _tape_name(self.address)
        if not recorder.config.replay:
            if sockets.own_listener(*self.address[:2], listening=name in position.counts):
                if name in position.counts:
                    _keep(recorder, position, name, {"value": _OWN_LISTENER})
                return connect()
            watch()
            return _live(recorder, position, name, connect)
        outcome = tape.recorded(recorder, position, name)
        if outcome is tape.NOTHING and self._is_http_server():
            outcome = {"value": success}
        if outcome == {"value": _OWN_LISTENER}:
            _await_own_listener(self.address)
        if outcome is tape.NOTHING or outcome == {"value": _OWN_LISTENER}:
            return connect()
        self._stand_in(sock)
        watch()
        if "error" in outcome:
            raise errors.rebuild_value(outcome)
        return outcome["value"]

    def _stand_in(self, sock: Any) -> None:
        """Connects the socket to nobody, so that an event loop finds it ready."""
        near, self._peer = _socket.socketpair()
        near.setblocking(sock.gettimeout() is None)
        os.dup2(near.fileno(), _socket.socket.fileno(sock), inheritable=False)
        near.close()


def _served_http(recorder: Recorder, server: str) -> bool:
    return server in tape.history(recorder, ROOT)[0].get("", {}).get(_HTTP_SERVERS, ())


def _tape_name(address: tuple[Any, ...]) -> str:
    return storable(f"connect {sockets.host_text(address[0])}:{address[1]}")


def _keep(recorder: Recorder, position: Position, name: str, outcome: Any) -> None:
    if position.quiet:
        return
    if not recorder.config.history or tape.recorded(recorder, position, name) is tape.NOTHING:
        tape.keep(recorder, position, name, outcome)


def _live(recorder: Recorder, position: Position, name: str, operation: Callable[[], Any]) -> Any:
    """Does the operation for real, and records its outcome. A resume does too, since it must wait for the real
    server.
    """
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
    """Waits until the study's own server listens, because a replay skips the sleeps that gave it time to start."""
    end = monotonic() + LISTENER_PATIENCE_S
    with at(MUTED):
        while monotonic() < end and not sockets.own_listener(*address[:2], listening=True):
            sleep(0.005)


def look_up(recorder: Recorder, position: Position, host: str, port: Any, resolve: Callable[[], Any]) -> Any:
    """What `getaddrinfo` gives, with plain values."""
    name = storable(f"look up {host}:{port}")
    if not recorder.config.replay:
        found = _live(recorder, position, name, resolve)
    elif (found := _recorded(recorder, position, name)) is tape.NOTHING:
        if not _served_http(recorder, f"{host}:{port}"):
            return resolve()
        found = [(_socket.AF_INET, _socket.SOCK_STREAM, _socket.IPPROTO_TCP, "", (host, int(port)))]
    _names.update({entry[4][0]: host for entry in found})
    return found
