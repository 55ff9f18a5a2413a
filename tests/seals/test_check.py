import json
import os
import shutil
from pathlib import Path

import pytest

from seals.digests import MAPPED_BYTES, WINDOW_BYTES, blake3_file, digest_file
from seals.envelope import Statement, open_seal, sign
from seals.errors import Unusable
from seals.keys import load_signer

HOLDS = (0, [])


def add_seal(name, files=(), **predicate):
    statement = Statement({each: digest_file(each) for each in files}, "urn:sealtrail:ledger:v1", predicate)
    data = sign(statement, load_signer())
    Path("s.seals").mkdir(exist_ok=True)
    Path("s.seals", name).write_bytes(data)
    return open_seal(data).digest


def test_each_changed_missing_and_added_file_is_named(sealed, verdict, write):
    write("elsewhere.txt", "data/.env.local", "data/__pycache__/a.pyc")
    assert verdict() == HOLDS
    write("data/a.txt", "data/deep/new.txt", data=b"other")
    os.remove("notes.md")
    assert verdict() == (
        1,
        [("changed", "data/a.txt"), ("missing", "notes.md"), ("added", "data/deep/new.txt")],
    )


@pytest.mark.parametrize(
    ("before", "after", "said"),
    [(b"a\n", b"a\r\n", True), (b"a\r\n", b"a\n", True), (b"a\n", b"b\r\n", False)],
)
def test_line_endings_are_a_change_that_is_named(before, after, said, seals, write):
    write("f", data=before)
    seals("create", "f", "-o", "seal")
    write("f", data=after)
    result = seals("check", "seal")
    assert (result.exit_code, "line endings" in result.stdout) == (1, said)


def test_the_last_byte_of_a_large_file_and_each_of_many_files_count(seals, verdict, write):
    names = [f"{n:03}" for n in range(300)]
    write(*names)
    write("large", data=bytes(MAPPED_BYTES + 1))
    seals("create", ".", "-o", "seal")
    assert verdict("seal") == HOLDS
    write(*names, data=b"x")
    write("large", data=bytes(MAPPED_BYTES) + b"x")
    assert verdict("seal") == (1, [("changed", name) for name in [*names, "large"]])


def test_a_key_is_trusted_only_when_the_checker_says_so(sealed, verdict, monkeypatch, write):
    author = load_signer()
    write("p.seals/author.pem", data=author.public_pem)
    monkeypatch.setenv("SEALS_HOME", "../reviewer")
    assert verdict() == (3, [("untrusted_key", str(sealed))])
    assert verdict("--key", "p.seals/author.pem") == HOLDS
    monkeypatch.setenv("SEALS_TRUST", author.fingerprint)
    assert verdict() == HOLDS
    monkeypatch.delenv("SEALS_TRUST")
    write("data/new")
    assert verdict()[0] == 1
    assert not os.path.exists("../reviewer")


def test_nothing_to_check_is_not_a_pass(verdict):
    assert verdict() == (3, [("nothing_to_check", None)])
    add_seal("0001.json")
    assert verdict() == (3, [("nothing_to_check", "s.seals")])
    assert verdict("s.seals/0001.json") == (3, [("nothing_to_check", None)])


@pytest.fixture
def series(write):
    """Two seals of different states of one file, then a seal with no files."""
    write("f", data=b"old")
    first = add_seal("9998.json", ["f"], previous=None)
    write("f", data=b"new")
    second = add_seal("9999.json", ["f"], previous=first)
    add_seal("10000.json", previous=second)
    return first


def test_the_last_seal_with_files_in_each_folder_is_taken(series, sealed, seals):
    report = json.loads(seals("check", "--json").stdout)
    assert report == {"ok": True, "files": 4, "seals": [str(sealed), "s.seals/9999.json"], "stamps": [], "findings": []}


def test_an_old_state_does_not_come_back_through_damage(series, verdict, write):
    write("f", "s.seals/9999.json", data=b"old")
    assert verdict() == (1, [("bad_seal", "s.seals/9999.json")])
    os.remove("s.seals/9999.json")
    assert verdict() == (1, [("seal_order", "s.seals/10000.json")])


def test_nor_through_a_renumbered_copy(series, verdict, write):
    write("f", data=b"old")
    shutil.copy("s.seals/9998.json", "s.seals/10001.json")
    assert verdict() == (1, [("seal_order", "s.seals/10001.json")])


def test_nor_through_a_strangers_empty_seal(series, verdict, write, monkeypatch):
    write("f", data=b"old")
    os.remove("s.seals/10000.json")
    with monkeypatch.context() as stranger:
        stranger.setenv("SEALS_HOME", "../stranger")
        add_seal("9999.json", previous=series)
    assert verdict() == (3, [("untrusted_key", "s.seals/9999.json")])


def test_globs_excludes_and_gitignore_decide_what_counts_as_added(verdict, write):
    write("a.py")
    add_seal("1.json", ["a.py"], scopes=["*.py"], excludes=["private/**"])
    write(".gitignore", data=b"scratch.py\n")
    write("lib/b.py", "private/c.py", "scratch.py", "d.txt")
    assert verdict() == (1, [("added", "lib/b.py")])


def test_a_strangers_slow_glob_is_not_matched(verdict, write, monkeypatch):
    write("f", "a" * 200)
    add_seal("1.json", ["f"], scopes=["*a" * 30 + "b"])
    monkeypatch.setenv("SEALS_HOME", "../reviewer")
    assert verdict() == (3, [("untrusted_key", "s.seals/1.json")])


@pytest.mark.parametrize("folder", ["a [1]*", "#x ", "!x", "back\\slash", "new\nline", "node_modules"])
@pytest.mark.parametrize("also", [[], ["."]])
def test_any_folder_can_be_a_scope(folder, also, seals, verdict, write):
    write(f"{folder}/a")
    seals("create", folder, *also, "-o", f"{folder}/seal")
    write(f"{folder}/b\nc")
    assert verdict(f"{folder}/seal") == (1, [("added", f"{folder}/b\nc")])


def test_links_and_pipes_neither_pass_nor_hang(sealed, verdict):
    os.rename("notes.md", "../notes.md")
    os.symlink("../notes.md", "notes.md")
    assert verdict() == (3, [("outside", "notes.md")])
    os.remove("data/a.txt")
    os.mkfifo("data/a.txt")
    os.rename("data/deep", "../deep")
    os.symlink("../../deep", "data/deep")
    expected = {("changed", "data/a.txt"), ("outside", "data/deep/b.txt"), ("added", "data/deep")}
    assert expected < set(verdict()[1])


def test_a_name_may_come_back_with_its_accents_decomposed(seals, verdict, write):
    write("d/caf\u00e9")
    seals("create", "d", "-o", "seal")
    os.rename("d/caf\u00e9", "d/cafe\u0301")
    assert verdict("seal") == HOLDS
    write("d/cafe\u0301", data=b"other")
    assert [code for code, _ in verdict("seal")[1]] == ["changed"]


def test_root_checks_and_seals_from_elsewhere(sealed, seals, verdict, project, monkeypatch, write):
    monkeypatch.chdir("..")
    seals("create", str(project / "data"), "--root", project.name, "-o", "seal")
    assert verdict("--root", project.name) == verdict("seal", "--root", project.name) == HOLDS
    write(project / "data/new")
    assert verdict("seal", "--root", project.name) == (1, [("added", f"{project.name}/data/new")])


def test_create_leaves_out_secrets_excludes_and_ignored_files(seals, verdict, write):
    write("d/a", "d/.env", "d/x.tmp", "d/x.log")
    write(".gitignore", data=b"*.log\n")
    assert "Left out 1 file" in seals("create", "d", "--exclude", "*.tmp", "-o", "one").stdout
    seals("create", "d", "--exclude", "*.tmp", "--include-ignored", "-o", "two")
    listed = [list(json.loads(seals("show", name, "--json").stdout)["files"]) for name in ("one", "two")]
    assert listed == [["d/a"], ["d/a", "d/x.log"]]
    write("d/y.log", "d/y.tmp")
    assert (verdict("one"), verdict("two")) == (HOLDS, (1, [("added", "d/y.log")]))


@pytest.mark.parametrize(
    ("path", "output", "reason"),
    [
        ("f", "f", "never overwrites"),
        ("..", "seal", "outside"),
        (".env", "seal", "secrets"),
        ("ignored", "seal", "--include-ignored"),
        ("linked", "seal", "--exclude"),
    ],
)
def test_create_refuses_and_writes_nothing(path, output, reason, seals, write):
    write("f", ".env", "ignored/x", "linked/x", "../far", ".gitignore", data=b"ignored/\n")
    os.symlink("../../far", "linked/far")
    with pytest.raises(Unusable, match=reason):
        seals("create", path, "-o", output)
    assert not os.path.exists("seal")
    assert Path("f").read_bytes() == b"ignored/\n"


def test_show_prints_only_what_is_signed(sealed, seals):
    assert f"{digest_file('notes.md').sha256}  notes.md" in seals("show", str(sealed)).stdout
    sealed.write_text(sealed.read_text().replace('"eyJ', '"eyK'))
    result = seals("show", str(sealed))
    assert (result.exit_code, "notes.md" in result.stdout) == (1, False)


def test_a_file_that_is_mapped_in_several_windows_has_the_digest_of_all_of_it(tmp_path):
    path = tmp_path / "large"
    path.write_bytes(b"first" + bytes(WINDOW_BYTES) + b"last")
    assert blake3_file(path) == digest_file(path).blake3
