"""urllib3, and so requests and botocore, below its own retries: one call for each attempt and each redirect."""

from http.client import HTTPException, HTTPResponse
from typing import Any

from ledger.tap.http import httplib
from ledger.tap.http.exchange import Exchange
from ledger.tap.position import here
from ledger.tap.recorder import Recorder
from ledger.tap.round_trip import drive
from ledger.tap.wrappers import wraps

_TUNNEL_DUE = "_sealtrail_tunnel_due"


def _preload(response: Any) -> None:
    """Reads the whole body as urllib3 does: with the pool detached, so that reading releases no connection."""
    pool, connection = response._pool, response._connection
    response._pool = response._connection = None
    response._body = response.read(decode_content=response.decode_content)
    response._pool, response._connection = pool, connection


def patch(recorder: Recorder, pools: Any) -> None:
    send, open_tunnel = pools.HTTPConnectionPool._make_request, pools.HTTPSConnectionPool._prepare_proxy
    encoding = "utf-8" if hasattr(pools, "_wrap_proxy_error") else "latin-1"  # of a text body, from version 2 on

    @wraps(open_tunnel)
    def _prepare_proxy(self: Any, conn: Any) -> None:
        """Puts off opening the proxy's tunnel until it is known that the request will really be sent."""
        if here().muted or not httplib.understood(conn):
            open_tunnel(self, conn)
        else:
            vars(conn)[_TUNNEL_DUE] = True

    def connect_through_proxy(pool: Any, conn: Any) -> None:
        try:
            open_tunnel(pool, conn)
        except OSError as error:
            pool._raise_timeout(err=error, url=pool.proxy.url, timeout_value=conn.timeout)
            raise

    def blame_proxy(conn: Any, error: Exception) -> None:
        """Raises a ProxyError if the proxy couldn't be reached.

        urllib3 would decide that later, from a state of the connection that a replay doesn't have.
        """
        if getattr(conn, "has_connected_to_proxy", True) or not conn.proxy:
            return
        if isinstance(error, pools.BaseSSLError | pools.CertificateError):
            error = pools.SSLError(error)
        if isinstance(error, OSError | HTTPException | pools.TimeoutError | pools.SSLError):
            raise pools._wrap_proxy_error(error, conn.proxy.scheme) from error

    @wraps(send)
    def _make_request(self: Any, conn: Any, method: str, url: str, *more: Any, **options: Any) -> Any:
        if (position := here()).muted or more or not httplib.understood(conn):
            return send(self, conn, method, url, *more, **options)
        if preload := options.get("preload_content"):
            options["preload_content"] = False
        content, options["body"] = httplib.read_body(options.get("body"), encoding)
        tunnel_due = vars(conn).pop(_TUNNEL_DUE, False)
        response: Any = None

        def attempt() -> Any:
            nonlocal response
            try:
                if tunnel_due:
                    connect_through_proxy(self, conn)
                response = send(self, conn, method, url, **options)
            except Exception as error:
                blame_proxy(conn, error)
                raise
            return response if isinstance(response, HTTPResponse) else response._fp

        address = httplib.full_url(self.scheme, self.host, self.port, url)
        transport = httplib.Transport(conn, attempt)
        exchange = Exchange(recorder, position, transport)
        try:
            head = drive(exchange.open(method, address, httplib.header_text(options.get("headers")), content))
        except Exception:
            conn._has_connected_to_proxy = True  # see blame_proxy; urllib3 closes the connection next
            raise
        if exchange.live:
            transport.hand_over(exchange)
        else:
            with httplib.answering(conn, exchange, head):
                conn.is_verified = True
                response = send(self, conn, method, url, **{**options, "body": None, "headers": {}, "chunked": False})
        if preload:
            conn._has_connected_to_proxy = bool(conn.proxy)
            _preload(response)
        return response

    pools.HTTPConnectionPool._make_request = _make_request
    pools.HTTPSConnectionPool._prepare_proxy = _prepare_proxy
