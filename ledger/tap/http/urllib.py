"""urllib and bare http.client, at `HTTPConnection.request`: one call for each attempt and each redirect.

`request` waits for the reply's head, and `getresponse` hands it over.
"""

from typing import Any

from ledger.tap.hooks import wraps
from ledger.tap.http import httplib
from ledger.tap.http.exchange import Exchange
from ledger.tap.position import here
from ledger.tap.recorder import Recorder
from ledger.tap.round_trip import drive

_OUTCOME = "_sealtrail_outcome"
_FROM_GETRESPONSE = "_from_getresponse"
"""Marks an error, and is recorded with it. urllib wraps those of `request` in URLError, and not these."""


def patch(recorder: Recorder, client: Any) -> None:
    send, receive = client.HTTPConnection.request, client.HTTPConnection.getresponse
    secure = getattr(client, "HTTPSConnection", ())

    @wraps(send)
    def request(self: Any, method: str, url: str, body: Any = None, headers: Any = {}, **options: Any) -> None:  # noqa: B006
        if (position := here()).muted or not httplib.understood(self):
            send(self, method, url, body, headers, **options)
            return
        content, body = httplib.read_body(body, "latin-1")

        def attempt() -> Any:
            send(self, method, url, body, headers, **options)
            try:
                return receive(self)
            except Exception as error:
                setattr(error, _FROM_GETRESPONSE, True)
                raise

        host, port = (self._tunnel_host, self._tunnel_port) if self._tunnel_host else (self.host, self.port)
        address = httplib.full_url("https" if isinstance(self, secure) else "http", host, port, url)
        transport = httplib.Transport(self, attempt)
        exchange = Exchange(recorder, position, transport)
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

    @wraps(receive)
    def getresponse(self: Any) -> Any:
        outcome = vars(self).pop(_OUTCOME, None)
        if isinstance(outcome, Exception):
            raise outcome
        return receive(self) if outcome is None else outcome

    client.HTTPConnection.request, client.HTTPConnection.getresponse = request, getresponse
