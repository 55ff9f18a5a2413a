"""aiohttp, as the innermost middleware of every request: one call for each attempt and each redirect."""

from collections.abc import Callable
from functools import partial
from types import SimpleNamespace
from typing import Any
from weakref import ref

from ledger.tap import sockets
from ledger.tap.http.exchange import Exchange, Head
from ledger.tap.http.trust import trust_of
from ledger.tap.position import MUTED, at, here
from ledger.tap.recorder import Recorder
from ledger.tap.wrappers import wraps
from ledger.wire.trust import Trust

_CODINGS = ("gzip", "deflate", "br", "zstd")


def _ignore(*_: object, **__: object) -> None:
    pass


_NO_FLOW_CONTROL = SimpleNamespace(connected=True, _reading_paused=False, pause_reading=_ignore, resume_reading=_ignore)


class _Collector(list[bytes]):
    async def write(self, chunk: bytes) -> None:
        self.append(bytes(chunk))


async def _read_body(request: Any) -> bytes:
    if request._body is None:
        return b""
    await request._body.write_with_length(pieces := _Collector(), request._get_content_length())
    return b"".join(pieces)


class _Transport:
    blocking = False
    resumable = True

    def __init__(self, aiohttp: Any, send: Any, request: Any, body: bytes) -> None:
        self._aiohttp, self._send, self._request, self._body = aiohttp, send, request, body
        self._response: Any = None
        self._content: Any = None
        self._find_response: Callable[[], Any] = _ignore

    async def send(self) -> Head:
        request, payload = self._request, self._request._body
        if payload is not None and not isinstance(payload, self._aiohttp.BytesPayload):
            request._body = self._aiohttp.BytesPayload(self._body)
        try:
            response = self._response = await self._send(request)
        finally:
            request._body = payload  # a redirect asks it whether it can be sent again
        self._content, self._find_response = response.content, ref(response)
        headers = [(name.decode("latin-1"), value.decode("latin-1")) for name, value in response.raw_headers]
        return Head(response.status, response.reason or "", "HTTP/{}.{}".format(*response.version), headers)

    async def read(self) -> bytes:
        chunk = b""
        while not (chunk or self._content.at_eof()):
            chunk, _ = await self._content.readchunk()
        return chunk

    async def close(self) -> None:
        if (response := self._find_response()) is not None:
            response.close()

    def trust(self) -> Trust:
        chosen = self._request.ssl  # a context, True for the connector's choice, or False
        if chosen is True:
            chosen = getattr(self._request._session.connector, "_ssl", True)
        return trust_of(chosen, verifies=chosen is not False)

    def unsent(self, error: BaseException) -> bool:
        aiohttp = self._aiohttp
        return isinstance(
            error,
            aiohttp.ClientConnectorError
            | aiohttp.ConnectionTimeoutError
            | aiohttp.ClientHttpProxyError
            | aiohttp.ServerFingerprintMismatch,
        )

    def connection_error(self, message: str) -> Exception:
        return self._aiohttp.ServerDisconnectedError(message)  # type: ignore[no-any-return]

    def respond(self, head: Head) -> Any:
        """Returns aiohttp's response. No reference is kept here, so that we notice when the study drops it."""
        request, response = self._request, self._response
        self._request = self._response = self._send = None
        if response is not None:
            return response
        from multidict import CIMultiDict, CIMultiDictProxy

        known = self._aiohttp.ClientResponse.__init__.__code__.co_varnames
        response = request.response_class(
            request.method,
            request.original_url,
            writer=None,
            continue100=None,
            timer=None,
            request_info=request.request_info,
            traces=request._traces,
            loop=request.loop,
            session=request._session,
            **({"stream_writer": SimpleNamespace(output_size=len(self._body))} if "stream_writer" in known else {}),
        )
        response.version = self._aiohttp.HttpVersion10 if head.version == "HTTP/1.0" else self._aiohttp.HttpVersion11
        response.status, response.reason = head.status, head.reason
        raw = response._raw_headers = tuple((k.encode("latin-1"), v.encode("latin-1")) for k, v in head.headers)
        decoded = ((name.decode(), value.decode(errors="surrogateescape")) for name, value in raw)
        response._headers = CIMultiDictProxy(CIMultiDict(decoded))
        return response


def _content_class(aiohttp: Any) -> Any:
    class StreamReader(aiohttp.StreamReader):  # type: ignore[misc]
        """Takes the next chunk from the exchange where aiohttp's own would wait for the socket."""

        def __init__(self, exchange: Exchange, head: Head, limit: int, loop: Any, *, decompress: bool) -> None:
            super().__init__(_NO_FLOW_CONTROL, limit, loop=loop)
            self._exchange, self._inflater = exchange, None
            coding, length = head.header("content-encoding").lower(), head.header("content-length")
            self._coding = coding if decompress and coding in _CODINGS else ""
            self._chunked = "chunked" in head.header("transfer-encoding").lower()
            self._left = int(length) if length.isdecimal() else -1

        async def _wait(self, _: str) -> None:
            try:
                self._feed(await self._exchange.read())
            except Exception as error:
                self.set_exception(error)
                raise

        def _feed(self, chunk: bytes) -> None:
            self._left -= len(chunk)
            if self._chunked:
                self.begin_http_chunk_receiving()
            if not self._coding:
                self.feed_data(chunk)
            elif chunk:
                self._inflate(chunk)
            if self._chunked:
                self.end_http_chunk_receiving()
            if not chunk or self._left == 0:
                self.feed_eof()

        def _inflate(self, chunk: bytes) -> None:
            try:
                inflater = self._inflater = self._inflater or aiohttp.http_parser.DeflateBuffer(self, self._coding)
                while inflater.feed_data(chunk, len(chunk)):
                    chunk = b""
            except aiohttp.http.HttpProcessingError as error:
                raise aiohttp.ClientPayloadError(str(error)) from error

        async def wait_eof(self) -> None:
            while not self.is_eof():
                await self._wait("wait_eof")

        def set_exception(self, *arguments: Any) -> None:
            """aiohttp also calls this when a response is released or closed, so the exchange ends here."""
            self._exchange.drop()
            super().set_exception(*arguments)

        def __del__(self) -> None:
            self._exchange.drop()

    return StreamReader


def patch(recorder: Recorder, aiohttp: Any) -> None:
    if not hasattr(aiohttp.ClientRequest, "update_body"):  # before 3.12, whose connections are then uncaptured
        return
    start, content_class = aiohttp.ClientSession._request, _content_class(aiohttp)

    async def middleware(decompress: bool, limit: int, request: Any, send: Any) -> Any:
        if request.headers.get("upgrade", "").lower() == "websocket":
            sockets.uncaptured(f"{request.url.host}:{request.url.port}")
            with at(MUTED):
                return await send(request)
        body = await _read_body(request)
        transport = _Transport(aiohttp, send, request, body)
        exchange = Exchange(recorder, here(), transport)
        head = await exchange.open(request.method, str(request.url), request.headers.items(), body)
        response = transport.respond(head)
        response.content = content_class(exchange, head, limit, request.loop, decompress=decompress)
        return response

    @wraps(start)
    async def _request(self: Any, method: str, str_or_url: Any, **options: Any) -> Any:
        if not here().muted:
            decompress, limit, others = (
                getattr(self, f"_{name}") if options.get(name) is None else options[name]
                for name in ("auto_decompress", "read_bufsize", "middlewares")
            )
            options["middlewares"] = (*(others or ()), partial(middleware, decompress, limit))
            options["auto_decompress"] = False  # the record holds the body as it was sent
        return await start(self, method, str_or_url, **options)

    aiohttp.ClientSession._request = _request
