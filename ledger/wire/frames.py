"""How messages and replies cross a socket: as msgpack, each after its length in 4 bytes."""

from collections.abc import Callable
from functools import cache
from typing import Protocol

import msgspec

from ledger.values.tree import malformed
from ledger.wire.messages import AnyMessage, Message
from ledger.wire.replies import AnyReply, Reply

Frame = bytes | memoryview


class Peer(Protocol):
    """The runner's end of one study process."""

    def send(self, reply: AnyReply) -> None: ...


_encode_into = msgspec.msgpack.Encoder().encode_into


# Each side builds only the decoder that it needs, which takes a millisecond.
@cache
def message_decoder() -> Callable[[Frame], AnyMessage]:
    return msgspec.msgpack.Decoder(AnyMessage).decode


@cache
def reply_decoder() -> Callable[[Frame], AnyReply]:
    return msgspec.msgpack.Decoder(AnyReply).decode


def frame(item: Message[Reply] | Reply) -> bytearray:
    data = bytearray()
    try:
        _encode_into(item, data, 4)
    except (OverflowError, RecursionError) as error:  # only a stored value that we didn't write
        raise malformed(error) from None
    data[:4] = (len(data) - 4).to_bytes(4)
    return data


class Frames:
    """Splits a byte stream back into frames. One that comes in pieces is given its whole room at once."""

    def __init__(self) -> None:
        self._length = b""
        """The first bytes of a length that is cut short."""
        self._frame = bytearray()
        self._lacking = 0

    def feed(self, data: bytes) -> list[Frame]:
        frames: list[Frame] = []
        rest = memoryview(self._length + data)
        if self._lacking:
            piece, rest, at = rest[: self._lacking], rest[self._lacking :], len(self._frame) - self._lacking
            memoryview(self._frame)[at : at + len(piece)] = piece
            self._lacking -= len(piece)
            if not self._lacking:
                frames.append(memoryview(self._frame))
                self._frame = bytearray()
        while len(rest) >= 4:
            size = int.from_bytes(rest[:4])
            piece, rest = rest[4 : 4 + size], rest[4 + size :]
            if len(piece) == size:
                frames.append(piece)
            else:
                self._frame, self._lacking = bytearray(size), size - len(piece)
                memoryview(self._frame)[: len(piece)] = piece
        self._length = bytes(rest)
        return frames
