"""Every file that any process reads or writes is sealed, with the watch and without it."""

import hashlib
import json
import os
import shutil
import subprocess
from types import SimpleNamespace

import pytest

from ledger.files import snapshot
from tests.support.project import BIN, codes, finish
from tests.support.workspaces import workspace

IN_C = """
import ctypes, os
libc = ctypes.CDLL(None)
def c_write(path, text):
    '''As PyArrow does it: the path goes through `expanduser`, and then to C.'''
    descriptor = libc.open(os.path.expanduser(path).encode(), os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o644)
    libc.write(descriptor, text.encode(), len(text)), libc.close(descriptor)
def c_read(path):
    return os.read(libc.open(os.path.expanduser(path).encode(), 0), 99).decode()
"""


def sha256(text):
    return hashlib.sha256(text.encode()).hexdigest()


def test_what_c_code_and_programs_touch_is_sealed_in_the_project_and_beside_it(either):
    either.write("q.bin", "inside")
    either.write("../data/gold.bin", "beside")
    either.write("unread.txt", "private")
    either.write("job.sh", "mkdir -p ../results; python study.py; tr a-z A-Z < q.bin > upper.txt; chmod 750 upper.txt")
    either.study(
        """
        import tempfile
        c_write("r.bin", c_read("q.bin")), c_write("../results/r.bin", c_read("../data/gold.bin"))
        c_write("acc_by_token.json", "{}")
        with tempfile.TemporaryDirectory() as folder:
            open(f"{folder}/passing", "w").close()
        """,
        start=IN_C,
    )
    either.ledger("run", "bash", "job.sh")
    space = workspace(either)
    sealed = space.sealed_files()
    assert space.watched == either.watched == either.events("registration")[0].body.get("watch", False)
    assert {name: file.sha256 for name, file in sealed.items() if name not in ("job.sh", "study.py")} == {
        **dict.fromkeys(["q.bin", "r.bin"], sha256("inside")),
        **dict.fromkeys(["../data/gold.bin", "../results/r.bin"], sha256("beside")),
        "upper.txt": sha256("INSIDE"),
        "acc_by_token.json": sha256("{}"),
    }
    assert (sealed["upper.txt"].mode, sealed["q.bin"].modified) == (0o750, (either / "q.bin").stat().st_mtime_ns)
    stored = either.stored_bytes()
    assert b"inside" in stored and b"INSIDE" in stored and b"beside" not in stored and b"private" not in stored
    either.command("seals", "check")
    for name in ("r.bin", "upper.txt", "acc_by_token.json"):
        either.write(name, "edited")
    found = json.loads(either.command("seals", "check", "--json", code=1).stdout)["findings"]
    assert {each["path"] for each in found} == {"r.bin", "upper.txt", "acc_by_token.json"}


@pytest.mark.heavy
def test_a_parquet_file_is_an_input_and_an_output(either):
    pandas = pytest.importorskip("pandas")
    pandas.DataFrame({"right": [1, 0, 1]}).to_parquet(either / "gold.parquet")
    either.study("import pandas\npandas.read_parquet('gold.parquet').mean().to_frame('m').to_parquet('r.parquet')", "")
    either.run()
    space = workspace(either)
    assert set(space.inputs) == {"gold.parquet"} and set(space.outputs) == {"r.parquet"}
    assert space.inputs["gold.parquet"].file.stored and space.outputs["r.parquet"].stored


@pytest.mark.parametrize("ending", ["raise SystemExit(1)", "os.kill(os.getppid(), 9); os.read(os.pipe()[0], 1)"])
def test_outputs_are_sealed_however_the_run_ends(either, ending):
    either.study(f"with open('r.txt', 'w') as file: file.write('60%')\n{ending}", start="import os\n")
    either.run(code=None)
    either.ledger("freeze", "--reason", "enough", code=None)
    assert workspace(either).outputs["r.txt"].sha256 == sha256("60%")
    either.write("r.txt", "100%")
    either.command("seals", "check", code=1)


def test_a_resume_puts_back_what_c_code_and_programs_overwrote(either, provider):
    for name in ("count.bin", "../beside.bin"):
        either.write(name, "1")
    os.utime(either / "count.bin", (1000, 1000))
    (either.home / ".tool").mkdir()
    (either.home / ".tool/seen").write_text("old ")
    either.write("job.sh", "echo line >> appended.txt; python study.py")
    either.study(
        IN_C
        + """
assert os.path.getmtime("count.bin") == 1000
for name in ("count.bin", "../beside.bin"):
    c_write(name, str(int(c_read(name)) + 1))
for name in ("seen", "new"):
    with open(os.path.expanduser(f"~/.tool/{name}"), "a") as file:
        file.write("warm")
ask("once")
assert os.path.exists("../mended")
"""
    )
    either.ledger("run", "bash", "job.sh", code=1)
    (either / "../mended").touch()
    assert "is now in" in either.ledger("run", "bash", "job.sh").stderr
    assert [(either / name).read_text() for name in ("count.bin", "../beside.bin", "appended.txt")] == [
        "2",
        "2",
        "line\n",
    ]
    assert [(either.home / ".tool" / name).read_text() for name in ("seen", "new")] == ["old warm", "warm"]
    assert len(provider.requests) == 1 and b"old " not in either.stored_bytes()
    assert set(workspace(either).home_changes) == {".tool/seen", ".tool/new"}


@pytest.mark.heavy
def test_what_an_action_wrote_is_sealed_and_survives_a_resume(either):
    either.study(
        """
        import asyncio, subprocess
        @ledger.action
        def post():
            with open("sent.txt", "a") as file:
                file.write("once")
            subprocess.run("echo once >> shell.txt", shell=True)
        @ledger.action
        async def post_later():
            await asyncio.sleep(0)
            with open("later.txt", "a") as file:
                file.write("once")
        post(), asyncio.run(post_later())
        open("own.txt", "w").close()
        assert os.path.exists("../mended")
        """
    )
    either.run(code=1)
    (either / "../mended").touch()
    either.run()
    space = workspace(either)
    assert {name: file.sha256 for name, file in space.effects.items()} == {
        **dict.fromkeys(["sent.txt", "later.txt"], sha256("once")),
        "shell.txt": sha256("once\n"),
    }
    assert list(space.outputs) == ["own.txt"]


@pytest.mark.heavy
def test_sources_may_reach_outside(either):
    either.write("../data/gold.csv", "kept whole")
    either.write("../data/other.txt", "left out")
    either.study("print(open('../data/gold.csv').read())", start="", protocol='sources = ["../data/*.csv"]')
    either.run()
    assert workspace(either).binding_sources()["../data/gold.csv"].stored
    assert b"kept whole" in either.stored_bytes() and b"other.txt" not in either.stored_bytes()


def test_with_a_watch_a_file_that_something_else_changed_is_no_output(watched):
    watched.write("notes.txt", "before")
    watched.study("print(flush=True)\ninput()\nopen('r.txt', 'w').close()", start="")
    run = watched.start("ledger", "run", "study.py", stdin=-1)
    run.stdout.readline()
    watched.write("notes.txt", "typed in an editor")
    run.stdin.write("\n")
    finish(run)
    assert set(workspace(watched).sealed_files()) == {"study.py", "r.txt"}


@pytest.mark.skipif(not shutil.which("make"), reason="needs make")
def test_what_make_only_looks_at_is_an_input_with_its_time(watched):
    watched.write("Makefile", "all: a b\na: raw\n\tcp raw a\nb:\n\techo b > b\n")
    watched.write("raw", "1"), watched.write("a", "1")
    os.utime(watched / "raw", (1000, 1000))
    watched.ledger("run", "make", "all")
    space = workspace(watched)
    assert set(space.inputs) == {"raw", "a"} and space.inputs["raw"].file.modified == 1000 * 10**9
    assert set(space.outputs) == {"b"}


def test_renames_links_and_odd_names_are_followed(watched):
    for name in ("old/a b.txt", "old/deep/é.txt", "gone.txt", "log.txt", "../far/x.txt"):
        watched.write(name, name)
    (watched / "linked").symlink_to(watched / "../far")
    script = "mv old new; rm gone.txt; echo >> log.txt; ln -s new/deep last; cat last/é.txt linked/x.txt new/../log.txt"
    watched.ledger("run", "sh", "-c", script)
    space = workspace(watched)
    assert {name for name, file in space.outputs.items() if file} == {"new/a b.txt", "new/deep/é.txt", "log.txt"}
    assert {name for name, file in space.outputs.items() if not file} == {"old/a b.txt", "old/deep/é.txt", "gone.txt"}
    assert set(space.inputs) == {"old/a b.txt", "old/deep/é.txt", "log.txt", "linked/x.txt"}


def test_a_connection_of_any_program_is_uncaptured_by_name(watched, provider):
    port = provider.url.split(":")[2].split("/")[0]
    watched.write(
        "study.py",
        """
        import socket, subprocess, sys, ledger
        def connect(port):
            subprocess.run(["bash", "-c", f": <> /dev/tcp/127.0.0.1/{port}"], check=True)
        with socket.create_server(("127.0.0.1", 0)) as own:
            connect(own.getsockname()[1])
        ledger.action(connect)(sys.argv[1])
        """,
    )
    watched.ledger("run", "study.py", port)
    assert not workspace(watched).uncaptured
    said = watched.ledger("run", "bash", "-c", f"echo hello; : <> /dev/tcp/127.0.0.1/{port}", code=None).stderr
    (found,) = workspace(watched, "r2").uncaptured
    assert (found.address, found.program) == (f"127.0.0.1:{port}", "bash") and "by bash" in said
    assert "uncaptured" in codes(watched.replay(code=None))


CONNECTS_IN_C_DURING_A_REQUEST = """
import ctypes, socket, struct, threading
port = httpx.URL(URL).port
request = threading.Thread(target=ask, args=["slow"])
request.start()
input()
with socket.socket() as sock:
    address = struct.pack("=H", socket.AF_INET) + struct.pack("!H4B8x", port, 127, 0, 0, 1)
    print("refused" if ctypes.CDLL(None).connect(sock.fileno(), address, len(address)) else "connected", flush=True)
request.join()
"""


@pytest.mark.parametrize(
    ("protocol", "outcome"),
    [("", "connected"), pytest.param("[budget]\ncalls = 5", "refused", marks=pytest.mark.heavy)],
)
def test_a_pending_request_excuses_no_other_connection_to_its_port(watched, provider, protocol, outcome):
    provider.handler = lambda request, reply: (provider.release.wait(), reply.chat("late"))
    watched.write("ledger.toml", protocol)
    watched.study(CONNECTS_IN_C_DURING_A_REQUEST)
    run = watched.start("ledger", "run", "study.py", stdin=-1)
    provider.wait_for(1)
    print(file=run.stdin, flush=True)
    said = run.stdout.readline().strip()
    provider.release.set()
    finish(run)
    assert said == outcome
    assert [found.address for found in workspace(watched).uncaptured] == [provider.origin.removeprefix("http://")]


@pytest.mark.heavy
def test_a_log_that_tee_is_still_writing_is_no_output(either):
    either.study("print('done')", start="")
    subprocess.run(
        f"{BIN}/ledger run study.py 2>&1 | tee out.txt",
        shell=True,
        cwd=either.folder,
        env=either.env,
        check=True,
        capture_output=True,
    )
    either.command("seals", "check")


def test_a_result_named_like_a_key_file_is_never_stored_and_never_passes_edited(either):
    either.study("for mode in 'wa': open('secrets.json', mode).write(str(7**30))", start="")
    assert "key file" not in either.run().stderr
    assert str(7**30).encode() not in either.stored_bytes()
    either.command("seals", "check")
    assert either.replay()["outputs_compared"] == 1
    either.write("secrets.json", "99")
    assert "secrets.json" in either.command("seals", "check", code=1).stdout
    assert codes(either.replay(code=1)) == ["output_edited"]


@pytest.mark.heavy
def test_such_a_result_may_come_from_an_action(either):
    either.study("ledger.action(lambda: open('secrets.json', 'w').write(str(7**30)))()", start="import ledger\n")
    either.run()
    either.replay()
    assert str(7**30).encode() not in either.stored_bytes()
    either.write("secrets.json", "99")
    either.command("seals", "check", code=1)


@pytest.mark.heavy
def test_such_a_result_may_come_from_a_shell_be_added_to_and_be_read_by_the_next_step(either, tmp_path):
    either.ledger("run", "sh", "-c", "expr 123456 '*' 1001 > token.txt")
    either.study("open('token.txt', 'a').write('more')", start="")
    either.run()
    either.write("count.py", "print(len(open('token.txt').read()))")
    either.ledger("run", "count.py")
    either.command("replay", "--all")
    either.command("seals", "check")
    either.ledger("export", "--replayable", tmp_path / "export", code=None)
    assert b"123579456" not in either.stored_bytes() and not (tmp_path / "export/token.txt").exists()
    either.write("token.txt", "99")
    either.command("seals", "check", code=1)


@pytest.mark.heavy
def test_a_real_key_file_that_the_study_writes_leaves_not_even_its_digest(either):
    files = {
        "token.json": '{"access_token": "Zx81kQp0vLm3Tn7YbR4cWd9Hs2Fj6GaE"}',
        "password.txt": "hunter2",
        "credentials.ini": "password=letmein",
        ".pgpass": "db:5432:*:me:opensesame",
        "aes.key": "\0\1\2",
    }
    either.study(f"for name, text in {files}.items(): open(name, 'w').write(text)\nprint('done')", start="")
    assert "is taken for a key file" in either.run(env=either.env | {"DB_PASSWORD": "hunter2"}).stderr
    assert not either.events("output") and not either.events("write")
    either.command("replay")
    either.write("token.json", "99")
    assert "isn't what the replay wrote" in either.command("replay", code=3).stdout
    either.command("replay", "--volatile", "token.json")
    (either / "token.json").unlink()
    assert "no copy here" in either.command("replay", code=3).stdout


def test_a_result_named_like_a_key_file_that_the_study_reads_and_rewrites_is_unchecked(project):
    result = project.folder / "token.json"
    result.write_text("60")
    project.study("text = open('token.json').read()\nopen('token.json', 'w').write(text)\nprint('done')", start="")
    project.run()
    result.write_text("99")
    assert "both reads and writes" in project.command("replay", code=3).stdout


def test_a_snapshot_lists_files_by_name_whatever_their_depth_and_size(tmp_path):
    (tmp_path / "data").mkdir()
    names = ["a.txt", "data/10.txt", "data/9.txt", "z.txt", "é.txt"]
    for size, name in enumerate(reversed(names)):
        (tmp_path / name).write_bytes(b"x" * size)
    new_ledger = SimpleNamespace(path=tmp_path / "study.ledger", select=lambda *_, **__: [])
    assert list(json.loads(snapshot.take(tmp_path, new_ledger, snapshot.statuses(tmp_path, new_ledger.path)))) == names


def test_links_that_an_actions_threads_make_are_the_actions(watched):
    """As when huggingface_hub fills a cold cache inside an action."""
    watched.study(
        """
        import ledger, os
        from concurrent.futures import ThreadPoolExecutor
        def fetch():
            with open("../blob", "w") as file: file.write("weights")
            os.symlink("blob", "../soft"), os.link("../blob", "../hard")
        @ledger.action
        def download():
            with ThreadPoolExecutor() as pool: pool.submit(fetch).result()
        download()
        """,
        "",
    )
    watched.run()
    assert watched.replay()["accepted_replays_inert"] == 1


def test_what_a_coroutine_action_reads_is_no_input_though_it_is_searched_for_credentials(watched):
    watched.write("own.txt", "for the study"), watched.write("tool.txt", "for the action")
    watched.study(
        """
        import asyncio, ledger
        @ledger.action
        async def look_up():
            return open("tool.txt").read()
        asyncio.run(look_up()), open("own.txt").read()
        """,
        "",
    )
    watched.run()
    assert list(workspace(watched).inputs) == ["own.txt"]


def test_a_file_that_was_read_stays_read_though_it_is_then_appended_to_and_emptied(watched):
    watched.write("read.csv", "draft"), watched.write("unread.csv", "draft")
    watched.study(
        """
        import os
        open("read.csv").read()
        for name in ("read.csv", "unread.csv"):
            open(name, "a").close(), os.truncate(name, 0)
        """,
        "",
    )
    watched.run()
    assert {path: each.unread for path, each in workspace(watched).inputs.items()} == {
        "read.csv": False,
        "unread.csv": True,
    }
