"""`ledger log`, one call as a conversation, and what stays hidden."""

import json
import os
import pty
from contextlib import suppress

import pytest
from click.shell_completion import ShellComplete

import ledger
from ledger.cli import cli
from tests.support.project import finish
from tests.support.reading import assert_inert, logged, read, recorded, refusal, shown


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    return recorded(tmp_path_factory.getbasetemp())


def call_with(study, prompt):
    return next(event.seq for event in study.events("intent") if f'"{prompt}"'.encode() in event.payload)


def test_a_pipe_gets_one_header_a_line(study):
    lines = [json.loads(line) for line in study.ledger("log").stdout.splitlines()]
    assert [line["seq"] for line in lines] == [event.seq for event in study.events()]
    assert {tuple(line) for line in lines} == {("seq", "revision", "kind", "task", "ref", "time")}
    assert {line["revision"] for line in logged(study, "r1")} == {"r1"}


def test_filters_take_kinds_and_inherited_labels(study):
    lines = logged(study, "--kind", "score", "--task", "arm=a", "--task", "n=1", "--bodies")
    assert [line["body"]["name"] for line in lines] == ["inner", "correct"]
    assert logged(study, "--task", "arm=nobody") == logged(study, "--kind", "lookup") == []
    assert "Did you mean 'intent'" in refusal(study, "log", "--kind", "intnet")[1]
    assert "Did you mean 'arm'" in refusal(study, "log", "--task", "arms=a")[1]
    assert "arm=control" in study.ledger("log", "--task", "arm", code=2).stderr


def test_payloads_are_readable_whatever_their_form(study):
    output = read(study, "log", "--bodies")
    assert output.isascii() and "##[" not in output
    lines = [json.loads(line, parse_constant=pytest.fail) for line in output.splitlines()]
    zipped, stream, picture = [line["body"] for line in lines if line["kind"] == "return"][-3:]
    assert zipped["payload"]["choices"][0]["message"]["content"] == "small \ud800"
    assert stream["payload"].endswith("data: [DONE]\n\n") and picture["payload_base64"] == "/wA="
    (fact,) = (line["body"] for line in lines if line["kind"] == "fact")
    assert fact["value"] == ["\ud800", "/w==", 2**70, "Infinity"]


def test_a_terminal_gets_a_listing_that_fits_it(study):
    ours, theirs = pty.openpty()
    process = study.start("ledger", "log", stdout=theirs, env={**study.env, "COLUMNS": "80"})
    os.close(theirs)
    output = b""
    with suppress(OSError):  # Linux ends a terminal's output with an error
        while block := os.read(ours, 65536):
            output += block
    os.close(ours)
    finish(process)
    assert_inert(output.decode())
    lines = output.decode().splitlines()
    assert max(map(len, lines)) <= 80 and any(line.endswith("200 OK 10 in, 5 out") for line in lines)


def test_a_call_is_read_with_only_what_came_before_it(study):
    call = json.loads(read(study, "log", "--call", call_with(study, "a1"), "--json"))
    assert call["labels"] == {"arm": "a", "n": 1, "status": "inner"}
    assert call["messages"] + call["reply"] == [{"role": "user", "text": "a1"}, {"role": "assistant", "text": "re: a1"}]
    before = call["before"]
    assert [action["args"] for action in before["recalls"][0]["results"]] == [{"x": 0}, {"x": 1}]
    assert [action["args"] for action in before["actions"]] == [{"x": 1}]
    assert (before["accounting"]["committed"]["calls"], before["budget"]) == (1, {"calls": 50})


def test_every_call_reads_on_a_terminal_and_a_reply_stays_text(study):
    seq = call_with(study, "hostile")
    output = read(study, "show", "--call", seq)
    assert_inert(output)
    assert output == read(study, "log", "--call", seq + 1)  # its return names the same call
    for event in study.events("intent"):
        assert max(map(len, read(study, "log", "--call", event.seq).splitlines())) <= 80
    for wrong in (0, 1, 10**30):
        assert "is no call" in refusal(study, "log", "--call", wrong)[1]


def test_a_quarantined_reply_appears_nowhere_until_unblinding_is_recorded(project, provider):
    provider.handler = lambda request, reply: reply.chat("the hidden answer", model="another")
    project.study('ask("x")', protocol='[[attest]]\nvia = "response"\nmodels = { m = "m" }')
    project.run(code=3)
    (seq,) = shown(project)["quarantined"]
    views = [("log", "--bodies"), ("log", "--all", "--bodies", "--kind", "return"), ("log", "--call", seq)]
    views.append(("show", "--call", seq, "--json"))
    assert not any("hidden answer" in read(project, *view) for view in [*views, ("show",)])
    with ledger.Ledger(project / "study.ledger") as opened:
        (request,) = opened.revision().requests
        assert (request.hidden, request.reply, request.reply_body) == (True, [], None)
    refusal(project, "show", "--unblind", "--by", "typo")
    assert not project.events("unblind")
    assert "hidden answer" in read(project, "show", "--unblind")
    assert all("hidden answer" in read(project, *view) for view in views)
    read(project, "log", "--unblind")
    assert len(project.events("unblind")) == 1 and project.verify()["ok"]


def test_the_default_is_the_newest_revision_and_the_events_of_none(project, monkeypatch):
    monkeypatch.setenv("SEALS_HOME", project.env["SEALS_HOME"])
    with ledger.Ledger(project / "study.ledger", create=True) as opened:
        opened.extend([("reading", {"at": (1, "\udc80")}), ("return", 7)])
    assert [line["body"] for line in logged(project, "--bodies")[:2]] == [{"at": [1, "\udc80"]}, 7]
    project.study("ledger.fact('f', 1)", start="import ledger\n")
    project.run()
    project.run()
    assert {line["revision"] for line in logged(project)} == {None, "r2"}
    assert [line["revision"] for line in logged(project, "--all", "--kind", "fact")] == ["r1", "r2"]


def test_a_shell_completes_revisions_kinds_and_labels(study, monkeypatch, tmp_path):
    def offered(*words):
        return [item.value for item in ShellComplete(cli, {}, "ledger", "_").get_completions([*words[:-1]], words[-1])]

    monkeypatch.chdir(tmp_path)
    assert offered("show", "") == []
    assert offered("restore", "--ledger", str(study / "study.ledger"), "") == ["r1"]
    monkeypatch.chdir(study.folder)
    assert offered("log", "--kind", "sc") == ["schedule", "score"]
    assert offered("show", "--by", "a") == ["arm"]
    assert offered("log", "--task", "arm=") == ["arm=a", "arm=b", "arm=gone"]
    assert offered("log", "--task", "text") == []
