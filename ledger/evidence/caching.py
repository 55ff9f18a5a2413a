"""Results that take a pass over a long ledger, kept in the user's cache folder. Losing one costs only time."""

import os
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TypeVar

import msgspec
from blake3 import blake3

T = TypeVar("T")
_VERSION = 2
_CHECKSUM_BYTES = 32


@cache
def _folder() -> Path:
    from platformdirs import user_cache_path

    return user_cache_path("sealtrail") / f"v{_VERSION}"


def load(name: str, shape: type[T]) -> T | None:
    """None if it is missing or damaged."""
    with suppress(OSError, ValueError):
        data = memoryview((_folder() / name).read_bytes())
        if data[:_CHECKSUM_BYTES] == blake3(data[_CHECKSUM_BYTES:]).digest():
            return msgspec.msgpack.decode(data[_CHECKSUM_BYTES:], type=shape)
    return None


def save(name: str, value: object) -> None:
    with suppress(OSError):
        _folder().mkdir(mode=0o700, parents=True, exist_ok=True)
        data, draft = msgspec.msgpack.encode(value), _folder() / f"{name}.{os.getpid()}"
        draft.write_bytes(blake3(data).digest() + data)
        draft.replace(_folder() / name)
