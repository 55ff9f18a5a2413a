"""One HTTP/1.1 connection, to a program or to a provider. h11 does the parsing."""

import asyncio
from collections.abc import Iterable
from typing import Any

import h11

MAX_HEAD_BYTES = 64 << 10
_READ_BYTES = 256 << 10
_HOP_BY_HOP = frozenset(
    {"connection", "keep-alive", "transfer-encoding", "te", "trailer", "upgrade", "http2-settings", "proxy-connection"}
)

Headers = list[tuple[str, str]]


def as_bytes(headers: Iterable[tuple[str, str]]) -> list[tuple[bytes, bytes]]:
    return [(name.encode("latin-1"), value.encode("latin-1", "replace")) for name, value in headers]


def end_to_end(headers: Headers, *also_not: str) -> Headers:
    """Without those that describe one connection, and so must not be passed on."""
    return [
        (name, value) for name, value in headers if (low := name.lower()) not in _HOP_BY_HOP and low not in also_not
    ]


class Channel:
    def __init__(self, role: Any, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self.http = h11.Connection(role, max_incomplete_event_size=MAX_HEAD_BYTES)
        self.reader, self.writer = reader, writer
        self._unwritten: list[bytes] = []

    async def receive(self) -> Any:
        while (event := self.http.next_event()) is h11.NEED_DATA:
            self.http.receive_data(await self.reader.read(_READ_BYTES))
        return event

    def send(self, *events: Any) -> None:
        """Whatever is sent before this task next waits leaves in one write, which spares a stream many."""
        if not self._unwritten:
            asyncio.get_running_loop().call_soon(self.flush)
        self._unwritten += [self.http.send(event) or b"" for event in events]

    def flush(self) -> None:
        if self._unwritten and not self.writer.is_closing():
            self.writer.write(b"".join(self._unwritten))
        self._unwritten.clear()

    def close(self) -> None:
        self.flush()
        self.writer.close()

    def next_cycle(self) -> bool:
        """Readies the connection for another request. False if it can't carry one."""
        if self.http.our_state is not h11.DONE or self.http.their_state is not h11.DONE:
            return False
        self.http.start_next_cycle()
        return True

    async def copy_to(self, other: "Channel") -> None:
        """Passes on raw bytes until this side ends, after both have switched to another protocol."""
        other.flush()
        data = self.http.trailing_data[0]
        try:
            while data or (data := await self.reader.read(_READ_BYTES)):
                other.writer.write(data)
                await other.writer.drain()
                data = b""
        finally:
            other.writer.close()
