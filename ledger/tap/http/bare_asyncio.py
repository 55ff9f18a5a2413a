"""Clients that speak HTTP/1.1 on an asyncio transport, as from `asyncio.open_connection`, with or without TLS.

The client keeps the loop's own transport. We take over its writing, and stand between it and the client's protocol.
"""

import asyncio
from collections import deque
from contextlib import suppress
from functools import partial
from typing import Any

from ledger.tap.http import watched
from ledger.tap.http.probes import Connection
from ledger.tap.position import MUTED, at, here
from ledger.tap.recorder import Recorder
from ledger.tap.wrappers import wraps

_TAKEN_OVER = ("write", "writelines", "write_eof", "close", "abort")
_TURNS_TO_READ = 8
"""Turns of the loop between two chunks. The client then reads each by itself, in a run and in a replay alike, so a
time limit that it sets on each read keeps its number."""


class _Upstream(asyncio.Protocol):
    """The server's end of one real connection."""

    def __init__(self) -> None:
        self.transport: Any = None
        self._received: deque[bytes] = deque()
        self._arrived = asyncio.Event()
        self._error: Exception | None = None
        self.lost = False

    def data_received(self, data: bytes) -> None:
        self._received.append(data)
        self._arrived.set()

    def connection_lost(self, exc: Exception | None) -> None:
        self.lost, self._error = True, exc
        self._arrived.set()

    async def read(self) -> bytes:
        while not (self._received or self.lost):
            self._arrived.clear()
            await self._arrived.wait()
        if not self._received and self._error is not None:
            raise self._error
        return self._received.popleft() if self._received else b""


class _Between(asyncio.Protocol):
    blocking = False

    def __init__(self, loop: Any, client: Any, connection: Connection) -> None:
        self._loop, self._client, self._connection = loop, client, connection
        self._transport: Any = None
        self._first = self._upstream = _Upstream()
        self._requests: Any = None
        self._answer: Any = None
        self._serving: asyncio.Task[None] | None = None
        self._began = self._over = self._aborted = self.spent = False

    def take_over(self, transport: Any) -> None:
        if self._transport is None:
            self._transport = self._first.transport = transport
            for name in _TAKEN_OVER:
                setattr(transport, name, getattr(self, f"_{name}"))

    def _step_aside(self) -> None:
        """The connection carries something else than HTTP. Raises in a replay."""
        for name in _TAKEN_OVER:
            vars(self._transport).pop(name, None)
        if self._transport.get_protocol() is self:
            self._transport.set_protocol(self._client)
        self._connection.uncaptured()

    # What the real transport tells us.

    def connection_made(self, transport: Any) -> None:
        self.take_over(transport)
        self._client.connection_made(transport)

    def data_received(self, data: bytes) -> None:
        if self._began:
            self._first.data_received(data)
        else:
            with at(self._connection.position):
                self._step_aside()
            self._deliver(data)

    def eof_received(self) -> Any:
        if not self._began:
            return self._client.eof_received()
        self.connection_lost(None)
        return self._connection.tls is None  # or else the transport calls its `close`, as if the client had

    def connection_lost(self, exc: Exception | None) -> None:
        self._first.connection_lost(exc)
        if self._serving is None:
            self._hang_up(exc)

    # What the client does with its transport.

    def _write(self, data: Any) -> None:
        from ledger.tap.http.conversation import CONTINUE, Requests

        requests = self._requests = self._requests or Requests()
        if not requests.feed(bytes(data)):
            self._step_aside()
            self._transport.write(bytes(requests.held))
        elif requests.awaits_continue:
            requests.awaits_continue = False
            self._loop.call_soon(self._deliver, CONTINUE)
        elif requests.whole and self._serving is None and not self._over:
            self._began = True
            with at(MUTED):
                self._serving = self._loop.create_task(self._serve())

    def _writelines(self, lines: Any) -> None:
        self._write(b"".join(lines))

    def _write_eof(self) -> None:
        if not self._began:
            type(self._transport).write_eof(self._transport)

    def _close(self) -> None:
        if self._answer is not None:
            if self._answer.begun:
                self._answer.exchange.drop()
            assert self._serving is not None
            self._serving.cancel()
        elif self._serving is not None:  # the request hasn't left yet, and still must
            self._loop.call_soon(self._hang_up, None, False)
            return
        self._end_connections()

    def _abort(self) -> None:
        self._aborted = True
        self._close()

    def _end_connections(self) -> None:
        for upstream in {self._first, self._upstream}:
            if not upstream.transport.is_closing():
                getattr(type(upstream.transport), "abort" if self._aborted else "close")(upstream.transport)

    # Answering it.

    def _deliver(self, data: bytes) -> None:
        if self._over or not data:
            return
        if isinstance(self._client, asyncio.BufferedProtocol):
            asyncio.protocols._feed_data_to_buffered_proto(self._client, data)  # type: ignore[attr-defined]
        else:
            self._client.data_received(data)

    def _hang_up(self, error: BaseException | None, close: bool = True) -> None:
        if not self._over:
            self._over = True
            self._client.connection_lost(error)
        if close and self._transport is not None:
            self._end_connections()

    async def _serve(self) -> None:
        from ledger.tap.http.conversation import Answer

        try:
            while self._requests.whole:
                request = self._requests.whole.popleft()
                answer = self._answer = Answer(self._connection, self, request)
                with at(request.position):
                    while not answer.ended:
                        if answer.exchange.ends_where_the_study_closed():
                            await self._loop.create_future()  # until the client closes it again
                        self._deliver(await answer.read())
                        for _ in range(0 if answer.ended else _TURNS_TO_READ):
                            await asyncio.sleep(0)
                if answer.closes or self._over:
                    with suppress(AttributeError):
                        self._client.eof_received()
                    self._hang_up(None)
                    return
        except asyncio.CancelledError:
            self._hang_up(None)
        except BaseException as error:
            self._hang_up(error)
        finally:
            self._serving = self._answer = None

    # The upstream, as an answer uses it.

    async def prepare(self) -> None:
        if self.spent or self._upstream.lost:
            connection = self._connection
            if connection.tunnel:
                raise ConnectionResetError("The proxy closed the tunnel.")
            if self._upstream is not self._first:
                self._upstream.transport.close()
            transport, upstream = await self._loop.create_connection(
                _Upstream, *connection.address[:2], ssl=connection.tls, server_hostname=connection.server_name
            )
            self._upstream, upstream.transport, self.spent = upstream, transport, False

    async def write(self, data: bytes) -> None:
        transport = self._upstream.transport
        type(transport).write(transport, data)

    async def read(self) -> bytes:
        return await self._upstream.read()


def patch(recorder: Recorder, module: Any) -> None:
    loop_class = module.BaseSelectorEventLoop
    make_plain, make_secure = loop_class._make_socket_transport, loop_class._make_ssl_transport

    def between(loop: Any, sock: Any, protocol: Any) -> _Between | None:
        connection = None if here().muted else watched.release(sock)
        return None if connection is None else _Between(loop, protocol, connection)

    @wraps(make_plain)
    def _make_socket_transport(self: Any, sock: Any, protocol: Any, *arguments: Any, **options: Any) -> Any:
        ours = between(self, sock, protocol)
        transport = make_plain(self, sock, ours or protocol, *arguments, **options)
        if ours is not None:
            ours.take_over(transport)
        return transport

    @wraps(make_secure)
    def _make_ssl_transport(
        self: Any, sock: Any, protocol: Any, sslcontext: Any, waiter: Any = None, **options: Any
    ) -> Any:
        if (ours := between(self, sock, protocol)) is None:
            return make_secure(self, sock, protocol, sslcontext, waiter, **options)
        connection = ours._connection
        sslcontext = sslcontext or module.ssl.create_default_context()
        connection.secure(sslcontext, options.get("server_hostname"))
        if recorder.config.replay:
            connection.handshake(lambda: None)
            transport = make_plain(self, sock, ours, waiter)
        else:
            transport = make_secure(self, sock, ours, sslcontext, waiter, **options)
            waiter.add_done_callback(partial(_note_handshake, connection))
        ours.take_over(transport)
        return transport

    loop_class._make_socket_transport, loop_class._make_ssl_transport = _make_socket_transport, _make_ssl_transport


def _note_handshake(connection: Connection, waiter: Any) -> None:
    if not waiter.cancelled():
        with suppress(OSError):
            connection.handshake(waiter.result)
