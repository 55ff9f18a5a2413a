"""One function for each parser. It takes any bytes, and raises only if the parser is at fault."""

import gzip
import json
import tempfile
import zlib
from contextlib import suppress
from pathlib import Path

import msgspec

from ledger import values
from ledger.chain.event import Damaged, Event
from ledger.chain.packing import Packer
from ledger.chain.unpacking import Unpacker
from ledger.providers import encoding, identity, messages, read
from ledger.state import records
from ledger.state.protocol_file import parse_protocol
from seals.envelope import BadSeal, open_seal
from seals.errors import Unusable
from seals.paths import safe_name
from tests.fuzz import credential_targets, http_targets, study_targets
from tests.spec.notation import compact
from tests.spec.verdicts import agreed
from tests.support import histories
from tests.support.aws_events import aws_event
from tests.support.histories import AUTHOR, Draft, RandomHistory


def events(data):
    """Lines of `revision kind task ref body`, chained and sealed. Both verifiers must give one verdict."""
    drafts = []
    for line in data.split(b"\n"):
        with suppress(ValueError):
            revision, kind, task, ref, body = line.split(b" ", 4)
            if not (kind.isalpha() and (revision + b"r").isalnum() and max(map(len, (revision, task, ref))) < 9):
                continue
            record = {"purpose": body[:40].decode() if body.isalpha() else "events"} if kind == b"seal" else body
            task, ref = (int(each) if each else None for each in (task, ref))
            drafts.append(Draft(revision.decode() or None, kind.decode(), record, task, ref))
            if kind != b"seal":
                drafts[-1].record, _, drafts[-1].payload = body.partition(b"\t")
    with tempfile.TemporaryDirectory() as folder:
        agreed(histories.write(drafts, Path(folder)))


def _event_seeds():
    def line(draft):
        body = draft.record["purpose"].encode() if draft.kind == "seal" else draft.body.replace(b"\n", b"\t")
        return f"{draft.revision or ''} {draft.kind} {draft.task or ''} {draft.ref or ''} ".encode() + body

    return [b"\n".join(map(line, RandomHistory(seed, 24).drafts)) for seed in range(30)]


def value(data):
    with suppress(Unusable):
        loaded = values.loads(data)
        tree = msgspec.json.decode(data)
        values.number(tree)
        values.canonical(tree)
        values.plain(tree)
        again = values.dumps(loaded)
        assert values.canonical(values.to_tree(values.loads(again))) == values.canonical(msgspec.json.decode(again))


def _value_seeds():
    import collections
    import datetime
    import decimal
    import fractions
    import uuid

    import numpy

    samples = [
        [float("nan"), 2**70, "\udc00a", b"a", b"\xff", bytearray(b"a"), (1,), {1}, frozenset("a"), {1: 2}, 1j],
        [
            collections.deque([1], 2),
            collections.OrderedDict(a=1),
            collections.Counter("a"),
            collections.defaultdict(int),
        ],
        [datetime.date(2026, 1, 2), datetime.timedelta(1), datetime.datetime(2026, 1, 2, tzinfo=datetime.UTC)],
        [decimal.Decimal("1.0"), fractions.Fraction(1, 3), uuid.UUID(int=1), Path("a"), range(3), datetime.time(1)],
        [numpy.float32(1), numpy.eye(2), numpy.array(["ab"]), numpy.datetime64("2026-01-02"), numpy.array([None])],
    ]
    classes = [{tag: {"type": "m:C", "fields": {"name": "a", "value": 1}}} for tag in ("$enum", "$dataclass", "$model")]
    zoned = {"$datetime": ["2026-01-02T00:00:00+01:00", 0, {"key": "Europe/Paris"}]}
    return [*(values.dumps(each) for group in samples for each in group), *map(compact, [*classes, zoned])]


_BASE = b"{}\n" + b"".join(b"%d, " % (n * n) for n in range(500))


def packed(data):
    """As a stored form whose checksum is right, and then as an edit of a body that has to come back."""
    with suppress(Damaged):
        stored = b"\0" + zlib.crc32(data).to_bytes(4) + data
        assert len(Unpacker(lambda seq: _BASE).unpack(3, stored)) < 4096 * (len(stored) + 1)
    cut, packer = zlib.crc32(data) % len(_BASE), Packer()
    bodies = [_BASE, _BASE[: cut + 1] + data + _BASE[cut // 2 :], b"{" + data + _BASE]
    forms = [_pack(packer, seq, body) for seq, body in enumerate(bodies, 1)]
    assert [Unpacker(lambda seq: forms[seq - 1]).unpack(*each) for each in enumerate(forms, 1)] == bodies


def _pack(packer, seq, body):
    return packer.pack(Event(seq, "r1", "intent", None, None, 0, body), body, growing=True)


def _packed_seeds():
    packer = Packer()
    return [_pack(packer, seq, _BASE + b"more" * seq)[5:] for seq in (1, 2)]


def seal(data):
    """As an envelope, and as a statement under a good signature."""
    for text in (data, AUTHOR.envelope(data)):
        with suppress(BadSeal):
            assert all(map(safe_name, open_seal(text).statement.files))


def _seal_seeds():
    statement = histories.statement({"scopes": ["a/**"], "size": 1}, {"a/b.py": b"", "c": b"1"})
    return [statement, AUTHOR.envelope(statement)]


def protocol(data):
    """Whatever is accepted can be stored, read back and used."""
    with suppress(Unusable):
        record = records.PublicProtocol(rules=1, protocol=parse_protocol(data))
        assert records.decode("protocol", records.encode(record)) == record
        record.protocol.route(histories.URL)


def _protocol_seeds():
    return [
        b'question = "Why?"\nlimitations = ["a"]\nsources = ["p/**"]\nprivate = ["[a-c]*"]\n',
        b'[budget]\ncalls = 1_0\nseconds = 1.5\ncost_usd = 2\n[stop]\non_ambiguous = "freeze"\nmax_retries = 0\n',
        b'[[attest]]\nvia = "openrouter"\nhost = "a.test:80"\npoll = [0, 2]\nmodels = { "a/b" = "a/c" }\n',
        b'[prices."m"]\ninput = 1\noutput = 2.5\n',
    ]


_FORMATS = {
    "chat": "v1/chat/completions",
    "responses": "v1/responses",
    "embeddings": "v1/embeddings",
    "anthropic": "v1/messages",
    "gemini": "v1beta/models/m:generateContent",
    "ollama": "api/chat",
    "bedrock": "model/m/converse-stream",
    "interactions": "v1beta/interactions",
    "other": "generate",
}


def stream(data):
    """As a request, a reply and a metadata record of every format. What is read can be stored."""
    encoding.ends_stream(data)
    headers = [("content-encoding", "gzip")] if data.startswith(b"\x1f") else []
    for name, path in _FORMATS.items():
        asked = read.read_request("POST", f"https://models.test/{path}", data)
        reading = read.read_reply(name, 200, headers, data)
        reserved = records.Reserved(input_tokens=asked.input_bound, output_tokens=asked.output_cap)
        for record in (
            records.Intent(model=asked.model, reserved=reserved),
            records.Return(usage=reading.usage, model=reading.model, id=reading.id),
        ):
            assert records.decode(record.kind, records.encode(record)) == record
        for message in (*messages.request_messages(name, data), *messages.reply_messages(name, headers, data)):
            assert (type(message.role), type(message.text)) == (str, str)
    for via in ("openrouter", "ollama"):
        identity.read_identity(via, "m", data)


def _stream_seeds():
    call = {"index": 0, "id": "c", "function": {"name": "f", "arguments": "{}"}}
    said = {"role": "assistant", "content": "hi", "tool_calls": [call]}
    usage = {"prompt_tokens": 3, "completion_tokens": 1, "prompt_tokens_details": {"cached_tokens": 1}, "cost": 0.1}
    counts = {"input_tokens": 3, "output_tokens": 1, "cache_read_input_tokens": 2}
    text = {"type": "text", "text": "hi"}
    streams = [
        [{"model": "m", "messages": [said, {"role": "user", "content": [text]}], "max_tokens": 5, "n": 2}],
        [
            {
                "id": "g",
                "model": "m",
                "choices": [{"index": 0, "message": said, "finish_reason": "stop"}],
                "usage": usage,
            }
        ],
        [{"choices": [{"index": 0, "delta": said}]}, {"choices": [], "usage": usage}, {"error": {"message": "no"}}],
        [
            {"type": "message_start", "message": {"id": "g", "content": [], "usage": counts}},
            {"type": "content_block_start", "index": 0, "content_block": text},
            {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": "!"}},
            {"type": "message_stop"},
        ],
        [
            {"type": "response.output_text.delta", "delta": "hi"},
            {"type": "response.completed", "response": {"output": [{"content": [text]}], "usage": counts}},
        ],
        [
            {
                "candidates": [{"content": {"parts": [text]}, "finishReason": "STOP"}],
                "usageMetadata": {"promptTokenCount": 3},
            }
        ],
        [{"message": said, "done": False}, {"done": True, "eval_count": 1, "load_duration": 9}],
        [{"data": {"id": "g", "model": "m", "total_cost": 0.1}, "models": [{"name": "m:latest", "digest": "d"}]}],
    ]
    lines = [b"\n".join(map(compact, each)) for each in streams]
    sent = [b"".join(b"data: %b\n\n" % compact(item) for item in each) + b"data: [DONE]\n\n" for each in streams]
    events = [("contentBlockDelta", {"delta": text}), ("metadata", {"usage": {"inputTokens": 3, "outputTokens": 1}})]
    binary = b"".join(aws_event(*each) for each in [*events, ("chunk", {"bytes": "e30="})])
    return [*lines, *sent, binary, json.dumps(streams[5]).encode(), gzip.compress(lines[1], mtime=0)]


TARGETS = {
    "events": (events, _event_seeds),
    "value": (value, _value_seeds),
    "packed": (packed, _packed_seeds),
    "seal": (seal, _seal_seeds),
    "protocol": (protocol, _protocol_seeds),
    "stream": (stream, _stream_seeds),
    **http_targets.TARGETS,
    **credential_targets.TARGETS,
    **study_targets.TARGETS,
}
