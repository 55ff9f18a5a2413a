"""The class that a socket has once the study connects it by itself.

If the socket carries HTTP/1.1, that is recorded. On any other use it is uncaptured, and gets its own class back.
"""

import _socket
import errno
import re
import sys
from functools import cache, partial
from typing import Any

from ledger.tap import sockets
from ledger.tap.http import probes
from ledger.tap.http.probes import Connection, connections
from ledger.tap.position import MUTED, at, here
from ledger.tap.recorder import Recorder
from ledger.tap.wrappers import wraps

_OTHER_USES = ("sendto", "sendmsg", "recvfrom", "recvfrom_into", "recvmsg", "recvmsg_into", "detach", "dup", "unwrap")
_POLLERS = ("selectors", "asyncio.selector_events", "asyncio.base_events")
_CONNECT = rb"(?s)CONNECT \[?([^\s\]]+)\]?:(\d+) HTTP/1\.[01]\r\n.*\r\n\Z"
_ESTABLISHED = b"HTTP/1.1 200 Connection established\r\n\r\n"

watchable: set[type] = set()


def watch(sock: Any, connection: Connection) -> None:
    connections[sock] = connection
    sockets.watched.add(sock)
    if type(sock) in watchable:
        sock.__class__ = _watched_class(sock.__class__)


def release(sock: Any) -> Connection | None:
    """Gives an unused socket its own class back, for a layer above to watch."""
    connection = connections.get(sock)
    if connection is None or connection.conversation is not None or type(sock) in watchable:
        return None
    plain: Any = type(sock).__base__
    sock.__class__ = _stand_in_class(plain) if connection.recorder.config.replay else plain
    connection.polled = False
    return connection


@cache
def _stand_in_class(plain: Any) -> Any:
    """The class of a socket in a replay, which is connected to nobody and has none of TCP's options."""
    members = {"__slots__": (), "setsockopt": lambda *_: None, "getpeername": lambda sock: connections[sock].address}
    return type(plain.__name__, (plain,), members)


def step_aside(sock: Any) -> None:
    """Stops watching a socket that doesn't carry HTTP, and reports it as uncaptured. Raises in a replay."""
    plain: Any = type(sock).__base__
    connection = connections[sock]
    connection.uncaptured()
    conversation, connection.conversation, connection.polled = connection.conversation, None, True
    if conversation is not None and conversation.requests.held:
        with at(MUTED):
            plain.sendall(sock, conversation.requests.held)
    if not here().quiet:  # an action may use it first, and the study itself later
        sock.__class__ = plain


def _take(sock: Any, data: Any) -> bool:
    """Hands what the client writes to its conversation. False if it is to be written to the real socket."""
    connection = connections[sock]
    if here().muted:
        return False
    if connection.conversation is None:
        data = bytes(data)
        if data.startswith(b"CONNECT ") and not connection.polled and (found := re.match(_CONNECT, data)):
            connection.tunnel, connection.origin = data, (found[1].decode("latin-1"), int(found[2]))
            connection.tunnel_answer = _ESTABLISHED
            return connection.recorder.config.replay
        if connection.polled or not data[:3].isupper():
            step_aside(sock)
            return False
        from ledger.tap.http.bare import Conversation

        connection.tunnel_answer = None
        connection.conversation = Conversation(sock, type(sock).__base__, connection)
    if not connection.conversation.send(bytes(data)):
        step_aside(sock)
    return True


def _give(sock: Any, size: int, flags: int) -> bytes | None:
    """What the client reads, or None if it is to be read from the real socket."""
    connection = connections[sock]
    conversation, answer = connection.conversation, connection.tunnel_answer
    if here().muted or (answer is not None and not connection.recorder.config.replay):
        return None
    if answer is not None:
        connection.tunnel_answer = answer[size:]
        return answer[:size]
    if conversation is None or (conversation.requests.held and not conversation.owes_bytes()):
        step_aside(sock)
        return None
    if not conversation.owes_bytes() and (sock.gettimeout() == 0 or flags & _socket.MSG_DONTWAIT):
        if connection.tls is not None:
            raise sys.modules["ssl"].SSLWantReadError(2, "The operation did not complete (read)")
        raise BlockingIOError(errno.EAGAIN, "Resource temporarily unavailable")
    data: bytes = conversation.receive(size, peek=bool(flags & _socket.MSG_PEEK))
    while flags == _socket.MSG_WAITALL and len(data) < size and (more := conversation.receive(size - len(data))):
        data += more
    return data


@cache
def _watched_class(plain: Any) -> Any:
    class Watched(plain):  # type: ignore[misc]
        __slots__ = ()

        def send(self, data: Any, *flags: Any, **options: Any) -> Any:
            return memoryview(data).nbytes if _take(self, data) else plain.send(self, data, *flags, **options)

        def sendall(self, data: Any, *flags: Any, **options: Any) -> None:
            if not _take(self, data):
                plain.sendall(self, data, *flags, **options)

        def sendfile(self, file: Any, offset: int = 0, count: int | None = None) -> Any:
            return self._sendfile_use_send(file, offset, count)

        def recv(self, buflen: int = 1024, flags: int = 0) -> Any:
            data = _give(self, buflen, flags)
            return plain.recv(self, buflen, flags) if data is None else data

        def recv_into(self, buffer: Any, nbytes: int | None = None, flags: int = 0) -> Any:
            view = memoryview(buffer).cast("B")
            if (data := _give(self, nbytes or len(view), flags)) is None:
                return plain.recv_into(self, buffer, nbytes or len(view), flags)
            view[: len(data)] = data
            return len(data)

        def fileno(self) -> Any:
            connection, asker = connections[self], sys._getframe(1)
            module, names = asker.f_globals.get("__name__"), asker.f_code.co_names
            if here().muted or asker.f_code.co_name == "__repr__" or plain.fileno(self) < 0:
                return plain.fileno(self)
            if connection.conversation is not None:
                return connection.conversation.descriptor()
            if module == "selectors" and not _is_asyncio(asker):
                connection.polled = True
            elif module not in _POLLERS and "select" not in names:
                step_aside(self)
            return plain.fileno(self)

        def getsockopt(self, level: int, option: int, *size: int) -> Any:
            ask = partial(plain.getsockopt, self, level, option, *size)
            if (level, option, *size) != (_socket.SOL_SOCKET, _socket.SO_ERROR):
                return ask()
            return connections[self].error_code(ask, errno.ECONNREFUSED)

        def setsockopt(self, *arguments: Any) -> None:
            if not connections[self].recorder.config.replay:
                plain.setsockopt(self, *arguments)

        def getpeername(self) -> Any:
            connection = connections[self]
            return connection.address if connection.recorder.config.replay else plain.getpeername(self)

        def shutdown(self, how: int) -> None:
            if connections[self].conversation is None:  # otherwise the request has yet to leave
                plain.shutdown(self, how)

        def _real_close(self) -> None:
            try:
                if (connection := connections.get(self)) is not None and connection.conversation is not None:
                    connection.conversation.close()
            finally:
                plain._real_close(self)

    class Secure(Watched):
        __slots__ = ()

        def do_handshake(self, block: bool = False) -> None:
            connections[self].handshake(partial(plain.do_handshake, self, block))

        def write(self, data: Any) -> Any:
            return memoryview(data).nbytes if _take(self, data) else plain.write(self, data)

        def read(self, len: int = 1024, buffer: Any = None) -> Any:
            if here().muted or connections[self].conversation is None:
                return plain.read(self, len, buffer) if _give(self, len, 0) is None else b""
            return self.recv(len) if buffer is None else self.recv_into(buffer, len)

    def using(name: str) -> Any:
        def method(self: Any, *arguments: Any, **options: Any) -> Any:
            step_aside(self)
            return getattr(plain, name)(self, *arguments, **options)

        return method

    members = {name: using(name) for name in _OTHER_USES if hasattr(plain, name)}
    for part in (Watched, Secure) if hasattr(plain, "do_handshake") else (Watched,):
        members |= {name: member for name, member in vars(part).items() if callable(member)}
    return type(plain.__name__, (plain,), {"__slots__": (), "__module__": plain.__module__, **members})


def _is_asyncio(frame: Any) -> bool:
    while frame.f_globals.get("__name__") == "selectors":
        frame = frame.f_back
    return str(frame.f_globals.get("__name__")).startswith("asyncio.")


def patch(recorder: Recorder, module: Any) -> None:
    plain, resolve = module.socket, module.getaddrinfo
    watchable.add(plain)

    def probing(connect: Any, success: Any) -> Any:
        @wraps(connect)
        def method(self: Any, address: Any) -> Any:
            position = here()
            ours = type(self) in watchable or (self in connections and type(self).__base__ in watchable)
            ours = ours and self.family in sockets.INTERNET and self.type == _socket.SOCK_STREAM
            if position.muted or not ours or not isinstance(address, tuple) or len(address) < 2:
                return connect(self, address)
            connection = Connection(recorder, position, address)
            if hasattr(self, "context"):  # it was wrapped before it was connected
                connection.secure(self.context, self.server_hostname)
            return connection.connect(self, partial(connect, self, address), partial(watch, self, connection), success)

        return method

    @wraps(resolve)
    def getaddrinfo(host: Any, port: Any, *arguments: Any, **options: Any) -> Any:
        real = partial(resolve, host, port, *arguments, **options)
        if (position := here()).muted or not sockets.needs_resolver(host):
            return real()
        found = probes.look_up(recorder, position, sockets.host_text(host), port, real)
        return [(module.AddressFamily(f), module.SocketKind(k), p, c, tuple(at_)) for f, k, p, c, at_ in found]

    plain.connect, plain.connect_ex = probing(plain.connect, None), probing(plain.connect_ex, 0)
    module.getaddrinfo = getaddrinfo
