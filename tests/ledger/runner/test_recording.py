"""`ledger run` on ordinary scripts, through the real SDK."""

import gzip
import json
import stat
import threading

import pytest

from tests.support.project import KEY, OPENAI, codes
from tests.support.provider import DONE, completion, sse

STREAM = """
stream = client.chat.completions.create(model="m", messages=[{"role": "user", "content": "hi"}], stream=True)
"""


def test_a_script_is_recorded_verified_and_replayed_with_nothing_from_the_environment(project, provider):
    project.study('print(ask("hello"))', OPENAI)
    assert project.run().stdout == "re: hello\n"
    assert stat.S_IMODE((project / "study.ledger").stat().st_mode) == 0o600
    before = project.snapshot()
    assert {path.name for path in project.folder.iterdir()} == {".gitignore", "study.py", "study.ledger", "study.seals"}
    verdict = project.verify()
    assert verdict["ok"] and verdict["events"] == verdict["sealed_events"]
    receipt = project.replay()
    assert receipt["reconstructed_llm_requests"] == 1
    assert receipt["source_and_evidence_seals"] and receipt["accounting"]
    project.command("seals", "check")
    assert provider.prompts == ["hello"]
    assert project.snapshot() == before


def test_the_registration_is_sealed_and_the_intent_stored_before_the_request_leaves(project, provider):
    seen = []

    def handler(request, reply):
        seen.append(([event.kind for event in project.events()], [p.name for p in project.folder.glob("*/0*.json")]))
        reply.chat("ok")

    provider.handler = handler
    project.study('ask("a")')
    project.run()
    [(kinds, seals)] = seen
    assert kinds[-1] == "intent" and "seal" in kinds
    assert seals == ["0001-r1-registration.json"]


def test_identical_requests_keep_their_own_answers(project, provider):
    provider.handler = lambda request, reply: reply.chat("AB"[request.number - 1])
    project.study('ledger.fact("answers", [ask("same"), ask("same")])')
    project.run()
    assert project.events("fact")[0].body["value"] == ["A", "B"]
    assert project.replay()["scientific_facts_recomputed"] == 1


def test_a_gzip_reply_reads_the_same_live_and_replayed(project, provider):
    body = gzip.compress(json.dumps(completion("zipped")).encode())
    provider.handler = lambda request, reply: reply.send(body, headers={"content-encoding": "gzip"})
    project.study('print(ask("a"))')
    assert project.run().stdout == "zipped\n"
    assert project.events("return")[0].body["usage"] == {"input_tokens": 10, "output_tokens": 5}
    project.replay()


def test_a_chunk_reaches_the_script_while_its_stream_is_open(project, provider):
    acted = threading.Event()

    def handler(request, reply):
        if request.prompt == "seen":
            acted.set()
            return reply.chat("ok")
        reply.begin()
        reply.chunk(sse("one"))
        if acted.wait(20):
            reply.chunk(sse("two") + DONE)
            reply.end()

    provider.handler = handler
    project.study(STREAM + 'for chunk in stream: print(chunk.choices[0].delta.content, ask("seen"))', OPENAI)
    assert project.run().stdout == "one ok\ntwo ok\n"
    assert project.replay()["reconstructed_llm_requests"] == 3


@pytest.mark.parametrize("server_hangs_up", [False, True])
def test_a_stream_that_ends_early_is_replayed_as_it_ended(project, provider, server_hangs_up):
    def handler(request, reply):
        reply.begin()
        reply.chunk(sse("1") + sse("2"))
        if not server_hangs_up:
            provider.release.wait(30)

    provider.handler = handler
    project.study(
        f"""{STREAM}
try:
    for chunk in stream:
        print(text := chunk.choices[0].delta.content)
        if text == "2" and not {server_hangs_up}:
            stream.close()
            break
except Exception as error:
    print(type(error).__name__, error)
""",
        OPENAI,
    )
    lines = project.run(code=3 if server_hangs_up else 0).stdout.splitlines()
    assert lines[:2] == ["1", "2"] and len(lines) == 2 + server_hangs_up
    totals = project.events("close")[0].body["totals"]
    assert totals["held_input_tokens"] > 0 and "input_tokens" not in totals
    project.replay()


def test_an_error_status_raises_the_same_class_in_a_replay(project, provider):
    provider.handler = lambda request, reply: reply.send({"error": {}}, 429, {"retry-after-ms": "1"})
    project.study(
        """
        try:
            ask("a")
        except openai.RateLimitError as error:
            print(error.status_code)
        """,
        OPENAI,
    )
    assert project.run(code=3).stdout == "429\n"
    assert project.replay()["reconstructed_llm_requests"] == len(provider.requests) == 3


@pytest.mark.parametrize("coding", ["identity", "gzip"])
def test_a_key_reaches_no_stored_byte(project, provider, coding):
    def handler(request, reply):
        body = json.dumps({"error": f"bad {request.headers['authorization']} at {request.path}"}).encode()
        reply.send(gzip.compress(body) if coding == "gzip" else body, 400, {"content-encoding": coding})

    provider.handler = handler
    project.study("""
        key = os.environ["OPENAI_API_KEY"]
        response = client.post(URL, params={"key": key}, headers={"authorization": "Bearer " + key}, json=body("a"))
        print(ledger.fact("said", response.text))
        response.raise_for_status()
    """)
    assert KEY in project.run(code=1).stdout
    stored = project.events("return")[0].payload
    assert KEY.encode() not in project.stored_bytes() + (gzip.decompress(stored) if coding == "gzip" else b"")
    receipt = project.replay(code=3)
    assert codes(receipt) == ["open_revision"] and receipt["scientific_facts_recomputed"] == 1


def test_awkward_values_come_back_exact(project, provider):
    provider.handler = lambda request, reply: reply.chat("a\udc00b")
    project.study("""
        ledger.fact("text", ask("a"))
        ledger.fact("numbers", [float("nan"), float("inf"), 1.0, 2**64, 2**64 + 1])
    """)
    project.run()
    text, numbers = (event.body["value"] for event in project.events("fact"))
    assert text == "a\udc00b"
    assert repr(numbers) == repr([float("nan"), float("inf"), 1.0, 2**64, 2**64 + 1])
    assert project.replay()["scientific_facts_recomputed"] == 2


def test_async_calls_plain_and_streamed(project, provider):
    def handler(request, reply):
        if not request.json.get("stream"):
            return reply.chat(request.prompt)
        reply.begin()
        for part in (sse("x"), sse("y"), DONE):
            reply.chunk(part)
        reply.end()

    provider.handler = handler
    project.write(
        "study.py",
        """
        import asyncio, openai
        client = openai.AsyncOpenAI()
        async def ask(n):
            reply = await client.chat.completions.create(
                model="m", messages=[{"role": "user", "content": str(n)}], stream=n % 2 == 1)
            if n % 2:
                return "".join([chunk.choices[0].delta.content async for chunk in reply])
            return reply.choices[0].message.content
        async def main():
            print(await asyncio.gather(*map(ask, range(4))))
        asyncio.run(main())
        """,
    )
    assert project.run().stdout == "['0', 'xy', '2', 'xy']\n"
    assert project.replay()["reconstructed_llm_requests"] == 4


def test_a_run_that_records_nothing_is_inconclusive(project):
    project.write("study.py", "pass")
    assert "Nothing was recorded" in project.run(code=3).stderr
    assert codes(project.replay(code=3)) == ["nothing_to_check"]


def test_a_module_runs_with_its_own_options(project):
    project.write("pkg/__init__.py", "")
    project.write("pkg/__main__.py", "import sys, ledger; print(ledger.fact('argv', sys.argv[1:]))")
    assert project.ledger("run", "-m", "pkg", "--new", "-x").stdout == "['--new', '-x']\n"
    project.replay()


@pytest.mark.parametrize("code", ["ledger.fact('x', object())", "ledger.map(lambda n: object(), [{'n': 1}])"])
def test_a_value_that_cannot_be_stored_gets_one_clear_message(project, code):
    project.study(code)
    said = project.run(code=2).stderr
    assert "object" in said and "Traceback" not in said
    project.verify()
