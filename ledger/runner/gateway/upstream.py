"""Sending a program's request on to its provider, through the proxy and with the trust that the program has."""

import asyncio
import functools
import os
from base64 import b64encode
from collections.abc import Mapping
from time import monotonic
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import SplitResult, unquote, urlsplit

import h11

from ledger.runner.gateway.channel import Channel, Headers, as_bytes
from ledger.tap.http.exchange import Head
from ledger.tap.http.trust import trust_of
from ledger.wire.headers import as_text
from ledger.wire.trust import Trust

if TYPE_CHECKING:
    import ssl

MAX_IDLE_S = 4
"""Servers close an idle connection after 5 seconds or more. A request that crosses that close is ambiguous."""
_CERTIFICATE_FILES = ("SSL_CERT_FILE", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS")


class Refused(Exception):
    """The run doesn't let this request be sent, or its reply be seen."""


class Route(NamedTuple):
    """Requests with equal routes can share a connection."""

    secure: bool
    host: str
    port: int
    proxy: str
    certificates: tuple[str, ...]


def route_to(url: SplitResult, environment: Mapping[str, str]) -> Route:
    """Raises ValueError if the URL names no host and port."""
    secure = url.scheme == "https"
    if not url.hostname:
        raise ValueError("it names no host")

    def setting(name: str) -> str:
        return environment.get(name) or environment.get(name.upper()) or ""

    if (proxy := setting(f"{url.scheme}_proxy") or setting("all_proxy")) and setting("no_proxy"):
        from urllib import request

        if request.proxy_bypass_environment(url.netloc, {"no": setting("no_proxy")}):  # type: ignore[attr-defined]
            proxy = ""
    certificates = tuple(filter(None, map(environment.get, _CERTIFICATE_FILES))) if secure or proxy else ()
    return Route(secure, url.hostname, url.port or (443 if secure else 80), proxy, certificates)


@functools.cache
def _trust(certificates: tuple[str, ...]) -> "ssl.SSLContext":
    import ssl

    context = ssl.create_default_context()
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT  # curl and Node aren't strict, and so neither are proxies' roots
    for path in filter(os.path.isfile, certificates):
        context.load_verify_locations(path)
    return context


def _proxy(route: Route) -> tuple[SplitResult, Headers]:
    proxy = urlsplit(route.proxy if "://" in route.proxy else f"http://{route.proxy}")
    if proxy.username is None:
        return proxy, []
    login = b64encode(f"{unquote(proxy.username)}:{unquote(proxy.password or '')}".encode()).decode()
    return proxy, [("Proxy-Authorization", f"Basic {login}")]


async def _connect(route: Route) -> Channel:
    if not route.proxy:
        trust = _trust(route.certificates) if route.secure else None
        return Channel(h11.CLIENT, *await asyncio.open_connection(route.host, route.port, ssl=trust))
    proxy, login = _proxy(route)
    if proxy.scheme not in ("http", "https"):
        raise ValueError(f"the gateway can use an HTTP proxy, and yours is {proxy.scheme}")
    trust = _trust(route.certificates) if proxy.scheme == "https" else None
    port = proxy.port or (443 if trust else 80)
    channel = Channel(h11.CLIENT, *await asyncio.open_connection(proxy.hostname, port, ssl=trust))
    if not route.secure:
        return channel
    try:
        address = f"[{route.host}]:{route.port}" if ":" in route.host else f"{route.host}:{route.port}"
        channel.send(h11.Request(method="CONNECT", target=address, headers=[("Host", address), *login]))
        channel.send(h11.EndOfMessage())
        if not 200 <= (status := (await channel.receive()).status_code) < 300:
            raise ValueError(f"the proxy answered {status}")
        await channel.writer.start_tls(_trust(route.certificates), server_hostname=route.host)
    except BaseException:
        channel.writer.transport.abort()
        raise
    return Channel(h11.CLIENT, channel.reader, channel.writer)


class Pool:
    """Idle connections. A replay's pool makes none."""

    def __init__(self, *, replay: bool) -> None:
        self._replay = replay
        self._idle: dict[Route, list[tuple[float, Channel]]] = {}

    async def take(self, route: Route) -> Channel:
        if self._replay:
            raise ValueError("a replay makes no connection")
        idle = self._idle.get(route)
        while idle:
            since, channel = idle.pop()
            if monotonic() - since < MAX_IDLE_S and not (channel.reader.at_eof() or channel.writer.is_closing()):
                return channel
            channel.writer.transport.abort()
        return await _connect(route)

    def give_back(self, route: Route, channel: Channel) -> None:
        if channel.next_cycle():
            self._idle.setdefault(route, []).append((monotonic(), channel))
        else:
            channel.writer.transport.abort()


class Attempt:
    """The `Transport` of one request. Its errors are built-in ones, which a replay can raise again."""

    blocking = False
    resumable = True

    def __init__(self, pool: Pool, route: Route, method: str, url: SplitResult, headers: Headers, body: bytes) -> None:
        self._pool, self._route = pool, route
        self._method, self._url, self._headers, self._body = method, url, headers, body
        self.channel: Channel | None = None
        self._sent = False
        self.setup_error = ""
        """Why no connection was made, if that is no ordinary failure of the network."""

    async def send(self) -> Head:
        route, url = self._route, self._url
        try:
            channel = self.channel = await self._pool.take(route)
        except (OSError, ValueError, h11.ProtocolError) as error:
            self.setup_error = str(error) if isinstance(error, ValueError) or "SSL" in str(error) else ""
            raise ConnectionRefusedError(f"{url.netloc} can't be reached: {error}") from None
        target, headers = f"{url.path or '/'}{'?' * bool(url.query)}{url.query}", [("Host", url.netloc), *self._headers]
        if route.proxy and not route.secure:
            target, headers = f"http://{url.netloc}{target}", headers + _proxy(route)[1]
        if self._body or self._method in ("POST", "PUT", "PATCH"):
            headers.append(("Content-Length", str(len(self._body))))
        request = h11.Request(method=self._method, target=target, headers=as_bytes(headers))
        self._sent = True
        channel.send(request, h11.Data(self._body), h11.EndOfMessage())
        channel.flush()
        self._body = b""
        while (reply := await self._receive(channel)).status_code < 200 and reply.status_code != 101:
            pass
        version = f"HTTP/{reply.http_version.decode()}"
        return Head(reply.status_code, reply.reason.decode("latin-1"), version, as_text(reply.headers))

    async def _receive(self, channel: Channel) -> h11.Response:
        try:
            return await channel.receive()  # type: ignore[no-any-return]
        except (OSError, h11.ProtocolError):
            raise ConnectionResetError(f"{self._url.netloc} ended the connection before its reply was whole.") from None

    async def read(self) -> bytes:
        while (channel := self.channel) is not None:
            event: object = await self._receive(channel)
            if not isinstance(event, h11.Data):
                self.channel = None
                self._pool.give_back(self._route, channel)
            elif event.data:
                return bytes(event.data)
        return b""

    def abort(self) -> None:
        if self.channel is not None:
            self.channel.writer.transport.abort()
            self.channel = None

    async def close(self) -> None:
        self.abort()

    def trust(self) -> Trust:
        return trust_of(None, *self._route.certificates)

    def unsent(self, error: BaseException) -> bool:
        return not self._sent

    def connection_error(self, message: str) -> Exception:
        return Refused(message)
