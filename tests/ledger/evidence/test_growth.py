"""Ten times the ledger takes at most twelve times the work, counted in SQLite's instructions."""

from ledger.evidence.reading import Reader
from tests.support.histories import History, write
from tests.support.project import LIGHT


def sqlite_steps(path):
    """To verify the ledger, and then to fold each of its revisions."""
    steps = []
    with Reader(path) as reader:
        reader.store.connection.set_progress_handler(lambda: steps.append(1), 1)
        assert not reader.check().broken
        assert all(reader.revision(name).status == "completed" for name in reader.names)
    return len(steps)


def test_the_ledger_is_not_searched_for_each_reused_reply(project, provider):
    project.study("import sys\nfor n in range(int(sys.argv[1])):\n    ask(str(n))", LIGHT)
    for calls in ("10", "10", "100", "100"):
        project.ledger("run", "--ledger", f"{calls}.ledger", "--reuse", "all", "study.py", calls)
    assert len(provider.requests) == 110
    assert sqlite_steps(project / "100.ledger") <= 12 * sqlite_steps(project / "10.ledger")


def test_nor_for_each_revision(tmp_path):
    def steps(revisions):
        history = History()
        for _ in range(revisions):
            history.register().start()
            history.answer(history.ask())
            history.close()
        return sqlite_steps(write(history.drafts, tmp_path / str(revisions)))

    assert steps(50) <= 12 * steps(5)
