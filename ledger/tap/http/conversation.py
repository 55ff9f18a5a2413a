"""HTTP/1.1 as bytes, for a client that writes to a connection itself. h11 parses both directions.

The client's bytes are held until they make a whole request, which then goes through an exchange like any other.
"""

import re
from collections import deque
from typing import Any, Protocol

import h11
from msgspec import Struct

from ledger.state.records import Return
from ledger.tap.http.exchange import Exchange, Head
from ledger.tap.http.httplib import full_url
from ledger.tap.http.probes import Connection
from ledger.tap.http.trust import trust_of
from ledger.tap.position import Position, here
from ledger.wire.headers import as_text
from ledger.wire.trust import Trust

BLOCK_BYTES = 1 << 16
CONTINUE = b"HTTP/1.1 100 Continue\r\n\r\n"
_MAX_HEAD_BYTES = 1 << 20
_REQUEST_LINE = re.compile(rb"[A-Z]{3,9} (?:/|https?://)[^ \r\n]*(?: [^\r\n]{0,8}\r?\Z| HTTP/1\.[01]\r?\n|\Z)")


class Request(Struct):
    """`raw` is what the client wrote, and is sent as it is. `closes`: the connection ends with the reply."""

    head: h11.Request
    body: bytes
    raw: bytes
    closes: bool
    position: Position


class Requests:
    """Splits what a client writes into requests."""

    def __init__(self) -> None:
        self.whole: deque[Request] = deque()
        self.held = bytearray()
        """The bytes of a request that isn't whole yet."""
        self.awaits_continue = False
        self._begin()

    def _begin(self) -> None:
        self._parser = h11.Connection(h11.SERVER, _MAX_HEAD_BYTES)
        self._head: Any = None
        self._body: list[bytes] = []

    def feed(self, data: bytes) -> bool:
        """False if the held bytes are no request, or ask to go on in another protocol."""
        while data:
            self.held += data
            if self._head is None and not _REQUEST_LINE.match(self.held):
                return False
            try:
                data = self._parse(data)
            except h11.RemoteProtocolError:
                return False
        return True

    def _parse(self, data: bytes) -> bytes:
        """Returns the bytes that follow a whole request."""
        self._parser.receive_data(data)
        while (event := self._parser.next_event()) is not h11.NEED_DATA:
            if isinstance(event, h11.Request):
                if any(name == b"upgrade" for name, _ in event.headers):
                    raise h11.RemoteProtocolError("an upgrade")
                self._head, self.awaits_continue = event, self._parser.they_are_waiting_for_100_continue
            elif isinstance(event, h11.Data):
                self._body.append(bytes(event.data))
            else:
                rest, closes = self._parser.trailing_data[0], self._parser.their_state is h11.MUST_CLOSE
                raw = bytes(self.held[: len(self.held) - len(rest)])
                self.whole.append(Request(self._head, b"".join(self._body), raw, closes, here()))
                self.held, self.awaits_continue = bytearray(), False
                self._begin()
                return rest
        return b""


class Upstream(Protocol):
    """The real connection. A replay never uses it."""

    blocking: bool
    spent: bool
    """The connection can't carry another request."""

    async def prepare(self) -> None:
        """Connects anew if the connection is spent, or the server has closed it."""

    async def write(self, data: bytes) -> None: ...

    async def read(self) -> bytes: ...


class _Transport:
    resumable = False

    def __init__(self, connection: Connection, upstream: Upstream, request: Request) -> None:
        self._connection, self._upstream, self._request = connection, upstream, request
        self.blocking, self._sent = upstream.blocking, False
        self._parser = h11.Connection(h11.CLIENT, _MAX_HEAD_BYTES)

    async def _next_event(self) -> Any:
        try:
            while (event := self._parser.next_event()) is h11.NEED_DATA:
                self._parser.receive_data(await self._upstream.read())
        except h11.RemoteProtocolError as error:
            raise EOFError(str(error)) from None
        return event

    async def send(self) -> Head:
        await self._upstream.prepare()
        self._sent = self._upstream.spent = True
        await self._upstream.write(self._request.raw)
        self._parser.send(h11.Request(method=self._request.head.method, target="/", headers=[("host", "")]))
        self._parser.send(h11.EndOfMessage())
        while not isinstance(event := await self._next_event(), h11.Response):
            if not isinstance(event, h11.InformationalResponse):
                raise EOFError("The server closed the connection.")
        version = f"HTTP/{event.http_version.decode()}"
        return Head(event.status_code, event.reason.decode("latin-1"), version, as_text(event.headers))

    async def read(self) -> bytes:
        if isinstance(event := await self._next_event(), h11.Data):
            return bytes(event.data)
        self._upstream.spent = self._request.closes or self._parser.their_state is not h11.DONE
        return b""

    async def close(self) -> None:
        """The connection stays spent, so it is replaced or closed next."""

    def trust(self) -> Trust:
        return trust_of(self._connection.tls)

    def unsent(self, error: BaseException) -> bool:
        return not self._sent

    def connection_error(self, message: str) -> Exception:
        return ConnectionResetError(message)


class _Exchange(Exchange):
    def ends_where_the_study_closed(self) -> bool:
        """Is this a recorded reply that the study closed early, with nothing of it left to read?"""
        return not self._ready and isinstance(self._recorded, Return) and self._recorded.closed


class Answer:
    """The reply to one request, live or recorded, as a server would send it."""

    def __init__(self, connection: Connection, upstream: Upstream, request: Request) -> None:
        self._connection, self._request = connection, request
        self.exchange = _Exchange(connection.recorder, request.position, _Transport(connection, upstream, request))
        self.begun = self.ended = self._chunked = False
        self._left: int | None = None
        self.closes = request.closes
        """The client is to find the connection closed after this reply."""

    async def read(self) -> bytes:
        """The next bytes. They can be empty once it has `ended`."""
        try:
            if not self.begun:
                return await self._open()
            chunk = await self.exchange.read()
        except BaseException as error:
            self.ended = self.closes = True
            if isinstance(error, EOFError):  # each client has its own words for a reply that stops short
                return b""
            raise
        if self._left is not None:
            self._left -= len(chunk)
        self.ended = not chunk or self._left == 0
        return b"%x\r\n%b\r\n" % (len(chunk), chunk) if self._chunked else chunk

    async def _open(self) -> bytes:
        asked, connection = self._request.head, self._connection
        method = asked.method.decode()
        url = full_url("https" if connection.tls else "http", *connection.origin, asked.target.decode("latin-1"))
        connection.note_http(url)
        head = await self.exchange.open(method, url, as_text(asked.headers), self._request.body)
        self.begun, length = True, head.header("content-length")
        self._chunked = head.header("transfer-encoding").lower() == "chunked"
        self._left = int(length) if length.isdecimal() and not self._chunked else None
        self.ended = method == "HEAD" or head.status in (204, 304) or self._left == 0
        unframed = not (self.ended or self._chunked or length)
        self.closes |= unframed or head.version == "HTTP/1.0" or head.header("connection").lower() == "close"
        lines = [f"{head.version} {head.status} {head.reason}", *(f"{name}: {value}" for name, value in head.headers)]
        return "\r\n".join([*lines, "", ""]).encode("latin-1", "replace")
