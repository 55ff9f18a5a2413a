"""A model that speaks each provider's wire format: it greets, or calls the `weather` tool once."""

import json

from tests.support.aws_events import aws_event
from tests.support.provider import DONE, completion

WORDS, ARGUMENTS, INPUT, OUTPUT = ("Hello ", "there"), {"city": "Oslo"}, 11, 7
TEXT = "".join(WORDS)


def stream(reply, chunks, content_type="text/event-stream"):
    reply.begin(headers={"content-type": content_type})
    for chunk in chunks:
        reply.chunk(chunk)
    reply.end()


def event(data, named=False):
    return (f"event: {data['type']}\n" if named else "").encode() + f"data: {json.dumps(data)}\n\n".encode()


def chat(request, reply, tool):
    usage = {"prompt_tokens": INPUT, "completion_tokens": OUTPUT, "total_tokens": INPUT + OUTPUT}
    whole = completion(TEXT, usage=usage)
    if tool:
        call = {"id": "c1", "type": "function", "function": {"name": "weather", "arguments": json.dumps(ARGUMENTS)}}
        whole["choices"][0].update(message={"role": "assistant", "tool_calls": [call]}, finish_reason="tool_calls")
    if not request.json.get("stream"):
        return reply.send(whole)
    base = {"id": "gen-1", "object": "chat.completion.chunk", "created": 1, "model": "m"}
    choices = [{"index": 0, "delta": {"role": "assistant", "content": word}} for word in WORDS]
    choices.append({"index": 0, "delta": {}, "finish_reason": "stop"})
    chunks = [*({**base, "choices": [each]} for each in choices), {**base, "choices": [], "usage": usage}]
    stream(reply, [*map(event, chunks), DONE])


def messages(request, reply, tool):
    block = {"type": "tool_use", "id": "c1", "name": "weather", "input": ARGUMENTS}
    whole = {"id": "m1", "type": "message", "role": "assistant", "model": "m", "stop_reason": "end_turn"}
    whole |= {"content": [block if tool else {"type": "text", "text": TEXT}]}
    whole |= {"usage": {"input_tokens": INPUT, "output_tokens": OUTPUT}}
    if not request.json.get("stream"):
        return reply.send(whole)
    events = [
        {"type": "message_start", "message": {**whole, "content": []}},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
        *({"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": w}} for w in WORDS),
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": OUTPUT}},
        {"type": "message_stop"},
    ]
    stream(reply, [event(each, named=True) for each in events])


def gemini(request, reply, tool):
    def answer(part, **end):
        usage = {"promptTokenCount": INPUT, "candidatesTokenCount": OUTPUT}
        candidate = {"content": {"role": "model", "parts": [part]}, **end}
        return {"candidates": [candidate], "usageMetadata": usage, "modelVersion": "m"}

    if "streamGenerate" in request.path:
        return stream(reply, map(event, [answer({"text": WORDS[0]}), answer({"text": WORDS[1]}, finishReason="STOP")]))
    part = {"functionCall": {"name": "weather", "args": ARGUMENTS}} if tool else {"text": TEXT}
    reply.send(answer(part, finishReason="STOP"))


def ollama(request, reply, tool):
    def answer(text, **more):
        return {"model": "m", "message": {"role": "assistant", "content": text, **more}, "done": False}

    end = {"done": True, "prompt_eval_count": INPUT, "eval_count": OUTPUT}
    if request.json["stream"]:
        lines = [*map(answer, WORDS), answer("") | end]
        return stream(reply, [json.dumps(line).encode() + b"\n" for line in lines], "application/x-ndjson")
    calls = [{"function": {"name": "weather", "arguments": ARGUMENTS}}]
    reply.send((answer("", tool_calls=calls) if tool else answer(TEXT)) | end)


def converse(request, reply, tool):
    if request.path.endswith("-stream"):
        events = [aws_event("contentBlockDelta", {"contentBlockIndex": 0, "delta": {"text": w}}) for w in WORDS]
        events.append(aws_event("messageStop", {"stopReason": "end_turn"}))
        return stream(reply, events, "application/vnd.amazon.eventstream")
    block = {"toolUse": {"toolUseId": "c1", "name": "weather", "input": ARGUMENTS}} if tool else {"text": TEXT}
    reply.send({"output": {"message": {"role": "assistant", "content": [block]}}, "stopReason": "end_turn"})


ROUTES = {
    "/chat/completions": chat,
    "/messages": messages,
    "Content": gemini,
    "/api/chat": ollama,
    "/converse": converse,
}


def answer(request, reply):
    route = next(route for part, route in ROUTES.items() if part in request.path)
    route(request, reply, tool=b"weather" in request.body and b"sleet in Oslo" not in request.body)
