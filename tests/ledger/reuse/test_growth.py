"""Checking reused replies takes work in proportion to their number."""

from ledger.chain.store import Store
from ledger.evidence import seal_checks
from ledger.evidence.verify import check
from tests.support.project import LIGHT


def sqlite_steps(project, calls):
    """How many instructions SQLite runs to verify a ledger in which so many replies were reused."""
    path = project / f"{calls}.ledger"
    for _ in range(2):
        project.ledger("run", "--ledger", path.name, "--reuse", "all", "study.py", str(calls))
    steps = []
    with Store(path) as store:
        store.connection.set_progress_handler(lambda: steps.append(1), 1)
        assert check(store, seal_checks.seal_files(path), frozenset()).events == store.size
    return len(steps)


def test_the_ledger_is_not_searched_to_its_end_for_each_reply(project, provider):
    project.study("import sys\nfor n in range(int(sys.argv[1])):\n    ask(str(n))", LIGHT)
    assert sqlite_steps(project, 100) <= 10 * sqlite_steps(project, 10)
    assert len(provider.requests) == 110
