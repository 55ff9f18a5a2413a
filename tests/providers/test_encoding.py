import gzip
import json
import random
import zlib

import pytest
import zstandard

from ledger.providers import encoding
from ledger.providers.encoding import decode_content, ends_stream

TEXT = random.Random(0).randbytes(200_000).hex().encode()
CODINGS = [
    ("gzip", gzip.compress),
    ("deflate", zlib.compress),
    ("deflate", lambda data: zlib.compress(data, wbits=-15)),
    ("zstd", zstandard.compress),
    ("br", lambda data: pytest.importorskip("brotli").compress(data, quality=4)),
]


@pytest.mark.parametrize(("coding", "compress"), CODINGS)
def test_a_body_decodes_as_far_as_it_came_and_no_further_than_the_cap(coding, compress, monkeypatch):
    wire = compress(TEXT)
    assert decode_content(wire, coding) == TEXT
    part = decode_content(wire[: len(wire) // 2], coding)
    assert len(part) > len(TEXT) // 4 and TEXT.startswith(part)
    monkeypatch.setattr(encoding, "MAX_DECODED_BYTES", 1000)
    assert decode_content(compress(bytes(10**7)), coding) == bytes(1000)


def test_stacked_codings_and_several_members_decode():
    wire = zstandard.compress(gzip.compress(b"one ") + gzip.compress(b"two"))
    assert decode_content(wire, "GZIP, zstd") == b"one two"


def test_an_unknown_coding_leaves_the_body():
    assert decode_content(b"plain", "identity") == b"plain"


FINAL = [
    b"data: [DONE]\n\n",
    b'event: message_stop\ndata: {"type":"message_stop"}\n\n',
    b'data: {"type":"response.completed","response":{"id":',
    b'"}},"sequence_number":9,"type":"response.incomplete"}\n\n',
    b'{"model":"m","done":true,"context":[1,2]}\n',
    b'7,8,9],"total_duration":5,"eval_count":3}\n',
    b'data: {"candidates": [{"finishReason": "STOP","index": 0}],"usageMetadata": {"a": "}"}}\r\n\r\n',
    b'data: {"error":{"message":"overloaded"}}\n\n',
]


@pytest.mark.parametrize("final", FINAL)
def test_a_final_event_ends_a_stream_but_not_when_a_model_quotes_it(final):
    assert ends_stream(final)
    quoted = b"data: %b\n\n" % json.dumps({"choices": [{"delta": {"content": final.decode()}}]}).encode()
    assert not any(ends_stream(quoted[start:]) for start in range(len(quoted)))
    assert not any(ends_stream(quoted[:end]) for end in range(len(quoted)))


@pytest.mark.parametrize(
    "event",
    [
        b'{"message":{"tool_calls":[{"function":{"arguments":{"done":true}}}]},"done":false}\n',
        b'data: {"candidates":[{"content":{"parts":[{"functionCall":{"args":{"finishReason":"x"}}}]}}]}\n\n',
        b'data: {"type":"response.created","response":{"error":null}}\n\n',
    ],
)
def test_a_nested_key_does_not_end_a_stream(event):
    assert not ends_stream(event)
