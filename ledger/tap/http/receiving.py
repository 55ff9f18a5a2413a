"""A reply's body as it comes in, and a large download as it is read again."""

from collections.abc import Awaitable, Callable
from io import BytesIO

from blake3 import blake3

from ledger.chain.event import MAX_BODY_BYTES
from ledger.state import records as r

_MAX_STORED_BYTES = MAX_BODY_BYTES - (1 << 20)  # which leaves room for the event's JSON line
_PEEK_BYTES = 1 << 20
"""A study that reads no more than this of a large download has only looked at it, and that part is stored."""


class Received:
    """What has come of a body. Of a download that is too large for an event, only the digest is kept."""

    __slots__ = ("_buffer", "_hasher", "chunks", "size")

    def __init__(self) -> None:
        self._buffer = BytesIO()
        self._hasher: blake3 | None = None
        self.chunks: list[int] = []
        self.size = 0

    def add(self, chunk: bytes) -> None:
        self.size += len(chunk)
        if self._hasher is None:
            self._buffer.write(chunk)
            self.chunks.append(len(chunk))
        else:
            self._hasher.update(chunk)

    def expect_download(self, size: int) -> None:
        """Is told the least that a download's size can be."""
        if size > _MAX_STORED_BYTES and self.size > _PEEK_BYTES and self._hasher is None:
            self._hasher, self._buffer, self.chunks = blake3(self.body()), BytesIO(), []

    def body(self) -> bytes:
        return self._buffer.getvalue()

    def download(self) -> r.Download | None:
        return None if self._hasher is None else r.Download(size=self.size, blake3=self._hasher.hexdigest())


class Changed(Exception):
    """The download isn't the one that was recorded."""


class Rereading:
    """A recorded download, from a `source` that is given the offset. The last block comes only if the digest fits."""

    def __init__(self, download: r.Download, source: Callable[[int], Awaitable[bytes]]) -> None:
        self._download, self._source = download, source
        self._hasher, self._offset = blake3(), 0

    async def read(self) -> bytes:
        if not (left := self._download.size - self._offset):
            return b""
        block = (await self._source(self._offset))[:left]
        self._hasher.update(block)
        self._offset += len(block)
        if not block or (len(block) == left and self._hasher.hexdigest() != self._download.blake3):
            raise Changed
        return block
