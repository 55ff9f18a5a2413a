"""Good and broken ledgers, each labelled with its verdict. Both verifiers must give it."""

import re
import shutil

import pytest

import ledger
from seals.keys import load_signer
from tests.spec import verifier
from tests.spec.notation import SPEC
from tests.spec.verdicts import HOLDS, agreed
from tests.support.histories import (
    ASK,
    ATTEST,
    FOUND,
    SCRIPT,
    STRANGER,
    WHOLE,
    Draft,
    History,
    file,
    sql,
    withhold,
    write,
)


def running(protocol=(), **more):
    return History().register(protocol, **more).start()


def asked(protocol=(), kind=None, record=WHOLE, intent=ASK):
    """Event 6 is an intent, and event 7, if `kind` is given, its ending."""
    history = running(protocol)
    history.ask(record=intent)
    if kind:
        history.answer(6, kind, record)
    return history


def with_task(*moves, protocol=()):
    """Task 1 begins at event 6."""
    history = running(protocol)
    history.task({"n": 1})
    for move in moves:
        move(history)
    return history


def after(history, *moves):
    for move in moves:
        move(history)
    return history


def result(history):
    history.add("result", {"value": 1}, 1)


def end(history):
    history.end(1)


def looked_up(record):
    return after(asked(ATTEST, "return"), lambda history: history.on(6, "metadata", **record))


def reusing(first):
    return first.close().register(reuse="r1").start()


def r1(kind, record=(), task=None, ref=None, payload=b""):
    return Draft("r1", kind, record if isinstance(record, bytes) else dict(record), task, ref, payload)


def again(ref=None, **more):
    return r1("intent", ASK | more, ref=ref, payload=b"{}")


def passed_on(step):
    second = after(reusing(asked((), "return")), step)
    return second.close().register(reuse="r2").start()


def reuse_in_r3():
    return Draft("r3", "intent", reuse().record, payload=b"{}")


def misstated(**fields):
    history = after(reusing(asked((), "return")), lambda h: h.ask(record=reuse().record))
    return history, Draft("r2", "return", WHOLE | fields, ref=15, payload=b"{}")


def reuse(**more):
    return Draft("r2", "intent", ASK | {"reserved": None, "reused": 6} | more, payload=b"{}")


def closing(history, **more):
    return history, r1("close", history.closing() | more)


def ending(history, **more):
    return history, r1("terminal", history.terminal(1) | more, 1, 6)


def registered(count):
    history = History().register()
    del history.drafts[count:]
    return history


def deep_tasks():
    history = running()
    for parent in (None, *range(1, 64)):
        history.task({}, parent)
    return history, r1("task", {"labels": {}}, 65, len(history.drafts))


FACT, ACTION = {"name": "k", "value": 1}, {"action": "act", "key": "a"}
CELLS = {"size": 2, "digest": "0" * 32, "concurrency": 1}


def scheduled(*cells):
    history = running()
    history.drafts += [r1("schedule", CELLS), *(r1("task", {"labels": {}}, task, 6) for task in cells)]
    return history


# Each gives a legal history, and the event that may not follow it.
ILLEGAL = {
    "an intent before the registration is sealed": lambda: (registered(3), again()),
    "an intent with no start": lambda: (History().register(), again()),
    "an intent after a stop, with no start": lambda: (with_task(History.stop, end), again()),
    "an event after the close": lambda: (running().close(), r1("fact", FACT)),
    "a second revision while one is open": lambda: (running(), Draft("r2", "registration", History().registration())),
    "a skipped revision": lambda: (running().close(), Draft("r3", "registration", History().registration())),
    "a registration of no revision": lambda: (History(), Draft(None, "registration", History().registration())),
    "newer rules": lambda: (History(), r1("registration", History().registration(rules=3))),
    "another protocol": lambda: (registered(1), r1("protocol", {"rules": 2, "protocol": {"question": "?"}})),
    "a source spelled two ways": lambda: (
        History(),
        r1("registration", History().registration(sources=[file("a/../x.py", b"")])),
    ),
    "an output spelled two ways": lambda: (running(), r1("output", {"path": "/../x", "file": file("/../x", b"")})),
    "a cache outside the home folder": lambda: (running(), r1("cache", {"path": "../x"})),
    "a file under two names": lambda: (running(), r1("input", {"path": "a", "file": file("b", b"")})),
    "content that is no file event": lambda: (running(), r1("input", {"path": "a", "file": file("a", b"", 1)})),
    "an unknown kind": lambda: (running(), r1("guess")),
    "an unknown field": lambda: (running(), r1("fact", FACT | {"more": 1})),
    "a missing field": lambda: (running(), r1("fact", {"name": "k"})),
    "a body that is no JSON": lambda: (running(), r1("fact", b"\xff{")),
    "a score that is no number": lambda: (running(), r1("score", {"name": "s", "value": "high"})),
    "a return with no intent": lambda: (running(), r1("return", WHOLE, ref=5)),
    "a second return": lambda: (asked((), "return"), r1("return", WHOLE, ref=6)),
    "a whole reply with status 500": lambda: (asked(), r1("return", WHOLE | {"status": 500}, ref=6)),
    "negative usage": lambda: (asked(), r1("return", WHOLE | {"usage": {"input_tokens": -9}}, ref=6)),
    "a cost beyond all bounds": lambda: (asked(), r1("return", WHOLE | {"usage": {"cost_usd": 1e300}}, ref=6)),
    "a late return passed off as timely": lambda: (
        asked({"budget": {"seconds_per_call": 1}}),
        r1("return", WHOLE | {"microseconds": 1_000_001}, ref=6),
    ),
    "a retry that hides it": lambda: (asked((), "return", {"status": 500}), again()),
    "an ambiguous request sent again": lambda: (asked((), "failure", {}), again(6)),
    "an abandoned request sent again": lambda: (
        after(asked(), lambda h: h.on(6, "decision", choice="abandon"), lambda h: h.seal("decision"), History.start),
        again(6),
    ),
    "a retry past max_retries": lambda: (asked({"stop": {"max_retries": 0}}, "return", {"status": 500}), again(6)),
    "a resume with no decision": lambda: (asked(), r1("start")),
    "a resume that drops a bad reply": lambda: (asked((), "return"), r1("start", {"superseded": [6]})),
    "a resume that reopens an ended task": lambda: (with_task(result, end), r1("start", {"reopened": [1]})),
    "a decision on an answered call": lambda: (asked((), "return"), r1("decision", {"choice": "resend"}, ref=6)),
    "a request with no reservation": lambda: (running(), again(reserved=None)),
    "a call past the budget": lambda: (asked({"budget": {"calls": 1}}), again()),
    "a call after the budget was overspent": lambda: (
        asked({"budget": {"output_tokens_per_call": 10}}, "return", WHOLE | {"usage": {"output_tokens": 11}}),
        again(),
    ),
    "an action's key used twice": lambda: (asked((), "return", {}, ACTION), r1("intent", ACTION)),
    "a step within no action": lambda: (asked(), r1("fact", FACT | {"within": 6})),
    "a model that isn't attested": lambda: (running(ATTEST), again(model="other")),
    "an observation with no metadata": lambda: (
        asked(ATTEST, "return"),
        r1("terminal", {"status": "observation"}, ref=6),
    ),
    "an observation of another model": lambda: (
        looked_up(FOUND | {"model": "m-2"}),
        r1("terminal", {"status": "observation"}, ref=6),
    ),
    "a quarantine of a good reply": lambda: (looked_up(FOUND), r1("terminal", {"status": "quarantined"}, ref=6)),
    "a lookup past the schedule": lambda: (looked_up({"slot": 2}), r1("metadata", FOUND | {"slot": 3}, ref=6)),
    "a close before attestation": lambda: closing(asked(ATTEST, "return")),
    "a close with a call pending": lambda: closing(asked()),
    "a close with a task open": lambda: closing(with_task()),
    "a close with smaller totals": lambda: closing(asked((), "return"), totals={}),
    "a close that hides a missing reply": lambda: closing(asked((), "return", {"status": 500}), unanswered=False),
    "a completion that had to freeze": lambda: closing(asked({"stop": {"on_ambiguous": "freeze"}}, "failure", {})),
    "a completion of a failed script": lambda: closing(running(), exit_code=1),
    "a missing reply scored as completed": lambda: ending(
        with_task(lambda h: h.answer(h.ask(task=1), record={"status": 503}), result), status="completed"
    ),
    "a completed task with no result": lambda: ending(with_task(), status="completed"),
    "a task ended twice": lambda: ending(with_task(result, end)),
    "a score after its task's end": lambda: (with_task(result, end), r1("score", {"name": "s", "value": 1}, 1)),
    "a step of no task": lambda: (running(), r1("fact", FACT, 1)),
    "a skipped task": lambda: (running(), r1("task", {"labels": {}}, 2)),
    "tasks nested too deep": deep_tasks,
    "a schedule that lacks a cell": lambda: (scheduled(1), r1("fact", FACT)),
    "cells that aren't the schedule's": lambda: (scheduled(1), r1("task", {"labels": {}}, 2, 6)),
    "reuse that wasn't registered": lambda: (asked((), "return").close().register().start(), reuse()),
    "reuse of no earlier revision": lambda: (History(), r1("registration", History().registration(reuse="r1"))),
    "reuse of another request": lambda: (reusing(asked((), "return")), reuse(url="https://models.test/other")),
    "reuse of a quarantined reply": lambda: (reusing(asked(ATTEST, "return")), reuse()),
    "one reply reused twice": lambda: (
        after(reusing(asked((), "return")), lambda h: h.answer(h.ask(record=reuse().record))),
        reuse(),
    ),
    "reuse of a revision that isn't offered": lambda: (
        asked((), "return").close().register().start().close().register(reuse="r2").start(),
        reuse_in_r3(),
    ),
    "reuse of a reply and of its copy": lambda: (
        after(
            passed_on(lambda h: h.answer(h.ask(record=reuse().record))), lambda h: h.ask(record=reuse(reused=15).record)
        ),
        reuse_in_r3(),
    ),
    "reuse from a ledger that isn't offered": lambda: (reusing(asked((), "return")), reuse(reused_from="ab")),
    "reuse that misnames its reply": lambda: (reusing(asked((), "return")), reuse(draw="1-1")),
    "reuse by an action of another's code": lambda: (
        reusing(asked((), "return", {}, {"action": "act", "code": "a"})),
        Draft("r2", "intent", {"action": "act", "code": "b", "reused": 6}, payload=b"{}"),
    ),
    "a reused reply that was edited": lambda: (
        after(reusing(asked((), "return")), lambda h: h.ask(record=reuse().record)),
        Draft("r2", "return", WHOLE, ref=15, payload=b'"better"'),
    ),
    "a reused reply with another usage": lambda: misstated(usage={"input_tokens": 12345}),
    "a reused reply with another model": lambda: misstated(model="better"),
    "a reused reply with another charge": lambda: misstated(charge={"usd": 0.5}),
    "unblinding a revision in advance": lambda: (running(), Draft(None, "unblind", {"revision": "r2"})),
    "retiring an open revision": lambda: (running(), Draft(None, "_retirement", {"revision": "r1"})),
    "an input from its own revision": lambda: (running(), Draft("r1", "origin", {"path": "a", "revision": "r1"})),
    "a lookup of no intent": lambda: (running(), Draft(None, "lookup", FOUND, ref=5)),
    "a seal in the middle of a run": lambda: (running(), r1("seal", {"purpose": "evidence"})),
}


@pytest.mark.parametrize("name", ILLEGAL)
def test_an_illegal_event_is_named_under_a_valid_chain_and_seals(tmp_path, name):
    history, draft = ILLEGAL[name]()
    tail = [Draft(None, "note"), Draft(None, "seal", {"purpose": "note"})]
    assert agreed(write([*history.drafts, *tail], tmp_path / "without")) == HOLDS
    path = write([*history.drafts, draft, *tail], tmp_path / "with")
    assert agreed(path) == ("broken", len(history.drafts) + 1, "illegal_event")


@pytest.mark.parametrize(
    "stated",
    [
        {"ledger": "0" * 64},
        {"size": 7},
        {"head": "0" * 64},
        {"previous": None},
        {"number": 3},
        {"revision": None},
        {"time": 0},
        {"purpose": "stop"},
        {"purpose": "../up"},
        {"more": 1},
        {"files": {"study.py": SCRIPT + b"#"}},
        {"files": {"results.csv": b"never recorded"}},
        {"files": {"../study.py": SCRIPT}},
    ],
    ids=str,
)
def test_a_well_signed_seal_that_says_something_false_is_named(tmp_path, stated):
    drafts = asked((), "return").close().drafts
    drafts[-1].record |= stated
    assert agreed(write(drafts, tmp_path)) == ("broken", 9, "bad_seal")


def test_a_revision_passes_on_what_it_could_have_reused(tmp_path):
    history = passed_on(lambda h: None)
    history.answer(history.ask(record=reuse().record))
    assert agreed(write(history.close().drafts, tmp_path)) == HOLDS


def seal_file(path, number):
    (found,) = path.with_suffix(".seals").glob(f"{number:04}-*")
    return found


def replace_by(path, drafts, **options):
    shutil.copy(write(drafts, path.parent / "other", **options), path)


def scored():
    """Events 7 and 9 are an intent and a score, and event 13 is the second seal."""
    return with_task(
        lambda h: h.answer(h.ask(task=1)), lambda h: h.add("score", {"name": "s", "value": 0}, 1), result
    ).close()


def rescored():
    drafts = scored().drafts
    drafts[8].record["value"] = 1
    return drafts


PRIVATE = {"registration", "file", "task", "intent", "return", "result"}
FILES = {
    "untouched": (lambda path: None, HOLDS),
    "no file": (lambda path: path.unlink(), ("unusable", None, None)),
    "another format": (lambda path: sql(path, "PRAGMA user_version=3"), ("unusable", None, None)),
    "an added table": (lambda path: sql(path, "CREATE TABLE more (x)"), ("broken", None, "broken_chain")),
    "a deleted event": (lambda path: sql(path, "DELETE FROM events WHERE seq = 9"), ("broken", 9, "broken_chain")),
    "an edited body": (
        lambda path: sql(path, "UPDATE events SET body = ? WHERE seq = 9", b'{"name":"s","value":1}'),
        ("broken", 9, "broken_chain"),
    ),
    "a cut tail": (lambda path: sql(path, "DELETE FROM events WHERE seq > 11"), ("broken", 12, "truncated")),
    "no event left": (lambda path: sql(path, "DELETE FROM events"), ("broken", 1, "truncated")),
    "a fork": (lambda path: replace_by(path, rescored()), ("broken", 13, "forked")),
    "another ledger": (lambda path: replace_by(path, scored().drafts, salt=1), ("broken", None, "swapped")),
    "seals signed again": (lambda path: replace_by(path, scored().drafts, key=STRANGER), ("broken", None, "bad_seal")),
    "a spoilt seal file": (lambda path: seal_file(path, 1).write_text("{}"), ("broken", None, "bad_seal")),
    "a lost seal file": (lambda path: seal_file(path, 2).unlink(), ("unproven", None, "unsealed")),
    "a seal file in another's place": (
        lambda path: shutil.move(seal_file(path, 2), seal_file(path, 1)),
        ("unproven", None, "unsealed"),
    ),
    "no seal files": (lambda path: shutil.rmtree(path.with_suffix(".seals")), ("unproven", None, "unsealed")),
    "an unsealed tail": (
        lambda path: replace_by(path, [*scored().drafts, Draft(None, "note")]),
        ("unproven", None, "unsealed"),
    ),
    "a public copy": (withhold, HOLDS),
    "a public copy with labels": (lambda path: withhold(path, PRIVATE - {"task"}), HOLDS),
    "a stranger's public copy": (lambda path: withhold(path, key=STRANGER), ("unproven", None, "untrusted_key")),
    "a public copy with no manifest": (
        lambda path: (withhold(path), path.with_name("manifest.json").unlink()),
        ("broken", 1, "missing_body"),
    ),
    "another copy's manifest": (lambda path: withhold(path, size=3), ("broken", 1, "missing_body")),
    "a kind that the manifest omits": (
        lambda path: withhold(path, withheld=sorted(PRIVATE - {"intent"})),
        ("broken", 7, "missing_body"),
    ),
    "withheld scores": (lambda path: withhold(path, PRIVATE | {"score"}), ("broken", 9, "missing_body")),
    "a public copy's changed table": (
        lambda path: (withhold(path, files={"t.csv": b"0"}), path.with_name("t.csv").write_text("1")),
        ("broken", None, "changed"),
    ),
}


@pytest.mark.parametrize("name", FILES)
def test_what_was_done_to_the_files_is_told(tmp_path, name):
    path, (change, expected) = write(scored().drafts, tmp_path), FILES[name]
    change(path)
    assert agreed(path) == expected


def test_a_kind_cannot_be_withheld_in_part(tmp_path):
    path = write(after(running(), *[lambda h: h.add("fact", FACT)] * 2).close().drafts, tmp_path)
    withhold(path, PRIVATE)
    sql(path, "UPDATE events SET salt = NULL, body = NULL WHERE seq = 7")
    withhold(path, PRIVATE, withheld=[*PRIVATE, "fact"])
    assert agreed(path) == ("broken", 7, "missing_body")


def test_an_untrusted_signer_leaves_it_unproven(tmp_path):
    assert agreed(write(scored().drafts, tmp_path, STRANGER)) == ("unproven", None, "untrusted_key")


def test_both_accept_what_the_recorder_writes(project, monkeypatch):
    project.study("ask('hello')")
    project.run()
    example = re.findall(r"^\| \d+ \| r1 \| `(\w+)`", SPEC, re.MULTILINE)
    assert [
        event.kind for event in project.events() if event.kind not in ("environment", "ambient", "program")
    ] == example

    project.study("""
        def chat(n):
            text = ""
            for turn in range(4):
                text += ask(text + f"{n} {turn} " * 400)
            ledger.score("length", len(text))
        list(ledger.map(chat, [{"n": 0.5}, {"n": 1e16}], concurrency=2))
        open("out.txt", "w").write("done")
    """)
    project.run()
    project.run("--reuse", "r2")
    monkeypatch.setenv("SEALS_HOME", project.env["SEALS_HOME"])
    with ledger.Ledger(project / "study.ledger", create=True) as book:
        book.extend(("reading", {"text": "long " * 100, "n": n}) for n in range(3))
    assert sql(project / "study.ledger", "SELECT 1 FROM events WHERE instr(body, ?) > 0", b"],[["), "no difference"
    assert verifier.verify(project / "study.ledger", {load_signer().fingerprint}) == ("holds", None)
    assert project.verify()["ok"]
