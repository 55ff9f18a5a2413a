"""What is cached about a long ledger only saves time: it changes no result, and hides no tampering."""

import pytest

from ledger.evidence import caching, checked, offers, writing
from ledger.evidence.lineage import Lineage
from ledger.evidence.verify import Broken
from tests.support.histories import History, sql, write


@pytest.fixture
def path(tmp_path, monkeypatch):
    """A ledger with one answered call, under limits that make it count as long."""
    monkeypatch.setenv("SEALS_HOME", str(tmp_path / "keys"))
    monkeypatch.setattr(caching, "_folder", lambda: tmp_path / "cache")
    monkeypatch.setattr(checked, "FROM_EVENTS", 0)
    monkeypatch.setattr(offers, "CACHED_FROM_EVENTS", 0)
    history = History().register().start()
    history.answer(history.ask())
    return write(history.close().drafts, tmp_path / "project")


def was_walked(path):
    with writing.WritableLedger(path) as writable:
        assert writable.newest.status == "completed" and len(writable.verdict.seals) >= 2
        return bool(writable.verdict.events)


def test_an_untouched_ledger_is_walked_once(path):
    assert [was_walked(path), was_walked(path)] == [True, False]
    with writing.WritableLedger(path) as writable:
        writable.append_outside("note", b"{}")
    assert not was_walked(path)


@pytest.mark.parametrize("victim", ["ledger", "seal"])
def test_a_touched_one_is_walked_again(path, victim):
    was_walked(path)
    if victim == "ledger":
        sql(path, "UPDATE events SET time = time + 1 WHERE seq = 6")
    else:
        first, second = sorted(path.with_suffix(".seals").glob("0*.json"))
        first.write_bytes(second.read_bytes().replace(b"payload", b"payloa_"))
    with pytest.raises(Broken):
        was_walked(path)


def test_damaged_offers_are_read_afresh(path):
    def read():
        with writing.WritableLedger(path) as writable:
            store = writable.writer
            return [(name, each.keys, each.decoded()) for name, each in offers.read_offers(Lineage(store), store.size)]

    first = read()
    [file] = caching._folder().glob("offers-*")
    assert len(first[0][2]) == 1 and read() == first
    file.write_bytes(file.read_bytes().replace(first[0][1], bytes(16)))
    assert read() == first
