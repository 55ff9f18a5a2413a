"""A scriptable provider on loopback, for the real SDKs to talk to."""

import json
import socket
import threading
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Request:
    method: str
    path: str
    headers: dict
    body: bytes
    number: int
    """Counts from 1, in order of arrival."""

    @property
    def json(self):
        return json.loads(self.body)

    @property
    def prompt(self):
        return self.json["messages"][-1]["content"]


def completion(text, model="m", usage=None, **more):
    return {
        "id": "gen-1",
        "object": "chat.completion",
        "created": 0,
        "model": model,
        "choices": [{"index": 0, "message": {"role": "assistant", "content": text}, "finish_reason": "stop"}],
        "usage": usage or {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 15},
        **more,
    }


def sse(text):
    chunk = {"id": "gen-1", "model": "m", "choices": [{"index": 0, "delta": {"content": text}}]}
    return f"data: {json.dumps(chunk)}\n\n".encode()


DONE = b"data: [DONE]\n\n"


class Reply(BaseHTTPRequestHandler):
    """What a test's handler answers with. If it returns without answering, the connection is dropped."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def send(self, body, status=200, headers=None):
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        self._head(status, {"content-type": "application/json", **(headers or {}), "content-length": len(body)})
        self.wfile.write(body)
        self.close_connection = False

    def chat(self, text, **more):
        self.send(completion(text, **more))

    def begin(self, status=200, headers=None):
        self._head(status, {"content-type": "text/event-stream", **(headers or {}), "transfer-encoding": "chunked"})

    def chunk(self, data):
        self.wfile.write(b"%x\r\n%b\r\n" % (len(data), data))

    def end(self):
        self.wfile.write(b"0\r\n\r\n")
        self.close_connection = False

    def _head(self, status, headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, str(value))
        self.end_headers()

    def _body(self):
        if self.headers.get("transfer-encoding", "").lower() != "chunked":
            return self.rfile.read(int(self.headers.get("content-length", 0)))
        body = b""
        while size := int(self.rfile.readline(), 16):
            body += self.rfile.read(size)
            self.rfile.readline()
        self.rfile.readline()
        return body

    def _serve(self):
        provider, body = self.server.provider, self._body()
        with provider.arrived:
            headers = {name.lower(): value for name, value in self.headers.items()}
            request = Request(self.command, self.path, headers, body, len(provider.requests) + 1)
            provider.requests.append(request)
            provider.arrived.notify_all()
        self.close_connection = True
        with suppress(OSError):
            provider.handler(request, self)

    do_GET = do_POST = do_PUT = do_HEAD = do_DELETE = _serve

    def log_message(self, *args):
        pass


class _Server(ThreadingHTTPServer):
    request_queue_size = 512

    def handle_error(self, request, client_address):
        pass


def echo(request, reply):
    reply.chat(f"re: {request.prompt}")


class Provider:
    """Set `handler` to a function of (request, reply). `release` is set when the test ends."""

    def __init__(self, handler=echo, tls=None):
        self.handler, self.requests = handler, []
        self.arrived, self.release = threading.Condition(), threading.Event()
        self._server = _Server(("127.0.0.1", 0), Reply)
        self._server.provider = self
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.origin = f"http{'s' if tls else ''}://127.0.0.1:{self._server.server_port}"
        self.url = f"{self.origin}/v1"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    @property
    def prompts(self):
        return [request.prompt for request in self.requests if request.method == "POST"]

    def wait_for(self, count):
        with self.arrived:
            assert self.arrived.wait_for(lambda: len(self.requests) >= count, 60), f"{len(self.requests)} arrived"

    def close(self):
        self.release.set()
        self._server.shutdown()
        self._server.server_close()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()


def refusing_socket():
    """A bound socket that doesn't listen, so that connections to its port are refused."""
    sock = socket.socket()
    sock.bind(("127.0.0.1", 0))
    return sock
