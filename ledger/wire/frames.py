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
    """Splits a byte stream back into frames."""

    def __init__(self) -> None:
        self._buffer = bytearray()

    def feed(self, data: bytes) -> list[Frame]:
        if not self._buffer and len(data) == int.from_bytes(data[:4]) + 4:
            return [memoryview(data)[4:]]
        buffer, at = self._buffer, 0
        buffer += data
        if len(buffer) == int.from_bytes(buffer[:4]) + 4:  # one long frame, which needn't be copied again
            self._buffer = bytearray()
            return [memoryview(buffer)[4:]]
        frames: list[Frame] = []
        while len(buffer) >= at + 4 and len(buffer) >= (end := at + 4 + int.from_bytes(buffer[at : at + 4])):
            frames.append(memoryview(buffer[at + 4 : end]))
            at = end
        del buffer[:at]
        return frames
