"""An event, and the bytes that the chain covers.

    digest = BLAKE3(salt + body)
    hash   = BLAKE3(previous hash + digest + header)

The header is the compact JSON array `[seq, revision, kind, task, ref, time]`. The first event's
previous hash is 32 zero bytes. A body is one line of JSON, then optionally a newline and a payload.
"""

from time import time_ns
from typing import Any

import msgspec
from blake3 import blake3

from ledger.values import loads
from seals.errors import Unusable

FORMAT = 2
"""What this release writes. It reads every earlier format, since each one only adds to the one before."""
GENESIS = bytes(32)
SALT_BYTES = 16
MAX_BODY_BYTES = 256 << 20

Header = tuple[int, str | None, str, int | None, int | None, int]

_encode = msgspec.json.Encoder().encode


class Damaged(Unusable):
    """The stored bytes aren't those that were written. Commands report this as a finding, and exit 1."""

    exit_code = 1

    def __init__(self, reason: str, seq: int | None = None) -> None:
        subject = "The ledger" if seq is None else f"Event {seq}"
        super().__init__(f"{subject} is broken: {reason}. Restore it from a copy.")
        self.seq = seq


class Event(msgspec.Struct, gc=False):
    """One event: its header, and its body uncompressed. `time` is in microseconds since 1970 (UTC)."""

    seq: int
    revision: str | None
    kind: str
    task: int | None
    ref: int | None
    time: int
    data: bytes | None
    """None if the body is withheld."""

    @property
    def body(self) -> Any:
        """The body's JSON line as a value."""
        return None if self.data is None else loads(line_of(self.data))

    @property
    def payload(self) -> bytes:
        """The raw bytes that follow the JSON line: a request, a reply, a file."""
        return payload_of(self.data or b"")


def check_size(data: bytes) -> None:
    if len(data) > MAX_BODY_BYTES:
        raise Unusable(f"An event holds at most {MAX_BODY_BYTES >> 20} MB. Keep larger data in a file.")


def line_of(data: bytes) -> bytes:
    end = data.find(b"\n")
    return data if end < 0 else data[:end]


def payload_of(data: bytes) -> bytes:
    end = data.find(b"\n")
    return b"" if end < 0 else data[end + 1 :]


class Hasher:
    """Makes the chain's hashes, for one thread. Resetting one state is much quicker than making one for each hash."""

    def __init__(self) -> None:
        self._state = blake3()

    def body_digest(self, salt: bytes, data: bytes) -> bytes:
        self._state.reset()
        if len(data) < 4096:  # copying is cheaper than a second call
            return self._state.update(salt + data).digest()
        return self._state.update(salt).update(data).digest()

    def link(self, previous: bytes, digest: bytes, header: Header) -> bytes:
        self._state.reset()
        return self._state.update(previous + digest + _encode(header)).digest()


def now() -> int:
    return time_ns() // 1000
