"""Credentials from every source, through every stack, with a server that says them back."""

import base64
import gzip
import json

import pytest

from ledger.credentials import PLACEHOLDER, Secrets
from ledger.credentials.known import placeholder_for
from ledger.providers.encoding import decode_content
from tests.ledger.http.rig import SOME_HEAVY, certify, project_for
from tests.support.provider import refusing_socket

KEYS = {
    "environment": "sk-live-9f8e7d6c5b4a39281706",
    "plainly-named": "correct-stapler",
    "dotenv": "dummy-secret-key",
    "file": "supersecretvalue",
    "argument": "Zk3mQ9xT7bV2nL5w",
    "source": "written-inside",
    "query": "h7Dq2xLm9Rt4Vb8n",
}


def echo(request, reply):
    said = json.dumps([request.path, request.body.decode(), *map(request.headers.get, ("authorization", "x-api-key"))])
    manner, body = request.path.partition("?")[0].rpartition("/")[2], said.encode()
    headers = {"content-type": "application/json", "x-request-id": said}
    if "gzip" in manner:
        body, headers["content-encoding"] = gzip.compress(body), "gzip"
    if "split" in manner or manner == "cut":
        reply.begin(400, headers)
        for at in range(0, len(body), 7):
            reply.chunk(body[at : at + 7])
        if manner != "cut":
            reply.end()
    elif manner == "garbage":
        reply.wfile.write(body + b"\r\n\r\n")
    elif manner == "location":
        reply.send(b"", 303, {"location": f"/plain?token={request.headers['x-api-key']}"})
    else:
        reply.send(body, 400, headers)


def spellings(key):
    """Also as it looks inside base64, at each of the three offsets."""
    return [key.encode(), *(base64.b64encode(b"x" * pad + key.encode())[4:-4] for pad in range(3))]


@pytest.mark.parametrize("stack", SOME_HEAVY)
def test_no_credential_is_stored_and_a_replay_needs_none(stack, tmp_path, provider):
    provider.handler = echo
    project = project_for(tmp_path, "leaky.py", certify(tmp_path)[1])
    project.write(".env", f"DOTENV_API_KEY={KEYS['dotenv']}\n")
    project.write("api_key.txt", KEYS["file"] + "\n")
    project.env |= {"STUDY_API_KEY": KEYS["environment"], "LAB": KEYS["plainly-named"], "QUERY": KEYS["query"]}
    with refusing_socket() as closed:
        nobody = f"http://127.0.0.1:{closed.getsockname()[1]}"
        done = project.ledger("run", "study.py", stack, provider.origin, nobody, "--api-key", KEYS["argument"])

    stored = project.stored_bytes()
    stored += b"".join(decode_content(event.payload, "gzip") for event in project.events("return"))
    assert [source for source, key in KEYS.items() if key not in done.stdout] == []
    assert [source for source, key in KEYS.items() if any(each in stored for each in spellings(key))] == []
    assert [event.body.get("unsent", False) for event in project.events("failure")][:3] == [False, False, True]

    (project / ".env").unlink()
    (project / "api_key.txt").unlink()
    arrived = len(provider.requests)
    assert project.replay()["findings"] == []
    assert len(provider.requests) == arrived


@pytest.mark.parametrize("key", ["dummy-secret-key", "supersecretvalue", "mysecretvalue", "secret-password"])
def test_a_long_credential_made_of_words_is_scrubbed_once_it_is_sent(key):
    secrets = Secrets({})
    secrets.request("http://host/", [("Authorization", f"Bearer {key}")])
    assert secrets.scrub_text(f"bad key {key}!") == f"bad key {PLACEHOLDER}!"


@pytest.mark.parametrize("key", ["not-needed", "lm-studio", "ollama", "EMPTY", "not-required", "placeholder-key"])
def test_a_well_known_dummy_is_left_in_text(key):
    secrets = Secrets({})
    secrets.request("http://host/", [("Authorization", f"Bearer {key}")])
    assert secrets.scrub_text(f"it is {key}") == f"it is {key}"


@pytest.mark.parametrize(
    "line",
    ['OpenAI(api_key="{}")', "{{'Authorization': 'Bearer {}'}}", 'env["X_API_KEY"] = "{}"', "http://me:{}@proxy:1"],
)
def test_a_key_written_out_in_a_source_is_hidden_but_a_reference_is_not(line):
    def stored(value):
        return Secrets({}).scrub_file(line.format(value).encode()).decode()

    assert stored("horse-battery") == line.format(placeholder_for("horse-battery"))
    for value in ("OPENAI_API_KEY", "keys/openai.txt", "{the_variable_name}", "not-required"):
        assert stored(value) == line.format(value)
