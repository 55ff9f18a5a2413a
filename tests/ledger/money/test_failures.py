"""A failure that time can heal is the provider's: never a zero, never reused, and tried again."""

import base64
import json

import pytest

from tests.clients.test_clients import AWS
from tests.support.aws_events import aws_event
from tests.support.provider import sse

NO_CREDIT = {
    "type": "error",
    "error": {"type": "invalid_request_error", "message": "Your credit balance is too low to access the API."},
}
MESSAGE = {"type": "message", "content": [{"type": "text", "text": "hi"}], "usage": {"input_tokens": 1}}
CLAUDE = """
def claude(n):
    request = body(str(n), max_tokens=5)
    return client.post(os.environ["OPENAI_BASE_URL"] + "/messages", json=request).raise_for_status().json()
"""


def test_a_resume_sends_what_failed_for_want_of_credit(project, provider):
    provider.handler = lambda request, reply: reply.send(*((NO_CREDIT, 400) if request.number == 2 else (MESSAGE,)))
    project.study(CLAUDE + "for n in range(3): claude(n)")
    project.run(code=1)
    project.run()
    assert provider.prompts == ["0", "1", "1", "2"]
    project.replay()


def test_a_caught_want_of_credit_is_no_zero_and_the_studys_own_fault_is(project, provider):
    too_long = {"error": {"type": "invalid_request_error", "message": "prompt is too long"}}
    replies = {"0": (MESSAGE,), "1": (NO_CREDIT, 400), "2": (too_long, 400)}
    provider.handler = lambda request, reply: reply.send(*replies[request.prompt])
    cells = """
def cell(n):
    try:
        ledger.score("right", bool(claude(n)))
    except httpx.HTTPError:
        ledger.score("right", 0)
ledger.map(cell, [{"n": n} for n in range(3)])
"""
    project.study(CLAUDE + cells)
    project.run(code=3)
    shown = project.show()
    assert (shown["cells"], shown["scores"][0]["mean"]) == ({"completed": 2, "provider_missing": 1}, 0.5)
    replies["1"] = (MESSAGE,)
    project.run()
    assert (project.show()["cells"], provider.prompts.count("0")) == ({"completed": 3}, 1)


@pytest.mark.heavy
@pytest.mark.parametrize("code", [0, 4])
def test_the_same_command_sends_what_a_script_caught_for_want_of_credit(project, provider, code):
    provider.handler = lambda request, reply: reply.send(*((NO_CREDIT, 400) if request.number == 2 else (MESSAGE,)))
    study = f"""
for n in range(3):
    try:
        print(claude(n)["type"], file=open("out.txt", "a"))
    except httpx.HTTPError:
        print("failed", file=open("out.txt", "a"))
raise SystemExit({code} if "failed" in open("out.txt").read() else 0)
"""
    project.study(CLAUDE + study)
    project.run(code=code or 3)
    project.run()
    assert (provider.prompts, (project / "out.txt").read_text()) == (["0", "1", "2", "1"], "message\n" * 3)
    project.replay()


CATCHING = """
import sys, uuid
for n in "abc":
    try:
        {call}
    except httpx.HTTPError:
        pass
ask("last")
{end}
"""
CLOSING = 'with client.stream("POST", URL, json=body(n)) as got: next(got.raise_for_status().iter_lines())'


@pytest.mark.parametrize(
    ("call", "end", "third"),
    [
        ("ask(n)", "os.kill(os.getpid(), 9)", "answered"),
        pytest.param("ask(f'{n} {uuid.uuid4()}')", "sys.exit(4)", "answered", marks=pytest.mark.heavy),
        pytest.param("ask(n)", "sys.exit(4)", "dropped", marks=pytest.mark.heavy),
        pytest.param(CLOSING, "sys.exit(4)", "streamed", marks=pytest.mark.heavy),
    ],
)
def test_a_caught_error_leaves_a_resume_alone_where_a_refill_could_pay_twice(project, provider, call, end, third):
    def handler(request, reply):
        if request.number == 2:
            reply.send({}, 429)
        elif request.number != 3 or third == "answered":
            reply.chat("hi")
        elif third == "streamed":
            reply.begin()
            reply.chunk(sse("one"))
            provider.release.wait(30)

    provider.handler = handler
    project.study(CATCHING.format(call=call, end=end))
    said = project.run(code=None).stderr
    assert ("--reuse r1 study.py` asks again" in said) == ("exit" in end)
    project.run(code=None)
    assert (len(provider.prompts), len(project.events("registration"))) == (4, 1)


@pytest.mark.heavy
def test_another_trial_is_no_refill(project, provider):
    provider.handler = lambda request, reply: reply.send(*((NO_CREDIT, 400) if request.number == 2 else (MESSAGE,)))
    project.study('print(os.environ["TRIAL"], [client.post(URL, json=body(n)).status_code for n in "ab"])')
    project.run(code=3, env=project.env | {"TRIAL": "1"})
    project.run(env=project.env | {"TRIAL": "2"})
    assert provider.prompts == ["a", "b", "a", "b"]


def chunk(document):
    return aws_event("chunk", {"bytes": base64.b64encode(json.dumps(document).encode()).decode()})


START = {"type": "message_start", "message": {"id": "m1", "model": "claude", "usage": {"input_tokens": 3}}}
THROTTLED = aws_event("throttlingException", {"message": "Too many requests"}, exception=True)
OVERLOADED = {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}
CLAUDE_BODY = {"anthropic_version": "2023", "max_tokens": 5, "messages": []}
BROKEN_STREAMS = {
    "/model/m/converse-stream": ({"messages": []}, [aws_event("messageStart", {"role": "assistant"}), THROTTLED]),
    "/model/c/invoke-with-response-stream": (CLAUDE_BODY, [chunk(START), THROTTLED]),
    "/model/l/invoke-with-response-stream": ({"prompt": "a"}, [chunk({"generation": "b"}), THROTTLED]),
    "/publishers/anthropic/models/c:streamRawPredict": (
        CLAUDE_BODY,
        [f"event: {each['type']}\ndata: {json.dumps(each)}\n\n".encode() for each in (START, OVERLOADED)],
    ),
    "/generate_stream": ({"inputs": "a"}, [b'data:{"token": {"text": "b"}}\n\n', b'data:{"error": "overloaded"}\n\n']),
}


def break_streams(request, reply):
    reply.begin(headers={} if "/model/" not in request.path else {"content-type": "application/vnd.amazon.eventstream"})
    for piece in BROKEN_STREAMS[request.path.removeprefix("/v1")][1]:
        reply.chunk(piece)
    reply.end()


def test_an_error_inside_a_200_stream_is_missing_and_never_reused(project, provider):
    provider.handler = break_streams
    cells = [{"path": path, "request": json.dumps(request)} for path, (request, _) in BROKEN_STREAMS.items()]
    project.study(
        f"""
        def cell(path, request):
            client.post(os.environ["OPENAI_BASE_URL"] + path, content=request)
            ledger.score("right", 0)
        ledger.map(cell, {cells!r})
        """
    )
    project.run(code=3)
    assert project.show()["cells"] == {"provider_missing": len(cells)}
    project.run("--reuse", "r1", code=3)
    assert len(provider.requests) == 2 * len(cells)


@pytest.mark.heavy
def test_botocore_meets_the_error_and_a_resume_tries_again(project, provider):
    pytest.importorskip("botocore")

    def handler(request, reply):
        if request.number == 1:
            return break_streams(request, reply)
        usage = {"usage": {"inputTokens": 7, "outputTokens": 2}}
        reply.send(aws_event("messageStop", {"stopReason": "end_turn"}) + aws_event("metadata", usage))

    provider.handler = handler
    project.env |= {name: value.format(provider.origin) for name, value in AWS.items()}
    project.env["AWS_EC2_METADATA_DISABLED"] = "true"
    project.study(
        """
        import botocore.session
        client = botocore.session.Session().create_client("bedrock-runtime")
        list(client.converse_stream(modelId="m", messages=[])["stream"])
        """,
        start="",
    )
    assert "throttlingException" in project.run(code=1).stderr
    project.run()
    assert project.show()["accounting"]["actual"]["input_tokens"] == 7
    project.replay()


def test_a_finished_stream_needs_no_done(project, provider):
    def handler(request, reply):
        last = {
            "choices": [{"delta": {}, "finish_reason": "stop"}],
            "usage": {"prompt_tokens": 7, "completion_tokens": 2},
        }
        reply.begin()
        reply.chunk(sse("hi") + f"data: {json.dumps(last)}\n\n".encode())
        reply.end()

    provider.handler = handler
    project.study("client.post(URL, json=body('a', stream=True))")
    project.run()
    shown = project.show()
    assert (shown["unanswered"], shown["accounting"]["actual"]["output_tokens"]) == (False, 2)
