"""What can't be bounded or attested isn't sent."""

import threading
import time

import pytest

POST = 'for n in range(50): client.post(os.environ["OPENAI_BASE_URL"] + %r, json=%r)'
TGI = POST % ("/generate", {"inputs": "Once", "parameters": {"max_new_tokens": 20}})
UNKNOWN = POST % ("/search", {"query": "owls"})
ATTEST = '[[attest]]\nvia = "response"\nmodels = { m = "m" }\n'
FREE = '[providers]\n"127.0.0.1" = "free"\n'


@pytest.fixture
def provider(provider):
    provider.handler = lambda request, reply: reply.send({"generated_text": "upon a time"})
    return provider


@pytest.mark.parametrize(
    "study, protocol, advice",
    [
        (TGI, "[budget]\ncost_usd = 0.01", "cost_usd_per_call"),
        (TGI, ATTEST, "names no model"),
        (UNKNOWN, "[budget]\ncost_usd = 0.01", '= "free" under [providers]'),
        (UNKNOWN, "[budget]\noutput_tokens = 100", '= "free" under [providers]'),
        (UNKNOWN, ATTEST, '= "free" under [providers]'),
        ("ask('a', max_tokens=5)", '[budget]\ncost_usd = 1\n[providers]\n"127.0.0.1" = "openrouter"', "[prices."),
        ("ask('a', max_tokens=5)", "[budget]\ncost_usd = 1\n" + ATTEST.replace("response", "openrouter"), "[prices."),
        ("ask('a', tools=[{'type': 'web_search'}])", "[budget]\ninput_tokens = 9999", "input_tokens_per_call"),
    ],
    ids=["tgi", "tgi attested", "cost", "tokens", "attested", "unlisted", "openrouter", "search"],
)
def test_a_request_that_nothing_bounds_is_not_sent(project, provider, study, protocol, advice):
    project.study(study, protocol=protocol)
    assert advice in project.run(code=2).stderr
    assert not provider.requests


@pytest.mark.parametrize("study", [TGI, UNKNOWN], ids=["tgi", "unknown"])
def test_an_unknown_format_keeps_the_cost_of_one_call_reserved(project, provider, study):
    project.study(study, protocol="[budget]\ncost_usd = 0.01\ncost_usd_per_call = 0.002")
    project.run(code=3)
    shown = project.show()
    assert (len(provider.requests), shown["accounting"]["outstanding"]["cost_usd"]) == (5, 0.01)
    assert "cost_usd" in shown["lower_bounds"]


def test_a_free_host_passes_ceilings_and_attestation(project, provider):
    project.study(f"{TGI}\n{UNKNOWN}", protocol=f"[budget]\ncost_usd = 0.01\noutput_tokens = 1\n{FREE}{ATTEST}")
    project.run()
    assert (len(provider.requests), project.show()["lower_bounds"]) == (100, [])
    project.replay()


THREADS = """
from concurrent.futures import ThreadPoolExecutor
list(ThreadPoolExecutor(64).map(ask, map(str, range(%d))))
"""


def test_calls_in_flight_count_against_the_seconds(project, provider):
    provider.handler = lambda request, reply: time.sleep(0.2) or reply.chat("ok")
    project.study(THREADS % 64, protocol="[budget]\nseconds = 1")
    assert "seconds" in project.run(code=3).stderr
    assert len(provider.requests) <= 5  # each takes at least a fifth of the ceiling
    project.replay()


def test_calls_run_side_by_side_while_the_seconds_have_room(project, provider):
    together = threading.Barrier(4, timeout=30)

    def handler(request, reply):
        if 4 < request.number <= 8:
            together.wait()
        reply.chat("ok")

    provider.handler = handler
    project.study(THREADS % 12, protocol="[budget]\nseconds = 10000")
    project.run()


def test_a_request_made_while_its_own_thread_reads_a_stream_does_not_wait_for_that(project, provider):
    def handler(request, reply):
        if request.number > 1:
            provider.release.set()
            return reply.chat("inner")
        reply.begin()
        reply.chunk(b'data: {"choices": [{"delta": {"content": "a"}}]}\n\n')
        provider.release.wait(30)
        reply.chunk(b"data: [DONE]\n\n")
        reply.end()

    provider.handler = handler
    project.study(
        """
        with client.stream("POST", URL, json=body("outer", stream=True)) as stream:
            for line in stream.iter_lines():
                if "choices" in line:
                    print(ask("inner"))
        """,
        protocol="[budget]\nseconds = 1000",
    )
    assert project.run().stdout == "inner\n"


UNREAD = {
    "threads": """
        from concurrent.futures import ThreadPoolExecutor
        with ThreadPoolExecutor(1) as one, ThreadPoolExecutor(1) as other:
            request = client.build_request("POST", URL, json=body("outer", stream=True, max_tokens=60))
            stream = one.submit(client.send, request, stream=True).result()
            print(other.submit(ask, "inner", max_tokens=60).result())
            print(b"[DONE]" in one.submit(stream.read).result())
    """,
    "asyncio": """
        import asyncio
        async def main():
            async with httpx.AsyncClient(verify=False) as session:
                request = session.build_request("POST", URL, json=body("outer", stream=True, max_tokens=60))
                stream = await asyncio.create_task(session.send(request, stream=True))
                inner = await asyncio.create_task(session.post(URL, json=body("inner", max_tokens=60)))
                print(inner.json()["choices"][0]["message"]["content"])
                print(b"[DONE]" in await stream.aread())
        asyncio.run(main())
    """,
}


@pytest.mark.parametrize(("kind", "ceiling"), [("threads", "output_tokens = 100"), ("asyncio", "seconds = 1000")])
def test_a_request_does_not_wait_for_ever_for_a_stream_that_is_left_unread(project, provider, kind, ceiling):
    def handler(request, reply):
        if request.number > 1:
            return reply.chat("inner")
        reply.begin()
        reply.chunk(b'data: {"choices": [{"delta": {"content": "a"}, "finish_reason": "stop"}]}\n\n')
        reply.chunk(b'data: {"choices": [], "usage": {"prompt_tokens": 1, "completion_tokens": 1}}\n\n')
        reply.chunk(b"data: [DONE]\n\n")
        reply.end()

    provider.handler = handler
    project.study(UNREAD[kind], protocol=f"[budget]\n{ceiling}")
    assert project.run().stdout == "inner\nTrue\n"
    project.replay()
