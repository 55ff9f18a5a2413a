"""The simulated provider's HTTP server and its faults."""

import json
import socket
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import Any, Self
from urllib.parse import parse_qs, urlsplit

from samples.simulated_provider.completions import Json, Refusal, complete, cost_usd, generation_record, stream_events
from samples.simulated_provider.jobs import Jobs

GATHER_TIMEOUT_S = 30


@dataclass
class Faults:
    """Switches, which may be changed while the server runs. Chats are counted from 1."""

    delay_s: float = 0  # before each reply
    record_delay_s: float = 0  # from a reply until its generation record can be found
    drop: tuple[int, ...] = ()  # these chats are taken, and then hung up on
    refuse_after: int | None = None  # once this many chats are taken, connections are refused
    gather: int = 0  # no reply leaves until this many chats are taken
    job_polls: int = 1  # this many polls find a batch or a background response still running


class SimulatedProvider(ThreadingTCPServer):
    """Serves on 127.0.0.1 inside a `with` block. `chats` and `lookups` count what arrived.

    `bill_usd` is what it has charged so far, with batches at half price.
    """

    allow_reuse_address = True
    daemon_threads = True
    request_queue_size = 1024

    def __init__(self, faults: Faults | None = None, port: int = 0) -> None:
        super().__init__(("127.0.0.1", port), _Handler)
        self.faults = faults or Faults()
        self.chats = 0
        self.lookups = 0
        self.bill_usd = 0.0
        self.origin = f"http://127.0.0.1:{self.server_address[1]}"
        self.base_url, self.openrouter_url = f"{self.origin}/v1", f"{self.origin}/api/v1"
        self.jobs = Jobs(self.origin, lambda: self.faults.job_polls, self.charge)
        self.records: dict[str, tuple[float, Json]] = {}
        self.connections: set[socket.socket] = set()
        self._arrival = threading.Condition()

    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        if self.faults.refuse_after == 0:
            self.refuse_connections()
        return self

    def __exit__(self, *_: object) -> None:
        self.refuse_connections()
        for connection in self.connections.copy():
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def refuse_connections(self) -> None:
        self.shutdown()
        self.socket.close()

    def take_chat(self) -> int:
        """Counts a chat, holds it as long as the faults say, and returns its number."""
        with self._arrival:
            self.chats += 1
            number = self.chats
            self._arrival.notify_all()
            self._arrival.wait_for(lambda: self.chats >= self.faults.gather, GATHER_TIMEOUT_S)
        if number == self.faults.refuse_after:
            self.refuse_connections()
        if self.faults.delay_s:
            time.sleep(self.faults.delay_s)
        return number

    def charge(self, completion: Json, batch: bool = False) -> None:
        with self._arrival:
            self.bill_usd += cost_usd(completion) * (0.5 if batch else 1)

    def look_up(self, generation_id: str) -> Json | None:
        with self._arrival:
            self.lookups += 1
        made, record = self.records.get(generation_id, (0, None))
        return record if time.monotonic() >= made + self.faults.record_delay_s else None

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exception(), ConnectionError):  # a client may hang up whenever it likes
            super().handle_error(request, client_address)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    wbufsize = -1  # headers and body leave in one write
    server: SimulatedProvider

    def handle(self) -> None:
        self.server.connections.add(self.connection)
        try:
            super().handle()
        finally:
            self.server.connections.discard(self.connection)

    def log_message(self, format: str, *args: Any) -> None:
        pass

    def do_GET(self) -> None:
        url = urlsplit(self.path)
        generation_id = parse_qs(url.query).get("id", [""])[0]
        if url.path != "/api/v1/generation":
            self._serve_job(b"")
        elif record := self.server.look_up(generation_id):
            self._send_json(200, {"data": record})
        else:
            self._send_error(404, f"Generation {generation_id} not found")

    def do_POST(self) -> None:
        length = self.headers.get("content-length", "")
        body = self.rfile.read(int(length) if length.isdecimal() else 0)
        if urlsplit(self.path).path not in ("/v1/chat/completions", "/api/v1/chat/completions"):
            return self._serve_job(body)
        try:
            self._chat(self._parse(body))
        except Refusal as refusal:
            self._send_error(refusal.status, str(refusal))

    def _serve_job(self, body: bytes) -> None:
        try:
            answer = self.server.jobs.answer(self.command, self.path, body)
        except Refusal as refusal:
            self._send_error(refusal.status, str(refusal))
        else:
            self._send_json(200, answer.body, answer.headers)

    def _parse(self, body: bytes) -> Json:
        try:
            request = json.loads(body)
        except ValueError:
            request = None
        if not isinstance(request, dict):
            self.close_connection = True
            raise Refusal(400, "Send a JSON object, with a Content-Length.")
        return request

    def _chat(self, request: Json) -> None:
        routed = self.path.startswith("/api/")
        number = self.server.take_chat()
        if self.server.faults.refuse_after is not None:
            self.close_connection = True  # a kept-alive connection would outlive the refusal
        generation_id = f"gen-simulated-{number}"
        completion = complete(request, generation_id, routed)
        self.server.charge(completion)
        if routed:
            self.server.records[generation_id] = (time.monotonic(), generation_record(completion))
        headers = {"X-Generation-Id": generation_id} if routed else {}
        if number in self.server.faults.drop:
            self.close_connection = True
        elif request.get("stream"):
            with_usage = routed or bool((request.get("stream_options") or {}).get("include_usage"))
            self._send_stream(stream_events(completion, with_usage), headers)
        else:
            self._send_json(200, completion, headers)

    def _send_error(self, status: int, message: str) -> None:
        self._send_json(status, {"error": {"code": status, "message": message}})

    def _send_json(self, status: int, document: Json | bytes, headers: dict[str, str] | None = None) -> None:
        body = document if isinstance(document, bytes) else json.dumps(document).encode()
        self._start(status, "application/json", {"Content-Length": str(len(body)), **(headers or {})})
        self.wfile.write(body)

    def _send_stream(self, events: Iterator[bytes], headers: dict[str, str]) -> None:
        self._start(200, "text/event-stream", {"Transfer-Encoding": "chunked", **headers})
        for event in (*events, b""):
            self.wfile.write(b"%x\r\n%b\r\n" % (len(event), event))
            self.wfile.flush()

    def _start(self, status: int, content_type: str, headers: dict[str, str]) -> None:
        self.send_response(status)
        for name, value in {"Content-Type": content_type, **headers}.items():
            self.send_header(name, value)
        if self.close_connection:
            self.send_header("Connection", "close")
        self.end_headers()
