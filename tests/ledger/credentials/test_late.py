"""A credential that is learnt too late is reported, wherever an earlier event holds it."""

import pytest

from tests.ledger.credentials.test_secrets import token
from tests.ledger.gateway.rig import kill_at
from tests.support.project import ASK

LATE = token(28)
START = ASK + f"import gzip, pickle, subprocess\nmine = {LATE[:14]!r} + {LATE[14:]!r}\n"
"""The script itself doesn't hold the value."""
PACKED = "gzip.compress(mine.encode() + b' and so on' * 50, mtime=0)"
USE = 'client.post(URL, json=body("after"), headers={"x-api-key": mine})\n'
heavy = pytest.mark.heavy


def exposed(project):
    places = {place["seq"] for event in project.events("exposure") for place in event.body["places"]}
    return [(event.revision, event.kind) for event in project.events() if event.seq in places]


def assert_reported(project, done, *places):
    assert "Rotate a credential" in done.stderr and exposed(project) == list(places)
    for view in (["log", "--all", "--bodies"], ["show"], ["report", "-o", "page.html"]):
        assert LATE[8:20] not in project.ledger(*view).stdout


@pytest.mark.parametrize(
    ("before", "kind"),
    [
        (f"client.put(URL, content={PACKED})", "intent"),
        pytest.param(f"ledger.fact('packed', {PACKED})", "fact", marks=heavy),
        pytest.param("ledger.action(lambda: pickle.dumps(mine))()", "return", marks=heavy),
        pytest.param("ledger.fact('bare', mine); ledger.fact('named', f'api_key={mine}')", "fact", marks=heavy),
    ],
    ids=["a compressed request", "compressed bytes", "an action's pickle", "first taken for a look-alike"],
)
def test_in_an_event_of_the_same_run(project, provider, before, kind):
    provider.handler = lambda request, reply: reply.chat("fine")
    project.study(f"{before}\n{USE}", START)
    assert_reported(project, project.run(), ("r1", kind))
    assert "Rotate it" in " ".join(project.ledger("export", "--replayable", "../copy", code=2).stderr.split())


@heavy
def test_in_a_compressed_input(project):
    project.write("make.py", f"{START}open('notes.gz', 'wb').write({PACKED})")
    project.command("python", "make.py")
    project.study(f"gzip.open('notes.gz').read()\n{USE}", START)
    assert_reported(project, project.run(), ("r1", "file"))
    assert project.replay()["findings"] == []


@heavy
def test_in_an_earlier_revision_and_a_note(project):
    project.study("print(mine)\nledger.fact('setting', mine)", START)
    project.run()
    project.ledger("note", f"I used {LATE}")
    project.study(USE, START)
    done = project.run()
    assert "Rotate a credential" in done.stderr
    assert set(exposed(project)) == {("r1", "print"), ("r1", "fact"), (None, "note")}
    assert LATE not in project.ledger("log", "--all", "--bodies").stdout
    project.ledger("export", "--replayable", "r1", "../copy", code=2)
    project.ledger("export", "--replayable", "r2", "../copy")


@heavy
def test_in_a_file_that_an_earlier_revision_stored_before_the_key_moved_to_a_variable(project):
    project.write("notes.md", f"use {LATE}")
    project.study("print(len(open('notes.md').read()))")
    assert "Rotate" not in project.run().stderr
    assert_reported(project, project.run(env=project.env | {"SERVICE_API_KEY": LATE}), ("r1", "file"))


@heavy
def test_in_a_process_that_has_not_read_the_key_file(project):
    project.write(".env", f"SERVICE_API_KEY={LATE}")
    project.study(f"ledger.fact('setting', mine)\n{USE}", START)
    assert_reported(project, project.run(), ("r1", "fact"))


@heavy
@pytest.mark.parametrize(("password", "places"), [("x7Kp2mQ9a", [("r1", "file")]), ("sk-dummy", [])])
def test_a_short_one_counts_unless_it_is_a_dummy(project, password, places):
    project.study(f"mine = {password!r}\n{USE}")
    assert ("Rotate" in project.run().stderr, exposed(project)) == (bool(places), places)


@heavy
def test_the_second_of_two_is_hidden_even_if_the_run_is_killed(project, provider):
    project.study(f"ledger.fact('setting', mine)\n{USE.replace('mine', 'mine[::-1]')}{USE}ask('last')", START)
    kill_at(project, provider, ["study.py"], arrived=3)
    assert exposed(project) == [("r1", "fact")]
