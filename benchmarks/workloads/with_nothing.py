"""The same chats with one reply that is always at hand. This is the script's own time, which no replay can beat."""

import json
import sys

import httpx
from chats import main
from prose import Prose

choice = {"index": 0, "message": {"role": "assistant", "content": Prose(1).text(500)}, "finish_reason": "stop"}
REPLY = json.dumps({"id": "chatcmpl-1", "model": "m", "choices": [choice]}).encode()
HEADERS = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(REPLY))]

httpx.HTTPTransport.handle_request = lambda *_: httpx.Response(200, headers=HEADERS, stream=httpx.ByteStream(REPLY))
main(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]))
