"""What the views make of quarantined calls, the lookups made after a revision closed, and a model's loading time."""

import json

import pytest

from tests.support.project import Project
from tests.support.provider import Provider
from tests.support.reading import HOSTILE, assert_inert, read, shown

ATTESTED = 'ledger.map(lambda arm: ask("x"), [{"arm": "a"}])'
PROTOCOL = '[[attest]]\nvia = "openrouter"\npoll = [0]\nmodels = { m = "m" }'


@pytest.fixture(scope="module")
def frozen(tmp_path_factory):
    """Two revisions that found no record in time, and a later lookup of the first one's call."""
    records = []

    def handler(request, reply):
        if request.method == "POST":
            reply.chat("the hidden answer")
        else:
            reply.send({"data": records[0]} if records else {}, 200 if records else 404)

    base = tmp_path_factory.mktemp("later")
    with Provider(handler) as provider:
        project = Project(base / "project", provider.url, base / "keys")
        project.study(ATTESTED, protocol=PROTOCOL)
        project.run(code=3)
        project.run(code=3)
        records.append({"id": "gen-1", "model": "m-2026", "provider_name": HOSTILE, "total_cost": 0.0000165})
        project.ledger("lookup", project.events("intent")[0].seq)
    return project


def test_a_later_lookup_is_shown_with_its_call_and_reveals_no_reply(frozen, tmp_path):
    seq = frozen.events("intent")[0].seq
    (lookup,) = shown(frozen, "r1")["lookups"]
    assert (lookup["call"], lookup["model"]) == (seq, "m-2026") and shown(frozen, "r2")["lookups"] == []
    for heading, arguments in ((f"Lookup of call {seq}", ("show", "r1")), ("later lookup", ("log", "--call", seq))):
        text = read(frozen, *arguments)
        assert heading in text and "m-2026" in text and "$0.0000165" in text and "hidden answer" not in text
        assert_inert(" ".join(text.split()))
        assert not any(line.lstrip().startswith("::") or len(line) > 80 for line in text.splitlines())
    read(frozen, "report", "r1", "-o", tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    assert "m-2026" in page and r"\u003cb>" in page and "<b>" not in page and "hidden answer" not in page


def test_a_public_copy_shows_that_a_lookup_was_made_and_not_what_it_found(frozen, tmp_path):
    read(frozen, "export", tmp_path / "public")
    text = read(Project(tmp_path / "public", "", frozen.env["SEALS_HOME"]), "show", "r1")
    assert "Lookup of call" in text and "(withheld)" in text and "m-2026" not in text


def test_cells_that_were_stopped_alike_do_not_differ_by_their_events_numbers(frozen):
    assert json.loads(frozen.ledger("diff", "r1", "r2", "--json", code=3).stdout)["cells"] == []


def test_loading_is_shown_as_part_of_the_providers_time(project, provider):
    def handler(request, reply):
        message = {"role": "assistant", "content": "hi"}
        counts = {"prompt_eval_count": 1, "eval_count": 1, "load_duration": 1000 * (request.prompt == "cold")}
        reply.send({"model": "m", "message": message, "done": True, **counts})

    provider.handler = handler
    project.study(
        f"""
        def cell(arm):
            client.post("{provider.origin}/api/chat", json=body(arm, stream=False))
        ledger.map(cell, [{{"arm": "cold"}}, {{"arm": "warm"}}])
        """
    )
    project.run()
    figures = shown(project, "--by", "arm")
    loading = {group["labels"]["arm"]: group["time"]["loading"] for group in figures["groups"]}
    assert loading["cold"] == figures["time"]["loading"] == 1e-6 and loading["warm"] == 0
    assert "Loading is part of the provider's time." in read(project, "show")
