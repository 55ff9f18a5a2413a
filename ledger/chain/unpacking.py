"""Rebuilding logical bodies from the stored form that `packing` describes. The input is untrusted."""

from binascii import crc32
from collections import OrderedDict
from collections.abc import Callable
from typing import Annotated

import msgspec
import zstandard

from ledger.chain.event import MAX_BODY_BYTES, Damaged
from ledger.chain.packing import MAX_DEPTH, PACKED, dictionary

CACHE_BYTES = 64 << 20
_ENTRY_BYTES = 256  # what a cache entry costs besides its body

_Count = Annotated[int, msgspec.Meta(ge=0, le=MAX_BODY_BYTES)]
_Bases = Annotated[list[Annotated[int, msgspec.Meta(ge=1)]], msgspec.Meta(max_length=4)]
_Copies = Annotated[list[tuple[_Count, _Count, _Count]], msgspec.Meta(max_length=1024)]
_decode_plan = msgspec.json.Decoder(tuple[_Bases, _Copies]).decode


class _Plan(msgspec.Struct):
    seq: int
    bases: list[int]
    copies: list[tuple[int, int, int]]
    frame: bytes
    resolved: list[bytes] = []


class Unpacker:
    """Follows differences back to a whole body, and keeps a bounded cache of recent ones."""

    def __init__(self, fetch: Callable[[int], bytes]) -> None:
        self._fetch = fetch
        self._cache: OrderedDict[int, bytes] = OrderedDict()
        self._cached_bytes = 0
        self._decompressors: dict[tuple[int, ...], zstandard.ZstdDecompressor] = {}

    def unpack(self, seq: int, stored: bytes) -> bytes:
        if not stored.startswith(PACKED):
            return stored
        if seq in self._cache:
            return self._cache[seq]
        path = [_plan(seq, stored)]
        for _ in range(8 * MAX_DEPTH):
            plan = path[-1]
            if len(plan.resolved) < len(plan.bases):
                base = plan.bases[len(plan.resolved)]
                if base in self._cache:
                    self._cache.move_to_end(base)
                    plan.resolved.append(self._cache[base])
                elif (stored := self._fetch(base)).startswith(PACKED):
                    path.append(_plan(base, stored))
                else:
                    plan.resolved.append(stored)
                continue
            data = self._build(path.pop())
            if not path:
                return data
            path[-1].resolved.append(data)
        raise Damaged(f"its body rests on more than {MAX_DEPTH} earlier ones", seq)

    def _build(self, plan: _Plan) -> bytes:
        try:
            size = zstandard.frame_content_size(plan.frame)
            if size < 0 or size + sum(copy[2] for copy in plan.copies) > MAX_BODY_BYTES:
                raise Damaged(f"its body would unpack to more than {MAX_BODY_BYTES >> 20} MB", plan.seq)
            data = self._decompressor(plan).decompress(plan.frame, allow_extra_data=False)
        except zstandard.ZstdError as error:
            raise Damaged(f"its body doesn't decompress ({error})", plan.seq) from None
        if plan.copies:
            data = _splice(plan, data)
            if plan.bases[0] in self._cache:  # a conversation has moved on from its base
                self._cache.move_to_end(plan.bases[0], last=False)
        self._cache[plan.seq] = data
        self._cached_bytes += len(data) + _ENTRY_BYTES
        while self._cached_bytes > CACHE_BYTES and len(self._cache) > 1:
            self._cached_bytes -= len(self._cache.popitem(last=False)[1]) + _ENTRY_BYTES
        return data

    def _decompressor(self, plan: _Plan) -> zstandard.ZstdDecompressor:
        if plan.copies:
            return zstandard.ZstdDecompressor(dict_data=dictionary(plan.resolved))
        key = tuple(plan.bases)
        if key not in self._decompressors:
            if len(self._decompressors) > 32:
                self._decompressors.clear()
            self._decompressors[key] = zstandard.ZstdDecompressor(dict_data=dictionary(plan.resolved))
        return self._decompressors[key]


def _plan(seq: int, stored: bytes) -> _Plan:
    rest = stored[5:]
    if crc32(rest).to_bytes(4) != stored[1:5]:
        raise Damaged("its stored body was changed", seq)
    line, _, frame = rest.partition(b"\n")
    try:
        distances, copies = _decode_plan(line)
    except msgspec.DecodeError as error:
        raise Damaged(f"its stored body has no valid plan ({error})", seq) from None
    if (copies and not distances) or any(distance >= seq for distance in distances):
        raise Damaged("its stored body names no earlier event as its base", seq)
    return _Plan(seq, [seq - distance for distance in distances], copies, frame)


def _splice(plan: _Plan, literals: bytes) -> bytes:
    base, done = memoryview(plan.resolved[0]), 0
    parts: list[bytes | memoryview] = []
    for count, offset, length in plan.copies:
        if done + count > len(literals) or offset + length > len(base):
            raise Damaged("its stored body copies bytes that aren't there", plan.seq)
        parts += literals[done : done + count], base[offset : offset + length]
        done += count
    return b"".join([*parts, literals[done:]])
