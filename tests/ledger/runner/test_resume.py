"""Going on after a crash, starting again, and freezing."""

import json

import pytest

from tests.support.project import OPENAI, codes

DIE_ONCE = """
def die_once():
    if os.path.exists("../armed"):
        os.remove("../armed")
        os.kill(os.getpid(), 9)
"""


def crash(project, code, **options):
    project.study(DIE_ONCE + code, **options)
    (project.folder.parent / "armed").touch()
    project.run(code=137)


def test_a_resume_pays_for_nothing_twice_and_leaves_the_files_of_an_unbroken_run(project, provider):
    project.write("results.txt", "before\n")
    project.write("doomed.txt", "x")
    crash(
        project,
        """
import json, random, sqlite3, time, uuid
os.remove("doomed.txt")
os.mkdir("out")
cache = json.load(open("cache.json")) if os.path.exists("cache.json") else {}
database = sqlite3.connect("out/rows.db")
database.execute("create table rows (n)")
for n in range(4):
    if str(n) not in cache:
        cache[str(n)] = ask(f"{n} {uuid.uuid4()} {time.time()} {random.random()}")[:5]
        json.dump(cache, open("cache.json", "w"))
    with open("results.txt", "a") as file:
        print(cache[str(n)], file=file)
    with database:
        database.execute("insert into rows values (?)", [n])
    if n == 1:
        die_once()
print(database.execute("select count(*) from rows").fetchone())
""",
    )
    assert project.show()["status"] == "open"
    project.verify()
    assert project.run().stdout == "(4,)\n"
    assert [prompt[0] for prompt in provider.prompts] == list("0123")
    assert (project / "results.txt").read_text() == "before\nre: 0\nre: 1\nre: 2\nre: 3\n"
    assert (project / "study.aside/r1-1/results.txt").read_text() == "before\nre: 0\nre: 1\n"
    assert project.replay()["outputs_compared"] == 3
    project.command("seals", "check")


def test_a_resume_is_refused_if_an_original_cannot_be_put_back(project, provider):
    (project / "big.bin").write_bytes(bytes(17 << 20))
    project.env["XDG_CACHE_HOME"] = str(cache := project.folder.parent / "cache")
    crash(project, 'n = os.path.getsize("big.bin"); open("big.bin", "w").write("gone"); ask("a"); die_once(); print(n)')
    cache.rename(elsewhere := cache.with_name("elsewhere"))  # it holds the original, which is too large for the ledger
    assert "big.bin" in project.run(code=2).stderr
    assert provider.prompts == ["a"] and (project / "big.bin").read_text() == "gone"
    elsewhere.rename(cache)
    assert project.run().stdout == f"{17 << 20}\n"


@pytest.mark.parametrize("how", ["plain", "task", "pool", "asyncio"])
def test_a_request_that_was_still_failing_is_tried_again(project, provider, how):
    credit = {"left": 2}

    def handler(request, reply):
        with provider.arrived:
            credit["left"] -= 1
            paid = credit["left"] >= 0
        reply.chat(request.prompt) if paid else reply.send({}, 402)

    provider.handler = handler
    loops = {
        "plain": "print([two(n) for n in range(4)])",
        "task": "def one(n):\n  with ledger.task(n=n): return ledger.fact('f', two(n))\nprint([*map(one, range(4))])",
        "pool": "import concurrent.futures as f\nprint(list(f.ThreadPoolExecutor(2).map(two, range(4))))",
        "asyncio": "import asyncio\nprint([asyncio.run(asyncio.to_thread(two, n)) for n in range(4)])",
    }
    project.study("def two(n): return ask(f'{n}a') + ask(f'{n}b')\n" + loops[how])
    project.run(code=1)
    credit["left"] = 6
    assert project.run().stdout == "['0a0b', '1a1b', '2a2b', '3a3b']\n"
    assert credit["left"] == 0
    assert project.show()["calls"]["retries"] >= 1
    assert project.replay()["reconstructed_llm_requests"] == 8


def test_the_sdks_own_retries_are_not_used_up_by_recorded_failures(project, provider):
    provider.handler = lambda request, reply: (
        reply.send({}, 500, {"retry-after-ms": "1"}) if request.number <= 4 else reply.chat("ok")
    )
    project.study('print(ask("a"))', OPENAI)
    project.run(code=1)
    assert project.run().stdout == "ok\n"
    assert project.replay()["reconstructed_llm_requests"] == 2


def test_an_error_that_the_study_moved_on_from_is_history(project, provider):
    provider.handler = lambda request, reply: reply.send({}, 500) if request.number == 1 else reply.chat("ok")
    crash(
        project,
        """
try:
    first = ask("a")
except httpx.HTTPStatusError:
    first = "failed"
ask(first)
die_once()
ask("c")
""",
    )
    project.run(code=3)
    assert provider.prompts == ["a", "failed", "c"]
    project.replay()


def test_a_resume_that_asks_for_something_else_sends_nothing(project, provider):
    crash(project, 'import secrets; ask(f"number {secrets.randbits(64)}"); die_once(); ask("b")')
    said = project.run(code=1).stderr
    assert "messages[0].content" in said and "--reuse r1" in said
    assert len(provider.requests) == 1
    project.verify()


def test_identical_requests_in_a_pool_keep_their_answers_across_a_resume(project, provider):
    provider.handler = lambda request, reply: reply.chat(str(request.number))
    crash(
        project,
        """
from concurrent.futures import ThreadPoolExecutor
with ThreadPoolExecutor(3) as pool:
    ledger.fact("first", list(pool.map(ask, ["same"] * 6)))
    die_once()
    ledger.fact("second", list(pool.map(ask, ["same"] * 6)))
""",
    )
    project.run()
    assert len(provider.requests) == 12
    assert project.replay()["scientific_facts_recomputed"] == 2


@pytest.mark.parametrize("change", ["source", "protocol", "input", "command"])
def test_a_changed_study_is_neither_resumed_nor_dropped(project, provider, change):
    project.write("data.txt", "a")
    crash(project, 'ask(open("data.txt").read()); die_once(); ask("b")')
    if change == "source":
        project.edit('"b"', '"c"')
    elif change != "command":
        project.write("ledger.toml" if change == "protocol" else "data.txt", 'question = "q"')
    before = project.snapshot()
    said = project.ledger("run", "study.py", *["-x"] * (change == "command"), code=2).stderr
    assert "--new" in said and "--reuse r1" in said
    assert project.snapshot() == before and provider.prompts == ["a"]


def test_a_file_that_was_never_loaded_may_change(project, provider):
    project.write("plots.py", "")
    crash(project, 'ask("a"); die_once(); ask("b")')
    project.write("plots.py", "x = 1")
    project.write("more.py", "")
    project.run()
    project.replay()
    project.command("seals", "check")


def test_an_open_revision_with_no_intent_gives_way_to_the_mended_script(project):
    project.study("asc('a')")
    project.run(code=1)
    project.edit("asc(", "ask(")
    project.run()
    assert project.verify()["revisions"] == {"r1": "frozen", "r2": "completed"}


def test_new_pays_again_and_reuse_does_not(project, provider):
    crash(project, 'import random\nprint(ask(f"a{random.random()}"), file=open("out", "a")); die_once(); ask("b")')
    project.edit('"b"', '"c"')
    project.run("--reuse", "r1")
    assert [prompt[0] for prompt in provider.prompts] == ["a", "c"]
    assert (project / "out").read_text().count("\n") == 1
    old, new = project.show("r1"), project.show("r2")
    assert (old["status"], old["stop_reason"], old["estimable"]) == ("frozen", "superseded", False)
    assert (new["calls"]["reused"], new["accounting"]["actual"]["calls"]) == (1, 1)
    project.replay()
    project.replay("r1", "--sealed-sources")
    project.run("--reuse", "r2")
    assert len(provider.requests) == 2
    project.run("--new")
    assert len(provider.requests) == 4
    assert "r9" in project.run("--reuse", "r9", code=2).stderr


def test_reuse_does_not_resend_an_ambiguous_request_without_a_decision(project, provider):
    provider.handler = lambda request, reply: None
    project.study('ask("a")')
    project.run(code=1)
    assert "ledger resolve" in project.run("--reuse", "r1", code=3).stderr
    assert len(provider.requests) == 1


def test_register_only_seals_first_and_the_next_run_uses_that_registration(project, provider):
    project.study('ask("a")')
    assert "0001-r1-registration.json" in project.run("--register-only").stderr
    assert not provider.requests
    project.verify()
    project.command("seals", "check")
    project.run()
    assert project.verify()["revisions"] == {"r1": "completed"}


def test_a_frozen_revision_is_not_estimable_and_stays_closed(project, provider):
    crash(
        project,
        """
def cell(n):
    ledger.score("s", len(ask(str(n))))
    if n == 1:
        die_once()
ledger.map(cell, [{"n": n} for n in range(4)])
""",
    )
    project.ledger("freeze", "--reason", "out of time")
    project.ledger("note", "the grant ended")
    shown = project.show()
    assert (shown["status"], shown["stop_reason"], shown["estimable"]) == ("frozen", "out of time", False)
    assert shown["cells"] == {"completed": 1, "not_admitted": 3}
    assert shown["scores"][0]["mean"] is None
    assert project.replay()["scheduled_rows"] == 4
    assert "nothing to freeze" in project.ledger("freeze", "--reason", "x", code=2).stderr
    assert "the grant ended" in json.dumps(project.events("note")[0].body)
    project.run()
    assert project.verify()["revisions"] == {"r1": "frozen", "r2": "completed"}


def test_a_run_may_read_an_earlier_output(project):
    project.study('os.path.exists("seen") and open("seen").read(); open("seen", "w").write(ask("a"))')
    project.run(), project.run()
    project.replay("r1")
    project.replay("r2")


def test_a_module_is_run_from_its_sealed_bytes_even_if_it_is_edited_meanwhile(project, provider):
    project.write("helper.py", "WORD = 'sealed'")

    def handler(request, reply):
        project.write("helper.py", "WORD = 'edited'")
        reply.chat("ok")

    provider.handler = handler
    project.study('ask("a"); import helper; print(helper.WORD)')
    assert project.run().stdout == "sealed\n"
    assert not list(project.folder.rglob("*.pyc"))
    assert "source_changed" in codes(project.replay(code=1))
    project.replay("--sealed-sources")


def test_seal_files_name_only_public_files(project):
    project.write(".gitignore", "ignored.txt\n")
    for name in ("ignored.txt", "fixtures/hidden.txt", "prompts/a.txt", "data.txt", ".env"):
        project.write(name, "text")
    project.study(
        """
        for name in ("ignored.txt", "fixtures/hidden.txt", "data.txt", ".env"):
            ask(open(name).read())
        open("out.txt", "w").write("done")
        """,
        protocol='sources = ["prompts/**"]\nprivate = ["fixtures/**"]',
    )
    project.run()
    assert json.loads(project.command("seals", "check", "--json").stdout)["files"] == 5
    project.write("prompts/b.txt", "new")
    project.write("out.txt", "other")
    project.write("fixtures/hidden.txt", "other")
    found = json.loads(project.command("seals", "check", "--json", code=1).stdout)["findings"]
    assert sorted(finding["path"] for finding in found) == ["out.txt", "prompts/b.txt"]
    assert "input_changed" in codes(project.replay(code=1))


@pytest.mark.parametrize(
    "arguments, protocol, word",
    [
        (["missing.py"], None, "missing.py"),
        ([], None, "study"),
        (["--new", "--reuse", "r1", "study.py"], None, "one of"),
        (["--reuse", "r1", "study.py"], None, "r1"),
        (["study.py"], "[budget]\ncals = 3", "calls"),
        (["--ledger", "nowhere/study.ledger", "study.py"], None, "nowhere"),
    ],
)
def test_bad_usage_changes_nothing(project, arguments, protocol, word):
    project.study('ask("a")', protocol=protocol)
    before = project.snapshot()
    assert word in project.ledger("run", *arguments, code=2).stderr
    assert project.snapshot() == before


def test_a_reuse_that_broke_off_passes_on_what_it_had_yet_to_take(project, provider):
    project.study('ask("a"); ask("b")')
    project.run()
    project.study("1 / 0")
    assert "--reuse r2" in project.run("--reuse", "r1", code=1).stderr
    project.study('ask("a"); ask("c"); 1 / 0')
    project.run(code=2)
    project.run("--reuse", "r2", code=1)
    project.study('ask("a"); ask("c"); ask("b"); ask("a")')
    assert "--reuse r3" in project.run("--reuse", "r2", code=2).stderr
    project.run("--reuse", "r3")
    assert provider.prompts == ["a", "b", "c", "a"]
    project.replay()


def test_a_missing_cell_does_not_take_the_reply_of_a_later_one(project, provider):
    provider.handler = lambda request, reply: None if request.number == 1 else reply.chat(str(request.number))
    project.study('print([each.value for each in ledger.map(lambda n: ask("same"), [{"n": 0}, {"n": 1}])])')
    assert "1 ambiguous request, which may be billed twice" in project.run(code=3).stderr
    assert project.run("--reuse", "r1").stdout == "['3', '2']\n"


@pytest.mark.parametrize(
    ("code", "protocol", "way_out"),
    [("ledger.action(ask)('a')", "", "ledger resolve"), ("ask('a')", "[stop]\nmax_retries = 0", "ledger run --reuse")],
)
def test_a_failure_that_a_resume_would_meet_again_names_the_way_out(project, provider, code, protocol, way_out):
    provider.handler = lambda request, reply: reply.send({}, 402) if request.number == 1 else reply.chat("paid")
    project.study(code, protocol=protocol)
    command = project.run(code=1).stderr.partition("1 call")[2].split("`")[1]
    assert command.startswith(way_out)
    project.ledger(*command.split()[1:])
    if "resolve" in command:
        project.run()
    assert (project.show()["status"], len(provider.requests)) == ("completed", 2)


@pytest.mark.parametrize(
    "protocol", ["[budget]\noutput_tokens = 150\n", ""], ids=["waiting for the budget", "waiting for attestation"]
)
def test_what_only_a_crash_cancelled_is_not_cancelled_on_resume(project, provider, protocol):
    project.write("attest.py", "import time\ndef slow(call):\n    time.sleep(0.6)\n    return 'm'")
    project.study(
        """
        import asyncio
        async def main():
            async with httpx.AsyncClient(verify=False) as own:
                calls = asyncio.gather(*(own.post(URL, json=body(text, max_tokens=100)) for text in "ab"))
                while os.path.exists("../armed"):
                    await asyncio.sleep(0.05)
                    if os.path.exists("../answered"):
                        await asyncio.sleep(0.3)
                        os.remove("../armed")
                        1 / 0
                print(len(await calls))
        asyncio.run(main())
        """,
        protocol=protocol + '[[attest]]\nvia = "attest:slow"\npoll = [0]\nmodels = { m = "m" }',
    )
    (project.folder.parent / "armed").touch()

    def handler(request, reply):
        reply.chat("ok")
        if protocol or request.number == 2:
            (project.folder.parent / "answered").touch()

    provider.handler = handler
    project.run(code=1)
    assert project.run().stdout == "2\n"
    assert sorted(provider.prompts) == ["a", "b"]
    project.replay()


@pytest.mark.parametrize("start", ["ThreadPoolExecutor(3).map(item, range(3))", "threads()"])
def test_a_resume_retries_a_failure_that_another_items_identical_request_followed(project, provider, start):
    credit = [1]

    def respond(request, reply):
        if request.number <= credit[0]:
            return reply.chat(f"draw {request.number}")
        reply.send({"error": {"type": "invalid_request_error", "message": "Your credit balance is too low."}}, 400)

    provider.handler = respond
    project.study(f"""
import threading
from concurrent.futures import ThreadPoolExecutor
begun, turns, draws = threading.Barrier(3), [threading.Event() for _ in range(4)], {{}}
turns[0].set()
def item(n):
    begun.wait()
    turns[n].wait()
    try:
        draws[n] = ask("Toss a coin.")
    finally:
        turns[n + 1].set()
def threads():
    for thread in (started := [threading.Thread(target=item, args=[n]) for n in range(3)]):
        thread.start()
    return [thread.join() for thread in started]
list({start})
print(draws[0], draws[1], draws[2])
""")
    project.run(code=1)
    credit[0] = 9
    assert project.run().stdout == "draw 1 draw 4 draw 5\n"
    assert len(provider.requests) == 5
    assert project.verify()["unchecked"] == []
    project.replay()
