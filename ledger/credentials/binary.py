"""Telling binary data from text, and finding it inside JSON. Every study process imports this, so it stays small."""

import binascii
import re
from collections.abc import Callable, Iterator

GZIP, ZIP, XZ, ZSTD = b"\x1f\x8b", b"PK\3\4", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd"
BZIP2, ZLIB = tuple(b"BZh%d" % level for level in range(1, 10)), (b"x\x01", b"x^", b"x\x9c", b"x\xda")
COMPRESSED = (GZIP, ZIP, XZ, ZSTD, *BZIP2, *ZLIB)
BYTES_VALUE = b'{"$base64":"'
"""How a recorded value begins if it is bytes that aren't text."""
_BYTES_VALUE = rb'\{"(\$base64)":"((?:[A-Za-z0-9+/]{4})*+(?:[A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?)"'


def is_binary(data: bytes) -> bool:
    """A pickle or a MessagePack file may have no NUL, but its first byte starts no text."""
    return b"\0" in data or b"\x80" <= data[:1] < b"\xa0"


def may_hide_text(data: bytes) -> bool:
    return data.startswith(COMPRESSED) or is_binary(data)


def bytes_values(data: bytes) -> Iterator[tuple[re.Match[bytes], bytes]]:
    """Each such value, decoded. The match's two groups are its tag and its digits."""
    for match in re.finditer(_BYTES_VALUE, data) if BYTES_VALUE in data else ():
        yield match, binascii.a2b_base64(match[2])


def edit_bytes_values(data: bytes, edit: Callable[[bytes], bytes]) -> bytes:
    """The same object, if `edit` changes none of them."""
    pieces, done = [], 0
    for match, value in bytes_values(data):
        if (edited := edit(value)) != value:
            pieces += [data[done : match.start(2)], binascii.b2a_base64(edited, newline=False)]
            done = match.end(2)
    return b"".join([*pieces, data[done:]]) if pieces else data
