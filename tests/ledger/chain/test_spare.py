"""A ledger that is too large for a spare copy, and is changed from outside during a run."""

import os

import pytest

from ledger.chain import spare
from ledger.chain.event import Event
from ledger.chain.store import Store
from ledger.chain.writer import NotStored, Writer


def add(writer):
    writer.append(Event(writer.size + 1, None, "note", None, None, 0, os.urandom(400_000)))
    writer.commit()


@pytest.fixture
def writer(tmp_path, monkeypatch):
    monkeypatch.setattr(spare, "MAX_COPIED_BYTES", 0)
    with Writer(tmp_path / "study.ledger", create_missing=True) as opened:
        opened.keep_spare()
        for _ in range(5):
            add(opened)
        yield opened


def test_a_touch_loses_nothing(writer):
    os.utime(writer.path, (1, 1))
    add(writer)
    writer.close()
    with Store(writer.path) as store:
        assert len(list(store.checked())) == 6
    writer.close = lambda: None


def test_lost_events_stop_the_run(writer):
    os.truncate(writer.path, 8192)
    with pytest.raises(NotStored, match="was overwritten"):
        add(writer)
