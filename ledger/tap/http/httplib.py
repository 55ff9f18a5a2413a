"""What urllib, http.client and urllib3 share: an attempt over an `http.client` connection.

The study's response stays the library's own object. It parses a file that we fill from the exchange.
"""

import io
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http.client import HTTPConnection, HTTPResponse, IncompleteRead
from typing import Any

from ledger.tap.hooks import when_audited
from ledger.tap.http.exchange import Exchange, Head
from ledger.tap.http.trust import trust_of
from ledger.tap.position import MUTED, at
from ledger.tap.round_trip import drive
from ledger.wire.trust import Trust

_BLOCK_BYTES = 2**16


def _note_sending(connection: Any, data: Any) -> None:
    """Notes that part of a request may have left.

    Python raises this audit event once it is connected, just before it writes. A proxy's CONNECT doesn't count.
    """
    if not (isinstance(data, bytes) and data.startswith(b"CONNECT ")):
        connection._sealtrail_sent = True


when_audited("http.client.send", _note_sending)


def understood(connection: Any) -> bool:
    """Whether the connection speaks plain HTTP. Any other is left alone, and is reported as uncaptured."""
    return getattr(type(connection), "endheaders", None) is HTTPConnection.endheaders


def full_url(scheme: str, host: str, port: int | None, target: str) -> str:
    """The request's absolute URL. It is the same with and without a proxy, since a replay may have none."""
    if "://" in target and not target.startswith("/"):
        scheme, _, rest = target.partition("://")
        authority, _, path = rest.partition("/")
        target = f"/{path}"
    else:
        authority = f"[{host.strip('[]')}]" if ":" in host else host
        authority += f":{port}" if port else ""
    return f"{scheme}://{authority.lower().removesuffix(':443' if scheme == 'https' else ':80')}{target or '/'}"


def header_text(headers: Any) -> list[tuple[str, str]]:
    return [(_text(name), _text(value)) for name, value in (headers or {}).items()]


def _text(value: object) -> str:
    return value.decode("latin-1") if isinstance(value, bytes) else str(value)


def read_body(body: Any, encoding: str) -> tuple[bytes, Any]:
    """The body's bytes, and a body that the library frames as it would have framed this one."""
    if body is None:
        return b"", None
    if isinstance(body, str):
        return body.encode(encoding), body
    if hasattr(body, "read"):
        file = body
        body = iter(lambda: file.read(_BLOCK_BYTES) or None, None)
    else:
        try:
            return (body if isinstance(body, bytes) else bytes(memoryview(body))), body
        except TypeError:
            pass
    pieces = [piece.encode(encoding) if isinstance(piece, str) else bytes(memoryview(piece)) for piece in body]
    return b"".join(pieces), pieces


class Transport:
    """An exchange's transport over `http.client`. `attempt` sends the request, and returns the response unread."""

    blocking = True
    resumable = False

    def __init__(self, connection: Any, attempt: Callable[[], HTTPResponse]) -> None:
        self._connection: Any = connection
        self._attempt: Any = attempt
        self._response: Any = None
        self._source: Any = None

    async def send(self) -> Head:
        self._connection._sealtrail_sent = False
        response = self._response = self._attempt()
        self._source = HTTPResponse.__new__(HTTPResponse)  # a twin, which alone reads the socket
        vars(self._source).update(vars(response))
        version = "HTTP/1.0" if response.version == 10 else "HTTP/1.1"
        return Head(response.status, response.reason, version, response.headers.items())

    async def read(self) -> bytes:
        source = self._source
        pieces = [source.read1(_BLOCK_BYTES)]
        while source.chunked and source.chunk_left:  # urllib3 hands on whole chunks
            pieces.append(source.read1(_BLOCK_BYTES))
        if not pieces[0]:
            source.close()
            if source.length:
                raise IncompleteRead(b"", source.length)
        return b"".join(pieces)

    async def close(self) -> None:
        self._source.close()
        if self._response is not None:  # it was never handed over, and would flush the closed file as it closes
            self._response.fp = None

    def trust(self) -> Trust:
        connection = self._connection
        context = getattr(connection, "_context", None) or getattr(connection, "ssl_context", None)
        paths = getattr(connection, "ca_certs", None), getattr(connection, "ca_cert_dir", None)
        return trust_of(
            context, *paths, verifies=getattr(connection, "cert_reqs", None) not in (0, "NONE", "CERT_NONE")
        )

    def unsent(self, error: BaseException) -> bool:
        return not self._connection._sealtrail_sent

    def connection_error(self, message: str) -> Exception:
        return ConnectionResetError(message)

    def hand_over(self, exchange: Exchange) -> Any:
        """Returns the live response, which now reads from the exchange.

        No reference is kept here, so that we notice when the study drops it.
        """
        response, self._response, self._attempt, self._connection = self._response, None, None, None
        response.fp = io.BufferedReader(_Wire(exchange, b"", chunked=response.chunked, source=self._source))
        return response


class _Wire(io.RawIOBase):
    """The reply as a server would send it."""

    def __init__(self, exchange: Exchange, head: bytes, *, chunked: bool, source: HTTPResponse | None = None) -> None:
        self._exchange, self._chunked, self._source = exchange, chunked, source
        self._pending, self._ended = memoryview(head), False

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if not self._pending and not self._ended:
            try:
                chunk = drive(self._exchange.read())
            except IncompleteRead:  # each library has its own words for a reply that stops short
                self._ended = True
                return 0
            self._ended = not chunk
            self._pending = memoryview(b"%x\r\n%b\r\n" % (len(chunk), chunk) if self._chunked else chunk)
        size = min(len(buffer), len(self._pending))
        buffer[:size], self._pending = self._pending[:size], self._pending[size:]
        return size

    def close(self) -> None:
        super().close()
        self._exchange.drop()
        if self._source is not None:
            self._source.close()


class _RecordedSocket:
    def __init__(self, wire: _Wire) -> None:
        self._wire = wire

    def makefile(self, *_: object) -> Any:
        return io.BufferedReader(self._wire)

    def _ignore(self, *_: object) -> None:
        pass

    sendall = settimeout = shutdown = close = _ignore


@contextmanager
def answering(connection: Any, exchange: Exchange, head: Head) -> Iterator[None]:
    """Inside this block, a request on the connection goes nowhere and gets the recorded reply."""
    lines = [f"{'HTTP/1.0' if head.version == 'HTTP/1.0' else 'HTTP/1.1'} {head.status} {head.reason}"]
    lines += [f"{name}: {value}" for name, value in head.headers]
    chunked = head.header("transfer-encoding").lower() == "chunked"
    wire = _Wire(exchange, "\r\n".join([*lines, "", ""]).encode("latin-1", "replace"), chunked=chunked)
    connection.close()
    connection.sock = _RecordedSocket(wire)
    try:
        with at(MUTED):
            yield
    finally:
        connection.sock = None
