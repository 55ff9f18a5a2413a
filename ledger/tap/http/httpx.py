"""httpx and httpx2, at their transports: one call for each attempt and each redirect."""

from collections.abc import AsyncIterator, Iterator
from typing import Any

from ledger.tap.http.exchange import Exchange, Head
from ledger.tap.http.trust import trust_of
from ledger.tap.position import here
from ledger.tap.recorder import Recorder
from ledger.tap.round_trip import drive
from ledger.tap.wrappers import wraps
from ledger.wire.trust import Trust

_UNSENT = ("ConnectError", "ConnectTimeout", "PoolTimeout", "ProxyError", "UnsupportedProtocol")


def _text(headers: Any) -> list[tuple[str, str]]:
    return [(name.decode("latin-1"), value.decode("latin-1")) for name, value in headers.raw]


class _Transport:
    blocking = True
    resumable = False

    def __init__(self, httpx: Any, send: Any, transport: Any, request: Any) -> None:
        self._httpx, self._send, self._transport, self._request = httpx, send, transport, request
        self.response: Any = None
        self._stream: Any = None
        self._chunks: Any = None

    def _head(self, response: Any) -> Head:
        self.response, self._stream = response, response.stream
        return Head(response.status_code, response.reason_phrase, response.http_version, _text(response.headers))

    async def send(self) -> Head:
        head = self._head(self._send(self._transport, self._request))
        self._chunks = filter(None, self._stream)
        return head

    async def read(self) -> bytes:
        return next(self._chunks, b"")

    async def close(self) -> None:
        self._stream.close()

    def trust(self) -> Trust:
        return trust_of(getattr(getattr(self._transport, "_pool", None), "_ssl_context", None))

    def unsent(self, error: BaseException) -> bool:
        if isinstance(error, self._httpx.LocalProtocolError):
            return str(error).startswith("Illegal header")  # as with a key that still has its line end
        return isinstance(error, tuple(getattr(self._httpx, name) for name in _UNSENT))

    def connection_error(self, message: str) -> Exception:
        return self._httpx.ReadError(message)  # type: ignore[no-any-return]

    def respond(self, head: Head, stream: Any) -> Any:
        response, self.response = self.response, None  # let go of it, so that dropping it is noticed
        if response is not None:
            response.stream = stream
            return response
        headers = [(name.encode("latin-1"), value.encode("latin-1")) for name, value in head.headers]
        extensions = {"http_version": head.version.encode(), "reason_phrase": head.reason.encode()}
        return self._httpx.Response(head.status, headers=headers, stream=stream, extensions=extensions)


class _AsyncTransport(_Transport):
    blocking = False

    async def send(self) -> Head:
        head = self._head(await self._send(self._transport, self._request))
        self._chunks = aiter(self._stream)
        return head

    async def read(self) -> bytes:
        async for chunk in self._chunks:
            if chunk:
                return chunk  # type: ignore[no-any-return]
        return b""

    async def close(self) -> None:
        await self._stream.aclose()


def patch(recorder: Recorder, httpx: Any) -> None:
    send, send_async = httpx.HTTPTransport.handle_request, httpx.AsyncHTTPTransport.handle_async_request
    if hasattr(send, "__sealtrail__"):  # httpx2 can stand in for httpx
        return

    class Stream(httpx.SyncByteStream):  # type: ignore[misc]
        def __init__(self, exchange: Exchange) -> None:
            self._exchange = exchange

        def __iter__(self) -> Iterator[bytes]:
            while chunk := drive(self._exchange.read()):
                yield chunk

        def close(self) -> None:
            drive(self._exchange.close())

        def __del__(self) -> None:
            self._exchange.drop()

    class AsyncStream(httpx.AsyncByteStream):  # type: ignore[misc]
        __init__, __del__ = Stream.__init__, Stream.__del__
        _exchange: Exchange

        async def __aiter__(self) -> AsyncIterator[bytes]:
            while chunk := await self._exchange.read():
                yield chunk

        async def aclose(self) -> None:
            await self._exchange.close()

    @wraps(send)
    def handle_request(self: Any, request: Any) -> Any:
        if (position := here()).muted:
            return send(self, request)
        transport = _Transport(httpx, send, self, request)
        exchange = Exchange(recorder, position, transport)
        head = drive(exchange.open(request.method, str(request.url), _text(request.headers), request.read()))
        return transport.respond(head, Stream(exchange))

    @wraps(send_async)
    async def handle_async_request(self: Any, request: Any) -> Any:
        if (position := here()).muted:
            return await send_async(self, request)
        transport = _AsyncTransport(httpx, send_async, self, request)
        exchange = Exchange(recorder, position, transport)
        body = await request.aread()
        head = await exchange.open(request.method, str(request.url), _text(request.headers), body)
        return transport.respond(head, AsyncStream(exchange))

    handle_request.__sealtrail__ = True
    httpx.HTTPTransport.handle_request = handle_request
    httpx.AsyncHTTPTransport.handle_async_request = handle_async_request
