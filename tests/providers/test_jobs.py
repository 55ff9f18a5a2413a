"""The bodies of batches, and the error replies whose status misleads."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ledger.providers import jobs
from ledger.providers.read import read_reply, read_request
from tests.support.aws_events import aws_event


def lines(*documents):
    return "\r\n".join(map(json.dumps, documents)).encode()


@pytest.mark.parametrize(
    "line, format, status",
    [
        ({"custom_id": "a", "response": {"status_code": 200, "body": {"object": "response"}}}, "responses", 200),
        ({"custom_id": "a", "response": {"status_code": 200, "body": {"object": "list"}}}, "embeddings", 200),
        ({"custom_id": "a", "response": {"status_code": 429, "body": {"error": {}}}, "error": None}, "chat", 429),
        ({"custom_id": "a", "response": None, "error": {"code": "batch_expired"}}, "chat", 400),
        ({"custom_id": "a", "result": {"type": "expired"}}, "anthropic", 400),
        ({"key": "a", "error": {"code": 8}}, "chat", 400),
        ({"key": "a", "response": {"embedding": {"values": [1]}}}, "embeddings", 200),
    ],
)
def test_each_kind_of_result_is_told_apart(line, format, status):
    assert [(each.name, each.format, each.status) for each in jobs.read_results(lines(line))] == [("a", format, status)]


def test_a_downloaded_input_file_holds_no_results():
    assert jobs.read_results(lines({"custom_id": "a", "url": "/v1/chat/completions", "body": {"model": "m"}})) == []


@pytest.mark.parametrize(
    "status, file, state",
    [("finalizing", "f", "running"), ("failed", None, "settled"), ("expired", "f", "finished")],
)
def test_a_batch_is_settled_by_its_status_only_if_it_left_no_results(status, file, state):
    reply = {"id": "b", "object": "batch", "status": status, "output_file_id": file, "metadata": {"state": "mine"}}
    assert jobs.read_status(lines(reply))[0].state == state


@pytest.mark.parametrize("base", ["https://api.openai.com/v1", "https://x.openai.azure.com/openai"])
def test_a_request_of_a_batch_is_read_as_it_would_be_alone(base):
    line = {"custom_id": "a", "url": "/v1/responses", "body": {"model": "m", "max_output_tokens": 7}}
    [request] = jobs.requests(f"{base}/batches?api-version=1", b'{"input_file_id": "f"}', lines(line) + b"\n\n")
    assert read_request("POST", request.url, request.body).output_cap == 7


def test_a_batch_with_a_line_that_cannot_be_read_is_of_unknown_size():
    assert jobs.requests("https://h/v1/batches", b"{}", lines({"body": {"model": "m"}}) + b"\n{oops") is None


@pytest.mark.parametrize(
    "error, is_the_providers",
    [
        ({"error": {"message": "You have reached your specified API usage limits."}}, True),
        ({"error": {"code": "billing_hard_limit_reached"}}, True),
        ({"error": {"type": "budget_exceeded"}}, True),
        ([{"error": {"message": "API key not valid. Please pass a valid API key."}}], True),
        ({"error": {"message": "This model's maximum context length is 8192 tokens."}}, False),
        ({"error": {"message": "Invalid schema for function 'get_billing_address'."}}, False),
        ({"detail": [{"msg": "Field required", "input": "What is my credit balance?"}]}, False),
    ],
)
def test_a_400_is_the_providers_only_if_it_blames_the_account(error, is_the_providers):
    assert read_reply("chat", 400, [], lines(error)).provider_fault == is_the_providers


def test_amazons_stream_is_not_whole_wherever_it_is_cut():
    stream = aws_event("messageStart", {}) + aws_event("messageStop", {})
    assert [size for size in range(len(stream) + 1) if read_reply("bedrock", 200, [], stream[:size]).whole] == [
        len(stream)
    ]


KEYS = "id name object status state metadata output response result type body custom_id requests batch inputConfig url"
DOCUMENTS = st.recursive(
    st.sampled_from([None, 1, "batch", "batches/b", "completed", "succeeded", "\udc00"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(KEYS.split()), inner),
)


@settings(derandomize=True, deadline=None, database=None)
@given(DOCUMENTS)
def test_no_body_makes_a_reader_raise(document):
    body = lines(document)
    assert all(isinstance(each.name, str) for each in jobs.read_results(body) + (jobs.requests("/", body, body) or []))
    assert isinstance(jobs.read_status(body), tuple | None)
    assert isinstance(jobs.input_file(body) or jobs.uploaded_id(body), str | None)
