"""Clients that speak HTTP/1.1 on a bare socket, with or without TLS.

A request leaves when the client first reads, in the client's own thread and under its own time limit.
"""

import _socket
import select
from contextlib import suppress
from typing import Any
from weakref import ref

from ledger.tap.http.conversation import BLOCK_BYTES, CONTINUE, Answer, Requests
from ledger.tap.http.probes import Connection
from ledger.tap.position import MUTED, at
from ledger.tap.round_trip import drive


class _Upstream:
    """The real connection to the server. At first it is the client's own socket, called without our patched methods."""

    blocking = True

    def __init__(self, sock: Any, plain: Any, connection: Connection) -> None:
        self._client, self._plain, self._connection = ref(sock), plain, connection
        self._replacement: Any = None
        self.spent = self._used = False

    def call(self, name: str, *arguments: Any) -> Any:
        sock: Any = self._replacement or self._client()
        timeout = _socket.socket.gettimeout(self._client())  # type: ignore[arg-type]
        sock.settimeout(timeout or None)  # the client isn't told when the real socket is ready, so this has to wait
        try:
            with at(MUTED):
                return getattr(type(sock) if self._replacement else self._plain, name)(sock, *arguments)
        finally:
            sock.settimeout(timeout)

    async def prepare(self) -> None:
        if self._used and (self.spent or self._is_closed()):
            self._connect()
        self._used = True

    def _is_closed(self) -> bool:
        poll = select.poll()
        poll.register(_socket.socket.fileno(self._replacement or self._client()), select.POLLIN)  # type: ignore[arg-type]
        return bool(poll.poll(0))

    def _connect(self) -> None:
        import socket

        connection = self._connection
        self.close()
        timeout = _socket.socket.gettimeout(self._client())  # type: ignore[arg-type]
        sock = socket.create_connection(connection.address[:2], timeout or None)
        if connection.tunnel:
            sock.sendall(connection.tunnel)
            if sock.recv(BLOCK_BYTES).split(b" ")[1:2] != [b"200"]:
                raise ConnectionRefusedError("The proxy denied a new tunnel.")
        if connection.tls is not None:
            sock = connection.tls.wrap_socket(sock, server_hostname=connection.server_name)
        self._replacement, self.spent = sock, False

    async def write(self, data: bytes) -> None:
        self.call("sendall", data)

    async def read(self) -> bytes:
        return self.call("recv", BLOCK_BYTES)  # type: ignore[no-any-return]

    def close(self) -> None:
        if self._replacement is not None:
            self._replacement.close()
            self._replacement = None


class Conversation:
    """What one socket's client writes and reads."""

    def __init__(self, sock: Any, plain: Any, connection: Connection) -> None:
        self._connection, self.upstream = connection, _Upstream(sock, plain, connection)
        self.requests = Requests()
        self.began = False
        """A whole request has been written."""
        self._answer: Answer | None = None
        self._unread = memoryview(b"")
        self._closed = self._ringing = False
        self._bell: tuple[Any, Any] | None = None

    def send(self, data: bytes) -> bool:
        """Takes what the client writes. Returns False if that isn't HTTP, and leaves the bytes in `requests.held`."""
        if not self.requests.feed(data):
            return False
        if self.requests.awaits_continue:
            self.requests.awaits_continue, self._unread = False, memoryview(CONTINUE)
        if self.requests.whole:
            self.began, self._closed = True, False
        self._ring()
        return True

    def owes_bytes(self) -> bool:
        return bool(self._unread or self._answer or self.requests.whole or self._closed)

    def receive(self, size: int, *, peek: bool = False) -> bytes:
        try:
            while not self._unread and (self._answer or self.requests.whole):
                self._unread = memoryview(self._next_bytes())
            data = bytes(self._unread[:size])
            self._unread = self._unread if peek else self._unread[size:]
            return data
        finally:
            self._ring()

    def _next_bytes(self) -> bytes:
        answer = self._answer = self._answer or Answer(self._connection, self.upstream, self.requests.whole.popleft())
        try:
            return drive(answer.read())
        finally:
            if answer.ended:
                self._answer, self._closed = None, answer.closes

    def descriptor(self) -> int:
        """What the client may wait on. It is readable while there is something to receive."""
        if self._bell is None:
            self._bell = _socket.socketpair()
            self._ring()
        return self._bell[0].fileno()

    def _ring(self) -> None:
        if self._bell is not None and self.owes_bytes() != self._ringing:
            self._ringing = not self._ringing
            self._bell[1].send(b"!") if self._ringing else self._bell[0].recv(1)

    def close(self) -> None:
        """Closes the conversation, after sending a request whose reply the client never asked for."""
        try:
            while self._answer or self.requests.whole:
                if self._answer is None:
                    with suppress(OSError):
                        self._next_bytes()
                if self._answer is not None:
                    self._answer.exchange.drop()
                    self._answer = None
        finally:
            self.upstream.close()
            for end in self._bell or ():
                end.close()
            self._bell = None

    def __del__(self) -> None:
        if self._answer is not None:
            self._answer.exchange.drop()
