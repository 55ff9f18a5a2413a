"""What a study sees and is told when a value is, or only looks like, a credential."""

import gzip
import json
import random
import sys

import pytest

from ledger.credentials import Secrets
from ledger.evidence.reading import Reader
from tests.ledger.credentials.test_secrets import token
from tests.ledger.gateway.rig import kill_at
from tests.support.project import codes


def items(request, reply):
    reply.send({"path": request.path}) if request.method == "GET" else reply.chat(f"re: {request.prompt}")


@pytest.mark.parametrize(
    ("first", "second", "intact"), [("question_0001", "question_0002", True), (token(32), token(32, 1), False)]
)
def test_another_value_is_another_request(first, second, intact, project, provider):
    provider.handler = items
    project.study(f"""
        item = "{first[:9]}" + "{first[9:]}"
        assert item in client.get(URL + "/item?key=" + item).text
        assert ask("Answer " + item) == "re: Answer " + item
    """)
    project.run()
    assert (f"Answer {first}".encode() in project.events("intent")[1].payload) == intact
    assert project.replay()["findings"] == []
    project.edit(f'"{first[:9]}" + "{first[9:]}"', f'"{second[:9]}" + "{second[9:]}"')
    assert "request_extra" in codes(project.replay("--allow-changed-sources", code=1))
    project.run("--reuse", "r1")
    assert provider.prompts == [f"Answer {first}", f"Answer {second}"]


def test_a_study_about_keys_computes_the_same_in_a_reuse_and_a_replay(project, provider):
    keys = [f"sk-{token(40, seed)}" for seed in range(3)]
    project.write("data.json", json.dumps(keys))
    project.study(
        """
        import json
        print([key in ask(f"Is {key} valid?") for key in json.load(open("data.json"))[::ORDER]])
    """.replace("ORDER", "1")
    )
    assert "[True, True, True]" in project.run().stdout
    assert project.replay()["findings"] == []
    project.edit("[::1]", "[::-1]")
    assert "[True, True, True]" in project.run("--reuse", "r1").stdout
    assert len(provider.requests) == 3
    assert not any(key.encode() in project.stored_bytes() for key in keys)


def test_a_credential_that_is_learnt_too_late_is_named_and_never_shown(project, provider):
    key = token(28)

    def handler(request, reply):
        if request.method == "GET":
            return reply.send(gzip.compress(f"use {key}".encode()), headers={"content-encoding": "gzip"})
        reply.chat("fine")

    provider.handler = handler
    project.study(f"""
        import sys
        mine = "{key}"
        with ledger.task(arm=mine):
            ledger.fact("setting", mine)
            client.get(URL + "/notes")
            ask("remember " + mine)
        client.post(URL, json=body("after " + mine), headers={{"x-api-key": mine}})
    """)
    said = " ".join(project.ledger("run", "study.py", key).stderr.split())
    exposure = project.events("exposure")[-1]
    holders = {
        event.seq: event.kind for event in project.events() if event.seq in {p["seq"] for p in exposure.body["places"]}
    }
    assert sorted(holders.values()) == ["fact", "file", "intent", "registration", "return", "task"]
    assert "Rotate a credential" in said and all(f"{seq} ({kind})" in said for seq, kind in holders.items())
    assert key.encode() not in project.events("intent")[-1].data

    project.ledger("report", "-o", "page.html")
    project.ledger("restore", "r1", "restored", code=None)
    shown = [(project / "page.html").read_text(), (project / "restored/study.py").read_text()]
    views = [["show"], ["show", "--json"], ["log", "--json"], ["ls"], ["diff", "r1", "r1"]]
    views += [["show", "--call", seq] for seq, kind in holders.items() if kind == "intent"]
    shown += [project.ledger(*view).stdout for view in views]
    assert [text for text in shown if key[:12] in text] == []
    assert project.replay()["findings"] == []
    assert "Rotate it" in " ".join(project.ledger("export", "--replayable", "copy", code=2).stderr.split())
    assert not (project / "copy").exists()
    project.edit("remember ", "recall ")
    (finding, *_) = project.replay("--allow-changed-sources", code=1)["findings"]
    assert "recall" in finding["message"] and key[:8] not in finding["message"]


def test_a_late_credential_is_hidden_even_if_the_run_is_killed(project, provider):
    key = token(28)
    project.study(f'mine = "{key}"\nclient.headers["x-api-key"] = mine\nask("one")\nask("two")')
    kill_at(project, provider, ["study.py"], arrived=2)
    assert key.encode() in project.stored_bytes()
    with Reader(project / "study.ledger") as reader:
        assert not any(key.encode() in event.data for event in reader.events())


def test_a_new_token_for_each_request_takes_linear_work():
    def calls_made(requests):
        secrets, rng, count = Secrets({}), random.Random(0), 0

        def counted(*_):
            nonlocal count
            count += 1

        sys.setprofile(counted)
        try:
            for number in range(requests):
                bearer = f"access-token-{rng.getrandbits(64):x}-{number:06}"
                secrets.request("http://host.test/", [("Authorization", f"Bearer {bearer}")])
                assert bearer.encode() not in secrets.scrub(f"you sent {bearer}".encode())
        finally:
            sys.setprofile(None)
        return count

    assert calls_made(3000) < 12 * calls_made(300)
