"""Compressing bodies. The chain covers logical bytes, so nothing here bears on a hash.

A stored body is either its logical bytes or, if it starts with a zero byte:

    0x00, CRC-32 of the rest (4 bytes, big-endian), plan (JSON), newline, one zstd frame

The plan is `[bases, copies]`. Each base is the distance back to an earlier event. The frame holds the
literal bytes, with the last 4,096 bytes of each base, joined in order, as its raw dictionary. Each
copy `[n, offset, length]` takes `n` literal bytes and then that slice of the first base. Spaces after the
plan bring the stored body up to `least_stored`.
"""

from binascii import crc32
from collections.abc import Sequence
from itertools import islice

import msgspec
import zstandard

from ledger.chain.difference import PROBE_BYTES, Copy, shared
from ledger.chain.event import Event

PACKED = b"\0"
DICTIONARY_BYTES = 4096
MAX_DEPTH = 1024
"""The most bodies in a row that may each be stored as a difference from the last. It bounds the cost of a read."""

MAX_RATIO = 4096
MAX_LINE_RATIO = 256
"""Limits on how much a stored body may grow when it is unpacked. Its JSON line has a limit of its own, because
parsing that takes more memory.
"""

MIN_PACKED_BYTES = 320
MIN_REPEAT_BYTES = 96
"""A body between these two sizes is packed only if it repeats the one before it of its kind, as a poll does."""
MIN_DIFFERENCE_BYTES = 2048
ANCHOR_USES = 256
MAX_TIPS = 1024
TIP_BYTES = 48 << 20
SEARCH_BYTES = 2 << 20

Parts = tuple[bytes, ...]
"""A stored body in pieces, since joining a large one would copy it."""


def dictionary(bases: Sequence[bytes]) -> zstandard.ZstdCompressionDict | None:
    tails = b"".join([base[-DICTIONARY_BYTES:] for base in bases])
    return zstandard.ZstdCompressionDict(tails, dict_type=zstandard.DICT_TYPE_RAWCONTENT) if tails else None


def least_stored(data: bytes) -> int:
    """The smallest size that this body may be stored in. The limit keeps a small file from unpacking to a huge one."""
    line = data.find(b"\n")
    return max(len(data) // MAX_RATIO, (len(data) if line < 0 else line) // MAX_LINE_RATIO)


def _compressor(bases: Sequence[bytes]) -> zstandard.ZstdCompressor:
    return zstandard.ZstdCompressor(level=3, dict_data=dictionary(bases))


class _Anchor(msgspec.Struct):
    """A self-contained body that later ones of its kind use as their dictionary."""

    seq: int
    compressor: zstandard.ZstdCompressor
    uses: int = 0


class _Tip(msgspec.Struct):
    """The latest request of one conversation, with samples of its new text by which to recognise the next."""

    seq: int
    data: bytes
    depth: int
    probes: list[tuple[int, bytes]]
    answer: tuple[int, bytes] | None = None


class Packer:
    """Chooses each body's bases. It remembers a bounded number of recent bodies."""

    def __init__(self) -> None:
        self._plain = _compressor([])
        self._anchors: dict[str, _Anchor] = {}
        self._last_small: dict[str, bytes] = {}
        self._tips: dict[int, _Tip] = {}
        self._tip_bytes = 0

    def pack(self, event: Event, data: bytes, *, growing: bool = False) -> bytes:
        """`growing` says that the body may repeat most of an earlier one, as a conversation does."""
        return b"".join(self.pack_in_parts(event, data, growing=growing))

    def pack_in_parts(self, event: Event, data: bytes, *, growing: bool) -> Parts:
        if len(data) < MIN_PACKED_BYTES:
            return self._if_repeated(event, data) if len(data) >= MIN_REPEAT_BYTES else (data,)
        if not growing or len(data) < MIN_DIFFERENCE_BYTES:
            if event.ref in self._tips and len(data) <= DICTIONARY_BYTES * 2:
                self._tips[event.ref].answer = event.seq, data  # the next turn will quote it
            return self._against_anchor(event, data)

        base = self._continued_by(data)
        if base is not None:
            self._forget(base)
        elif self._tips:
            base = next(reversed(self._tips.values()))
        copies = shared(data, base.data) if base is not None and base.depth < MAX_DEPTH - 2 else []
        if base is None or sum(copy[2] for copy in copies) < len(data) // 8:
            self._remember(event.seq, data, 0, [])
            return self._against_anchor(event, data)
        self._remember(event.seq, data, base.depth + 1, copies)
        bases = [(base.seq, base.data), *([base.answer] if base.answer else [])]
        distances = [event.seq - seq for seq, _ in bases]
        return _frame(data, distances, copies, _compressor([body for _, body in bases]))

    def _if_repeated(self, event: Event, data: bytes) -> Parts:
        """Only its payload has to repeat, if it has one: a reply's line has a date and a duration."""
        content, sort = data[data.find(b"\n") + 1 :], f"small {event.kind}"
        if self._last_small.get(sort) == content:
            return self._against_anchor(event, data, sort)
        self._last_small[sort] = content
        self._anchors.pop(sort, None)
        return (data,)

    def _against_anchor(self, event: Event, data: bytes, sort: str = "") -> Parts:
        anchor = self._anchors.get(sort := sort or event.kind)
        if len(data) > 16 * DICTIONARY_BYTES:
            return _frame(data, [], [], self._plain)
        if anchor is None or anchor.uses == ANCHOR_USES:
            self._anchors[sort] = _Anchor(event.seq, _compressor([data]))
            return _frame(data, [], [], self._plain)
        anchor.uses += 1
        return _frame(data, [event.seq - anchor.seq], [], anchor.compressor)

    def _continued_by(self, data: bytes) -> _Tip | None:
        """Finds the conversation that `data` continues: its newest text is in the same place, or has moved up."""
        start = data.find(b"\n")
        for tip in reversed(self._tips.values()):
            at, probe = tip.probes[0]
            if data.startswith(probe, start + at) and all(
                data.startswith(probe, start + at) for at, probe in tip.probes
            ):
                return tip
        for tip in islice(reversed(self._tips.values()), max(8, SEARCH_BYTES // len(data))):
            if tip.probes[0][1] in data and all(probe in data for _, probe in tip.probes):
                return tip
        return None

    def _remember(self, seq: int, data: bytes, depth: int, copies: list[Copy]) -> None:
        start = data.find(b"\n")
        starts = [start + 1, *(at + length for at, _, length in copies)]
        ends = [*(at for at, _, _ in copies), len(data)]
        size, first = max((end - begin, begin) for begin, end in zip(starts, ends, strict=True))
        places = [max(start + 1, first + (size - PROBE_BYTES) * eighths // 8) for eighths in (3, 1, 5)]
        self._tips[seq] = _Tip(seq, data, depth, [(at - start, data[at : at + PROBE_BYTES]) for at in places])
        self._tip_bytes += len(data)
        while len(self._tips) > MAX_TIPS or (self._tip_bytes > TIP_BYTES and len(self._tips) > 1):
            self._forget(next(iter(self._tips.values())))

    def _forget(self, tip: _Tip) -> None:
        del self._tips[tip.seq]
        self._tip_bytes -= len(tip.data)


def _frame(data: bytes, bases: list[int], copies: list[Copy], compressor: zstandard.ZstdCompressor) -> Parts:
    literals, steps, done = [], [], 0
    for at, source, length in copies:
        literals.append(data[done:at])
        steps.append((at - done, source, length))
        done = at + length
    literals.append(data[done:])
    frame = compressor.compress(b"".join(literals))
    plan = msgspec.json.encode((bases, steps)).ljust(least_stored(data) - len(frame)) + b"\n"
    return PACKED + crc32(frame, crc32(plan)).to_bytes(4) + plan, frame
