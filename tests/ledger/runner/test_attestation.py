"""When a return becomes an observation."""

import json
import signal

import pytest

from tests.support.project import KEY, OPENAI, finish
from tests.support.provider import DONE, sse

STUDY = 'print(ask("a"))'


def attest(via="openrouter", poll="[0, 0.05, 0.1]", accepted="m-2026"):
    return f'[[attest]]\nvia = "{via}"\npoll = {poll}\nmodels = {{ "m" = "{accepted}" }}'


def route(provider, missing=0, **record):
    """Chats answer at once, and the first `missing` lookups find nothing."""

    def handler(request, reply):
        if request.method == "POST":
            return reply.chat("PRIVATE")
        if len(lookups(provider)) <= missing:
            return reply.send({"error": {"code": 404}}, 404)
        reply.send({"data": {"id": "gen-1", "model": "m-2026", "provider_name": "P", "total_cost": 0.25, **record}})

    provider.handler = handler


def lookups(provider):
    return [request for request in provider.requests if request.method == "GET"]


def test_only_the_lookup_is_retried_until_the_record_comes(project, provider):
    route(provider, missing=1)
    project.study(STUDY, OPENAI, attest(poll="[0, 1, 2]"))
    assert project.run().stdout == "PRIVATE\n"
    assert provider.prompts == ["a"]
    assert [(each.path, each.headers["authorization"]) for each in lookups(provider)] == 2 * [
        ("/v1/generation?id=gen-1", f"Bearer {KEY}")
    ]
    kinds = [event.kind for event in project.events() if event.ref == project.events("intent")[0].seq]
    assert kinds == ["return", "metadata", "metadata", "terminal"]
    assert project.show()["accounting"]["actual"]["cost_usd"] == 0.25
    assert KEY.encode() not in project.stored_bytes()
    project.replay()


@pytest.mark.parametrize(
    "fault", [{"missing": 99}, {"model": "m-other"}, {"id": "gen-2"}, {"total_cost": None}, {"provider_name": None}]
)
def test_a_failed_attestation_quarantines_the_reply_and_freezes(project, provider, fault):
    route(provider, **fault)
    project.study('try:\n  print(ask("a"))\nexcept BaseException:\n  ask("b")', protocol=attest())
    done = project.run(code=3)
    assert provider.prompts == ["a"] and "PRIVATE" not in done.stdout + done.stderr
    shown = project.show()
    assert (shown["status"], shown["calls"]["quarantined"]) == ("frozen", 1)
    assert "PRIVATE" not in project.ledger("log", "--bodies").stdout
    project.replay()


def test_a_later_lookup_and_an_unblinding_are_sealed_and_reopen_nothing(project, provider):
    route(provider, missing=1)
    project.study(STUDY, OPENAI, attest(poll="[0]"))
    project.run(code=3)
    before, seq = project.show()["calls"], project.events("intent")[0].seq
    assert "OPENAI_API_KEY" in project.ledger("lookup", seq, code=2, env=project.bare_env).stderr
    assert "no call" in project.ledger("lookup", 1, code=2).stderr
    assert json.loads(project.ledger("lookup", seq, "--json").stdout)["model"] == "m-2026"
    assert "PRIVATE" in project.ledger("log", "--bodies", "--unblind").stdout
    assert [event.revision for event in project.events("lookup") + project.events("unblind")] == [None, None]
    assert project.show()["calls"] == before
    project.verify()


def test_a_stream_is_held_back_whole(project, provider):
    def handler(request, reply):
        reply.begin()
        reply.chunk(sse("PRIVATE"))
        reply.chunk(DONE)
        reply.end()

    provider.handler = handler
    project.study(
        "with client.stream('POST', URL, json=body('a')) as reply:\n  for line in reply.iter_lines(): print(line)",
        protocol=attest("response"),
    )
    assert project.run(code=3).stdout == ""
    project.write("ledger.toml", attest("response", accepted="m"))
    assert "PRIVATE" in project.run().stdout
    project.replay()


def test_a_reply_that_is_not_whole_is_no_way_round_attestation(project, provider):
    def handler(request, reply):
        reply.begin()
        reply.chunk(sse("PRIVATE"))
        reply.end()

    provider.handler = handler
    project.study("print(client.post(URL, json=body('a', stream=True)).text)", protocol=attest("response"))
    assert "PRIVATE" not in project.run(code=3).stdout
    project.replay()


def test_ollama_is_attested_by_its_digest(project, provider):
    provider.handler = lambda request, reply: reply.send(
        {"models": [{"name": "m:latest", "digest": "abc123"}]}
        if request.path == "/api/tags"
        else {"model": "m", "message": {"content": "hi"}, "done": True, "prompt_eval_count": 3, "eval_count": 1}
    )
    project.study(
        f'client.post("{provider.origin}/api/chat", json=body("a"))', protocol=attest("ollama", "[0]", "abc123")
    )
    project.run()
    project.write("ledger.toml", attest("ollama", "[0]", "other"))
    project.run(code=3)


def test_the_users_function_attests_and_is_not_called_in_a_replay(project, provider):
    project.write(
        "checks.py", "def served(call):\n  open('../calls', 'a').write('x')\n  return call['served'] + '-2026'"
    )
    project.study(STUDY, protocol=attest("checks:served"))
    project.run()
    project.replay()
    assert (project.folder.parent / "calls").read_text() == "x"
    project.write("ledger.toml", attest("checks:absent"))
    assert "checks:absent" in project.run(code=2).stderr
    assert len(provider.requests) == 1


def test_a_model_that_is_not_registered_is_never_asked(project, provider):
    project.study('ask("a", model="other")', protocol=attest())
    assert "other" in project.run(code=2).stderr
    assert not provider.requests


def test_slots_that_passed_while_nothing_ran_become_one_lookup(project, provider):
    def handler(request, reply):
        reply.chat("PRIVATE") if request.method == "POST" else provider.release.wait(30)

    provider.handler = handler
    project.study(STUDY, protocol=attest(poll="[0, 0.01, 0.02, 0.03]"))
    process = project.start("ledger", "run", "study.py")
    provider.wait_for(2)
    process.send_signal(signal.SIGKILL)
    finish(process, -9)
    assert "PRIVATE" not in project.ledger("log", "--bodies").stdout
    route(provider)
    assert project.run().stdout == "PRIVATE\n"
    assert provider.prompts == ["a"]
    assert [event.body["slot"] for event in project.events("metadata")] == [3]
    project.replay()


@pytest.mark.heavy
def test_a_resume_attests_a_reply_that_the_study_stopped_waiting_for(project, provider):
    route(provider, missing=1)
    study = """
import asyncio, time
async def impatient():
    async with httpx.AsyncClient(verify=False) as client, asyncio.timeout(1):
        await client.post(URL, json=body("a"))
try:
    asyncio.run(impatient())
except TimeoutError:
    pass
print(ask("b"), flush=True)
time.sleep(1)
"""
    project.study(study, protocol=attest(poll="[0, 4]"))
    process = project.start("ledger", "run", "study.py")
    assert process.stdout.readline() == "PRIVATE\n"
    process.kill()
    finish(process, -9)
    assert project.run(code=None).stdout == "PRIVATE\n"
    shown = project.show()
    assert (shown["status"], shown["calls"]["quarantined"]) == ("completed", 0)
    assert provider.prompts == ["a", "b"]
    project.replay()
