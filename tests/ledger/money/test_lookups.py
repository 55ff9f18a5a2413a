"""A lookup trusts what its call trusted, and a digest attests only the weights that it covers."""

import pytest

from tests.ledger.http.rig import certify
from tests.support.provider import Provider, completion

ATTEST = '[[attest]]\nvia = "%s"\npoll = [0]\nmodels = { "%s" = "accepted" }'
START = """\
import os, ssl
URL, BODY = os.environ["OPENAI_BASE_URL"] + "/chat/completions", {"model": "m", "messages": []}
"""
AIOHTTP = """
import aiohttp, asyncio
async def main():
    connector = aiohttp.TCPConnector(ssl=ssl.create_default_context(cadata=open("ca.crt").read()))
    async with aiohttp.ClientSession(connector=connector) as session, session.post(URL, json=BODY) as reply:
        await reply.read()
asyncio.run(main())
"""
HABITS = {
    "variable": "import requests; requests.post(URL, json=BODY)",
    "set by the study": "os.environ['REQUESTS_CA_BUNDLE'] = 'ca.crt'; import requests; requests.post(URL, json=BODY)",
    "context": "import httpx; httpx.post(URL, json=BODY, verify=ssl.create_default_context(cafile='ca.crt'))",
    "unverified": "import httpx; httpx.post(URL, json=BODY, verify=False)",
    "aiohttp": AIOHTTP,
}


def openrouter(request, reply):
    record = {"id": "gen-1", "model": "accepted", "provider_name": "P", "total_cost": 0.25}
    reply.send(completion("hi") if request.method == "POST" else {"data": record})


@pytest.mark.parametrize("habit", HABITS)
def test_the_lookup_trusts_what_the_call_trusted(project, tmp_path, habit):
    tls, certificate = certify(tmp_path)
    project.write("ca.crt", certificate)
    project.study(HABITS[habit], START, ATTEST % ("openrouter", "m"))
    with Provider(openrouter, tls) as secure:
        project.env["OPENAI_BASE_URL"] = secure.url
        if habit == "variable":
            project.env["REQUESTS_CA_BUNDLE"] = str(project / "ca.crt")
        project.run()
        assert secure.requests[1].headers["user-agent"] == "sealtrail"
        if habit == "variable":
            assert "accepted" in project.ledger("lookup", project.events("intent")[0].seq).stdout
            del project.env["REQUESTS_CA_BUNDLE"]
            done = project.ledger("lookup", project.events("intent")[0].seq, code=None)
            assert "CERTIFICATE_VERIFY_FAILED" in done.stdout + done.stderr


def test_a_cloud_model_is_refused_before_it_is_paid_for(project, provider):
    project.study("ask('a')", protocol=ATTEST % ("ollama", "big:120b-cloud"))
    assert "covers no weights" in project.run(code=2).stderr
    assert not provider.requests


def test_a_local_name_for_a_cloud_model_is_not_attested(project, provider):
    stub = {"models": [{"name": "m:latest", "digest": "accepted", "remote_host": "https://ollama.example"}]}
    provider.handler = lambda request, reply: reply.send(completion("hi") if request.method == "POST" else stub)
    project.study("ask('a')", protocol=ATTEST % ("ollama", "m"))
    project.run(code=3)
    assert project.show()["calls"]["quarantined"] == 1
