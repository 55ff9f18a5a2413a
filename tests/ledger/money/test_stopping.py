"""A reply that the study may not see reaches it as `ledger.Stopped`, through every client, after one request."""

import time

import pytest

from tests.clients.test_clients import AWS

REQUEST = """\
import json, os, ledger
URL, BODY = os.environ["OPENAI_BASE_URL"] + "/chat/completions", {"model": "m", "messages": []}
def cell(n):
    try:
        %s
    except BaseException as error:
        print(type(error).__name__)
        raise
ledger.map(cell, [{"n": 1}])
"""
CLIENTS = {
    "requests": "import requests; requests.post(URL, json=BODY)",
    "urllib": "import urllib.request as u; u.urlopen(u.Request(URL, json.dumps(BODY).encode())).read()",
    "botocore": "import botocore.session as s; s.Session().create_client('bedrock-runtime').converse(modelId='m')",
}
REASONS = {
    "late": "[budget]\nseconds_per_call = 0.01",
    "quarantined": '[[attest]]\nvia = "response"\nmodels = { m = "another" }',
}


@pytest.mark.parametrize("reason", REASONS)
@pytest.mark.parametrize("client", ["requests", "urllib", pytest.param("botocore", marks=pytest.mark.heavy)])
def test_stopped_comes_through(project, provider, client, reason):
    pytest.importorskip(client)
    provider.handler = lambda request, reply: time.sleep(0.05) or reply.chat("hidden")
    project.env |= {name: value.format(provider.origin) for name, value in AWS.items()}
    project.env["AWS_EC2_METADATA_DISABLED"] = "true"
    project.study(REQUEST % CLIENTS[client], "", REASONS[reason])
    done = project.run(code=3)
    assert (done.stdout, len(provider.requests)) == ("Stopped\n", 1)
    assert "closed file" not in done.stderr
