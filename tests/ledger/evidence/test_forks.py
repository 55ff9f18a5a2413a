"""A long ledger is checked on two cores, with the verdict that one core gives."""

import json
import os
import signal
import sys

import pytest

from ledger import Ledger
from ledger.chain import forks, store
from ledger.chain.store import Store
from ledger.views.export import tables
from ledger.views.export.folder import export
from seals.keys import trusted
from tests.spec.verdicts import HOLDS, ours
from tests.support.histories import sql
from tests.support.project import codes

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks")


@pytest.fixture
def forking(monkeypatch):
    """Every ledger is long enough. The list gains an item each time that this process checks the chain itself."""
    alone, chained = [], Store._chained
    monkeypatch.setattr(forks, "worthwhile", lambda events: True)
    monkeypatch.setattr(store, "_BATCH_BYTES", 200)
    monkeypatch.setattr(Store, "_chained", lambda *given: alone.append(1) or chained(*given))
    return alone


def test_forks_give_every_event_and_leave_no_process(recorded, forking, monkeypatch):
    pids, fork = [], os.fork
    monkeypatch.setattr(os, "fork", lambda: pids.append(fork()) or pids[-1])
    with Store(recorded / "study.ledger") as opened:
        assert list(opened.checked()) == list(opened.select())
        assert next(opened.checked()).seq == 1
    assert ours(recorded / "study.ledger") == HOLDS
    assert not forking and len(pids) == 6
    assert not any(os.path.exists(f"/proc/{pid}") for pid in pids)


@pytest.mark.parametrize(
    "change", ["UPDATE events SET hash = zeroblob(32)", "UPDATE events SET body = x'7b7d20'", "DELETE FROM events"]
)
def test_a_change_is_found_at_the_ends_of_each_half(recorded, forking, change):
    path = recorded / "study.ledger"
    image, [(size,)] = path.read_bytes(), sql(path, "SELECT count(*) FROM events")
    for seq in (1, size // 2, size // 2 + 1, size - 1):
        path.write_bytes(image)
        sql(path, f"{change} WHERE seq = ?", seq)
        assert ours(path) == ("broken", seq, "broken_chain")


@pytest.mark.parametrize("fault", ["killed", "refused"])
def test_the_work_of_a_failed_fork_is_done_again(recorded, forking, monkeypatch, fault):
    in_batches = store._in_batches

    def dying(rows):
        yield next(in_batches(rows))
        os.kill(os.getpid(), signal.SIGKILL)

    def refusing():
        raise BlockingIOError

    monkeypatch.setattr(*((store, "_in_batches", dying) if fault == "killed" else (os, "fork", refusing)))
    with Store(recorded / "study.ledger") as opened:
        assert list(opened.checked()) == list(opened.select())
    assert forking == [1]


@pytest.mark.parametrize("loose", [None, frozenset()])
def test_a_fork_that_finds_another_ledger_vouches_for_nothing(recorded, forking, tmp_path, loose):
    path, other = recorded / "study.ledger", tmp_path / "other.ledger"
    if loose is not None:
        sql(path, "UPDATE events SET time = 0 WHERE seq = 3")
    with Store(path) as opened:
        with Ledger(other, create=True) as ledger:
            ledger.extend(("reading", n) for n in range(opened.size))
        other.replace(path)
        with pytest.raises(store.Damaged, match="while it was being read" if loose is None else "Event 3"):
            list(opened.checked(loose=loose))


def test_an_export_is_the_same_with_forks_and_without(recorded, request, monkeypatch, tmp_path):
    def exported(name):
        export(recorded / "study.ledger", None, tmp_path / name, ["labels", "facts"], trusted())
        return {path.name: path.read_bytes() for path in (tmp_path / name).iterdir() if path.is_file()}

    alone = exported("alone")
    request.getfixturevalue("forking")
    monkeypatch.setattr(tables, "_BATCH_ROWS", 1)
    assert exported("forked") == alone and len(json.loads(alone["cells.json"])) == 2


def test_the_command_finds_a_change_in_a_long_ledger(project, author):
    with Ledger(project / "study.ledger", create=True) as ledger:
        ledger.extend(("reading", n) for n in range(forks.FROM_EVENTS))
    assert "10,001 events" in project.ledger("verify").stdout
    sql(project / "study.ledger", "UPDATE events SET body = x'30' WHERE seq = 9000")
    assert codes(project.verify(code=1)) == ["broken_chain"]
