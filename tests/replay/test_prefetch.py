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


def test_a_loop_needs_few_round_trips(project):
    project.study(
        """
        import ledger
        from ledger.tap import link
        asked, ask_the_runner = [], link.Link.ask
        link.Link.ask = lambda *given: asked.append(1) or ask_the_runner(*given)
        for n in range(100):
            ask(f"question {n}")
        ledger.fact("round trips", len(asked))
        """,
        LIGHT,
    )
    project.run()
    (finding,) = project.replay(code=1)["findings"]
    assert int(finding["message"].rpartition("computed ")[2].split()[0]) < 15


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
