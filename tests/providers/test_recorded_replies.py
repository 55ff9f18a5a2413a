"""The readers against exchanges that other projects recorded from real providers."""

import base64
import json
import random
from pathlib import Path
from types import SimpleNamespace

import pytest

from ledger.providers import eventstream
from ledger.providers.encoding import decode_content, ends_stream
from ledger.providers.messages import reply_messages, request_messages
from ledger.providers.read import Reading, read_reply, read_request

TRAFFIC = Path(__file__).parents[2] / "../shared/traffic/exchanges.jsonl"
READ_PROVIDERS = ("openai-chat", "openai-responses", "anthropic", "gemini", "ollama", "openrouter")
EMPTY_REPLIES = ("gemini-google-model-safety-settings", "gemini-google-model-max-tokens-thin")

pytestmark = pytest.mark.skipif(not TRAFFIC.exists(), reason="../shared/traffic is absent")


@pytest.fixture(scope="module")
def traffic():
    exchanges = [SimpleNamespace(**json.loads(line)) for line in TRAFFIC.read_bytes().splitlines()]
    for e in exchanges:
        e.request = base64.b64decode(e.request_body_b64)
        e.wire = base64.b64decode(e.response_body_b64)
        e.headers = [(name.lower(), value) for name, value in e.response_headers.items()]
        e.body = decode_content(e.wire, dict(e.headers).get("content-encoding", ""))
        e.asked = read_request(e.method, e.url, e.request)
        e.reading = read_reply(e.asked.format, e.status, e.headers, e.wire)
    return exchanges


@pytest.fixture(scope="module")
def answered(traffic):
    exchanges = [e for e in traffic if e.asked.format and e.reading.whole]
    assert len(exchanges) > 100
    return exchanges


def test_token_counts_and_models_agree_with_the_recordings(traffic):
    counted = [e for e in traffic if e.usage and (e.provider in READ_PROVIDERS or e.asked.format)]
    assert {e.asked.format for e in counted} == {
        *("chat", "completions", "responses", "embeddings", "anthropic", "gemini", "ollama", "bedrock")
    }
    for e in counted:
        expected = dict(e.usage)
        if e.provider == "ollama" and b"prompt_eval_count" not in e.body:
            expected["input_tokens"] = None  # the file writes a missing count as 0
        usage = e.reading.usage
        found = {"input_tokens": usage.input_tokens, "output_tokens": usage.output_tokens}
        assert {**found, "model": e.reading.model} == expected, e.id


def test_a_reply_without_usage_has_unknown_input(traffic):
    assert {e.reading.usage.input_tokens for e in traffic if not e.usage} == {None}


def test_exactly_the_successful_replies_are_whole(traffic):
    for e in traffic:
        assert e.reading.whole == (e.status == 200 and "stream-error" not in e.id), e.id


def test_every_billed_exchange_is_a_model_call_and_housekeeping_is_not(traffic):
    assert [e.id for e in traffic if e.usage and not e.asked.is_model] == []
    housekeeping = ("countTokens", "fileSearchStores", "cachedContents", "/assistants")
    assert {e.asked.is_model for e in traffic if any(word in e.url for word in housekeeping)} == {False}


def test_the_input_bound_covers_what_was_billed_unless_the_provider_added_content(traffic):
    added = (
        b"cachedContent",
        b"assistant_id",
        b"web_search",
        b"very very long system prompt",
    )  # one was edited
    for e in traffic:
        if e.usage and not any(word in e.request for word in added):
            assert e.asked.input_bound >= e.usage["input_tokens"], e.id


def test_a_stream_ends_at_its_last_event_and_not_before(answered):
    for e in (e for e in answered if e.stream):
        assert ends_stream(e.body[-4096:]) or ends_stream(e.body.strip().splitlines()[-1]), e.id
        lines = e.body.splitlines(keepends=True)
        if e.asked.format == "responses":  # OpenRouter adds this after the final event
            lines = [line for line in lines if b"[DONE]" not in line]
        last = max(n for n, line in enumerate(lines) if line.startswith((b"data:", b"{")))
        assert ends_stream(lines[last]), e.id
        early = [line for line in lines[:last] if not line.startswith(b"event:") and ends_stream(line)]
        assert early == [], e.id


def test_a_reply_cut_short_is_not_whole_and_its_output_is_unknown(answered):
    for e in answered:
        for share in (0, 0.3, 0.6, 0.95):
            reading = read_reply(e.asked.format, 200, [], e.body[: int(len(e.body) * share)])
            assert (reading.whole, reading.usage.output_tokens) == (False, None), (e.id, share)


def test_conversations_are_readable_and_hold_no_base64(answered):
    for e in answered:
        asked = request_messages(e.asked.format, e.request)
        assert any(message.text for message in asked), e.id
        assert not any("base64," in message.text or "iVBORw0" in message.text for message in asked), e.id
        if e.asked.format != "embeddings" and not e.id.startswith(EMPTY_REPLIES):
            assert any(message.text for message in reply_messages(e.asked.format, e.headers, e.wire)), e.id


def mutate(value, rng):
    if rng.random() < 0.08:
        return rng.choice([None, True, -1, 1e300, 10**400, "\udc00", "", [], [[1]], {}, {"a": None}])
    if isinstance(value, dict):
        return {key: mutate(item, rng) for key, item in value.items()}
    return [mutate(item, rng) for item in value[:8]] if isinstance(value, list) else value


def mutate_body(body, rng):
    try:
        return json.dumps(mutate(json.loads(body), rng)).encode()
    except ValueError:
        pieces = [line.partition(b"{") for line in body.splitlines() if line]
        kept = pieces[:6] + pieces[6:][-6:]
        return b"".join(
            head + (json.dumps(mutate(json.loads(brace + rest), rng)).encode() if brace else b"") + b"\n\n"
            for head, brace, rest in kept
        )


def test_no_reader_raises_when_any_field_has_the_wrong_type(answered):
    rng = random.Random(1)
    for e in [e for e in answered if not eventstream.begins(e.body)] * 20:
        request, reply = mutate_body(e.request, rng), mutate_body(e.body, rng)
        assert read_request("POST", e.url, request).input_bound >= 0
        assert isinstance(read_reply(e.asked.format, 200, [], reply), Reading)
        messages = request_messages(e.asked.format, request) + reply_messages(e.asked.format, [], reply)
        assert all(isinstance(m.role, str) and isinstance(m.text, str) for m in messages)
