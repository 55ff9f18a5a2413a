"""Amazon's binary event stream, in which Bedrock streams a reply, as JSON documents."""

import struct
from binascii import a2b_base64, crc32

import msgspec

_PRELUDE = struct.Struct(">III")  # the sizes of the message and of its headers, and their checksum
_CHECKSUM_BYTES = 4
_TEXT_TYPE = 7


def begins(body: bytes) -> bool:
    return len(body) >= _PRELUDE.size and not body[0] and crc32(body[:8]) == _PRELUDE.unpack_from(body)[2]


def documents(body: bytes) -> tuple[list[bytes], bool]:
    """The events, and whether the stream is cut short or damaged after them."""
    found: list[bytes] = []
    at = 0
    try:
        while at < len(body):
            size, header_bytes, _ = _PRELUDE.unpack_from(body, at)
            message, end = body[at : at + size], _PRELUDE.size + header_bytes
            if len(message) != size or size < end + _CHECKSUM_BYTES:
                return found, True
            found.append(_document(_headers(message[_PRELUDE.size : end]), message[end:-_CHECKSUM_BYTES]))
            at += size
    except (struct.error, ValueError, KeyError, TypeError, IndexError, RecursionError):
        return found, True
    return found, False


def _headers(data: bytes) -> dict[str, str]:
    """Bedrock's headers are all text."""
    headers, at = {}, 0
    while at < len(data):
        name_end = at + 1 + data[at]
        if data[name_end] != _TEXT_TYPE:
            break
        end = name_end + 3 + int.from_bytes(data[name_end + 1 : name_end + 3])
        headers[data[at + 1 : name_end].decode()] = data[name_end + 3 : end].decode()
        at = end
    return headers


def _document(headers: dict[str, str], payload: bytes) -> bytes:
    """A model's own chunk, an event of Converse under its name, or an error under "error"."""
    kind = headers.get(":event-type", "")
    if headers.get(":message-type", "event") != "event" or kind.endswith("Exception"):
        kind = headers.get(":exception-type") or headers.get(":error-code") or kind
        return msgspec.json.encode({"error": {"message": f"{kind}: {payload.decode(errors='replace')}"}})
    if kind == "chunk":
        return a2b_base64(msgspec.json.decode(payload)["bytes"])
    return b"{%b:%b}" % (msgspec.json.encode(kind), payload or b"{}")
