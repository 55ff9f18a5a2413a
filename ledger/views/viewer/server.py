"""The page over HTTP on 127.0.0.1, for the person who started it alone.

Every address begins with a random token, which another local user doesn't know. A request must also name this
server as its host, which a web page that has rebound its own name to 127.0.0.1 can't do.
"""

import hmac
import secrets
import sys
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs

from ledger.chain.event import Damaged
from ledger.views.report.page import render
from ledger.views.report.wording import encode
from ledger.views.viewer.following import Follower
from seals.errors import Unusable

_MAX_WORDS = 50
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


class Server(ThreadingHTTPServer):
    """It takes its port at once. Give it a `follower` before it serves."""

    follower: Follower
    request_queue_size = 64

    def __init__(self, ledger: Path, port: int) -> None:
        try:
            super().__init__(("127.0.0.1", port), _Handler)
        except OSError as error:
            raise Unusable(f"Port {port} can't be used: {error.strerror}. Give another with --port, or none.") from None
        self.token = secrets.token_urlsafe(24)
        self.url = f"http://127.0.0.1:{self.server_port}/{self.token}/"
        self.page = b"<!doctype html>\n" + b"".join(render(ledger.name, None))

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exception(), ConnectionError):  # a closed tab is no fault
            super().handle_error(request, client_address)


class _Handler(BaseHTTPRequestHandler):
    server: Server
    timeout = 60

    def do_GET(self) -> None:
        path, _, query = self.path.partition("?")
        token, slash, name = path.removeprefix("/").partition("/")
        host = self.headers.get("Host", "").lower().partition(":")[0]  # any port, since ssh may forward another
        if host not in ("127.0.0.1", "localhost") or not hmac.compare_digest(
            token.encode(), self.server.token.encode()
        ):
            return self._send(HTTPStatus.FORBIDDEN, "text/plain", b"Open the address that `ledger view` printed.\n")
        follower = self.server.follower
        if not slash:
            self._send(HTTPStatus.FOUND, "text/plain", b"", Location=f"/{token}/")
        elif not name:
            self._send(HTTPStatus.OK, "text/html", self.server.page)
        elif name == "version":
            self._send(HTTPStatus.OK, "application/json", encode([follower.version, follower.problem]))
        elif name == "data":
            asked = parse_qs(query)
            answers = [self._answer(each, asked.get("word", [])[:_MAX_WORDS]) for each in asked.get("name", [])]
            self._send(HTTPStatus.OK, "application/json", b"[%b]" % b",".join(answers))
        else:
            self._send(HTTPStatus.NOT_FOUND, "text/plain", b"There is no such page.\n")

    def _answer(self, name: str, words: list[str]) -> bytes:
        try:
            return encode({"answer": self.server.follower.get(name, words)})
        except (Unusable, Damaged) as error:
            return encode({"problem": str(error)})

    def _send(self, status: HTTPStatus, medium: str, body: bytes, **more: str) -> None:
        self.send_response(status)
        own = {"Content-Type": f"{medium}; charset=utf-8", "Content-Length": str(len(body))}
        for name, value in {**own, **_HEADERS, **more}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: Any) -> None:
        """Nothing is logged, since addresses hold the token and the words searched for."""
