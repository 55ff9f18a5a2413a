"""Bodies come back exactly, conversations cost their new text only, and a small file can't unpack without bound."""

import json
import random
import zlib

import pytest
import zstandard

from ledger.chain import packing, store, unpacking
from ledger.chain.event import MAX_BODY_BYTES, Damaged, Event, check_size
from ledger.chain.packing import MAX_DEPTH, Packer
from ledger.chain.unpacking import Unpacker
from seals.errors import Unusable
from tests.spec import verifier
from tests.spec.verdicts import HOLDS, agreed, ours
from tests.support.histories import Draft, write


class Shelf:
    def __init__(self):
        self.packer, self.bodies, self.stored = Packer(), [], []

    def add(self, kind, data, ref=None):
        event = Event(len(self.bodies) + 1, "r1", kind, None, ref, 0, data)
        self.bodies.append(data)
        self.stored.append(self.packer.pack(event, data, growing=kind == "intent"))
        return event.seq

    def unpacker(self):
        return Unpacker(lambda seq: self.stored[seq - 1])

    def check(self, rng):
        """In order by SPEC.md's rules, in order by ours, and cold at a few places. Returns the greatest depth."""
        earlier, warm = [], self.unpacker()
        for seq, (body, stored) in enumerate(zip(self.bodies, self.stored, strict=True), 1):
            earlier.append(verifier.unpack(stored, earlier))
            assert earlier[-1][0] == warm.unpack(seq, stored) == body
        deepest = max(range(len(earlier)), key=lambda at: earlier[at][1])
        for at in [deepest, *rng.sample(range(len(earlier)), 3)]:
            assert self.unpacker().unpack(at + 1, self.stored[at]) == self.bodies[at]
        return earlier[deepest][1]


def edited(rng, data):
    for _ in range(rng.randrange(4)):
        start, end = sorted(rng.randrange(len(data) + 1) for _ in range(2))
        new = rng.choice([rng.randbytes(rng.randrange(3000)), b"\n", b"\0" * 500, data[start:end] * 2, b""])
        data = rng.choice([data[:start] + new + data[end:], data[:start] + new + data[start:], data + new])
    return data[:100_000]


@pytest.mark.parametrize("seed", range(30))
def test_random_edits_round_trip(seed, monkeypatch):
    rng, shelf, payloads = random.Random(seed), Shelf(), [b"", b"ab" * 3000]
    if seed % 3 == 0:
        monkeypatch.setattr(unpacking, "CACHE_BYTES", 10_000)
        monkeypatch.setattr(packing, "MAX_TIPS", 2)
    for _ in range(60):
        payloads.append(edited(rng, rng.choice(payloads[-4:])))
        line = rng.choice([b"{}\n", b'{"lane":"%d"}\n' % rng.randrange(999), b"{}"])
        shelf.add(rng.choice(["intent", "intent", "return"]), line + payloads[-1], rng.randrange(len(payloads)))
    shelf.check(rng)


def converse(rng, chats, turns, window=None, system_bytes=0, turn_bytes=1000):
    """Returns the shelf, and how many bytes of text were new. It is hex, which compresses to a half."""
    shelf, system = Shelf(), [{"role": "system", "content": rng.randbytes(system_bytes // 2).hex()}]
    histories = [[] for _ in range(chats)]
    order = [history for history in histories for _ in range(turns)]
    rng.shuffle(order)
    for history in order:
        history.append({"role": "user", "content": rng.randbytes(turn_bytes // 4).hex()})
        request = {"messages": system + history[-(window or len(history)) :], "model": "m"}
        seq = shelf.add("intent", b'{"born":%d}\n' % len(shelf.bodies) + json.dumps(request).encode())
        history.append({"role": "assistant", "content": rng.randbytes(turn_bytes // 4).hex()})
        shelf.add("return", b'{"status":200}\n' + json.dumps({"choices": [{"message": history[-1]}]}).encode(), seq)
    return shelf, chats * turns * turn_bytes + system_bytes


@pytest.mark.parametrize(
    "shape",
    [
        {"chats": 1, "turns": 200},
        {"chats": 1, "turns": 400},
        {"chats": 20, "turns": 30},
        {"chats": 1, "turns": 300, "window": 21},
        {"chats": 8, "turns": 50, "window": 11, "system_bytes": 4000},
        {"chats": 200, "turns": 1, "system_bytes": 30_000},
        {"chats": 20, "turns": 10, "system_bytes": 30_000},
    ],
    ids=str,
)
def test_conversations_grow_with_their_new_text_only(shape):
    rng = random.Random(1)
    shelf, new_bytes = converse(rng, **shape)
    shelf.check(rng)
    assert sum(map(len, shelf.stored)) < 0.9 * new_bytes
    assert sum(map(len, shelf.bodies)) > 5 * new_bytes


def test_a_small_body_that_repeats_costs_little():
    shelf = Shelf()
    for number in range(300):
        shelf.add(
            "return", b'{"microseconds":%d,"headers":"%b"}\n{"status":"running"}' % (number, bytes(range(48, 200)))
        )
    assert sum(map(len, shelf.stored)) < sum(map(len, shelf.bodies)) / 3
    shelf.check(random.Random(1))


def test_depth_stays_bounded_in_an_endless_conversation():
    rng = random.Random(2)
    shelf, _ = converse(rng, chats=1, turns=2 * MAX_DEPTH + 50, window=7)
    assert MAX_DEPTH - 4 <= shelf.check(rng) <= MAX_DEPTH


@pytest.mark.parametrize("data", [b"{}\n" + bytes(8 << 20), b'"%b"' % (b"x" * (1 << 20))], ids=["payload", "line"])
def test_a_body_that_compresses_to_nothing_is_padded_to_the_limit(data):
    shelf = Shelf()
    for _ in range(3):
        shelf.add("intent", data)
    shelf.check(random.Random(0))


def test_a_body_past_the_limit_is_refused_before_anything_is_written():
    with pytest.raises(Unusable, match="at most 256 MB"):
        check_size(bytes(MAX_BODY_BYTES + 1))


def packed(literal=b"", bases=(), copies=(), frame=None, size=0):
    rest = json.dumps([bases, copies]).encode().ljust(size) + b"\n" + (frame or zstandard.compress(literal))
    return b"\0" + zlib.crc32(rest).to_bytes(4) + rest


def zeros(size):
    """A frame of that many zero bytes, made of run-length blocks."""
    blocks = [(128 << 13 | 2 | (left == 1)).to_bytes(3, "little") + b"\0" for left in range(size >> 17, 0, -1)]
    return b"\x28\xb5\x2f\xfd\xc0\x38" + size.to_bytes(8, "little") + b"".join(blocks)


def ledger_of(folder, *bodies):
    drafts = [Draft(None, "row", body, stored=stored) for body, stored in bodies]
    return write([*drafts, Draft(None, "seal", {"purpose": "events"})], folder)


BASE = b"{}\n" + random.Random(0).randbytes(1 << 20)
LINE = b"[%b0]" % (b"[]," * 100_000)
BAD = {
    "a frame past the largest body": (b"", packed(frame=zeros(2 * MAX_BODY_BYTES), size=1 << 18)),
    "copies past the largest body": (b"", packed(bases=[1], copies=[[0, 0, 1 << 20]] * 1000, size=1 << 18)),
    "a frame far larger than its row": (bytes(1 << 20), packed(frame=zeros(1 << 20))),
    "a copy far larger than its row": (BASE, packed(bases=[1], copies=[[0, 0, len(BASE)]])),
    "a JSON line far larger than its row": (LINE, packed(LINE, size=100)),
    "a frame that states no size": (
        b"1",
        packed(frame=zstandard.ZstdCompressor(write_content_size=False).compress(b"1")),
    ),
    "bytes after the frame": (b"1", packed(frame=zstandard.compress(b"1") + b"hidden")),
    "itself as its base": (b"1", packed(b"1", bases=[0])),
    "a later base": (b"1", packed(b"1", bases=[-1])),
    "a base before the first event": (b"1", packed(b"1", bases=[2])),
    "three bases": (b"1", packed(b"1", bases=[1, 1, 1])),
    "a copy with no base": (b"1", packed(b"1", copies=[[0, 0, 0]])),
    "a copy past its base's end": (b"1", packed(b"1", bases=[1], copies=[[0, len(BASE), 1]])),
}


@pytest.mark.parametrize("name", BAD)
def test_a_bad_stored_form_is_named(tmp_path, name):
    assert agreed(ledger_of(tmp_path, (BASE, None), BAD[name])) == ("broken", 2, "broken_chain")


def test_many_rows_of_the_largest_body_are_refused_with_none_unpacked(tmp_path, monkeypatch):
    assert zstandard.decompress(zeros(1 << 18)) == bytes(1 << 18)
    path = ledger_of(tmp_path, *[(b"", packed(frame=zeros(MAX_BODY_BYTES)))] * 100)
    monkeypatch.delattr(zstandard, "ZstdDecompressor")
    assert path.stat().st_size < 1 << 20
    assert ours(path) == ("broken", 1, "broken_chain")


@pytest.mark.parametrize(("depth", "verdict"), [(MAX_DEPTH, HOLDS), (MAX_DEPTH + 1, ("broken", 1026, "broken_chain"))])
def test_depth_is_limited_whatever_the_cache_holds(tmp_path, depth, verdict):
    assert agreed(ledger_of(tmp_path, (b"1", None), *[(b"1", packed(b"1", bases=[1]))] * depth)) == verdict


def test_rows_that_keep_evicting_each_others_bases_are_given_up_on(tmp_path, monkeypatch):
    monkeypatch.setattr(unpacking, "CACHE_BYTES", 1)
    monkeypatch.setattr(store, "_FREE_UNPACKING_BYTES", 0)
    path = ledger_of(tmp_path, (b"1", None), (b"1", None), *[(b"1", packed(b"1", bases=[2]))] * 600)
    with store.Store(path) as opened, pytest.raises(Damaged, match="more unpacking"):
        list(opened.checked())
