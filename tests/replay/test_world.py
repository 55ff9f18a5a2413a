"""What a replay's study sees of the disk, and that it changes none of it. With mounts, and without."""

import json
import os
import shutil
import socket
import sqlite3
import subprocess
import sys
import sysconfig
import tempfile
from contextlib import closing
from pathlib import Path

import pytest

from replay.world.paths import is_harmless_device
from tests.replay.conftest import guarded_by, offers_mounts
from tests.support.project import Project, codes

BOTH = pytest.mark.parametrize("guard", ["mounts", "audit"])
KERNEL = pytest.mark.parametrize("guard", ["mounts", "landlock"])
NOBODY = 65534


def on_disk(folder):
    paths = Path(folder).rglob("*")
    return {path: (path.is_file() and path.read_bytes(), path.lstat().st_mode) for path in paths}


def fill(folder):
    shutil.rmtree(folder, ignore_errors=True)
    (folder / "sub").mkdir(parents=True)
    (folder / "a.txt").write_text("a")
    (folder / "sub/b.txt").write_text("b")


STORY = """
    import os, shutil, sys, tempfile
    from pathlib import Path

    def error(action, *args):
        try:
            action(*args)
        except OSError as error:
            return type(error).__name__, error.filename

    def look(D):
        print({str(p.relative_to(D)): p.is_file() and p.read_text() for p in sorted(D.rglob("*"))})
        print(sorted((top, sorted(files)) for top, _, files in os.walk(D, topdown=False)))
        print(sorted((e.name, e.is_symlink(), e.is_dir(follow_symlinks=False)) for e in os.scandir(D)))

    for D in map(Path, FOLDERS):
        with open(D / "a.txt", "a") as file:
            file.write("+")
        look(D)
        with open(D / "sub/b.txt", "r+") as file:
            file.write(file.read().upper())
        os.makedirs(D / "x/y")
        with tempfile.NamedTemporaryFile("w", delete=False) as file:
            file.write("atomic")
        shutil.move(file.name, D / "x/y/é.txt")
        tempfile.TemporaryFile(dir=D).close()
        shutil.copy2(D / "a.txt", D / "copy.txt")
        os.link(D / "a.txt", D / "hard.txt")
        os.symlink("a.txt", D / "soft.txt")
        (D / "soft.txt").write_text("through a link")
        look(D)
        print(error(os.mkdir, D / "sub"), error(open, D / "a.txt", "x"), error(os.rmdir, D / "sub"))
        print(error(os.remove, D / "absent"), error(open, D / "absent", "r+"), error(open, D / "sub", "w"))
        print(error(os.rename, D / "absent", D / "a.txt"), error(os.rmdir, D / "a.txt"))
        shutil.copytree(D / "sub", D / "x/sub")
        os.rename(D / "sub", D / "moved")
        os.chmod(D / "a.txt", 0o600)
        os.truncate(D / "a.txt", 2)
        print(os.stat(D / "a.txt").st_mode, os.path.exists(D / "sub/b.txt"), min(os.listdir(bytes(D))), D.resolve())
        look(D)
        shutil.rmtree(D)
        print(D.exists())
        D.mkdir()
        look(D)
"""


@pytest.mark.parametrize("guard", ["mounts", "landlock", pytest.param("audit", marks=pytest.mark.heavy)])
def test_a_study_sees_what_it_saw_in_the_run_and_changes_no_real_file(project, tmp_path, guard):
    folders = [tmp_path / "absolute", tmp_path / "beside", project / "named in full", project / "inside"]
    names = [str(folders[0]), "../beside", str(folders[2]), "inside"]
    project.study(STORY.replace("FOLDERS", repr(names)), start="")
    for folder in folders:
        fill(folder)
    project.run()
    for folder in folders[:2]:
        fill(folder)
    before = on_disk(tmp_path)
    receipt = guarded_by(project, guard).replay()
    assert ("mounts" in receipt["guard"]["mechanisms"]) == (guard == "mounts")
    assert on_disk(tmp_path) == before


@BOTH
def test_a_copy_elsewhere_shows_every_program_the_recorded_paths(project, tmp_path, home, guard):
    project.write("data/a.txt", "one")
    script = """
        echo "$PWD $HOME" > where.txt
        find data -type f | xargs cat
        python -c 'import os, tempfile; print(os.getcwd(), os.path.expanduser("~"), tempfile.mkdtemp())'
        cat "$1/data/a.txt"
    """
    project.write("run.sh", script)
    project.ledger("run", "sh", "run.sh", project.folder)
    (tmp_path / "another home").mkdir()
    copy = Project(tmp_path / "deep/er/copy", "", tmp_path / "keys")
    project.folder.rename(copy.folder)
    copy.bare_env["HOME"] = str(tmp_path / "another home")
    assert guarded_by(copy, guard).replay()["outputs_compared"] == 1


def test_with_mounts_a_path_is_the_recorded_one_even_inside_a_digest(project, tmp_path):
    project.study("import hashlib; print(hashlib.md5(os.getcwd().encode()).hexdigest())", start="import os\n")
    project.run()
    copy = Project(shutil.copytree(project.folder, tmp_path / "copy, with: punctuation"), "", tmp_path / "keys")
    guarded_by(copy, "mounts").replay()


@BOTH
def test_files_that_came_or_went_since_are_not_seen(project, guard):
    for name in ("data/a.txt", "data/b.txt", "empty/old.txt"):
        project.write(name, "x")
    project.study('import glob; print(sorted(glob.glob("*/*.txt")), os.path.exists("cache"))', start="import os\n")
    project.run()
    for name in ("data/c.txt", "cache/new.txt"):
        project.write(name, "x")
    (project / "data/b.txt").unlink()
    shutil.rmtree(project / "empty")
    guarded_by(project, guard).replay()


@pytest.mark.heavy
@BOTH
def test_a_large_file_and_a_database_are_changed_only_in_a_copy(project, tmp_path, guard):
    project.write("large.txt", "." * 3_000_000)
    with closing(sqlite3.connect(tmp_path / "outside.db")) as database:
        database.executescript("create table t(x); insert into t values (1)")
    project.study('print("first")', start="")
    project.run()
    project.study(
        f"""
        import sqlite3
        from concurrent.futures import ThreadPoolExecutor
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(lambda _: open("large.txt", "a").write("x"), range(16)))
        sqlite3.connect("file:{tmp_path}/outside.db?mode=rw", uri=True).executescript("insert into t values (2)")
        rows = sqlite3.connect("../outside.db").execute("select x from t").fetchall()
        print("first" if (os.path.getsize("large.txt"), rows) == (3_000_016, [(1,), (2,)]) else rows)
    """,
        start="import os\n",
    )
    before = on_disk(tmp_path)
    receipt = guarded_by(project, guard).replay("--allow-changed-sources", "--volatile", "*.db", code=1)
    assert [(each["code"], each["path"]) for each in receipt["findings"]] == [("output_extra", "large.txt")]
    assert receipt["guard"]["redirected"] == [str(tmp_path / "outside.db")]
    assert on_disk(tmp_path) == before


@KERNEL
def test_no_program_reaches_a_real_file_a_port_or_a_unix_socket(project, tmp_path, guard):
    """The command is a shell, and its client is a Python that no tap is in."""
    project.write("run.sh", "echo done")
    project.ledger("run", "sh", "run.sh")
    kept = tmp_path / "kept"
    kept.write_text("original")
    with tempfile.TemporaryDirectory(dir="/tmp") as short, socket.socket(socket.AF_UNIX) as unix:
        unix.bind(f"{short}/server"), unix.listen(), unix.setblocking(False)
        with socket.create_server(("127.0.0.1", 0)) as tcp:
            tcp.setblocking(False)
            script = f"""
                (echo x >> '{kept}'; rm '{kept}'; mkdir '{tmp_path}/new') 2> /dev/null
                python -S -c 'import socket; socket.socket(socket.AF_UNIX).connect("{short}/server")' && echo reached
                python -S -c 'import socket; socket.create_connection({json.dumps(tcp.getsockname())})' && echo reached
                echo done
            """
            project.write("run.sh", script)
            guarded_by(project, guard).replay("--allow-changed-sources")
            for server in (unix, tcp):
                with pytest.raises(BlockingIOError):
                    server.accept()
    assert kept.read_text() == "original" and not (tmp_path / "new").exists()


@pytest.mark.parametrize("guard", ["mounts", "seccomp"])
def test_python_may_use_its_own_unix_socket_and_anothers_is_unchecked(project, guard):
    with tempfile.TemporaryDirectory(dir="/tmp") as short, socket.socket(socket.AF_UNIX) as server:
        server.bind(f"{short}/server"), server.listen(), server.setblocking(False)
        code = """
            import multiprocessing, socket
            with multiprocessing.Manager() as manager, multiprocessing.Lock():
                print(manager.list([1]).pop())
            # END
        """
        project.study(code, start="")
        project.run()
        project.edit("# END", f"socket.socket(socket.AF_UNIX).connect('{short}/server')")
        project.edit("socket.socket(", "try: socket.socket(")
        project.edit("server')", "server')\nexcept OSError: pass")
        receipt = guarded_by(project, guard).replay("--allow-changed-sources", code=3)
        with pytest.raises(BlockingIOError):
            server.accept()
    assert receipt["unchecked"] == receipt["guard"]["denied"] == [f"{short}/server"]


def test_with_no_kernel_guard_a_write_that_cannot_be_redirected_is_refused_and_named(project, tmp_path):
    fill(other := tmp_path / "other")
    project.study('print("done")', start="")
    project.run()
    code = f"""
        import io, posix, sqlite3
        O = {str(other)!r}
        for action, *arguments in [
            (io.FileIO, O + "/a.txt", "w"), (posix.mkdir, O + "/new"), (posix.unlink, O + "/sub/b.txt"),
            (posix.rename, O + "/sub", "taken"), (sqlite3.Connection, O + "/db"),
        ]:
            try: action(*arguments)
            except PermissionError: pass
        print("done")
    """
    project.study(code, start="")
    before = on_disk(tmp_path)
    receipt = guarded_by(project, "audit").replay("--allow-changed-sources", code=1)
    assert set(codes(receipt)) == {"write_denied"} and receipt["guard"]["mechanisms"] == ["audit-hook"]
    assert receipt["guard"]["denied"] == [f"{other}/{name}" for name in ("a.txt", "new", "sub/b.txt", "sub", "db")]
    assert on_disk(tmp_path) == before


def python_for_everybody():
    for python in (sys.executable, f"/usr/bin/python3.{sys.version_info.minor}"):
        try:
            if not subprocess.run([python, "-c", ""], user=NOBODY, group=NOBODY, cwd="/").returncode:
                return python
        except OSError:
            continue
    return pytest.skip("another user can't run any Python here")


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root, to act as another user")
@BOTH
def test_an_ordinary_user_writes_below_other_peoples_folders_and_gains_no_power(tmp_path, guard):
    if guard == "mounts" and not offers_mounts():
        pytest.skip("this system has no mounts")
    python, repository = python_for_everybody(), Path(__file__).parents[2]
    with tempfile.TemporaryDirectory(dir="/tmp") as name:
        top = Path(name)
        top.chmod(0o755)
        for folder in ("lab/project", "lab/results", "home"):
            (top / folder).mkdir(parents=True)
            os.chown(top / folder, NOBODY, NOBODY)
        (top / "lab/private").write_text("root's")
        (top / "lab/private").chmod(0o600)
        (top / "lab/project/study.py").write_text(
            "import os, subprocess\n"
            "os.makedirs(os.path.expanduser('~/.cache/tool'), exist_ok=True)\n"
            "open('../results/out.txt', 'w').write('1')\n"
            "subprocess.run('echo 2 > by-shell.txt; cat ../private', shell=True)\n"
            "print(os.getuid(), os.access('../private', os.R_OK))\n"
        )
        environment = {"PATH": os.defpath, "HOME": str(top / "home"), "SEALTRAIL_GUARD": guard}
        environment["PYTHONPATH"] = f"{repository}:{sysconfig.get_path('purelib')}"

        def as_nobody(module, *arguments):
            command = [python, "-c", f"from {module} import main; main()", *arguments]
            options = {"user": NOBODY, "group": NOBODY, "extra_groups": [], "capture_output": True, "text": True}
            done = subprocess.run(command, cwd=top / "lab/project", env=environment, **options)
            assert done.returncode == 0, done.stdout + done.stderr
            return done.stdout

        assert as_nobody("ledger.cli", "run", "study.py") == f"{NOBODY} False\n"
        before = on_disk(top)
        receipt = json.loads(as_nobody("replay.cli", "--json"))
        assert ("mounts" in receipt["guard"]["mechanisms"]) == (guard == "mounts")
        assert on_disk(top) == before


@KERNEL
def test_the_study_can_talk_to_a_server_of_its_own(project, guard):
    code = """
        import socket
        server = socket.create_server(("127.0.0.1", 0))
        socket.create_connection(server.getsockname()).send(b"hello")
        print(server.accept()[0].recv(5))
    """
    project.study(code, start="")
    project.run()
    guarded_by(project, guard).replay()


@pytest.mark.skipif(sys.platform != "linux" or not shutil.which("perl"), reason="needs Linux, and Perl as a client")
def test_with_neither_mounts_nor_landlock_no_program_reaches_a_unix_socket(project):
    project.write("run.sh", "echo done")
    project.ledger("run", "sh", "run.sh")
    with tempfile.TemporaryDirectory(dir="/tmp") as short, socket.socket(socket.AF_UNIX) as unix:
        unix.bind(f"{short}/server"), unix.listen(), unix.setblocking(False)
        client = f"""perl -MIO::Socket::UNIX -e 'exit !IO::Socket::UNIX->new("{short}/server")'"""
        subprocess.run(client, shell=True, check=True), unix.accept()[0].close()
        project.write("run.sh", f"{client} || echo done")
        receipt = guarded_by(project, "seccomp").replay("--allow-changed-sources")
        with pytest.raises(BlockingIOError):
            unix.accept()
    assert receipt["guard"]["mechanisms"] == ["audit-hook", "seccomp-unix"]


@BOTH
def test_an_actions_files_appear_when_it_is_answered(project, guard):
    code = """
        import ledger, os
        @ledger.action
        def download():
            os.mkdir("data"), os.remove("stale.txt")
            open("data/rows.txt", "w").write("fetched"), open("data/unread.txt", "w").write("also")
        if not os.path.exists("data/rows.txt"):
            download()
        print(open("data/rows.txt").read(), sorted(os.listdir("data")), os.path.exists("stale.txt"))
    """
    project.study(code, start="")
    project.write("stale.txt", "old")
    project.run()
    assert guarded_by(project, guard).replay()["accepted_replays_inert"] == 1
    shutil.rmtree(project / "data")
    project.replay()


def test_a_programs_write_that_landlock_denies_is_unchecked(project, tmp_path):
    fill(tmp_path / "other")
    project.write("run.sh", "echo done")
    project.ledger("run", "sh", "run.sh")
    project.write("run.sh", f"echo 99 > {tmp_path}/other/a.txt; echo done")
    [complaint] = guarded_by(project, "landlock").replay("--allow-changed-sources", code=3)["unchecked"]
    assert "other/a.txt" in complaint and (tmp_path / "other/a.txt").read_text() == "a"


def test_a_serial_port_is_no_terminal_of_the_replay():
    harmless = ["null", "tty", "ttys003", "pts/4", "fd/1", "urandom", "nvidia0", "nvidia-uvm", "dri/renderD128"]
    others = ["ttyUSB0", "ttyACM0", "ttyS0", "tty1", "tty.usbmodem1", "fd0", "nullb0", "sda"]
    assert [name for name in harmless + others if is_harmless_device(f"/dev/{name}")] == harmless
