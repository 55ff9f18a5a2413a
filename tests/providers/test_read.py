import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ledger.providers.messages import reply_messages, request_messages
from ledger.providers.read import Usage, read_reply, read_request

FORMATS = ["chat", "completions", "responses", "embeddings", "anthropic", "gemini", "ollama", "bedrock", "interactions"]
CHAT = "/v1/chat/completions"


def ask(path, **body):
    return read_request("POST", "http://127.0.0.1" + path, json.dumps(body).encode())


def sse(*events):
    return "".join(f"data: {e if isinstance(e, str) else json.dumps(e)}\n\n" for e in events).encode()


def read(format, body, status=200, headers=()):
    return read_reply(format, status, headers, body if isinstance(body, bytes) else json.dumps(body).encode())


@pytest.mark.parametrize(
    ("path", "body", "cap"),
    [
        (CHAT, {}, None),
        (CHAT, {"max_tokens": 10, "n": 3}, 30),
        (CHAT, {"max_completion_tokens": 10, "max_tokens": None}, 10),
        (CHAT, {"max_tokens": 10, "n_predict": 99}, 99),
        (CHAT, {"max_tokens": 10, "n_predict": -1}, None),
        ("/v1/completions", {"max_tokens": 10, "prompt": ["a", "b"], "best_of": 2}, 40),
        ("/v1/completions", {"max_tokens": 10, "prompt": [1, 2, 3]}, 10),
        ("/v1/responses", {"max_output_tokens": 7}, 7),
        ("/v1/embeddings", {}, 0),
        ("/v1/messages?beta=true", {"max_tokens": 5}, 5),
        (
            "/v1/models/m:generateContent",
            {"generationConfig": {"maxOutputTokens": 4, "candidateCount": 2}},
            8,
        ),
        ("/api/chat", {"options": {"num_predict": 6}}, 6),
        ("/api/chat", {"options": {"num_predict": -1}, "max_tokens": 5}, None),
    ],
)
def test_the_output_cap_covers_all_that_a_request_may_generate(path, body, cap):
    asked = ask(path, model="m", **body)
    assert (asked.model, asked.is_model, asked.output_cap) == ("m", True, cap)


@pytest.mark.parametrize("path", ["/v1/messages/count_tokens", "/api/show", "/api/pull", "/v1/files"])
def test_housekeeping_that_names_a_model_is_no_model_call(path):
    assert not ask(path, model="m", messages=[]).is_model


def test_another_service_on_a_providers_path_is_no_model_call():
    assert not ask("/channels/7/messages", content="The run is over.").is_model


def test_an_unknown_format_can_still_be_a_model_call():
    asked = ask("/generate", inputs="Once", parameters={"max_new_tokens": 9})
    assert (asked.format, asked.model, asked.is_model, asked.output_cap) == (None, None, True, 9)


def test_an_image_counts_by_allowance_and_not_by_its_bytes():
    def bound(url):
        part = {"type": "image_url", "image_url": {"url": url}}
        return ask(CHAT, model="m", messages=[{"role": "user", "content": [part]}]).input_bound

    assert 8_000 < bound("https://example.org/a.png") < 9_000
    assert 8_000 < bound("data:image/png;base64," + "A" * 1_000_000) < 9_000


@pytest.mark.parametrize("odd", ["\udc00", "\ud800", float("nan")])
def test_json_that_only_python_accepts_is_still_read(odd):
    asked = ask(CHAT, model="m", messages=[{"content": odd}], max_tokens=5)
    assert (asked.model, asked.output_cap) == ("m", 5)
    reading = read("chat", {"choices": [{"message": {"content": odd}}], "usage": {"prompt_tokens": 3}})
    assert (reading.whole, reading.usage.input_tokens) == (True, 3)


def test_cached_tokens_count_once():
    chat = {"prompt_tokens": 1000, "completion_tokens": 1, "prompt_tokens_details": {"cached_tokens": 900}}
    anthropic = {"input_tokens": 100, "output_tokens": 1, "cache_read_input_tokens": 900}
    assert read("chat", {"usage": chat}).usage == Usage(1000, 1, 900)
    assert read("anthropic", {"usage": anthropic}).usage == Usage(1000, 1, 900)


def test_anthropics_compaction_is_added():
    steps = [{"type": kind, "input_tokens": 50, "output_tokens": 5} for kind in ("compaction", "message")]
    usage = {"input_tokens": 50, "output_tokens": 5, "iterations": steps}
    assert read("anthropic", {"usage": usage}).usage == Usage(100, 10)


@pytest.mark.parametrize("absurd", [-1, 10**30, 1e300, True, "7", float("inf"), float("nan")])
def test_absurd_numbers_are_unknown(absurd):
    usage = {"prompt_tokens": absurd, "completion_tokens": absurd, "cost": absurd}
    assert read("chat", {"usage": usage}).usage == Usage()


def test_openrouters_cost_includes_what_the_users_own_key_paid():
    usage = {"cost": 0.25, "is_byok": False, "cost_details": {"upstream_inference_cost": 2}}
    assert read("chat", {"usage": usage}).usage.cost_usd == 0.25
    assert read("chat", {"usage": {**usage, "is_byok": True}}).usage.cost_usd == 2.25


def test_ollamas_loading_time_is_in_seconds():
    assert read("ollama", {"done": True, "load_duration": 1_500_000_000}).usage == Usage(load_seconds=1.5)


def test_the_generation_id_survives_a_lost_body():
    assert read("chat", b"", headers=[("x-generation-id", "gen-1")]).id == "gen-1"


@pytest.mark.parametrize(
    ("format", "body"),
    [
        *((format, {"error": {"message": "overloaded"}}) for format in FORMATS),
        *((format, b"<html>Sign in</html>") for format in FORMATS),
        ("chat", {"choices": [{"finish_reason": "error"}]}),
        ("chat", sse({"choices": [{"error": {"code": 502}}]}, "[DONE]")),
        ("chat", sse({"choices": []}, '{"choi', "[DONE]")),
        ("chat", sse("[DONE]")),
        ("responses", {"status": "failed"}),
        ("responses", sse({"type": "response.failed", "response": {}})),
        ("anthropic", sse({"type": "error"}, {"type": "message_stop"})),
        ("gemini", {"promptFeedback": {"blockReason": "SAFETY"}}),
        ("gemini", sse({"candidates": [{"finishReason": "STOP"}, {"index": 1}]})),
        ("ollama", b'{"done":false}\n{"error":"out of memory"}\n'),
    ],
)
def test_a_failure_under_status_200_is_not_whole(format, body):
    assert not read(format, body).whole


def test_a_stream_may_have_comments_crlf_and_data_over_several_lines():
    body = b': wait\r\n\r\ndata:{"usage":\r\ndata: {"completion_tokens":2}}\r\n\r\ndata: [DONE]'
    reading = read("chat", body)
    assert (reading.whole, reading.usage) == (True, Usage(output_tokens=2))


def test_an_unknown_format_is_whole_by_its_status_alone():
    assert [read(None, b"x", status).whole for status in (200, 204, 302, 500)] == [True, True, False, False]


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("depth", [400, 900, 100_000])
def test_deep_nesting_raises_nothing(format, depth):
    nest = b"[" * depth + b"]" * depth
    body = b'{"messages":%b,"usage":%b,"error":%b}' % (nest, nest, nest)
    assert read_request("POST", CHAT, body).is_model
    assert not read(format, body).whole
    assert len(request_messages(format, body) + reply_messages(format, [], body)) <= 2


@settings(derandomize=True, deadline=None, database=None)
@given(st.sampled_from(FORMATS), st.sampled_from([b"", b"data: ", b"[", b'{"a":"']), st.binary(), st.text())
def test_arbitrary_bytes_have_no_usage(format, start, noise, url):
    assert read_request("POST", url, start + noise).model is None
    for coding in ("", "gzip", "deflate", "zstd", "br"):
        assert read(format, start + noise, headers=[("content-encoding", coding)]).usage.input_tokens is None
