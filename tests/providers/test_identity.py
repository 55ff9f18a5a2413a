import json

import pytest

from ledger.providers.identity import Identity, lookup_url, read_identity


@pytest.mark.parametrize(
    ("via", "request_url", "generation", "expected"),
    [
        ("openrouter", "https://h/api/v1/chat/completions", "g", "https://h/api/v1/generation?id=g"),
        ("openrouter", "http://u:p@h:8/x/messages?k=1", "a&b/#", "http://h:8/x/generation?id=a%26b%2F%23"),
        ("openrouter", "https://h/api/v1/responses", None, None),
        ("openrouter", "https://h/other", "g", None),
        ("ollama", "http://[::1]:11434/proxy/api/chat", None, "http://[::1]:11434/proxy/api/tags"),
        ("ollama", "http://h/v1/chat/completions", "g", "http://h/api/tags"),
        ("ollama", "http://[broken/api/chat", None, None),
    ],
)
def test_a_lookup_stays_on_the_requests_origin_and_prefix(via, request_url, generation, expected):
    assert lookup_url(via, request_url, generation) == expected


def test_a_generation_record_gives_model_provider_and_cost():
    record = {"data": {"id": "g", "model": "v/m-1", "provider_name": "P", "total_cost": 0}}
    assert read_identity("openrouter", "v/m", json.dumps(record).encode()) == Identity("v/m-1", "P", 0.0, "g")


@pytest.mark.parametrize("via", ["openrouter", "ollama"])
@pytest.mark.parametrize("body", [b"", b"[]", b'{"error":{"code":404}}', b'{"data":null,"models":[1]}'])
def test_anything_else_is_no_record_yet(via, body):
    assert read_identity(via, "m", body) is None


@pytest.mark.parametrize(("asked", "digest"), [("m", "b"), ("M:latest", "b"), ("m:1b", "a"), ("m:7b", None)])
def test_an_ollama_model_is_identified_by_the_digest_of_its_tag(asked, digest):
    tags = {"models": [{"name": "m:1b", "digest": "a"}, {"name": "m:latest", "digest": "b"}]}
    assert read_identity("ollama", asked, json.dumps(tags).encode()) == (digest and Identity(digest))
