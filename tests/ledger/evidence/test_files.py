"""Files that can't be used, and what opening a ledger does to its folder."""

import os
import shutil
import subprocess
import sys

import pytest

import ledger
from ledger.chain.store import Store
from ledger.evidence.verify import check, verify
from ledger.evidence.writing import WritableLedger
from seals.errors import Unusable
from tests.spec.verdicts import HOLDS, ours
from tests.support.histories import TRUST, sql

UNUSABLE = {
    "is empty": lambda path: path.touch(),
    "is not a sealtrail ledger": lambda path: path.write_text("date,amount\n"),
    "not a sealtrail ledger": lambda path: sql(path, "CREATE TABLE events (seq)"),
    "is not a file": lambda path: path.mkdir(),
    "not a file": os.mkfifo,
}


def one_message(project, *arguments):
    before = project.snapshot()
    done = project.ledger(*arguments, code=2)
    assert not done.stdout and len(done.stderr.splitlines()) == 1
    assert project.snapshot() == before
    return done.stderr


@pytest.mark.parametrize("words", UNUSABLE)
def test_a_foreign_file_is_refused_by_readers_and_writers_and_kept(project, author, words):
    UNUSABLE[words](project / "study.ledger")
    before = project.snapshot()
    for opening in (ledger.Ledger, lambda path: ledger.Ledger(path, create=True), lambda path: verify(path, TRUST)):
        with pytest.raises(Unusable, match=words) as raised:
            opening(project / "study.ledger")
        assert raised.value.exit_code == 2
    assert project.snapshot() == before


def test_the_commands_give_one_message_and_change_nothing(project):
    project.study("ask('hello')")
    assert "There is no ledger" in one_message(project, "verify")
    assert "There is no ledger" in one_message(project, "note", "text")
    assert "not a file" in one_message(project, "verify", "--ledger", ".")
    assert "There is no script" in one_message(project, "run", "absent.py")
    (project / "study.ledger").touch()
    assert "is empty" in one_message(project, "run", "study.py")


def test_an_unreadable_key_is_named_and_no_ledger_is_made(project, author, tmp_path):
    project.study("ask('hello')")
    (tmp_path / "keys/signing-key.pem").write_text("not a key")
    assert "signing-key.pem" in one_message(project, "run", "study.py")


def test_an_unreadable_public_key_or_unknown_revision_is_named(recorded):
    assert "in.txt is not an Ed25519 public key" in one_message(recorded, "verify", "--key", "in.txt")
    assert "has no revision r7" in one_message(recorded, "run", "--reuse", "r7", "study.py")


def test_a_second_writer_is_refused_and_the_first_goes_on(recorded):
    with ledger.Ledger(recorded / "study.ledger", create=True) as book:
        assert "Another process is writing" in one_message(recorded, "run", "study.py")
        book.append("reading", 1)
        with pytest.raises(Unusable, match="Another process is writing"):
            WritableLedger(recorded / "study.ledger")
    assert ours(recorded / "study.ledger") == HOLDS


def test_a_link_in_the_locks_place_is_not_followed(recorded, tmp_path):
    (recorded / "study.ledger-lock").symlink_to(tmp_path / "elsewhere")
    with pytest.raises(Unusable, match="can't be written"):
        WritableLedger(recorded / "study.ledger")
    assert not (tmp_path / "elsewhere").exists()


def test_at_rest_it_is_one_private_file(original):
    (path,) = original.folder.glob("study.ledger*")
    assert path.stat().st_mode & 0o777 == 0o600
    assert path.read_bytes()[18:20] == b"\1\1"  # not in WAL mode, which would need side files


def test_it_verifies_in_a_read_only_folder(recorded):
    """Root ignores modes, so it drops the capability to."""
    command = [os.path.join(os.path.dirname(sys.executable), "ledger"), "verify"]
    prefix = ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-dac_override"] if os.geteuid() == 0 else []
    if prefix and not shutil.which("setpriv"):
        pytest.skip("root can write anywhere, and setpriv isn't installed")
    (recorded / "study.ledger").chmod(0o400)
    recorded.folder.chmod(0o500)
    try:
        options = {"cwd": recorded.folder, "env": recorded.bare_env, "capture_output": True, "check": False}
        if subprocess.run([*prefix, "sh", "-c", "! touch probe"], **options).returncode:
            pytest.skip("no folder can be made read-only here")
        assert subprocess.run([*prefix, *command], **options).returncode == 0
    finally:
        recorded.folder.chmod(0o700)


def crash(project):
    """Leaves one unsealed event in the write-ahead log."""
    code = "import ledger, os; book = ledger.Ledger(create=True); book.append('reading', 7); os._exit(0)"
    subprocess.run([sys.executable, "-c", code], cwd=project.folder, env=project.env, check=True)


STATES = {
    "at rest": lambda project: None,
    "left in WAL mode": lambda project: sql(project / "study.ledger", "PRAGMA journal_mode=WAL"),
    "after a crash": crash,
    "copied without its index": lambda project: (crash(project), (project / "study.ledger-shm").unlink()),
}


@pytest.mark.parametrize("state", STATES)
def test_readers_see_every_commit_and_change_no_file(recorded, state):
    STATES[state](recorded)
    crashed = (recorded / "study.ledger-wal").exists()
    before, changed_at = recorded.snapshot(), recorded.folder.stat().st_mtime_ns
    assert ours(recorded / "study.ledger")[0] == ("unproven" if crashed else "holds")
    with ledger.Ledger(recorded / "study.ledger") as book:
        assert [event.body for event in book.events(kind="reading")] == ([7] if crashed else [])
    assert (recorded.snapshot(), recorded.folder.stat().st_mtime_ns) == (before, changed_at)
    with ledger.Ledger(recorded / "study.ledger", create=True) as book:
        book.seal()
    assert ours(recorded / "study.ledger") == HOLDS
    assert [path.name for path in recorded.folder.glob("study.ledger*")] == ["study.ledger"]


def test_an_open_reader_keeps_its_view_and_lets_a_run_in(recorded, tmp_path):
    with ledger.Ledger(recorded / "study.ledger") as book:
        count = len(list(book.events()))
        recorded.run()
        assert (len(list(book.events())), book.revisions) == (count, ["r1"])
    assert recorded.verify()["revisions"] == {"r1": "completed", "r2": "completed"}


def test_the_file_is_whole_by_itself_though_a_reader_outlasts_the_writer(recorded, tmp_path):
    with ledger.Ledger(recorded / "study.ledger", create=True) as book:
        book.append("reading", 1)
        reader = Store(recorded / "study.ledger")
    with reader:
        shutil.copytree(recorded.folder, tmp_path / "copy", ignore=shutil.ignore_patterns("study.ledger-*"))
    assert ours(tmp_path / "copy/study.ledger") == HOLDS


WRITER = """
import ledger, select, sys
with ledger.Ledger(create=True) as book:
    while not select.select([sys.stdin], [], [], 0.002)[0]:
        print(book.extend([("reading", "x" * 500)] * 10), flush=True)
"""


def test_a_reader_sees_whole_commits_of_a_ledger_being_written(project, author):
    options = {"cwd": project.folder, "env": project.env, "stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", WRITER], **options) as writer:
        for _ in range(15):
            committed = int(writer.stdout.readline())
            with Store(project / "study.ledger") as store:
                writer.stdout.readline()
                verdict = check(store, [], TRUST)
            assert not verdict.broken and verdict.events >= committed and verdict.events % 10 == 0
        writer.communicate()
    assert ours(project / "study.ledger") == HOLDS
