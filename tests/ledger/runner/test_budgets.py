"""Ceilings, reservations and cost."""

import time

import pytest

CELLS = "ledger.map(lambda n: ledger.score('s', len(ask(str(n), max_tokens=50))), [{'n': n} for n in range(20)], 8)"
PRICES = '[prices."m"]\ninput = 2.0\noutput = 10.0\ncached_input = 1.0\n'


def slowly(**more):
    def handler(request, reply):
        time.sleep(0.02)
        reply.chat("ok", **more)

    return handler


@pytest.mark.parametrize(
    "budget, field, ceiling",
    [
        ("calls = 5", "calls", 5),
        ("output_tokens = 240", "output_tokens", 240),
        ("input_tokens = 600", "input_tokens", 600),
        (f"cost_usd = 0.003\n{PRICES}", "cost_usd", 0.003),
    ],
)
def test_concurrent_calls_never_pass_a_ceiling(project, provider, budget, field, ceiling):
    provider.handler = slowly(usage={"prompt_tokens": 60, "completion_tokens": 50})
    project.study(CELLS, protocol=f"[budget]\n{budget}")
    assert "budget is spent" in project.run(code=3).stderr
    shown = project.show()
    assert (shown["status"], shown["stop_reason"], shown["estimable"]) == ("frozen", "budget", False)
    assert 0.4 * ceiling < shown["accounting"]["committed"][field] <= ceiling
    sent = len(provider.requests)
    assert shown["cells"] == {"completed": sent, "not_admitted": 20 - sent}
    assert project.replay()["reconstructed_llm_requests"] == sent


def test_a_request_waits_for_reservations_that_will_be_released(project, provider):
    provider.handler = slowly()
    project.study(CELLS, protocol="[budget]\noutput_tokens = 150")
    project.run()
    assert project.show()["accounting"]["actual"]["output_tokens"] == 100


def test_a_request_above_the_per_call_ceiling_is_not_sent(project, provider):
    project.study("ask('a', max_tokens=513)", protocol="[budget]\noutput_tokens_per_call = 512")
    assert "output_tokens_per_call" in project.run(code=3).stderr
    assert not provider.requests


@pytest.mark.parametrize("budget, advice", [("cost_usd = 1", "prices"), ("output_tokens = 9", "max_tokens")])
def test_a_ceiling_that_cannot_be_enforced_is_an_error_before_the_first_request(project, provider, budget, advice):
    project.study("ask('a')", protocol=f"[budget]\n{budget}")
    assert advice in project.run(code=2).stderr
    assert not provider.requests


CACHED = {"prompt_tokens": 1000, "completion_tokens": 10, "prompt_tokens_details": {"cached_tokens": 900}}


@pytest.mark.parametrize(
    "usage, protocol, cost", [(CACHED, "", None), (CACHED, PRICES, 0.0012), ({**CACHED, "cost": 0.5}, PRICES, 0.5)]
)
def test_cached_input_counts_once_and_cost_is_the_providers_or_priced_or_unknown(
    project, provider, usage, protocol, cost
):
    provider.handler = slowly(usage=usage)
    project.study("ask('a')", protocol=protocol)
    project.run()
    accounting = project.show()["accounting"]
    assert accounting["actual"]["input_tokens"] == 1000
    assert accounting["actual"]["cost_usd"] == accounting["committed"]["cost_usd"] == cost


def test_a_reply_with_no_usage_keeps_its_reservation(project, provider):
    provider.handler = lambda request, reply: reply.send({"choices": [{"message": {"content": "x"}}]})
    project.study("for n in range(3): ask('a', max_tokens=40)", protocol="[budget]\noutput_tokens = 100")
    project.run(code=3)
    accounting = project.show()["accounting"]
    assert (accounting["actual"]["calls"], accounting["outstanding"]["output_tokens"]) == (2, 80)
    project.replay()


def test_the_budget_holds_across_a_resume(project, provider):
    project.study(
        """
        for n in range(6):
            ask(str(n))
            if n == 1 and not os.path.exists("../again"):
                raise SystemExit(9)
        """,
        protocol="[budget]\ncalls = 3",
    )
    project.run(code=9)
    (project.folder.parent / "again").touch()
    project.run(code=3)
    assert provider.prompts == ["0", "1", "2"]


def test_a_request_cancelled_while_it_waits_for_the_budget_is_missing_and_replays(project, provider):
    provider.handler = lambda request, reply: provider.release.wait(1) or reply.chat("slow")
    project.study(
        """
        import asyncio
        async def cell(patience):
            async with httpx.AsyncClient(verify=False) as own:
                try:
                    await asyncio.wait_for(own.post(URL, json=body("a", max_tokens=100)), patience)
                except TimeoutError:
                    print("gave up")
                ledger.score("s", 1)
        asyncio.run(ledger.amap(cell, [{"patience": 30}, {"patience": 0.3}], concurrency=2))
        """,
        protocol="[budget]\noutput_tokens = 150",
    )
    project.run(code=3)
    shown = project.show()
    assert (shown["cells"], shown["scores"][0]["n"]) == ({"completed": 1, "not_admitted": 1}, 1)
    project.replay()
