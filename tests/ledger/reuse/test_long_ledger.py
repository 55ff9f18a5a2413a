"""What is cached about a long ledger only saves time: it changes no result, and hides no tampering."""

import pytest
from msgspec import convert

from ledger.evidence import caching, checked, offers, writing
from ledger.evidence.lineage import Lineage
from ledger.evidence.reading import Reader
from ledger.evidence.verify import Broken
from ledger.state.protocol import Protocol
from ledger.views import subtotals
from ledger.views.bill import Bill
from tests.support.histories import History, sql, write


@pytest.fixture
def path(tmp_path, monkeypatch):
    """A ledger with one answered call, under limits that make it count as long."""
    monkeypatch.setenv("SEALS_HOME", str(tmp_path / "keys"))
    monkeypatch.setattr(caching, "_folder", lambda: tmp_path / "cache")
    monkeypatch.setattr(checked, "FROM_EVENTS", 0)
    monkeypatch.setattr(offers, "CACHED_FROM_EVENTS", 0)
    monkeypatch.setattr(subtotals, "CACHED_FROM_EVENTS", 0)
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


def bill_of(path, today=Protocol()):  # noqa: B008
    """With the revisions that had to be folded for it."""
    with Reader(path) as reader:
        bill = Bill([reader], today)
        return bill.listing(), bill.cost(None, []), list(reader.check().revisions)


@pytest.mark.parametrize(
    "tampering",
    [
        "UPDATE events SET body = CAST(body || ' ' AS BLOB) WHERE kind = 'return'",
        "UPDATE events SET hash = 7 WHERE seq = (SELECT max(seq) FROM events)",
        "DELETE FROM events WHERE kind = 'intent'",
    ],
)
def test_a_second_bill_folds_nothing_and_still_finds_tampering(path, tampering):
    *figures, folded = bill_of(path)
    assert (folded, bill_of(path)) == (["r1"], (*figures, []))
    sql(path, tampering)
    with pytest.raises(Broken):
        bill_of(path)


@pytest.mark.heavy
def test_a_kept_bill_takes_in_new_revisions_and_new_prices(project, path):
    def paid(today=Protocol()):  # noqa: B008
        _, cost, folded = bill_of(project / "study.ledger", today)
        return cost["paid_usd"], folded

    project.study("ask('a')")
    project.run()
    assert [paid(), paid()] == [(0, ["r1"]), (0, [])]
    project.run()
    assert paid() == (0, ["r2"])
    assert paid(convert({"prices": {"m": {"input": 1000}}}, Protocol)) == (0.02, ["r1", "r2"])
