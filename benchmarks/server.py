"""A loopback chat server that does as little as it can. A path that starts with /slow waits 500 ms."""

import asyncio
import json
import random
import re
from typing import cast
from urllib.parse import unquote

from benchmarks.workloads.prose import Prose

SLOW_S = 0.5
_prose = Prose(1)
_TEXTS = [json.dumps(_prose.text(500)).encode() for _ in range(4096)]
_CHAT = (
    b'{"id":"chatcmpl-%d","object":"chat.completion","created":1798800000,"model":"m","choices":[{"index":0,'
    b'"message":{"role":"assistant","content":%b},"finish_reason":"stop"}],'
    b'"usage":{"prompt_tokens":%d,"completion_tokens":125,"total_tokens":%d}}'
)
_NOISE = random.Random(1).randbytes(32 << 20)
_DELTA = b'data: {"id":"chatcmpl-1","model":"m","choices":[{"index":0,"delta":{"content":"word %d "}}]}\n\n'


class Chat(asyncio.Protocol):
    served = 0
    droppable = 0
    """Of the requests with `?drop=N`, only every Nth is answered."""
    _unsent, _paused = 0, False

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._head, self._path, self._left, self._size = b"", b"", -1, 0

    def data_received(self, data: bytes) -> None:
        if self._left < 0:
            self._head += data
            head, found, data = self._head.partition(b"\r\n\r\n")
            if not found:
                return
            length = re.search(rb"(?i)content-length: *(\d+)", head)
            self._head, self._path = b"", head.split(b" ", 2)[1]
            self._left = self._size = int(length[1]) if length else 0
        self._left -= len(data)
        if self._left == 0:
            self._left = -1
            if self._path.startswith(b"/slow"):
                asyncio.get_running_loop().call_later(SLOW_S, self._answer)
            else:
                self._answer()

    def pause_writing(self) -> None:
        self._paused = True

    def resume_writing(self) -> None:
        """Goes on with a file of random bytes, which no compression shortens."""
        self._paused = False
        while self._unsent and not self._paused and not self._transport.is_closing():
            block = _NOISE[: self._unsent]
            self._unsent -= len(block)
            self._transport.write(block)

    def _answer(self) -> None:
        Chat.served += 1
        kind, _, amount = self._path.partition(b"?")[2].partition(b"=")
        if kind == b"drop":
            Chat.droppable += 1
            if Chat.droppable % int(amount):
                return self._transport.close()
        if kind == b"file":
            self._transport.write(b"HTTP/1.1 200 OK\r\ncontent-length: %b\r\n\r\n" % amount)
            self._unsent = int(amount)
            return self.resume_writing()
        if kind == b"chunks":
            events = [*(_DELTA % n for n in range(int(amount))), b"data: [DONE]\n\n", b""]
            head = b"content-type: text/event-stream\r\ntransfer-encoding: chunked"
            body = b"".join(b"%x\r\n%b\r\n" % (len(event), event) for event in events)
        else:
            text = _TEXTS[Chat.served % len(_TEXTS)]
            if kind == b"bytes":
                text = b'"%b"' % b" ".join(_TEXTS[n % len(_TEXTS)][1:-1] for n in range(int(amount) // 500))
            elif kind == b"say":
                text = json.dumps(unquote(amount)).encode()
            body = _CHAT % (Chat.served, text, self._size // 4, self._size // 4 + 125)
            head = b"content-type: application/json\r\ncontent-length: %d" % len(body)
        self._transport.write(b"HTTP/1.1 200 OK\r\n%b\r\n\r\n%b" % (head, body))


async def main() -> None:
    server = await asyncio.get_running_loop().create_server(Chat, "127.0.0.1", 0, backlog=1024)
    print(f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}", flush=True)
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(main())
