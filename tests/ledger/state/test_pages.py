"""What a revision keeps of its calls and tasks is packed, and comes back as it went in."""

import random
import tracemalloc
from typing import Any

import pytest

from ledger.engine.machine import Engine
from ledger.providers.records import Usage
from ledger.state import records as r
from ledger.state.journal import BaseJournal
from ledger.state.pages import PAGE_ITEMS, Pages
from ledger.state.revision import Revision


def test_items_come_back_in_any_order_whatever_they_hold():
    items = [{"n": n, "half": n / 2} for n in range(70 * PAGE_ITEMS + 5)]
    items[3], items[100], items[200] = 2**70, "long" * 100_000, [-0.0, 1.0, 1, True, None]
    pages = Pages(Any, items)
    for place in (0, 4, 300, len(items) - 1):
        assert pages[place] == items[place]
        pages[place] = items[place] = f"replaced {place}"
    places = random.Random(1).sample(range(len(items)), len(items))
    assert repr([pages[place] for place in places]) == repr([items[place] for place in places])
    assert repr(list(pages)) == repr(items)


class Unkept(BaseJournal):
    """A running revision whose events go nowhere."""

    def __init__(self):
        super().__init__(Revision("r1"))
        self.revision.phase = "running"

    def _stamp(self):
        return self.revision.last_seq + 1, 1_800_000_000_000_000 + 977 * self.revision.last_seq

    def append(self, event):
        pass

    def call(self, n, task=None):
        reserved = r.Reserved(input_tokens=300 + n)
        intent = r.Intent(method="POST", url="https://host/v1/chat", model="m", asks_model=True, reserved=reserved)
        seq = self.record(intent, task, payload=b"%d" % n).seq
        self.record(r.Return(status=200, whole=True, microseconds=5000 + n, usage=Usage(n, 300 + n)), task, seq)

    def cell(self, n):
        task = self.record(r.Begin(labels={"n": n}), n + 1).task
        self.call(n, task)
        self.record(r.Score(name="right", value=n), task)
        self.record(r.Result(), task)
        self.end_task(self.revision.tasks[task], r.Timing(provider=5000 + n))


def bytes_each(step, *, replayed=False, count=1500):
    """Leaves out what is kept whatever the size, by comparing two sizes."""

    def kept(size):
        tracemalloc.start()
        try:
            journal = Unkept()
            for n in range(size):
                step(journal, n)
            engine = Engine(journal.revision, None) if replayed else None
            assert len(journal.revision.calls) == size and (engine is not None) == replayed
            return tracemalloc.get_traced_memory()[0]
        finally:
            tracemalloc.stop()

    larger = kept(2 * count)
    return (larger - kept(count)) / count


def test_a_replay_keeps_under_300_bytes_for_each_call():
    assert bytes_each(Unkept.call, replayed=True) < 300


@pytest.mark.heavy
def test_a_revision_keeps_under_800_bytes_for_each_cell():
    assert bytes_each(Unkept.cell) < 800
