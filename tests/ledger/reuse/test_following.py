"""A reuse follows the order of its original, so an unchanged study gives the same results however it shares work."""

import random
import time
from ast import literal_eval

import pytest

from tests.ledger.reuse.habits import HABITS, START
from tests.support.project import LIGHT

heavy = pytest.mark.heavy


@pytest.fixture
def record(project, provider):
    """Records a study against replies that take a random time. Gives its output, which is in order of completion."""

    def run(study, refused=()):
        def respond(request, reply):
            time.sleep(random.Random(request.number).uniform(0.01, 0.15))
            reply.send({}, 429) if request.number in refused else reply.chat(f"draw {request.number}")

        provider.handler = respond
        project.study(f"{START}{study}print(out)\n", start=LIGHT)
        return project.run().stdout

    return run


def reuse(project, name="all"):
    return project.run("--reuse", name, "--reuse-only").stdout


@pytest.mark.parametrize("name", [name if name == "a list" else pytest.param(name, marks=heavy) for name in HABITS])
def test_an_unchanged_study_gives_the_same_output(project, record, name):
    first = record(HABITS[name])
    assert reuse(project) == first
    project.replay()


@heavy
def test_the_order_lasts_through_edits_that_change_no_request_and_through_a_return_to_old_code(project, record):
    first = record(HABITS["a list"])
    project.edit("print(out)", "print(dict(out))")
    assert reuse(project, "r1") == reuse(project, "r2") == first
    project.edit("in_threads(work)", "in_threads(work, 1)")
    assert reuse(project) != first
    project.edit("in_threads(work, 1)", "in_threads(work)")
    assert reuse(project) == first


@heavy
def test_a_changed_request_leaves_the_other_items_their_replies(project, provider, record):
    first = literal_eval(record(HABITS["a list"].replace('ask("same")', 'ask("same" if n != 5 else "old")')))
    project.edit('"old"', '"new"')
    again = literal_eval(project.run("--reuse", "all").stdout)
    assert (list(again.items()), provider.prompts[8:]) == (list((first | {5: "draw 9"}).items()), ["new"])
    project.replay()


@heavy
def test_a_request_that_was_tried_again_keeps_its_item(project, record):
    retrying = """
once = ask
def ask(text):
    while True:
        try:
            return once(text)
        except OSError:
            time.sleep(0.2)
"""
    first = record(retrying + HABITS["an iterator, with sleeps"], refused=(1, 5))
    assert reuse(project) == first


@heavy
def test_a_reuse_that_is_killed_leaves_nothing_ambiguous_and_resumes_in_order(project, record):
    dies = 'n == 3 and os.access("../die", os.F_OK) and os._exit(9)\n        out[n] ='
    first = record("N = 20" + HABITS["a list"].replace("out[n] =", dies))
    (flag := project.folder.parent / "die").touch()
    project.run("--reuse", "r1", code=None)
    assert project.show()["status"] == "open"
    flag.unlink()
    assert reuse(project, "r1") == first


LATE_STARTER = """
import select
todo, dying, resumed = list(range(5)), os.access("../die", os.F_OK), os.access("../resumed", os.F_OK)
def work(worker):
    select.select([], [], [], worker * (0.6 if resumed else 0.15))
    while todo:
        n = todo.pop()
        out[n] = ask("same")
        if dying and n == 2:
            os._exit(9)
threads = [threading.Thread(target=work, args=(n,)) for n in range(2)]
[each.start() for each in threads], [each.join() for each in threads]
"""


@pytest.mark.parametrize("options", [("--reuse", "r1"), pytest.param((), marks=heavy)], ids=["reuse", "paid"])
def test_a_worker_that_had_no_reply_when_its_run_was_killed_keeps_its_item(project, provider, options):
    """The second worker takes item 3 and gets its reply last. In the resume it is slow to start."""

    def respond(request, reply):
        time.sleep({1: 0.3, 2: 1.0}.get(request.number, 0))
        reply.chat(f"draw {request.number}")

    provider.handler = respond
    project.study(f"{START}{LATE_STARTER}print(out)\n", start=LIGHT)
    first = literal_eval(project.run().stdout) if options else {4: "draw 1", 2: "draw 3"}
    (flag := project.folder.parent / "die").touch()
    project.run(*options, code=None)
    flag.rename(flag.with_name("resumed"))
    resumed = literal_eval(project.run(*options, "--on-ambiguous", "resend").stdout)
    assert first.items() <= resumed.items()
    project.replay()


@heavy
@pytest.mark.parametrize("name", ["wait", "as_completed", "imap_unordered", "a list"])
@pytest.mark.parametrize("size", [3, 11])
def test_a_study_with_other_items_leaves_the_order_and_pays_for_only_the_new_ones(
    project, provider, record, name, size
):
    record(HABITS[name])
    paid = len(provider.requests)
    project.edit("{}, 8", f"{{}}, {size}")
    assert project.run("--reuse", "all").stdout.count("draw") == size
    assert len(provider.requests) == max(paid, paid * size // 8)
    project.replay()


def test_a_heartbeat_does_not_keep_a_reuse_waiting_for_a_request_that_is_gone(project, provider):
    study = """
import asyncio
async def beat():
    while True:
        await asyncio.sleep(0.02)
async def main():
    heartbeat = asyncio.create_task(beat())
    await asyncio.to_thread(ask, "first")
    await asyncio.to_thread(ask, "second")
asyncio.run(main())
"""
    project.study(study, start=LIGHT)
    project.run()
    project.edit('ask, "first"', 'len, "first"')
    project.run("--reuse", "all")
    assert len(provider.requests) == 2


@heavy
def test_a_heartbeat_is_not_waited_for(project, provider):
    provider.handler = lambda request, reply: (time.sleep(2), reply.chat("late"))
    beats = "future = ThreadPoolExecutor().submit(ask, 'a')\nwhile not future.done():\n    time.sleep(0.05)\n"
    project.study(START + beats, start=LIGHT)
    project.run()
    before = len(project.events("tick"))
    reuse(project)
    assert len(project.events("tick")) - before < before / 2
