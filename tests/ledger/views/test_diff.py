"""What differs between two revisions, and what doesn't."""

import gzip
import json
import shutil
import sqlite3
from contextlib import closing

import pytest

from ledger.views.diff.result import SECTIONS
from tests.support.project import Project
from tests.support.provider import DONE, Provider, completion, sse

QUIZ = """
def trial(topic, n):
    style = "Answer briefly." if topic == "sums" else "Answer."
    reply = ask(f"{style} Question {n} on {topic}.")
    ask(f"You said: {reply}")
    ledger.fact("length", len(reply))
    ledger.score("correct", int("fully" not in reply or n >= 3))
    return len(reply)
cells = [{"topic": topic, "n": n} for topic in ("sums", "maps") for n in range(6)]
values = [outcome.value for outcome in ledger.map(trial, cells, concurrency=4)]
print("total", sum(values))
open("values.txt", "w").write(f"{values}\\n")
"""


def diff(project, *arguments, code=1):
    return json.loads(project.ledger("diff", *(arguments or ("r1", "r2")), "--json", code=code).stdout)


def differing(found):
    return {section for section in SECTIONS if found[section]}


def texts(found, section):
    return [item["text"] for item in found[section]]


def stamped(request, reply):
    reply.chat(f"re: {request.prompt}", id=f"gen-{request.number}", created=request.number)


@pytest.fixture(scope="module")
def quiz(tmp_path_factory):
    """r2 repeats r1 with an unused file changed, and r3 has another prompt."""
    folder = tmp_path_factory.mktemp("quiz")
    with Provider(stamped) as provider:
        project = Project(folder / "study", provider.url, folder / "keys")
        project.study(QUIZ)
        project.write("unused.py", "x = 1")
        project.run()
        project.write("unused.py", "x = 2")
        project.run()
        project.edit("briefly", "fully")
        project.run()
    return project


def test_two_runs_of_a_deterministic_study_are_the_same(quiz):
    found = diff(quiz, code=0)
    assert found["same"] is True and differing(found) == set() and found["pairs"] == 12
    assert found["notes"] == ["Ignored: changes to 1 source that neither revision loaded."]


def test_the_summary_leads_with_the_outputs_and_then_the_cause(quiz):
    found = diff(quiz, "r2", "r3")
    assert found["same"] is False
    assert found["summary"] == (
        "r2 and r3 differ: values.txt changed at line 1; study.py changed at line 11;"
        " 6 of 12 first requests differ in the same way:"
        " messages[0].content changed, nothing else; `correct` fell from 12 to 9."
    )
    assert differing(found) == {"sources", "cells", "requests", "facts", "scores", "outputs"}
    assert [(item["stage"], item["count"]) for item in found["requests"]] == [("first", 6), ("later", 6)]
    assert found["requests"][0]["fields"][0]["text"] == "Answer [-briefly-]{+fully+}. Question 0 on sums."
    assert [item["path"] for item in found["outputs"]] == [None, "values.txt"]
    (score,) = found["scores"]
    assert (score["pairs"], score["changed"], score["missing"], score["difference"]) == (12, 3, 0, -0.25)
    assert score["interval"] == pytest.approx([-0.5374, 0.0374], abs=1e-4)


def test_the_terminal_shows_the_changed_line_within_80_columns(quiz):
    lines = quiz.ledger("diff", "r2", "r3", code=1).stdout.splitlines()
    assert max(map(len, lines)) <= 80
    assert '    +    style = "Answer fully." if topic == "sums" else "Answer."' in lines
    assert lines.index("Sources") < lines.index("Requests") < lines.index("Scores")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["r1", "r9"], "has no revision r9. It has r1 to r3."),
        (["r1", "gone.ledger:r1"], "There is no ledger at gone.ledger"),
        (["r1", "study.ledger"], "as in study.ledger:r1"),
        (["r1", "study.ledger:"], "names no revision"),
        (["r1", "r1", "--left", "topic=sums"], "Give both --left and --right"),
        (["r1", "r1", "--left", "sums", "--right", "maps"], "write LABEL=VALUE"),
    ],
)
def test_a_mistake_is_one_message(quiz, arguments, message):
    done = quiz.ledger("diff", *arguments, code=2)
    assert message in done.stderr and not done.stdout


def test_nothing_is_shown_of_a_broken_ledger(quiz, tmp_path):
    copy = shutil.copy(quiz / "study.ledger", tmp_path)
    with closing(sqlite3.connect(copy)) as database, database:
        database.execute("UPDATE events SET time = time + 1 WHERE kind = 'score'")
    done = quiz.ledger("diff", "r1", f"{copy}:r1", code=1)
    assert "doesn't verify" in done.stderr and not done.stdout


def test_public_copies_are_never_the_same_but_can_differ(quiz, tmp_path):
    for name, more in (("bare", []), ("labelled", ["--include", "labels"])):
        quiz.ledger("export", "r3", tmp_path / name, *more)
    bare, labelled = (f"{tmp_path / name}/study.ledger" for name in ("bare", "labelled"))
    found = diff(quiz, "r3", f"{labelled}:r3", code=3)
    assert found["same"] is False and differing(found) == set() and "public copy" in found["summary"]
    (paired,) = diff(quiz, "r2", f"{labelled}:r3")["scores"]
    assert (paired["pairs"], paired["difference"]) == (12, -0.25)
    (unpaired,) = diff(quiz, "r2", f"{bare}:r3")["scores"]
    assert (unpaired["pairs"], unpaired["interval"], unpaired["right"]["sum"]) == (0, None, 9)


def test_another_folder_and_another_order_of_threads_make_no_difference(project, provider, tmp_path):
    arrivals = iter("abcd" + "dcba")
    provider.handler = lambda request, reply: reply.chat(next(arrivals) if request.prompt == "draw" else "fixed")
    study = """
        from concurrent.futures import ThreadPoolExecutor
        import random, time
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda _: ask("draw"), range(4)))
            list(pool.map(lambda n: print(ledger.fact("n", n), ask(n)), random.sample("uvwxyz", 6)))
        print(os.getcwd(), object())
        open("where.txt", "w").write(os.getcwd())
        open("time.txt", "w").write(str(time.time()))
        """
    other = Project(tmp_path / "else:where", provider.url, tmp_path / "keys")
    for each in (project, other):
        each.study(study, protocol='volatile = ["time.txt"]')
        each.run()
    assert diff(project, "r1", f"{other / 'study.ledger'}:r1", code=0)["same"]


def test_each_cause_goes_under_its_own_heading(project):
    project.study('import helper; open("data.txt").read(); os.environ.get("MODE"); ask("hi")')
    for word, calls in (("one", 5), ("two", 6)):
        project.write("helper.py", f"word = {word!r}")
        project.write("data.txt", word)
        project.write("ledger.toml", f"[budget]\ncalls = {calls}")
        project.ledger("run", "study.py", word, env={**project.env, "MODE": word})
    found = diff(project)
    assert differing(found) == {"sources", "protocol", "environment", "inputs"}
    assert [item["path"] for item in found["sources"]] == ["helper.py", "ledger.toml"]
    assert texts(found, "protocol") == ["budget.calls: 5 → 6"]
    assert texts(found, "environment") == ['command: "study.py one" → "study.py two"', 'variable MODE: "one" → "two"']
    assert found["inputs"][0]["detail"] == ["@@ -1 +1 @@", "-one", "+two"]


def test_nan_equals_itself_and_big_integers_stay_apart(project):
    project.study("""
        ledger.fact("odd", [float("nan"), float("inf"), 1.0])
        ledger.score("undefined", float("nan"))
        big = 2**64 + int(os.environ["MORE"])
        ledger.fact("big", big)
        ledger.score("big", big)
        ledger.fact("type", (1,) if big % 2 else [1])
        """)
    for more in "01":
        project.run(env={**project.env, "MORE": more})
    found = diff(project)
    assert {item["name"]: item["detail"] for item in found["facts"]} == {
        "big": [f"{2**64} became {2**64 + 1}"],
        "type": ['[1] became {"$tuple": [1]}'],
    }
    assert [item["name"] for item in found["scores"]] == ["big"]


def test_what_a_reply_says_counts_and_how_it_came_does_not(project, provider):
    second = False

    def answer(request, reply):
        if request.prompt == "chunks":
            reply.begin()
            for piece in ["he", "llo"] if second else ["hello"]:
                reply.chunk(sse(piece))
            reply.chunk(DONE)
            reply.end()
        elif request.prompt == "zipped" and second:
            reply.send(gzip.compress(json.dumps(completion("same")).encode()), headers={"content-encoding": "gzip"})
        elif request.prompt == "stop":
            body = completion("same")
            body["choices"][0]["finish_reason"] = "length" if second else "stop"
            reply.send(body)
        else:
            reply.chat("it is blue" if request.prompt == "words" and second else "same")

    provider.handler = answer
    project.study("""
        for text in ("chunks", "zipped", "words", "stop"):
            client.post(URL, json=body(text))
        client.post(URL, json=body("header"), headers={"anthropic-beta": os.environ["BETA"]})
        """)
    project.run(env={**project.env, "BETA": "a"})
    second = True
    project.run(env={**project.env, "BETA": "b"})
    header, replies = diff(project)["requests"]
    assert header["edit"] == "header anthropic-beta changed, nothing else"
    assert replies["text"] == "2 of 4 identical requests got a different reply"
    assert replies["detail"] == ["[-same-]{+it is blue+}", "choices[0].finish_reason: [-stop-]{+length+}"]


def test_actions_and_extra_requests_are_compared(project):
    project.study("""
        more = int(os.environ["MORE"])
        @ledger.action
        def measure(x):
            return x + more
        measure(1), measure(10 + more)
        for n in range(1 + more):
            ask(str(n))
        """)
    for more in "01":
        project.run(env={**project.env, "MORE": more})
    found = diff(project)
    assert [(item["change"], item["count"]) for item in found["requests"]] == [
        ("changed", 1),
        ("added", 1),
        ("reply", 1),
    ]
    assert texts(found, "accounting") == ["calls: 1 → 2", "input_tokens: 10 → 20", "output_tokens: 5 → 10"]


def test_a_missing_cell_is_a_missing_pair_and_a_frozen_revision_has_no_estimate(project, provider):
    project.study("""
        def trial(n):
            ledger.score("size", n * int(os.environ["SCALE"]))
            ask(str(n))
        list(ledger.map(trial, [{"n": n} for n in range(int(os.environ["CELLS"]))]))
        raise SystemExit(int(os.environ.get("EXIT", 0)))
        """)
    project.run(env={**project.env, "SCALE": "1", "CELLS": "5"})
    provider.handler = lambda request, reply: reply.send({}, 500) if request.prompt == "3" else stamped(request, reply)
    changed = {**project.env, "SCALE": "2", "CELLS": "4"}
    project.run(env=changed, code=3)
    found = diff(project)
    assert texts(found, "cells") == ["1 cell only in r1", "1 cell went from completed to provider_missing"]
    (score,) = found["scores"]
    assert (score["pairs"], score["missing"], score["left"]["sum"], score["difference"]) == (3, 2, 3, 1)

    project.run(env={**changed, "EXIT": "7"}, code=7)
    assert "still open" in diff(project, "r3", "r3", code=3)["summary"]
    project.ledger("freeze", "--reason", "enough")
    (score,) = diff(project, "r1", "r3")["scores"]
    assert score["text"] == "`size` is not estimable, as r3 is frozen"
    assert [score[key] for key in ("left", "right", "difference", "interval")] == [None] * 4


def test_quarantined_replies_are_not_read(project, provider):
    provider.handler = lambda request, reply: reply.chat(f"planted {request.number}", model="impostor")
    project.study('ask("hi")', protocol='[[attest]]\nvia = "response"\nmodels = { m = "m" }')
    project.run(code=3)
    project.run(code=3)
    found = diff(project, code=3)
    assert "aren't attested" in found["summary"] and "planted" not in json.dumps(found)


def test_users_text_stays_text_and_long_lists_say_what_they_left_out(project):
    project.study(r"""
        text = os.environ["WORD"] + " \x1b[2J [bold]\n::error::x " + "y" * 30 + " ::stop-commands::z" * 9
        with ledger.task(label="\x1b]0;title\x07\nScores"):
            ask(text)
            print(text)
            for n in range(60):
                ledger.fact(f"\x1b[31m{n}", text)
        """)
    for word in ("one", "two"):
        project.run(env={**project.env, "WORD": word})
    output = project.ledger("diff", "r1", "r2", code=1).stdout
    lines = output.splitlines()
    assert "\\x1b[2J [bold]" in output and all(line.isprintable() for line in lines)
    assert not any(line.lstrip().startswith("::") or line == "Scores" for line in lines)
    assert "  … and 10 more, not listed" in lines


def test_a_retry_shows_in_the_accounting_and_another_order_in_a_note(project, provider):
    provider.handler = lambda request, reply: reply.send({}, 429) if request.number == 3 else stamped(request, reply)
    project.study("""
        for text in "ab" if os.path.exists("../first") else "ba":
            while client.post(URL, json=body(text)).is_error:
                pass
        """)
    (project / "../first").touch()
    project.run()
    (project / "../first").unlink()
    project.run()
    found = diff(project)
    assert differing(found) == {"accounting"} and "retries: 0 → 1" in texts(found, "accounting")
    assert found["notes"] == ["Some identical requests were made in another order."]
