import errno
import os
import subprocess
from pathlib import Path

import pytest

from seals.paths import git_ignored, safe_name, skipped, walk, write_new


@pytest.mark.parametrize("name", ["", ".", "..", "a/../b", "/a", "a//b", "a/", "./a", "a\0", "\ud800"])
def test_unsafe_names(name):
    assert not safe_name(name)


def test_walk_passes_over_what_is_not_the_project(write):
    hidden = [".git/x", "e/pyvenv.cfg", "c/conda-meta/x", "node_modules/x", "s.seals/x", "s.aside/x"]
    hidden += ["s.ledger", "s.ledger-wal", "__pycache__/x", ".ruff_cache/x"]
    write(*hidden, "a.py", "llm_cache/x", "file.seals")
    os.symlink("llm_cache", "link")
    os.mkfifo("pipe")
    assert sorted(walk(Path())) == ["a.py", "file.seals", "llm_cache/x"]
    assert {name for name in os.listdir() if skipped(".", name)} == {name.split("/")[0] for name in hidden}


@pytest.mark.parametrize("setting", ["checkout", "plain folder", "no git", "ignored by an outer checkout"])
def test_ignore_rules_are_gits_with_or_without_it(setting, write, monkeypatch):
    write(".gitignore", data=b"\xef\xbb\xbf*.log\r\n!keep.log\r\nout/\r\n!out/back\r\n/top\r\n!\r\n")
    write("sub/.gitignore", data=b"!mine.log\nlocal\n")
    write("out/back")
    os.symlink("sub", "link")
    if setting == "no git":
        monkeypatch.setenv("PATH", "")
    elif setting == "checkout":
        subprocess.run(["git", "init", "-q"], check=True)
    elif setting != "plain folder":
        subprocess.run(["git", "init", "-q", ".."], check=True)
        write("../.gitignore", data=b"my*/\n")
    ignored = {"a.log", ":é b.log", "out/back", "top", "sub/x.log", "sub/d/local"}
    kept = {"a.py", "keep.log", "sub/mine.log", "sub/top", "local", "link/x"}
    assert git_ignored(Path(), ignored | kept) == ignored


def test_a_tracked_file_is_not_ignored(write):
    write("sub/a.log", "sub/b.log")
    write(".gitignore", data=b"*.log\n")
    subprocess.run("git init -q && git add -f sub/a.log", shell=True, check=True)
    assert git_ignored(Path("sub"), ["a.log", "b.log"]) == {"b.log"}


def failing(code):
    def fail(*args):
        raise OSError(code, os.strerror(code))

    return fail


@pytest.mark.parametrize("hard_links", [True, False])
def test_write_new_never_overwrites(hard_links, monkeypatch):
    if not hard_links:
        monkeypatch.setattr(os, "link", failing(errno.EPERM))
    write_new(Path("d/f"), b"first")
    with pytest.raises(FileExistsError):
        write_new(Path("d/f"), b"second")
    assert [path.read_bytes() for path in Path("d").iterdir()] == [b"first"]


@pytest.mark.parametrize("call", ["fsync", "link"])
def test_a_full_disk_leaves_nothing_behind(call, monkeypatch):
    monkeypatch.setattr(os, call, failing(errno.ENOSPC))
    with pytest.raises(OSError, match=r"seal\.json"):
        write_new(Path("seal.json"), b"data")
    assert os.listdir() == []
