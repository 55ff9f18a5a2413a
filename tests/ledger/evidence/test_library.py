"""`ledger.Ledger` for an application's events, and opening a big ledger to add to it."""

import datetime
from concurrent.futures import ThreadPoolExecutor

import pytest

from ledger import Ledger
from ledger.evidence import writing
from ledger.evidence.writing import WritableLedger
from seals.errors import Unusable
from tests.spec.verdicts import HOLDS, agreed, ours
from tests.support.histories import History, sql, withhold, write


@pytest.fixture
def path(tmp_path, author):
    (tmp_path / "app").mkdir()
    return tmp_path / "app" / "orders.ledger"


def bodies(book, kind):
    return [event.body for event in book.events(kind=kind)]


def test_events_come_back_exactly_after_reopening(path):
    values = [{"id": 2**70, "at": datetime.date(2026, 1, 2)}, (1, b"\xff"), "line\nbreak \udc00", None, "é" * 5000]
    with Ledger(path, create=True) as book:
        assert book.append("order.placed", values[0]) == 1
        assert bodies(book, "order.placed") == values[:1]
        assert book.seal() == book.seal() == path.parent / "orders.seals/0001-events.json"
    with Ledger(path, create=True) as book:
        book.extend(("order.placed", value) for value in values[1:])
        assert bodies(book, "order.placed") == values
    with Ledger(path) as book:
        assert bodies(book, "order.placed") == values
        assert [event.seq for event in book.events(kind="seal")] == [2, 7]
    assert agreed(path) == HOLDS


@pytest.mark.parametrize("count", [1, 3000])
@pytest.mark.parametrize("bad", [("row", object()), ("seal", 1), ("two words", 1), (None, 1)], ids=lambda bad: bad[0])
def test_extend_adds_all_or_nothing(path, count, bad):
    with Ledger(path, create=True) as book:
        book.append("row", "first " * 100)
        with pytest.raises(Unusable):
            book.extend([*[("other", "dropped " * 100)] * count, bad])
        assert book.append("other", "dropped " * 101) == 2
    assert agreed(path) == HOLDS
    with Ledger(path) as book:
        assert [event.kind for event in book.events()] == ["row", "other", "seal"]


def test_pairs_may_read_the_ledger_but_not_write_to_it(path):
    with Ledger(path, create=True) as book:
        book.extend(("row", n) for n in range(40))
        book.extend(("row", event.body + 40) for event in book.events(kind="row"))
        with pytest.raises(Unusable, match="Make a list first"):
            book.extend(("row", book.append("row", n) if n else n) for n in range(2))
        assert bodies(book, "row") == list(range(80))
    assert ours(path) == HOLDS


def test_threads_may_share_it(path):
    with Ledger(path, create=True) as book, ThreadPoolExecutor(4) as pool:
        seqs = list(pool.map(lambda n: book.append("row", n), range(40)))
    with Ledger(path) as book:
        assert {event.seq: event.body for event in book.events(kind="row")} == dict(zip(seqs, range(40), strict=True))


def test_an_error_in_the_block_still_seals_what_was_appended(path):
    with pytest.raises(KeyError), Ledger(path, create=True) as book:
        book.append("row", 1)
        raise KeyError
    assert ours(path) == HOLDS


def test_misuse_says_what_to_do(path):
    with pytest.raises(Unusable, match="There is no ledger"):
        Ledger(path)
    assert not list(path.parent.iterdir())
    with Ledger(path, create=True) as book, pytest.raises(Unusable, match="nothing to seal"):
        book.seal()
    assert ours(path) == ("unproven", None, "nothing_to_check")
    with Ledger(path) as reading:
        for each in (book, reading):
            with pytest.raises(Unusable, match="create=True"):
                each.append("row", 1)


def test_an_applications_events_stand_beside_revisions(recorded):
    recorded.run("--register-only")
    with Ledger(recorded / "study.ledger", create=True) as book:
        book.extend([("score", {"name": "length", "value": 99}), ("intent", "not a request")])
    recorded.run()
    assert agreed(recorded / "study.ledger") == HOLDS
    with Ledger(recorded / "study.ledger") as book:
        assert book.revisions == ["r1", "r2"]
        assert [event.revision for event in book.events(kind="score")] == ["r1", "r1", None, "r2", "r2"]
        assert len(list(book.events("r2", "score"))) == 2


class TestABigLedger:
    """r1 asks at event 6 and is answered at 7. With 5 recent events, r1 and the start of r2 are old."""

    @pytest.fixture
    def history(self, monkeypatch, author):
        monkeypatch.setattr(writing, "RECENT_EVENTS", 5)
        history = History().register().start()
        history.answer(history.ask())
        history.close().register().start()
        for n in range(10):
            history.add("fact", {"name": "k", "value": n})
        return history

    @staticmethod
    def spoil(path, seq):
        sql(path, "UPDATE events SET body = CAST(body || ' ' AS BLOB) WHERE seq = ?", seq)

    def test_it_can_be_extended(self, history, tmp_path):
        path = write(history.close().drafts, tmp_path / "big")
        with WritableLedger(path) as kept:
            assert (kept.names, kept.open_revision) == (["r1", "r2"], None)
            assert len(kept.revision("r1").calls) == 1
            kept.unblind("r1")
        assert agreed(path) == HOLDS

    def test_an_old_body_is_checked_only_when_it_is_read(self, history, tmp_path):
        path = write(history.close().drafts, tmp_path / "big")
        self.spoil(path, 7)
        with WritableLedger(path) as kept:
            for read in (lambda: kept.revision("r1"), lambda: kept.writer.data(7), lambda: kept.writer.event(7)):
                with pytest.raises(Unusable, match="Event 7 is broken"):
                    read()
            kept.append_outside("note", b"1")
        assert ours(path)[:2] == ("broken", 7)

    @pytest.mark.parametrize(("closed", "seq"), [(True, 23), (False, 15)], ids=["new", "open"])
    def test_recent_and_open_bodies_are_checked_at_once(self, history, tmp_path, closed, seq):
        path = write((history.close() if closed else history).drafts, tmp_path / "big")
        self.spoil(path, seq)
        with pytest.raises(Unusable, match=f"Event {seq} is broken"):
            WritableLedger(path)

    @pytest.mark.parametrize(
        ("change", "words"),
        [
            (lambda path: sql(path, "UPDATE events SET time = 0 WHERE seq = 6"), "Event 6 is broken"),
            (lambda path: sql(path, "UPDATE events SET salt = NULL, body = NULL WHERE seq = 7"), "body is missing"),
            (lambda path: TestABigLedger.spoil(path, 4), "Event 4 is broken"),
            (lambda path: sql(path, "DELETE FROM events WHERE seq > 24"), "cut short"),
            (withhold, "public copy"),
        ],
        ids=["header", "no body", "seal", "tail", "public"],
    )
    def test_every_header_and_seal_is_checked(self, history, tmp_path, change, words):
        path = write(history.close().drafts, tmp_path / "big")
        change(path)
        with pytest.raises(Unusable, match=words):
            WritableLedger(path)

    def test_an_old_seal_cannot_name_a_file_outside_its_folder(self, history, tmp_path):
        history.close().drafts[8].revision = "r1/../../../escaped"
        path = write(history.drafts, tmp_path / "big")
        with pytest.raises(Unusable, match="file's name"):
            WritableLedger(path)
        assert not list(tmp_path.glob("escaped*"))


def test_an_application_keeps_every_kind_that_the_first_release_left_to_it():
    from ledger.evidence.verify import RESERVED_KINDS

    assert {kind for kind in RESERVED_KINDS if kind[0].isalpha()} == {
        "seal",
        "registration",
        "close",
        "lookup",
        "unblind",
    }
