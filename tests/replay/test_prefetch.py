"""A lane that makes call after call is sent its replies ahead. Every request is still judged."""

import pytest

from tests.support.project import LIGHT

LOOP = """
import ledger
replies = [ask(f"question {n % 7}") for n in range(40)]
ledger.fact("replies", replies)
"""


@pytest.mark.parametrize(
    ("old", "new", "code"),
    [
        ("n % 7", "n % 7 if n != 29 else 8", "request_differs"),
        ("n % 7", "n % 7 if n != 29 else 2", "request_differs"),
        ("range(40)", "range(41)", "request_extra"),
        ("range(40)", "range(39)", "request_missing"),
    ],
)
def test_a_change_in_the_middle_of_a_loop_is_found(project, old, new, code):
    project.study(LOOP, LIGHT)
    project.run()
    assert project.replay()["reconstructed_llm_requests"] == 40
    project.edit(old, new)
    codes = {finding["code"] for finding in project.replay("--allow-changed-sources", code=1)["findings"]}
    assert code in codes


def test_a_request_that_moved_keeps_its_order_among_its_like(project):
    project.study("for text in 'abcdadadad': ask(text)", LIGHT)
    project.run()
    project.edit("abcdadadad", "bcdadadada")
    assert project.replay("--allow-changed-sources")["reconstructed_llm_requests"] == 10


BLOCKING = """
for n in range(100):
    ask(f"question {n}")
    time.sleep(PAUSE)
"""
AWAITED = """
@ledger.action
async def look(n):
    return n

async def poll():
    for n in range(100):
        await look(n)
        await asyncio.sleep(PAUSE)
asyncio.run(poll())
"""


@pytest.mark.parametrize("pause", [0, 0.001])
@pytest.mark.parametrize("loop", [BLOCKING, AWAITED], ids=["blocking", "awaited"])
def test_a_loop_needs_few_round_trips(project, loop, pause):
    """Only a question that waits for the runner takes an id."""
    project.study(
        f"import asyncio, time, ledger\nPAUSE = {pause}\n{loop}\n"
        "ledger.fact('round trips', ledger.tap.recorder.active.link._next_id())",
        LIGHT,
    )
    project.run()
    (finding,) = project.replay(code=1)["findings"]
    assert int(finding["message"].rpartition("computed ")[2].split()[0]) < 25


def test_a_process_that_ends_abruptly_has_told_of_every_call(project):
    project.study("import os\nfor n in range(11):\n    ask(f'question {n}')\nos.kill(os.getpid(), 9)", LIGHT)
    project.write("all.sh", "python study.py\necho done\n")
    project.ledger("run", "bash", "all.sh")
    assert project.replay()["reconstructed_llm_requests"] == 11


def test_a_skipped_get_hides_no_call_of_a_process_that_is_then_killed(project):
    project.study(
        """
        for n in range(12):
            ask(f"question {n}")
        if "cached" not in open("settings").read():
            urllib.request.urlopen(os.environ["OPENAI_BASE_URL"] + "/models").read()
        os.kill(os.getpid(), 9)
        """,
        LIGHT,
    )
    project.write("all.sh", "python study.py\necho done\n")
    project.write("settings", "")
    project.ledger("run", "bash", "all.sh")
    project.write("settings", "cached")
    assert project.replay("--allow-changed-sources", code=3)["reconstructed_llm_requests"] == 12


def test_large_results_are_not_all_sent_ahead(project):
    project.study(
        """
        import ledger
        @ledger.action
        def fetch(n):
            return str(n) * (300_000 if n % 3 else 3)
        ledger.fact("sizes", [len(fetch(n)) for n in range(30)])
        """,
        "",
    )
    project.run()
    assert project.replay()["accepted_replays_inert"] == 30
