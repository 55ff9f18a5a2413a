"""Seeded properties: planted credentials are in no stored byte, and planted look-alikes are all intact."""

import base64
import gzip
import json
import random
import string
import uuid
from urllib.parse import quote, unquote_to_bytes

import pytest

from ledger.credentials.search import Search
from ledger.providers.encoding import decode_content

LETTERS, HEX = string.ascii_letters, "0123456789abcdef"
BASE62 = LETTERS + string.digits
SEEDS = [0, *(pytest.param(seed, marks=pytest.mark.heavy) for seed in range(1, 12))]

STUDY = """
import json, sys, yaml
plan = json.load(open(sys.argv[1] + ".plan"))
print(sys.argv, [os.environ[name] for name in plan["variables"]])
for name in plan["files"]:
    print(text := open(name).read())
    ask(text)
seen = []
for number, request in enumerate(plan["requests"]):
    reply = client.request(url=URL.removesuffix("/chat/completions") + request.pop("path"), **request)
    seen.append(reply.text)
    print(reply.url, reply.text)
    ledger.fact(str(number), reply.text)
json.dump(seen, open("seen.json", "w"))
"""


def draw(rng, length, alphabet=BASE62):
    return "".join(rng.choices(alphabet, k=length))


def well_known(rng):
    """A key that its shape gives away."""
    return rng.choice(
        [
            "sk-proj-" + draw(rng, 80, BASE62 + "-_"),
            "sk-ant-api03-" + draw(rng, 93, BASE62 + "-_"),
            "sk-or-v1-" + draw(rng, 64, HEX),
            "hf_" + draw(rng, 34, LETTERS),
            "gsk_" + draw(rng, 52),
            "AIza" + draw(rng, 35, BASE62 + "-_"),
            "ghp_" + draw(rng, 36),
            "AKIA" + draw(rng, 16, string.ascii_uppercase + "234567"),
            "ya29." + draw(rng, 120, BASE62 + "-_"),
            f"eyJ{draw(rng, 30)}.eyJ{draw(rng, 90)}.{draw(rng, 43)}",
        ]
    )


def any_key(rng):
    """A key that only its place gives away, or any of those above."""
    padded = base64.b64encode(b"\x10" + rng.randbytes(31)).decode()
    return rng.choice([draw(rng, 32), draw(rng, 32, HEX), draw(rng, 40), padded, well_known(rng)])


def look_alike(rng):
    return rng.choice(
        [
            f"question_{rng.randrange(10**6):06}",
            str(uuid.UUID(int=rng.getrandbits(128), version=4)),
            f"meta-llama/Llama-3.{rng.randrange(10**4)}-70B-Instruct-Turbo",
            f"sk-learn-pipeline-number-{rng.randrange(10**4)}",
            f"results/2026-01-{rng.randrange(10**4)}/seed_3/accuracy.json",
            f"hf_hub_download_retries_{rng.randrange(10**4)}",
        ]
    )


def an_id(rng):
    """An ordinary value that is as random as a key."""
    return rng.choice([draw(rng, 40, HEX), draw(rng, 64, HEX), f"chatcmpl-{draw(rng, 29)}", look_alike(rng)])


def echo(request, reply):
    """Says a request back, or says what its `x-say` header holds."""
    if request.path.endswith("/chat/completions"):
        return reply.chat(request.prompt)
    heard = [
        request.path,
        request.body.decode(),
        *(value for name, value in request.headers.items() if name != "x-say"),
    ]
    body = request.headers.get("x-say", json.dumps(heard)).encode()
    reply.send(*((gzip.compress(body), 200, {"content-encoding": "gzip"}) if request.number % 2 else (body,)))


def record(project, provider, variables, arguments, files, requests):
    """Runs and replays a study that reads, sends and prints all of these. Returns every stored byte, decoded."""
    provider.handler = echo
    project.study(STUDY)
    for name, text in files.items():
        project.write(name, text)
    outside = project.folder.parent / "outside"  # so that the plan itself isn't stored
    outside.with_suffix(".plan").write_text(
        json.dumps({"variables": [*variables], "files": [*files], "requests": requests})
    )
    done = project.ledger("run", "study.py", outside, *arguments, env=project.env | variables)
    assert "Rotate" not in done.stderr
    assert project.replay(code=None)["findings"] == []
    stored = project.stored_bytes() + b"".join(
        decode_content(each.payload, "gzip") for each in project.events("return")
    )
    return stored + unquote_to_bytes(stored)


def get(path, **options):
    return {"method": "GET", "path": path, **options}


def post(**options):
    return {"method": "POST", "path": "/tool", **options}


@pytest.mark.parametrize("seed", SEEDS)
def test_no_planted_credential_is_in_any_stored_byte(seed, project, provider):
    rng, planted = random.Random(seed), {}

    def key(place, make=any_key):
        return planted.setdefault(place, make(rng))

    def url_safe(rng):
        return rng.choice([draw(rng, 32), draw(rng, 40, HEX), well_known(rng)])

    basic = base64.b64encode(f"me:{key('basic')}".encode()).decode()
    planted["basic, coded"] = basic
    variables = {
        "SEARCH_API_KEY": key("variable"),
        "LAB": key("plain variable", well_known),
        "DATABASE": f"postgres://me:{quote(key('password'), safe='')}@db.test/x",
    }
    arguments = [
        "--api-key",
        key("flag"),
        "-k",
        key("short flag"),
        f"llm.token={key('setting')}",
        key("word", well_known),
    ]
    files = {
        "requirements.txt": f"git+https://{key('requirement', url_safe)}@git.test/lab/tools.git\n",
        "notes.ipynb": json.dumps({"cells": [{"source": [f'api_key = "{key("notebook")}"\n']}]}),
        "settings.yaml": f"azure: {{key: {key('yaml')}}}\nold: {key('loose', well_known)}\n",
        "defaults.py": f'import os\nKEY = os.getenv("X_API_KEY", "{key("default")}")\n',
        "tool.toml": f'[search]\naccess_token = "{key("toml")}"\n',
    }
    link = "https://files.test/a.png?se=2030&sig=" + quote(key("signed URL", lambda rng: draw(rng, 43) + "="), safe="")
    requests = [
        get("/a", headers={"Authorization": f"Bearer {key('bearer')}"}),
        get("/b", headers={"x-api-key": key("header"), "Cookie": f"session={key('cookie', url_safe)}"}),
        get("/c", headers={"Authorization": f"Basic {basic}"}),
        get("/d", params={"api_key": key("parameter")}),
        get("/e", params={"key": key("short parameter", lambda rng: draw(rng, 32))}),
        post(json={"query": "x", "api_key": key("JSON field")}),
        post(data={"query": "x", "client_secret": key("form field")}),
        get("/f", headers={"x-say": json.dumps({"data": [{"url": link}]})}),
        get("/g", headers={"x-say": json.dumps({"apiKey": key("reply")})}),
        get("/h", headers={"x-say": f"<SessionToken>{key('XML reply')}</SessionToken>"}),
    ]
    stored = record(project, provider, variables, arguments, files, requests)
    assert [place for place, value in planted.items() if value.rstrip("=").encode() in stored] == []


@pytest.mark.parametrize("seed", SEEDS)
def test_every_planted_look_alike_is_stored_intact(seed, project, provider):
    rng, planted = random.Random(seed), {}

    def value(place, make=an_id):
        return planted.setdefault(place, make(rng))

    variables = {"RUN_ID": value("id"), "SORT_KEY": value("key", look_alike), "JUDGE": value("plain", look_alike)}
    arguments = ["--revision", value("flag"), "-k", value("short flag", lambda rng: f"test_case_{rng.random()}")]
    files = {
        "requirements.txt": f"git+https://git.test/lab/tools.git@{value('commit')}\n",
        "items.json": json.dumps([{"key": value("item"), "id": value("row"), "model": "openai/gpt-4o"}]),
        "settings.yaml": f"cache: {{key: {value('yaml')}}}\npad_token: {value('pad', look_alike)}\n",
        "defaults.py": f'import os\nNAME = os.getenv("RUN_NAME", "{value("default")}")\n',
    }
    requests = [
        get("/item", params={"key": value("parameter", lambda rng: f"question_{rng.randrange(10**4):04}")}),
        get("/item", params={"key": value("digest", lambda rng: draw(rng, 64, HEX))}),
        get("/list", params={"page_token": value("page"), "id": value("plain parameter")}),
        get("/a", headers={"Idempotency-Key": value("header"), "X-Request-Id": value("request")}),
        post(json={"key": value("JSON field"), "next_token": value("cursor")}),
        post(data={"signature": value("form field", lambda rng: f"sorted_items_{rng.randrange(99)}")}),
        get("/job", headers={"x-say": json.dumps({"token": value("job", look_alike), "etag": value("reply")})}),
    ]
    stored = record(project, provider, variables, arguments, files, requests)
    assert [place for place, text in planted.items() if text.encode() not in stored] == []
    assert [each.seq for each in project.events() if each.kind != "environment" and b"placeholder" in each.data] == []


@pytest.mark.parametrize("seed", range(20))
def test_the_index_finds_what_a_plain_search_finds(seed):
    rng, search = random.Random(seed), Search()
    strings = {draw(rng, rng.randrange(8, 40), "abc").encode() for _ in range(60)}
    for each in strings:
        search.add(each)
    pieces = [*rng.sample(sorted(strings), 30), *(draw(rng, rng.randrange(9), "abc").encode() for _ in range(30))]
    data = b"".join(rng.sample(pieces, len(pieces)))
    everywhere = {(at, at + len(each)) for each in strings for at in range(len(data)) if data.startswith(each, at)}
    assert set(search.find(data)) == everywhere
