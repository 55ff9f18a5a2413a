"""The write guard alone, with no help from the kernel. Every test also checks that no real file changed."""

import json
import os
import sqlite3
import subprocess
import sys
import textwrap
from contextlib import closing

import pytest

PRELUDE = """
import sys
from replay.guard import writes
root = sys.argv[1]
P, O, HOME = root + "/my project", root + "/other", root + "/home"
reports = []
if sys.argv[2] == "guarded":
    writes.install(P, HOME + "/tree" + P, HOME, lambda kind, path: reports.append([kind, path[len(root):]]))
import glob, io, json, os, posix, shutil, sqlite3, tempfile
from pathlib import Path

def error(action, *args):
    try:
        action(*args)
    except OSError as error:
        return type(error).__name__
"""


class Disk:
    def __init__(self, root):
        self.root, self.scratch = root, root / f"home/tree{root}/my project"
        self.project, self.other = root / "my project", root / "other"
        for folder in (self.project, self.scratch, self.other):
            (folder / "sub").mkdir(parents=True)
            (folder / "a.txt").write_text("a")
            (folder / "sub/b.txt").write_text("b")

    def real(self):
        paths = [path for path in self.root.rglob("*") if not path.is_relative_to(self.root / "home")]
        return {p: (p.is_file() and p.read_bytes(), p.lstat().st_mode, p.lstat().st_mtime_ns) for p in paths}

    def run(self, code, guarded=True):
        before = self.real()
        script = f"{PRELUDE}\nseen = None\n{textwrap.dedent(code)}\nprint(json.dumps([seen, reports]))"
        command = [sys.executable, "-c", script, self.root, "guarded" if guarded else "plain"]
        cwd = self.scratch if guarded else self.project
        done = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        assert not guarded or self.real() == before
        seen, self.reports = json.loads(done.stdout)
        return seen


@pytest.fixture
def disk(tmp_path):
    return Disk(tmp_path.resolve())


STORY = """
    D = Path(%s)
    seen = []
    def look():
        seen.append({str(p.relative_to(D)): p.is_file() and p.read_text() for p in sorted(D.rglob("*"))})
        seen.append(sorted((top, sorted(files)) for top, _, files in os.walk(D, topdown=False)))
    with open(D / "a.txt", "a") as file:
        seen.append(file.name)
        file.write("+")
    with open(D / "sub/b.txt", "r+") as file:
        file.write(file.read().upper())
    os.makedirs(D / "x/y")
    with tempfile.NamedTemporaryFile("w", dir=D, delete=False) as file:
        file.write("atomic")
    os.replace(file.name, D / "x/y/é.txt")
    tempfile.TemporaryFile(dir=D).close()
    shutil.copy2(D / "a.txt", D / "copy.txt")
    os.link(D / "a.txt", D / "hard.txt")
    os.symlink("a.txt", D / "soft.txt")
    (D / "soft.txt").write_text("through a link")
    look()
    seen += [error(os.mkdir, D / "sub"), error(open, D / "a.txt", "x"), error(os.rmdir, D / "sub"),
             error(os.remove, D / "absent"), error(open, D / "absent", "r+"), error(open, D / "sub", "w"),
             error(os.rename, D / "absent", D / "a.txt"), error(os.rmdir, D / "a.txt")]
    shutil.copytree(D / "sub", D / "x/sub")
    os.rename(D / "sub", D / "moved")
    os.chmod(D / "a.txt", 0o600)
    os.truncate(D / "a.txt", 2)
    seen += [os.stat(D / "a.txt").st_mode, os.path.exists(D / "sub/b.txt")]
    seen.append(min(os.listdir(bytes(D))).decode())
    look()
    shutil.rmtree(D)
    seen.append(D.exists())
    D.mkdir()
    look()
"""


@pytest.mark.parametrize("folder", ["O", "'../other'", "P + '/work'"])
def test_a_study_sees_what_it_would_see_unguarded(disk, folder):
    for project in (disk.project, disk.scratch):
        (project / "work/sub").mkdir(parents=True)
        (project / "work/a.txt").write_text("a")
        (project / "work/sub/b.txt").write_text("b")
    guarded = disk.run(STORY % folder)
    assert {kind for kind, _ in disk.reports} == {"redirected"}
    assert guarded == disk.run(STORY % folder, guarded=False)


def test_an_untouched_tree_can_be_deleted_and_another_process_sees_that(disk):
    disk.run("shutil.rmtree(O + '/sub'); open(O + '/a.txt', 'a').write('+')")
    assert disk.run("seen = [os.listdir(O), Path(O, 'a.txt').read_text()]") == [["a.txt"], "a+"]


def test_each_redirected_path_is_reported_once_and_reads_never(disk):
    disk.run("""
        for _ in range(2):
            for path in (O + "/log", P + "/log", "inside", os.devnull):
                open(path, "a").write("x")
            open(O + "/a.txt").read()
            os.makedirs(O + "/sub", exist_ok=True)
    """)
    assert disk.reports == [["redirected", "/other/log"], ["redirected", "/my project/log"]]
    assert (disk.scratch / "log").read_text() == "xx"
    assert (disk.root / f"home/outside{disk.other}/log").read_text() == "xx"


def test_project_paths_read_the_scratch_copy_except_environments_and_what_it_lacks(disk):
    for folder, text in ((disk.project, "real"), (disk.scratch, "scratch")):
        (folder / "env").mkdir()
        for name in ("a.txt", "env/pyvenv.cfg"):
            (folder / name).write_text(text)
    (disk.project / "extra").write_text("real")
    seen = disk.run("seen = [Path(P, name).read_text() for name in ('a.txt', 'env/pyvenv.cfg', 'extra')]")
    assert seen == ["scratch", "real", "real"]


def test_appending_does_not_start_from_the_recorded_runs_own_output(disk):
    (disk.project / "results").write_text("recorded")
    disk.run("os.chdir(P + '/sub'); open(P + '/results', 'a').write('new'); open('here', 'w')")
    assert (disk.scratch / "results").read_text() == "new"
    assert (disk.scratch / "sub/here").exists()


def test_a_link_to_a_real_file_or_folder_is_replaced_before_a_write(disk):
    for name in ("big", "raw", "mode"):
        (disk.project / name).write_text("real")
        (disk.scratch / name).symlink_to(disk.project / name)
    (disk.scratch / "data").symlink_to(disk.other)
    (disk.root / "alias").symlink_to(disk.project)
    seen = disk.run("""
        open("big", "a").write("+")
        io.FileIO("raw", "a").write(b"+")
        os.chmod("mode", 0o600)
        open("data/sub/b.txt", "a").write("+")
        open(root + "/alias/a.txt", "a").write("+")
        names = ("big", "raw", "mode", "data/sub/b.txt", "data/a.txt", "a.txt")
        seen = [Path(name).read_text() for name in names]
    """)
    assert seen == ["real+", "real+", "real", "b+", "a", "a+"]


def test_threads_that_append_to_one_real_file_lose_nothing(disk):
    (disk.other / "log").write_text("." * 3_000_000)
    seen = disk.run("""
        from concurrent.futures import ThreadPoolExecutor
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(lambda _: open(O + "/log", "a").write("x"), range(16)))
        seen = os.path.getsize(O + "/log")
    """)
    assert seen == 3_000_016


@pytest.mark.parametrize("name", ["O + '/db'", "f'file:{O}/db?mode=rw', uri=True"])
def test_a_database_outside_is_changed_in_a_copy(disk, name):
    with closing(sqlite3.connect(disk.other / "db")) as db:
        db.executescript("create table t(x); insert into t values (1)")
    seen = disk.run(f"""
        sqlite3.connect({name}).executescript("insert into t values (2)")
        seen = sqlite3.connect(f"file:{{O}}/db?mode=ro", uri=True).execute("select x from t").fetchall()
    """)
    assert seen == [[1], [2]]


def test_a_write_that_cannot_be_redirected_is_refused_and_named(disk):
    seen = disk.run("""
        seen = [
            error(io.FileIO, O + "/a.txt", "w"),
            error(posix.mkdir, O + "/new"),
            error(posix.unlink, P + "/a.txt"),
            error(posix.rename, O + "/sub", "taken"),
            error(sqlite3.Connection, O + "/db"),
            error(os.fchmod, os.open(O + "/sub/b.txt", os.O_RDONLY), 0o600),
        ]
    """)
    assert seen == ["PermissionError"] * 6
    paths = ["/other/a.txt", "/other/new", "/my project/a.txt", "/other/sub", "/other/db", "/other/sub/b.txt"]
    assert disk.reports == [["write", path] for path in paths]


def test_bytecode_is_dropped_quietly(disk):
    (disk.other / "helper.py").write_text("VALUE = 1")
    code = "sys.dont_write_bytecode = False; sys.path.append(O); import helper; seen = helper.VALUE"
    assert disk.run(code) == 1
    assert disk.reports == []


def test_the_replacements_behave_like_built_ins(disk):
    seen = disk.run("""
        import pickle
        class Holder:
            look = os.stat
        try:
            open(P + "/sub/b.txt/x")
        except OSError as failure:
            named = failure.filename
        seen = [Holder().look("a.txt").st_size, pickle.loads(pickle.dumps(os.remove)) is os.remove,
                open(file=os.open("a.txt", os.O_RDONLY), mode="r").read(), named]
    """)
    assert seen == [1, True, "a", os.path.join(disk.project, "sub/b.txt/x")]
