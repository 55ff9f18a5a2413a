"""Ten thousand simulated histories. `python -m tests.simulation SEED` prints the one that a failure names."""

from collections import Counter

import pytest

from ledger.state import pages
from tests.simulation.attempt import Attempt
from tests.simulation.history import History

BLOCK = 1_000
EXERCISED = (
    *("completed", "frozen", "open", "crash", "changed", "decision", "refusal", "failure", "unseen", "metadata"),
    *("schedule", "tick", "restart", "resubmission", "worker", "prefetched return", "prefetched tick"),
)


@pytest.mark.parametrize("first", range(0, 10_000, BLOCK))
def test_what_must_hold_holds_in_every_history(first):
    seen = Counter()
    for seed in range(first, first + BLOCK):
        try:
            seen += History(seed).play().seen
        except Exception as error:
            raise AssertionError(f"seed {seed}: {error}") from error
    assert [name for name in EXERCISED if not seen[name]] == []
    assert seen["unchecked"] <= BLOCK // 200


RARE = {
    "a timeout would fall on the reply to a retry": 14877,
    "the same, when the retry was made one attempt earlier": 15074,
    "a cell goes on after a lost call, and is frozen": 17616,
    "a cell is refused the repeat of a lost call, and is frozen": 17806,
}


@pytest.mark.parametrize("name", RARE)
def test_a_rare_history_replays_whole(name):
    assert not History(RARE[name]).play().seen["unchecked"]


def test_a_fact_that_rests_on_a_retried_failure_is_unchecked():
    assert History(12027).play().seen["unchecked"]


def test_a_resume_stops_at_a_fact_that_rests_on_a_retried_failure():
    """The one known way in which an unchanged study can't be resumed. The retry's reply is kept for a reuse."""
    history = History(17745)
    with pytest.raises(AssertionError, match=r"the resume of an unchanged study finds .*fact_differs"):
        history.play()
    revision = history.disk.fold()
    replay = Attempt(history, revision, live=False).run()
    assert history.disk.event(replay.engine.unchecked_from).kind == "fact" and not replay.findings
    assert [call.unseen for call in revision.calls.values() if call.ok] == [False]


@pytest.mark.parametrize("page_items", [1, 3])
def test_packing_changes_no_history(monkeypatch, page_items):
    """These histories are too short to fill a page of the usual size."""
    usual = [History(seed).play().disk.events for seed in range(150)]
    monkeypatch.setattr(pages, "PAGE_ITEMS", page_items)
    monkeypatch.setattr(pages, "_OPEN_PAGES", 1)
    assert [History(seed).play().disk.events for seed in range(150)] == usual


def test_a_seed_gives_one_history():
    first, second = History(7).play(), History(7).play()
    assert first.disk.events == second.disk.events and len(first.disk.events) > 5
