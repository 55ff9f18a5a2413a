"""Rebuilding logical bodies from the stored form that `packing` describes. The input is untrusted."""

import math
from binascii import crc32
from collections import OrderedDict
from collections.abc import Callable
from typing import Annotated

import msgspec
import zstandard

from ledger.chain.event import MAX_BODY_BYTES, Damaged
from ledger.chain.packing import (
    DICTIONARY_BYTES,
    MAX_DEPTH,
    MAX_RATIO,
    MIN_DIFFERENCE_BYTES,
    PACKED,
    dictionary,
    least_stored,
)

CACHE_BYTES = 64 << 20
_ENTRY_BYTES = 8192  # charged besides its body, so that small ones, which are quick to rebuild, don't fill it
_STEP_BYTES = 16 << 10  # the bytes that could be unpacked in the time that any body takes

_Count = Annotated[int, msgspec.Meta(ge=0, le=MAX_BODY_BYTES)]
_Bases = Annotated[list[Annotated[int, msgspec.Meta(ge=1)]], msgspec.Meta(max_length=2)]
_Copies = Annotated[list[tuple[_Count, _Count, _Count]], msgspec.Meta(max_length=1024)]
_decode_plan = msgspec.json.Decoder(tuple[_Bases, _Copies]).decode


class _Plan(msgspec.Struct):
    seq: int
    bases: list[int]
    copies: list[tuple[int, int, int]]
    frame: memoryview
    stored_bytes: int
    resolved: list[bytes] = []
    depth: int = 0

    def next_base(self) -> int:
        """The next base to unpack. They are taken last to first.

        Only the first is needed whole, so taking it last keeps it from waiting in memory.
        """
        return self.bases[-1 - len(self.resolved)]

    def resolve(self, data: bytes, depth: int) -> None:
        whole = len(self.resolved) == len(self.bases) - 1
        self.resolved.insert(0, data if whole else data[-DICTIONARY_BYTES:])
        self.depth = max(self.depth, depth + 1)


class Unpacker:
    """Follows differences back to a whole body, and keeps a bounded cache of recent ones.

    `allowance` is how many more bytes it may build. Bases that have left the cache are built again.
    """

    def __init__(self, fetch: Callable[[int], bytes]) -> None:
        self._fetch = fetch
        self._cache: OrderedDict[int, tuple[bytes, int]] = OrderedDict()
        self._cached_bytes = 0
        self._decompressors: dict[tuple[int, ...], zstandard.ZstdDecompressor] = {}
        self.allowance: float = math.inf

    def cached(self, seq: int) -> bytes | None:
        return self._cache[seq][0] if seq in self._cache else None

    def unpack(self, seq: int, stored: bytes) -> bytes:
        if not stored.startswith(PACKED):
            return stored
        if seq in self._cache:
            return self._cache[seq][0]
        path = [_plan(seq, stored)]
        for _ in range(8 * MAX_DEPTH):
            plan = path[-1]
            if len(plan.resolved) < len(plan.bases):
                base = plan.next_base()
                if base in self._cache:
                    self._cache.move_to_end(base)
                    plan.resolve(*self._cache[base])
                elif (stored := self._fetch(base)).startswith(PACKED):
                    path.append(_plan(base, stored))
                else:
                    plan.resolve(stored, 0)
                continue
            if plan.depth > MAX_DEPTH:
                break
            data = self._build(path.pop())
            if path or not plan.bases or len(data) >= MIN_DIFFERENCE_BYTES:  # no other is likely to be a base
                self._keep(plan, data)
            if not path:
                return data
            path[-1].resolve(data, plan.depth)
        raise Damaged(f"its body rests on more than {MAX_DEPTH:,} earlier ones", seq)

    def _build(self, plan: _Plan) -> bytes:
        try:
            literal = zstandard.frame_content_size(plan.frame)
            size = literal + sum(copy[2] for copy in plan.copies)
            if literal < 0 or size > MAX_BODY_BYTES:
                raise Damaged(f"its body would unpack to more than {MAX_BODY_BYTES >> 20} MB", plan.seq)
            if size // MAX_RATIO > plan.stored_bytes:
                raise Damaged(f"its body would unpack to more than {MAX_RATIO:,} times its size", plan.seq)
            self.allowance -= size + _STEP_BYTES
            if self.allowance < 0:
                raise Damaged("its bodies take more unpacking than a file of this size may")
            data = self._decompressor(plan).decompress(plan.frame, allow_extra_data=False)
        except zstandard.ZstdError as error:
            raise Damaged(f"its body doesn't decompress ({error})", plan.seq) from None
        if plan.copies:
            data = _splice(plan, data)
            if plan.bases[0] in self._cache:  # a conversation has moved on from its base
                self._cache.move_to_end(plan.bases[0], last=False)
        if size > DICTIONARY_BYTES and least_stored(data) > plan.stored_bytes:
            raise Damaged("its JSON line is too long for its stored size", plan.seq)
        return data

    def _keep(self, plan: _Plan, data: bytes) -> None:
        self._cache[plan.seq] = data, plan.depth
        self._cached_bytes += len(data) + _ENTRY_BYTES
        while self._cached_bytes > CACHE_BYTES and len(self._cache) > 1:
            self._cached_bytes -= len(self._cache.popitem(last=False)[1][0]) + _ENTRY_BYTES

    def _decompressor(self, plan: _Plan) -> zstandard.ZstdDecompressor:
        if plan.copies:
            return zstandard.ZstdDecompressor(dict_data=dictionary(plan.resolved))
        key = tuple(plan.bases)
        if key not in self._decompressors:
            if len(self._decompressors) > 8:
                self._decompressors.clear()
            self._decompressors[key] = zstandard.ZstdDecompressor(dict_data=dictionary(plan.resolved))
        return self._decompressors[key]


def _plan(seq: int, stored: bytes) -> _Plan:
    view, end = memoryview(stored), stored.find(b"\n", 5) + 1 or len(stored)
    if crc32(view[5:]).to_bytes(4) != stored[1:5]:
        raise Damaged("its stored body was changed", seq)
    line, frame = stored[5:end], view[end:]
    try:
        distances, copies = _decode_plan(line)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise Damaged(f"its stored body has no valid plan ({error})", seq) from None
    if (copies and not distances) or any(distance >= seq for distance in distances):
        raise Damaged("its stored body names no earlier event as its base", seq)
    return _Plan(seq, [seq - distance for distance in distances], copies, frame, len(stored))


def _splice(plan: _Plan, literals: bytes) -> bytes:
    base, done = memoryview(plan.resolved[0]), 0
    parts: list[bytes | memoryview] = []
    for count, offset, length in plan.copies:
        if done + count > len(literals) or offset + length > len(base):
            raise Damaged("its stored body copies bytes that aren't there", plan.seq)
        parts += literals[done : done + count], base[offset : offset + length]
        done += count
    return b"".join([*parts, literals[done:]])
