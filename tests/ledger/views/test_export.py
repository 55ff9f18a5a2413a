"""`ledger export`: what a public copy holds, and that it is held to the original's seals."""

import base64
import csv
import errno
import json
import os
import shutil
import signal
import sqlite3
from contextlib import closing

import pytest

from ledger import Ledger
from ledger.chain.store import Store
from ledger.views.export import folder
from ledger.views.export.copying import copy_ledger
from seals.digests import digest_file
from seals.envelope import sign
from seals.errors import Unusable
from seals.keys import load_signer, trusted
from seals.store import read_seal
from tests.support.histories import sql
from tests.support.project import KEY, Project, codes, finish
from tests.support.provider import Provider

PLACES = {
    *("prompt", "reply", "label", "fact", "value", "error", "argument", "result", "rejection", "print", "filename"),
    *("content", "output", "command", "variable", "note", "source", "application"),
}
LABELS = ["=1+1", " @SUM(A1)", "-2+3;=cmd", "\x1b[2J\n::error::x"]

STUDY = f"""
# PRIVATE-source
def legal(text):
    if "no" in text:
        raise ledger.Rejected("PRIVATE-rejection")

@ledger.action(check=legal)
def tool(text):
    return "PRIVATE-result"

def trial(arm, who):
    ask("PRIVATE-prompt " * 300 + arm)
    tool("PRIVATE-argument")
    ledger.fact("seen", "PRIVATE-fact " * 40 + arm)
    ledger.score("=gain" + "n" * 400, -1.5)
    if arm == "bad":
        raise ValueError("PRIVATE-error")
    return "PRIVATE-value"

print("PRIVATE-print", os.environ["COLOUR"], open("hidden/PRIVATE-filename.txt").read())
open("out.txt", "w").write("PRIVATE-output")
try:
    tool("no")
except ledger.Rejected:
    pass
list(ledger.map(trial, [{{"arm": arm, "who": "PRIVATE-label"}} for arm in [*{LABELS!r}, "bad"]]))
"""


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    """With a default export in ../public, and one with labels in ../labelled."""
    base = tmp_path_factory.mktemp("export")
    with Provider(lambda request, reply: reply.chat("PRIVATE-reply " * 50)) as provider:
        project = Project(base / "my étude", provider.url, base / "keys")
        project.study(STUDY, protocol='question = "Is it public?"\nprivate = ["hidden/**"]')
        project.write("hidden/PRIVATE-filename.txt", "PRIVATE-content")
        project.ledger("run", "study.py", "PRIVATE-command", env={**project.env, "COLOUR": "PRIVATE-variable"})
    project.ledger("note", "PRIVATE-note")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SEALS_HOME", str(base / "keys"))
        with Ledger(project / "study.ledger", create=True) as ledger:
            ledger.append("remark", "PRIVATE-application")
        project.write("study.seals/draft.txt", "PRIVATE-note")
        project.ledger("export", "../public")
        project.ledger("export", "r1", "../labelled", "--include", "labels")
        yield project


def beside(recorded, path):
    """The commands, run in another folder."""
    return Project(path, "", recorded.env["SEALS_HOME"])


@pytest.fixture
def copy(recorded, tmp_path):
    return beside(recorded, shutil.copytree(recorded / "../public", tmp_path / "copy"))


@pytest.fixture
def original(recorded, tmp_path):
    return beside(recorded, shutil.copytree(recorded.folder, tmp_path / "original"))


def everything(path):
    """Every name and byte in a folder, every body unpacked, and every seal's statement."""
    files = [file for file in path.rglob("*") if file.is_file()]
    found = [*(file.name.encode() for file in files), *(file.read_bytes() for file in files)]
    with Store(path / "study.ledger") as store:
        found += [event.data or b"" for event in store.select()]
    seals = [*path.glob("study.seals/*.json"), *path.glob("manifest.json")]
    return b"".join([*found, *(base64.b64decode(json.loads(seal.read_bytes())["payload"]) for seal in seals)])


def planted(data):
    return {place for place in PLACES if f"PRIVATE-{place}".encode() in data}


def change(project, statement):
    with closing(sqlite3.connect(project / "study.ledger")) as database, database:
        assert database.execute(statement).rowcount


def test_no_private_text_is_in_any_exported_byte_or_decoded_body(recorded):
    bodies = [event.data for event in recorded.events()]
    assert "source" in planted(b"".join(bodies))
    beyond_the_source = b"".join(body for body in bodies if b"PRIVATE-source" not in body)
    assert planted(beyond_the_source) >= PLACES - {"source", "output"}  # an output may be kept as its digest alone
    exported = everything(recorded / "../public")
    assert b"Is it public?" in exported
    for private in ("PRIVATE", KEY, "127.0.0.1", recorded.folder.parent.name):
        assert private.encode() not in exported


def test_no_salt_is_left_with_which_to_guess_a_withheld_body(recorded):
    with Store(recorded / "study.ledger") as store:
        salts = store.connection.execute("SELECT salt FROM events WHERE kind IN ('fact', 'task')").fetchall()
    exported = everything(recorded / "../public")
    assert salts and not any(salt in exported for (salt,) in salts)


@pytest.mark.parametrize(
    "include, places",
    [("labels,facts", {"label", "fact"}), ("facts", {"fact"}), ("note, remark", {"note", "application"})],
)
def test_including_publishes_just_what_is_named(recorded, tmp_path, include, places):
    recorded.ledger("export", tmp_path / "new/public", "--include", include)
    assert planted(everything(tmp_path / "new/public")) == places
    assert (tmp_path / "new/public/facts.csv").exists() == ("fact" in places)


def test_a_stranger_verifies_a_read_only_copy_from_another_folder_with_the_authors_key(recorded, copy, tmp_path):
    [key] = recorded.folder.glob("study.seals/*.pem")
    assert (copy / "study.seals" / key.name).read_bytes() == key.read_bytes()
    before = copy.snapshot()
    for path in [copy.folder, *copy.folder.rglob("*")]:
        path.chmod(0o555 if path.is_dir() else 0o444)
    stranger = Project(tmp_path / "elsewhere", "", tmp_path / "no keys")
    assert codes(stranger.verify("--ledger", copy / "study.ledger", code=3)) == ["untrusted_key"]
    verdict = stranger.verify("--ledger", copy / "study.ledger", "--key", key)
    assert verdict["head"] == recorded.verify()["head"] and verdict["withheld"] and verdict["unchecked"]
    done = stranger.command("seals", "check", copy / "manifest.json", "--root", copy.folder, "--key", key, "--json")
    assert json.loads(done.stdout)["files"] == len(before) - 1
    assert copy.snapshot() == before


def test_the_copy_shows_the_originals_statuses_scores_and_accounting(recorded):
    def figures(shown):
        return [shown[key] for key in ("cells", "calls", "accounting", "scores")]

    public = recorded.folder.parent / "labelled"
    mine, theirs = recorded.show("--by", "arm"), beside(recorded, public).show("--by", "arm")
    assert mine["cells"] == {"completed": 4, "failed": 1}
    assert figures(mine) == figures(theirs) == figures(json.loads((public / "summary.json").read_bytes()))
    assert list(map(figures, mine["groups"])) == list(map(figures, theirs["groups"]))
    assert beside(recorded, public).ledger("log").stdout == recorded.ledger("log").stdout


def test_formulas_and_escapes_stay_text_in_csv_and_are_exact_in_json(recorded):
    with open(recorded / "../labelled/scores.csv", newline="", encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    assert [row["arm"] for row in rows] == ["'=1+1", "' @SUM(A1)", "'-2+3;=cmd", "\\x1b[2J\n\\x3a:error::x", "bad"]
    assert rows[0]["name"].startswith("'=gain")
    assert [row["value"] for row in rows] == ["-1.5"] * 4 + [""]
    assert [row["arm"] for row in json.loads((recorded / "../labelled/scores.json").read_bytes())][:4] == LABELS


def test_a_copy_is_neither_replayed_nor_added_to_nor_exported_again(copy):
    before = copy.snapshot()
    copy.write("../study.py", "print(1)")
    outside, where = beside(copy, copy.folder.parent), ("--ledger", "copy/study.ledger")
    for command in (
        ("replay", "--provider-disabled", *where),
        ("ledger", "run", *where, "study.py"),
        ("ledger", "export", *where, "again"),
    ):
        assert "public copy" in outside.command(*command, code=2).stderr
    assert copy.snapshot() == before


@pytest.mark.parametrize(
    "export, hidden",
    [
        ("public", "seq = (SELECT max(seq) FROM events WHERE kind = 'score')"),
        ("public", "kind = 'score'"),
        ("labelled", "seq = (SELECT max(seq) FROM events WHERE kind = 'task')"),
    ],
)
def test_even_the_author_cant_withhold_a_score_or_part_of_a_kind(recorded, tmp_path, export, hidden):
    copy = beside(recorded, shutil.copytree(recorded.folder.parent / export, tmp_path / "copy"))
    change(copy, f"UPDATE events SET body = NULL, salt = NULL WHERE {hidden}")
    statement = read_seal(copy / "manifest.json").statement
    statement.files["study.ledger"] = digest_file(copy / "study.ledger")
    statement.predicate["withheld"] += ["score", "task"]
    (copy / "manifest.json").write_bytes(sign(statement, load_signer()))
    assert codes(copy.verify(code=1)) == ["missing_body"]


@pytest.mark.parametrize(
    "name, code", [("scores.csv", "changed"), ("better.csv", "added"), ("study.seals/notes.txt", "added")]
)
def test_a_changed_or_added_file_is_a_finding(copy, name, code):
    copy.write(name, "1")
    assert codes(copy.verify(code=1)) == [code]
    assert codes(json.loads(copy.command("seals", "check", "manifest.json", "--json", code=1).stdout)) == [code]


def test_a_stray_file_is_not_called_a_broken_ledger(copy):
    copy.write("author.pem", "a key")
    assert "The files beside study.ledger are not as they were exported." in copy.ledger("verify", code=1).stdout
    sql(copy / "study.ledger", "VACUUM")
    assert "study.ledger is broken." in copy.ledger("verify", "--ledger", str(copy / "study.ledger"), code=1).stdout


def test_a_copy_without_its_manifest_is_a_finding(copy):
    (copy / "manifest.json").unlink()
    assert codes(copy.verify(code=1)) == ["missing_body"]


@pytest.mark.parametrize(
    "arguments, says",
    [
        (["hidden"], "never overwrites"),
        (["study.ledger"], "never overwrites"),
        (["r9", "new"], "no revision r9"),
        (["r1"], "Name a folder"),
        (["new", "--include", "return"], "labels, facts, note, remark"),
        (["study.py/new"], "can't be written"),
    ],
)
def test_bad_usage_changes_nothing(recorded, arguments, says):
    before = recorded.snapshot(), set(recorded.folder.iterdir())
    assert says in recorded.ledger("export", *arguments, code=2).stderr
    assert (recorded.snapshot(), set(recorded.folder.iterdir())) == before


def test_only_an_intact_and_fully_sealed_ledger_is_exported(original):
    max(original.folder.glob("study.seals/0*.json")).unlink()
    assert "fully sealed" in original.ledger("export", "new", code=3).stderr
    change(original, "UPDATE events SET time = 1 WHERE kind = 'fact'")
    assert "doesn't verify" in original.ledger("export", "new", code=1).stderr
    assert not (original / "new").exists()


def test_an_applications_kind_never_goes_public_by_sharing_a_name(original):
    with Ledger(original / "study.ledger", create=True) as ledger:
        ledger.extend([("score", "PRIVATE-application"), ("return", 1)])
    assert "--include score" in original.ledger("export", "new", code=2).stderr
    assert "can't publish `return`" in original.ledger("export", "new", "--include", "score,return", code=2).stderr
    original.ledger("export", "new", "--include", "score")
    assert planted(everything(original / "new")) == {"application"}


def test_a_ledger_with_no_revision_is_exported_without_tables(recorded, tmp_path):
    with Ledger(tmp_path / "app.ledger", create=True) as ledger:
        ledger.append("remark", "PRIVATE-application")
    project = beside(recorded, tmp_path)
    project.ledger("export", "new", "--ledger", "app.ledger")
    assert project.verify("--ledger", "new/study.ledger")["withheld"] == 1


def test_a_full_disk_leaves_nothing_behind(recorded, tmp_path, monkeypatch):
    def full(path, data):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(folder, "write_new", full)
    with pytest.raises(Unusable, match="No space left"):
        folder.export(recorded / "study.ledger", None, tmp_path / "deep/new", [], trusted())
    assert list(tmp_path.iterdir()) == []


@pytest.mark.skipif(os.name == "nt", reason="it sends a signal")
def test_ctrl_c_during_the_copy_is_no_error_of_the_disk(recorded, tmp_path):
    asked = []

    def kept(seq, revision, kind):
        asked.append(seq)
        if seq == 1:
            signal.raise_signal(signal.SIGINT)
        return False

    with Store(recorded / "study.ledger") as store:
        with pytest.raises(KeyboardInterrupt):
            copy_ledger(store, tmp_path / "copy.ledger", kept)
        assert len(asked) < store.size
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


def test_a_crashed_revision_is_exported_only_once_its_accounting_is_stated(project, provider):
    provider.handler = lambda request, reply: provider.release.wait()
    project.study('ask("a")')
    process = project.start("ledger", "run", "study.py")
    provider.wait_for(1)
    process.kill()
    finish(process, None)
    project.ledger("resolve", "--abandon")
    assert "open after a crash" in project.ledger("export", "new", code=3).stderr
    project.ledger("freeze", "--reason", "crashed")
    project.ledger("export", "new")
    assert project.show("--ledger", "new/study.ledger")["accounting"] == project.show()["accounting"]
