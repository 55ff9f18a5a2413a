"""A simulated model on OpenAI's API. The same request always gets the same reply."""

import base64
import hashlib
import json
import struct

from tests.clients.server import event, stream
from tests.support.provider import DONE, completion


def embedding(text, as_base64):
    """Of the text's end only, since a framework may put the path of its file first."""
    vector = [byte / 255 for byte in hashlib.sha256(str(text)[-30:].encode()).digest()[:8]]
    return base64.b64encode(struct.pack("<8f", *vector)).decode() if as_base64 else vector


def response(body, say):
    """The Responses API's reply. `say` is shown the input as chat messages."""
    items = [{"role": "user", "content": body["input"]}] if isinstance(body["input"], str) else body["input"]
    messages = [{"role": "tool" if "output" in each else "", "content": each.get("output"), **each} for each in items]
    said = say(body | {"messages": messages}, "\n".join(str(each.get("content")) for each in messages))
    if isinstance(said, tuple):
        item = {"type": "function_call", "call_id": f"call_{len(items)}", "name": said[0]}
        item["arguments"] = json.dumps(said[1])
    else:
        item = {"type": "message", "role": "assistant"}
        item["content"] = [{"type": "output_text", "text": said, "annotations": []}]
    usage = {"input_tokens": 10, "output_tokens": 5, "total_tokens": 15}
    usage |= {"input_tokens_details": {"cached_tokens": 0}, "output_tokens_details": {"reasoning_tokens": 0}}
    return {
        "id": "resp_1",
        "object": "response",
        "created_at": 1,
        "model": body["model"],
        "status": "completed",
        "output": [item | {"id": "item_1", "status": "completed"}],
        "usage": usage,
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
    }


def handler(say):
    """`say` maps a request's JSON, and the text of its messages, to a reply's text or to (tool, arguments)."""

    def answer(request, reply):
        if request.method != "POST":
            return reply.send({"error": {"message": "not found"}}, 404)
        body = request.json
        if request.path.endswith("/embeddings"):
            texts = body["input"] if isinstance(body["input"], list) else [body["input"]]
            vectors = [embedding(text, body.get("encoding_format") == "base64") for text in texts]
            data = [{"object": "embedding", "index": n, "embedding": each} for n, each in enumerate(vectors)]
            usage = {"prompt_tokens": 8, "total_tokens": 8}
            return reply.send({"object": "list", "model": body["model"], "data": data, "usage": usage})
        if request.path.endswith("/responses"):
            return reply.send(response(body, say))
        said = say(body, "\n".join(str(message.get("content")) for message in body["messages"]))
        whole = completion(said, model=body["model"], created=1)
        choice = whole["choices"][0]
        if isinstance(said, tuple):
            function = {"name": said[0], "arguments": json.dumps(said[1])}
            call = {"index": 0, "id": f"call_{len(body['messages'])}", "type": "function", "function": function}
            choice.update(message={"role": "assistant", "content": None, "tool_calls": [call]})
            choice.update(finish_reason="tool_calls")
        if not body.get("stream"):
            return reply.send(whole)
        choice["delta"] = choice.pop("message")
        stream(reply, [event(whole | {"object": "chat.completion.chunk"}), DONE])

    return answer
