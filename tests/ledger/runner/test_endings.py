"""How a call ends, and what it takes to send it again."""

import signal
import time

import pytest

from tests.support.project import OPENAI, codes, finish
from tests.support.provider import refusing_socket

IMPATIENT = OPENAI.replace("OpenAI()", "OpenAI(timeout=1)")


def stall_on(provider, prompt, times=1):
    def handler(request, reply):
        if request.prompt == prompt and provider.prompts.count(prompt) <= times:
            provider.release.wait(60)
        reply.chat(f"re: {request.prompt}")

    provider.handler = handler


def drop(provider, prompt, times=1):
    def handler(request, reply):
        if request.prompt != prompt or provider.prompts.count(prompt) > times:
            reply.chat(f"re: {request.prompt}")

    provider.handler = handler


RETRYING = """
def patiently(text):
    for attempt in range(3):
        try:
            return ask(text)
        except httpx.TransportError:
            pass
    return "gave up"
"""


def test_the_sdks_retry_of_a_timeout_waits_for_a_decision(project, provider):
    stall_on(provider, "b")
    project.study('print(ask("a"), ask("b"))', IMPATIENT)
    said = project.run(code=3).stderr
    assert "ambiguous" in said and "billed" in said and "ledger resolve --resend" in said
    assert "Traceback" not in said
    assert project.show()["calls"]["ambiguous"] == 1
    project.verify()
    assert "ledger resolve" in project.run(code=3).stderr
    assert provider.prompts == ["a", "b"]

    project.ledger("resolve", "--resend")
    assert project.run().stdout == "re: a re: b\n"
    assert provider.prompts == ["a", "b", "b"]
    shown = project.show()
    assert (shown["calls"]["intents"], shown["calls"]["retries"]) == (3, 1)
    assert shown["accounting"]["outstanding"]["calls"] == 1
    assert project.replay()["reconstructed_llm_requests"] == 2


def test_with_resend_registered_each_attempt_is_a_counted_intent(project, provider):
    drop(provider, "a", times=2)
    project.study(RETRYING + 'print(patiently("a"))', protocol='[stop]\non_ambiguous = "resend"')
    assert project.run().stdout == "re: a\n"
    calls = project.show()["calls"]
    assert (calls["intents"], calls["ambiguous"], calls["retries"]) == (3, 2, 2)
    assert project.replay()["reconstructed_llm_requests"] == 3


def test_with_freeze_registered_an_ambiguous_call_freezes(project, provider):
    drop(provider, "a")
    project.study(RETRYING + 'patiently("a"); ask("b")', protocol='[stop]\non_ambiguous = "freeze"')
    project.run(code=3)
    assert provider.prompts == ["a"]
    assert project.show()["status"] == "frozen"
    project.replay()


def test_an_abandoned_request_is_never_sent_and_the_study_goes_on(project, provider):
    drop(provider, "a")
    project.study(RETRYING + 'print(patiently("a"), ask("b"))')
    project.run(code=3)
    project.ledger("resolve", "--abandon")
    assert project.run(code=3).stdout == "gave up re: b\n"
    assert provider.prompts == ["a", "b"]
    assert project.show()["status"] == "completed"
    project.replay()


def test_a_refused_resend_ends_only_its_cell(project, provider):
    drop(provider, "1")
    project.study(
        RETRYING
        + "print([o.status for o in ledger.map(lambda n: ledger.score('s', len(patiently(str(n)))), "
        + "[{'n': n} for n in range(3)])])"
    )
    assert project.run(code=3).stdout == "['completed', 'ambiguous', 'completed']\n"
    assert provider.prompts == ["0", "1", "2"]
    [score] = project.show()["scores"]
    assert (score["n"], score["missing"], score["mean"]) == (2, 1, 5)
    project.replay()


def test_a_refused_connection_is_unsent_and_is_retried_freely(project, provider):
    with refusing_socket() as dead:
        project.study(f"""
            for attempt in range(2):
                try:
                    client.post("http://127.0.0.1:{dead.getsockname()[1]}/v1/chat/completions", json=body("a"))
                except httpx.ConnectError as error:
                    print(error)
        """)
        project.run(code=3)
    shown = project.show()
    assert (shown["calls"]["unsent"], shown["calls"]["retries"], shown["calls"]["ambiguous"]) == (2, 1, 0)
    assert shown["accounting"]["committed"]["calls"] == 0
    project.replay()


def test_an_ambiguous_get_may_be_repeated(project, provider):
    provider.handler = lambda request, reply: request.number == 1 or reply.send({})
    project.study("""
        try:
            client.get(URL)
        except httpx.TransportError:
            print(client.get(URL).status_code)
    """)
    assert project.run().stdout == "200\n"
    project.replay()


def test_max_retries_ends_the_cell_as_missing(project, provider):
    provider.handler = lambda request, reply: reply.send({}, 503, {"retry-after-ms": "1"})
    project.study("print(ledger.map(lambda n: ask('a'), [{'n': 1}])[0].status)", OPENAI, "[stop]\nmax_retries = 1")
    assert project.run(code=3).stdout == "provider_missing\n"
    assert len(provider.requests) == 2
    project.replay()


def test_a_reply_past_its_deadline_is_accounted_and_never_delivered(project, provider):
    def handler(request, reply):
        time.sleep(2.2 * (request.prompt == "slow"))
        reply.chat(request.prompt)

    provider.handler = handler
    project.study(
        "print([o.status for o in ledger.map(lambda p: print(ask(p)), [{'p': 'slow'}, {'p': 'quick'}], 2)])",
        protocol="[budget]\nseconds_per_call = 2",
    )
    assert project.run(code=3).stdout == "quick\n['provider_missing', 'completed']\n"
    shown = project.show()
    assert shown["calls"]["late"] == 1 and shown["accounting"]["actual"]["input_tokens"] == 20
    project.replay()


def test_a_reply_after_its_tasks_end_is_late(project, provider):
    def handler(request, reply):
        if request.prompt == "straggler":
            provider.wait_for(3)
        else:
            provider.wait_for(2)
        reply.chat(request.prompt)

    provider.handler = handler
    project.study("""
        import threading
        with ledger.task(n=1):
            thread = threading.Thread(target=lambda: print(ask("straggler")))
            thread.start()
            ask("inside")
        ask("outside")
        thread.join()
    """)
    assert project.run(code=3).stdout == ""
    assert project.show()["calls"]["late"] == 1
    project.replay()


@pytest.mark.parametrize("presses", [1, 2])
def test_ctrl_c_waits_for_the_call_in_flight_unless_it_is_pressed_again(project, provider, presses):
    stall_on(provider, "2")
    project.study("for n in range(5): ask(str(n))")
    process = project.start("ledger", "run", "study.py")
    provider.wait_for(3)
    process.send_signal(signal.SIGINT)
    assert "Waiting" in next(line for line in process.stderr if "Interrupted" in line)
    if presses == 2:
        process.send_signal(signal.SIGINT)
    else:
        provider.release.set()
    assert "ledger run study.py" in finish(process, 3).stderr
    project.verify()
    calls = project.show()["calls"]
    assert (calls["intents"], calls["returns"], calls["ambiguous"]) == (3, 4 - presses, presses - 1)
    assert codes(project.replay(code=3)) == ["open_revision"]
    if presses == 1:
        project.run()
        assert provider.prompts == list("01234")


def test_a_stop_drains_the_calls_in_flight_although_the_study_would_cancel_them(project, provider):
    def handler(request, reply):
        if request.prompt == "slow":
            provider.wait_for(2)
            time.sleep(0.5)
            reply.chat("kept")

    provider.handler = handler
    project.study("""
        import asyncio
        async def main():
            async with httpx.AsyncClient(verify=False) as client:
                async def retry():
                    try:
                        await client.post(URL, json=body("dropped"))
                    except httpx.TransportError:
                        await client.post(URL, json=body("dropped"))
                async def idle():
                    with ledger.task(n=1):
                        await asyncio.Event().wait()
                await asyncio.gather(client.post(URL, json=body("slow")), retry(), idle())
        asyncio.run(main())
    """)
    assert "Traceback" not in project.run(code=3).stderr
    calls = project.show()["calls"]
    assert (calls["returns"], calls["ambiguous"]) == (1, 1)


def test_a_pool_that_hangs_on_the_stop_is_ended(project, provider):
    drop(provider, "a")
    project.study(RETRYING + "from multiprocessing.pool import ThreadPool\nThreadPool(2).map(patiently, 'ab')")
    project.run(code=3)
    assert provider.prompts.count("a") == 1
    project.verify()


def test_resolve_says_what_it_needs(project, provider):
    project.study('ask("a"); raise SystemExit(7)')
    assert "no ledger" in project.ledger("resolve", "--resend", code=2).stderr
    project.run(code=7)
    before = project.snapshot()
    assert "one of" in project.ledger("resolve", code=2).stderr
    assert "waiting" in project.ledger("resolve", "--resend", code=2).stderr
    assert "999" in project.ledger("resolve", "--abandon", 999, code=2).stderr
    assert project.snapshot() == before


def test_a_second_pass_over_an_ambiguous_request_can_be_decided(project, provider):
    provider.handler = lambda request, reply: request.number == 1 or reply.chat("ok")
    project.study("""
        left = ["a", "b"]
        for text in left:
            try:
                ask(text)
            except httpx.TransportError:
                left.append(text)
    """)
    assert "ledger resolve" in project.run(code=3).stderr
    project.ledger("resolve", "--resend")
    project.run()
    assert provider.prompts == ["a", "b", "a"]
    project.replay()
