"""What a call is charged: the right figure, or one that is marked as a lower bound.

List prices are those of the date below.
"""

import json
from datetime import UTC, datetime

import pytest

from ledger.providers.read import OTHER, read_reply, read_request
from ledger.state import reserving, tariffs
from ledger.state.protocol import Budget, Price, Protocol

TIME = int(datetime(2026, 11, 1, tzinfo=UTC).timestamp() * 1e6)
OPENAI, CLAUDE = "https://api.openai.com/v1/chat/completions", "https://api.anthropic.com/v1/messages"
GEMINI = "https://generativelanguage.googleapis.com/v1beta/models/%s:generateContent"
BEDROCK = "https://bedrock-runtime.us-east-1.amazonaws.com/model/anthropic.claude-3-5-haiku-20241022-v1%3A0/converse"
VERTEX = "https://aiplatform.googleapis.com/v1/publishers/anthropic/models/claude-sonnet-4-5@20250929:rawPredict"
AZURE = "https://x.openai.azure.com/openai/deployments/d/chat/completions"
INTERACTIONS = "https://generativelanguage.googleapis.com/v1beta/interactions"
COUNTS = {"input_tokens": 1000, "output_tokens": 100}
SONNET = "claude-sonnet-4-5"


def asking(url, model, **more):
    return read_request("POST", url, json.dumps({"model": model, "messages": [], **more}).encode())


def charge(url, model, reply, prices=None, **more):
    """The cost, and whether it is a lower bound."""
    asked = asking(url, model, **more)
    reading = read_reply(asked.format or OTHER, 200, [], json.dumps(reply).encode())
    if reading.usage.cost_usd is not None:
        return reading.usage.cost_usd, False
    protocol = Protocol(prices={model: prices} if prices else {})
    found = tariffs.charge(protocol, url, asked.model, asked.format, reading, TIME)
    return found and (round(found.usd, 6), found.partial)


def chat(prompt, completion, tier=None, **more):
    return {"service_tier": tier, "usage": {"prompt_tokens": prompt, "completion_tokens": completion, **more}}


def claude(read, written, **more):
    return {"usage": {"input_tokens": read, "output_tokens": written, **more}}


def gemini(read, written, candidate=None, **more):
    usage = {"promptTokenCount": read, "candidatesTokenCount": written, **more}
    return {"candidates": [candidate or {}], "usageMetadata": usage}


def cache_write(lifetime, tokens=10**5, output=0):
    return claude(
        0, output, cache_creation_input_tokens=tokens, cache_creation={f"ephemeral_{lifetime}_input_tokens": tokens}
    )


ADVISOR = {"type": "advisor_message", "model": "claude-opus-4-5", "input_tokens": 2518, "output_tokens": 22}
ADVISED = claude(2390, 121, iterations=[{"type": "message", "input_tokens": 2390, "output_tokens": 121}, ADVISOR])
IMAGE = gemini(10, 1290, candidatesTokensDetails=[{"modality": "IMAGE", "tokenCount": 1290}])
AUDIO = gemini(1000, 0, promptTokensDetails=[{"modality": "AUDIO", "tokenCount": 1000}])
WRITTEN = chat(10**5, 0, prompt_tokens_details={"cache_write_tokens": 10**5})
SEARCHED = {"output": [{"type": "web_search_call"}] * 2, **claude(1000, 0)}
GROUNDED = gemini(1000, 0, {"groundingMetadata": {"webSearchQueries": ["owls"]}})


@pytest.mark.parametrize(
    "url, model, reply, usd",
    [
        (OPENAI, "gpt-4.1-mini", chat(1000, 100, prompt_tokens_details={"cached_tokens": 500}), 0.00041),
        (OPENAI, "gpt-4.1-mini", chat(1000, 100, "priority"), 0.00098),
        ("https://api.openai.com/v1/responses", "gpt-4.1-mini", SEARCHED, 0.0204),
        (AZURE, "d", chat(1000, 0) | {"model": "gpt-4.1-mini"}, 0.0004),
        (CLAUDE, SONNET, cache_write("1h"), 0.6),
        (CLAUDE, SONNET, cache_write("5m"), 0.375),
        (CLAUDE, SONNET, claude(300_000, 1000), 1.8225),
        (CLAUDE, SONNET, claude(1000, 0, server_tool_use={"web_search_requests": 2}), 0.023),
        (CLAUDE, SONNET, ADVISED, (2390 * 3 + 121 * 15 + 2518 * 5 + 22 * 25) / 1e6),
        (GEMINI % "gemini-2.5-flash-image", None, IMAGE, 0.038703),
        (GEMINI % "gemini-2.5-flash", None, AUDIO, 0.001),
        ("https://openrouter.ai/api/v1/images", "a/b", {"usage": {"cost": 0.04}}, 0.04),
        ("https://api.perplexity.ai/chat/completions", "sonar", chat(1, 1, cost={"total_cost": 0.006}), 0.006),
        (BEDROCK, None, {"usage": {"inputTokens": 1000, "outputTokens": 100, "cacheReadInputTokens": 1000}}, 0.00128),
        ("https://api.cohere.com/v2/chat", "command-r-plus", {"usage": {"billed_units": COUNTS}}, 0.0045),
        (GEMINI % "gemini-2.5-flash", None, GROUNDED, 0.0353),
    ],
)
def test_list_prices(url, model, reply, usd):
    assert charge(url, model, reply) == (usd, False)


def test_openai_charges_a_quarter_more_for_a_cache_write():
    assert charge(OPENAI, "gpt-5.6", WRITTEN) == (1.25 * charge(OPENAI, "gpt-5.6", chat(10**5, 0))[0], False)


def test_claude_on_vertex_is_named_by_its_path():
    assert charge(VERTEX, None, claude(1000, 100), anthropic_version="vertex") == (0.0045, False)


@pytest.mark.parametrize(
    "url, model, reply",
    [
        (GEMINI % "gemini-2.5-flash-image", None, GROUNDED),
        (OPENAI, "gpt-4.1-mini", chat(1000, 100, "scale")),
        (OPENAI, "gpt-4.1-mini", chat(1000, 100, completion_tokens_details={"audio_tokens": 50})),
        (OPENAI, "gpt-4.1-mini", chat(10, 1, prompt_tokens_details={"cached_tokens": 500})),
    ],
)
def test_what_the_list_has_no_rate_for_is_a_lower_bound(url, model, reply):
    usd, partial = charge(url, model, reply)
    assert usd > 0 and partial


@pytest.mark.parametrize(
    "url, prices, reply, expected",
    [
        (CLAUDE, Price(input=3), cache_write("1h"), (0.6, False)),
        (CLAUDE, Price(input=3), cache_write("5m"), (0.375, False)),
        (CLAUDE, Price(input=3, cache_write=3.75), cache_write("1h"), (0.375, True)),
        (OPENAI, Price(input=5, cache_write=6.25), WRITTEN, (0.625, False)),
        (OPENAI, Price(input=5), WRITTEN, (0.5, True)),
        (OPENAI, Price(input=2, cached_input=0.2), chat(10**5, 0, num_cached_tokens=99_000), (0.0218, False)),
        (OPENAI, Price(input=1), chat(1000, 0, "priority"), (0.001, True)),
        (GEMINI % "m", Price(input=0.3, output=2.5), IMAGE, (0.003228, True)),
    ],
)
def test_the_protocols_own_prices(url, prices, reply, expected):
    assert charge(url, "m", reply, prices) == expected


def test_an_advisors_tokens_are_counted():
    usage = read_reply("anthropic", 200, [], json.dumps(ADVISED).encode()).usage
    assert (usage.input_tokens, usage.output_tokens) == (4908, 143)


def test_a_host_that_the_list_does_not_know_has_no_price_whatever_the_model():
    assert charge("https://proxy.example/v1/chat/completions", "gpt-4.1-mini", chat(1, 1)) is None


@pytest.mark.parametrize(
    "url, model, more, cap",
    [
        (OPENAI, "gpt-4.1", {"max_completion_tokens": 9}, 9),
        ("https://api.deepseek.com/chat/completions", "deepseek-chat", {"max_completion_tokens": 9}, None),
        ("http://localhost:11434/v1/chat/completions", "llama3", {"max_completion_tokens": 9}, None),
        ("http://gpu:8080/v1/chat/completions", "llama3:8b", {"max_completion_tokens": 9}, None),
        ("http://localhost:11434/v1/chat/completions", "llama3", {"max_completion_tokens": 9, "max_tokens": 7}, 7),
        (INTERACTIONS, "g", {"generation_config": {"max_output_tokens": 9}}, 9),
    ],
)
def test_a_cap_counts_only_where_it_is_heeded(url, model, more, cap):
    assert asking(url, model, **more).output_cap == cap


@pytest.mark.parametrize(
    "url, model, more, dearest",
    [
        (CLAUDE, SONNET, {"system": [{"cache_control": {"ttl": "1h"}}]}, lambda n: cache_write("1h", n, 50)),
        (CLAUDE, SONNET, {"system": "x" * 250_000}, lambda n: claude(n, 50)),
        (OPENAI, "gpt-4.1-mini", {"service_tier": "priority"}, lambda n: chat(n, 50, "priority")),
        (OPENAI, "gpt-5.6", {}, lambda n: chat(n, 50, prompt_tokens_details={"cache_write_tokens": n})),
    ],
)
def test_a_reservation_covers_the_dearest_reply(url, model, more, dearest):
    protocol = Protocol(budget=Budget(cost_usd=1))
    reserved = reserving.reserve(protocol, asking(url, model, max_tokens=50, **more), url, TIME)
    assert 0.95 < charge(url, model, dearest(reserved.input_tokens))[0] / round(reserved.cost_usd, 6) <= 1


def test_a_request_that_any_model_may_answer_has_no_priced_bound():
    asked = asking(OPENAI, "gpt-4.1-mini", max_tokens=5, models=["a/b"])
    assert reserving.reserve(Protocol(), asked, OPENAI, TIME).cost_usd is None


def test_a_price_list_that_raises_leaves_the_call_unpriced(monkeypatch):
    monkeypatch.setattr("genai_prices.types.ModelPrice.calc_price", lambda *_: 1 / 0)
    assert charge(OPENAI, "gpt-4.1-mini", chat(1, 1)) is None
