"""A resume tries a failed call again, although the study had gone on from it in a way that the rules can't see."""

import pytest

from tests.ledger.runner.test_resume import crash
from tests.support.project import codes

pytestmark = pytest.mark.heavy

AWAITED = """
import asyncio
log = []
async def ask(text, seconds=None):
    try:
        async with httpx.AsyncClient(verify=False) as client, asyncio.timeout(seconds):
            response = await client.post(URL, json=body(text))
        log.append(response.raise_for_status().json()["choices"][0]["message"]["content"])
    except (TimeoutError, httpx.HTTPStatusError):
        pass
"""


def test_a_fact_that_rests_on_a_retried_failure_is_unchecked(project, provider):
    provider.handler = lambda request, reply: reply.send({}, 500) if request.number == 1 else reply.chat("ok")
    study = """
async def main():
    ledger.fact("early", False)
    await asyncio.gather(ask("a"))
    ledger.fact("answered", len(log))
    die_once()
asyncio.run(main())
"""
    crash(project, AWAITED + study)
    assert "may rest on the failure of a call" in project.run(code=1).stderr
    project.ledger("freeze", "--reason", "it can't complete")
    [finding] = project.replay(code=3)["findings"]
    assert (finding["code"], finding["seq"]) == ("unchecked", project.events("fact")[1].seq)
    project.edit('"early", False', '"early", True')
    assert "fact_differs" in codes(project.replay("--allow-changed-sources", code=1))
    assert provider.prompts == ["a", "a"]


def test_a_timeout_does_not_fall_on_the_reply_that_a_resume_paid_for(project, provider):
    def handler(request, reply):
        if request.number == 1:
            provider.release.wait(60)
        reply.chat(request.prompt)

    provider.handler = handler
    study = """
async def main():
    await asyncio.gather(ask("slow", 1))
    await asyncio.gather(ask("next"))
    die_once()
    print(ledger.fact("log", log))
asyncio.run(main())
"""
    crash(project, AWAITED + study)
    project.ledger("resolve", "--resend")
    assert project.run().stdout == "['slow', 'next']\n"
    assert provider.prompts == ["slow", "next", "slow"]
    assert project.replay()["scientific_facts_recomputed"] == 1
