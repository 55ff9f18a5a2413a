"""urllib and bare http.client, at `HTTPConnection.request`: one call for each attempt and each redirect.

`request` waits for the reply's head, and `getresponse` hands it over. A request that is built in pieces, from
`putrequest` on, is held back until `getresponse`, when all of it is known.
"""

import io
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from ledger.tap.http import httplib
from ledger.tap.http.exchange import Exchange
from ledger.tap.position import here
from ledger.tap.recorder import Recorder
from ledger.tap.round_trip import drive
from ledger.tap.wrappers import wraps

_OUTCOME = "_sealtrail_outcome"
_HELD = "_sealtrail_held"
_FROM_GETRESPONSE = "_from_getresponse"
"""Marks an error that `getresponse` must raise, and is recorded with it.

The difference matters: urllib wraps an error from `request` in URLError, and one from `getresponse` not.
"""


def patch(recorder: Recorder, client: Any) -> None:
    connection = client.HTTPConnection
    send, receive = connection.request, connection.getresponse
    begin, write, close = connection.putrequest, connection.send, connection.close
    secure = getattr(client, "HTTPSConnection", ())

    def round_trip(self: Any, method: str, url: str, headers: Any, content: bytes, transmit: Callable[[], Any]) -> None:
        """Leaves the response, or the error that `getresponse` is to raise, on the connection."""

        def attempt() -> Any:
            transmit()
            try:
                return receive(self)
            except Exception as error:
                setattr(error, _FROM_GETRESPONSE, True)
                raise

        host, port = (self._tunnel_host, self._tunnel_port) if self._tunnel_host else (self.host, self.port)
        address = httplib.full_url("https" if isinstance(self, secure) else "http", host, port, url)
        transport = httplib.Transport(self, attempt)
        exchange = Exchange(recorder, here(), transport)
        try:
            head = drive(exchange.open(method, address, httplib.header_text(headers), content))
        except Exception as error:
            if not vars(error).pop(_FROM_GETRESPONSE, False):
                raise
            vars(self)[_OUTCOME] = error
            return
        if exchange.live:
            vars(self)[_OUTCOME] = transport.hand_over(exchange)
        else:
            with httplib.answering(self, exchange, head):
                send(self, method, url)
                vars(self)[_OUTCOME] = receive(self)

    @wraps(send)
    def request(self: Any, method: str, url: str, body: Any = None, headers: Any = {}, **options: Any) -> None:  # noqa: B006
        if here().muted or not httplib.understood(self):
            send(self, method, url, body, headers, **options)
            return
        content, body = httplib.read_body(body, "latin-1")
        round_trip(self, method, url, headers, content, lambda: send(self, method, url, body, headers, **options))

    @wraps(begin)
    def putrequest(self: Any, *arguments: Any, **options: Any) -> None:
        begin(self, *arguments, **options)
        if not here().muted and httplib.understood(self):
            vars(self)[_HELD] = []

    @wraps(write)
    def hold(self: Any, data: Any) -> None:
        if _HELD not in vars(self) or (isinstance(data, bytes) and data.startswith(b"CONNECT ")):
            write(self, data)
        else:
            vars(self)[_HELD].append(httplib.read_body(data, "latin-1")[0])

    def send_held(self: Any) -> None:
        if message := b"".join(vars(self).pop(_HELD, ())):
            stream = io.BytesIO(message)
            method, url, _ = stream.readline().decode("latin-1").split(" ")
            headers = client.parse_headers(stream)
            content = _unchunked(stream) if headers.get("transfer-encoding") == "chunked" else stream.read()
            round_trip(self, method, url, headers, content, lambda: write(self, message))

    @wraps(receive)
    def getresponse(self: Any) -> Any:
        send_held(self)
        outcome = vars(self).pop(_OUTCOME, None)
        if isinstance(outcome, Exception):
            raise outcome
        return receive(self) if outcome is None else outcome

    @wraps(close)
    def send_and_close(self: Any) -> None:
        try:
            send_held(self)  # the study never asked for the response, and its request must still leave
        finally:
            close(self)

    connection.request, connection.getresponse = request, getresponse
    connection.putrequest, connection.send, connection.close = putrequest, hold, send_and_close


def _unchunked(stream: io.BytesIO) -> bytes:
    pieces = []
    with suppress(ValueError):
        while size := int(stream.readline().partition(b";")[0], 16):
            pieces.append(stream.read(size))
            stream.readline()
    return b"".join(pieces)
