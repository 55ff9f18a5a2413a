import json

import pytest

from ledger.providers.messages import Message, reply_messages, request_messages

CALL = '[tool call] add({"a": 1})'
FUNCTION = {"name": "add", "arguments": '{"a": 1}'}
REQUESTS = {
    "chat": {
        "messages": [
            {"role": "system", "content": "Be brief."},
            {"role": "user", "content": [{"type": "text", "text": "Hi"}, {"type": "image_url"}]},
            {"role": "assistant", "content": None, "tool_calls": [{"function": FUNCTION}]},
        ]
    },
    "responses": {
        "instructions": "Be brief.",
        "input": [
            {"role": "user", "content": [{"type": "input_text", "text": "Hi"}, {"type": "input_image"}]},
            {"type": "function_call", **FUNCTION},
        ],
    },
    "anthropic": {
        "system": [{"type": "text", "text": "Be brief."}],
        "messages": [
            {"role": "user", "content": [{"type": "text", "text": "Hi"}, {"type": "image", "source": {}}]},
            {"role": "assistant", "content": [{"type": "tool_use", "name": "add", "input": {"a": 1}}]},
        ],
    },
    "gemini": {
        "systemInstruction": {"parts": [{"text": "Be brief."}]},
        "contents": [
            {"parts": [{"text": "Hi"}, {"inlineData": {"mimeType": "image/png", "data": "AAAA"}}]},
            {"role": "model", "parts": [{"functionCall": {"name": "add", "args": {"a": 1}}}]},
        ],
    },
    "ollama": {
        "messages": [
            {"role": "system", "content": "Be brief."},
            {"role": "user", "content": "Hi", "images": ["AAAA"]},
            {"role": "assistant", "tool_calls": [{"function": {"name": "add", "arguments": {"a": 1}}}]},
        ]
    },
}
STREAMS = {
    "chat": [
        {"choices": [{"delta": delta}]}
        for delta in (
            {"content": "On "},
            {"content": "it."},
            {"tool_calls": [{"index": 0, "function": {"name": "add", "arguments": '{"a"'}}]},
            {"tool_calls": [{"index": 0, "function": {"arguments": ": 1}"}}]},
        )
    ],
    "responses": [
        {"type": "response.output_text.delta", "output_index": 0, "delta": "On "},
        {"type": "response.output_text.delta", "output_index": 0, "delta": "it."},
        {"type": "response.output_item.added", "output_index": 1, "item": {"name": "add"}},
        {"type": "response.function_call_arguments.delta", "output_index": 1, "delta": '{"a": 1}'},
    ],
    "anthropic": [
        {"index": 0, "content_block": {"type": "text", "text": "On "}},
        {"index": 0, "delta": {"text": "it."}},
        {"index": 1, "content_block": {"type": "tool_use", "name": "add", "input": {}}},
        {"index": 1, "delta": {"partial_json": '{"a": 1}'}},
    ],
    "gemini": [
        {"candidates": [{"content": {"parts": [part]}}]}
        for part in ({"text": "On "}, {"text": "it."}, {"functionCall": {"name": "add", "args": {"a": 1}}})
    ],
    "ollama": [
        {"message": message}
        for message in ({"content": "On "}, {"content": "it."}, {"tool_calls": [{"function": FUNCTION}]})
    ],
}


@pytest.mark.parametrize("format", REQUESTS)
def test_one_conversation_reads_the_same_in_every_format(format):
    assert request_messages(format, json.dumps(REQUESTS[format]).encode()) == [
        Message("system", "Be brief."),
        Message("user", "Hi\n[image]"),
        Message("assistant", CALL),
    ]


@pytest.mark.parametrize("format", STREAMS)
def test_a_stream_is_assembled_as_far_as_it_came(format):
    frame = "{}\n" if format == "ollama" else "data: {}\n\n"
    body = "".join(frame.format(json.dumps(event)) for event in STREAMS[format]).encode()
    messages = reply_messages(format, [], body)
    assert {message.role for message in messages} == {"assistant"}
    assert "\n".join(message.text for message in messages) == f"On it.\n{CALL}"


def test_a_tool_result_is_marked():
    body = json.dumps({"input": [{"type": "function_call_output", "output": "2"}]}).encode()
    assert request_messages("responses", body) == [Message("tool", "[tool result] 2")]


def test_a_lone_surrogate_is_kept():
    body = json.dumps({"choices": [{"message": {"content": "a\udc00"}}]}).encode()
    assert reply_messages("chat", [], body) == [Message("assistant", "a\udc00")]


def test_an_error_reads_as_its_message():
    assert reply_messages("chat", [], b'{"error":{"message":"No credit"}}') == [Message("error", "No credit")]
