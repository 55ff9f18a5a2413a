"""Ten thousand simulated histories. `python -m tests.simulation SEED` prints the one that a failure names."""

from collections import Counter

import pytest

from ledger.state import pages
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
