"""Exchanges that other projects recorded with real providers, served again from loopback."""

import base64
import hashlib
import json
import re
from pathlib import Path

import pytest

from ledger.providers.encoding import decode_content
from tests.ledger.http.rig import SOME_HEAVY, certify, project_for

FILE = Path(__file__).parents[3] / "../shared/traffic/exchanges.jsonl"

pytestmark = pytest.mark.skipif(not FILE.is_file(), reason="the recorded traffic (../shared/traffic) is absent")


@pytest.mark.parametrize("stack", SOME_HEAVY)
def test_real_traffic_is_recorded_and_replayed_byte_for_byte_with_its_token_counts(stack, tmp_path, provider):
    exchanges = [json.loads(line) for line in FILE.read_text(encoding="utf-8").splitlines()]
    bodies = [base64.b64decode(each["response_body_b64"]) for each in exchanges]
    listing = [
        {
            "method": each["method"],
            "target": "/" + each["url"].split("/", 3)[3],
            "headers": {**each["request_headers"], "x-number": str(number)},
            "body": each["request_body_b64"],
        }
        for number, each in enumerate(exchanges)
    ]

    def serve(request, reply):
        if request.path == "/list":
            return reply.send(listing)
        number = int(request.headers["x-number"])
        exchange, body = exchanges[number], bodies[number]
        if not exchange["stream"]:
            return reply.send(body, exchange["status"], exchange["response_headers"])
        reply.begin(exchange["status"], exchange["response_headers"])
        for at in range(0, len(body), 1500):
            reply.chunk(body[at : at + 1500])
        reply.end()

    provider.handler = serve
    project = project_for(tmp_path, "traffic.py", certify(tmp_path)[1])
    done = project.ledger("run", "study.py", stack, provider.origin, code=None)

    contents = [
        decode_content(body, each["response_headers"].get("content-encoding", ""))
        for each, body in zip(exchanges, bodies, strict=True)
    ]
    expected = [f"{e['status']} {hashlib.sha256(c).hexdigest()}" for e, c in zip(exchanges, contents, strict=True)]
    assert len(expected) == 152
    assert done.stdout.splitlines() == expected, done.stderr
    intents, returns = project.events("intent")[1:], project.events("return")[1:]
    assert [event.payload for event in intents] == [base64.b64decode(each["request_body_b64"]) for each in exchanges]
    assert [event.payload for event in returns] == bodies

    known = 0
    for exchange, content, intent, returned in zip(exchanges, contents, intents, returns, strict=True):
        counts = [returned.body["usage"].get(name) for name in ("input_tokens", "output_tokens")]
        if exchange["usage"] and (intent.body.get("format") or counts != [None, None]):
            known += 1
            stated = [*exchange["usage"].values()][:2]
            # Cohere states both the tokens it used and the fewer that it bills. The ledger keeps the billed ones.
            if billed := re.findall(rb'"billed_units":\s*(\{[^{}]*\})', content):
                stated = [json.loads(billed[-1]).get(name, 0) for name in ("input_tokens", "output_tokens")]
            assert [count or 0 for count in counts] == stated, exchange["id"]
        elif counts == [0, 0]:  # such as making a thread or an assistant, which is known to cost nothing
            assert not intent.body.get("asks_model") and not intent.body.get("opaque"), exchange["id"]
        else:
            makes_no_tokens = intent.body.get("format") and "/embed" in exchange["url"]
            assert counts == [None, None] or (makes_no_tokens and counts == [None, 0]), exchange["id"]
            assert not exchange["usage"] or exchange["provider"] in ("other", "openai-other"), exchange["id"]
    assert known > 100

    receipt = project.replay(code=None)
    assert receipt["findings"] == []
    assert len(provider.requests) == 153
