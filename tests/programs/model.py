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
