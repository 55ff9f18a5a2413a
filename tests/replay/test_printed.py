"""All of standard output is compared, whoever wrote it, and recording it changes nothing that the user sees."""

import fcntl
import os
import shutil
import struct
import subprocess
import sys
import termios
import tomllib
from contextlib import suppress
from pathlib import Path

import pytest

from replay.order import same_by_lane
from replay.receipt import excuse
from replay.screen import as_shown
from seals.paths import matcher
from tests.support.project import BIN, Project, codes, finish

EVERYBODY = """
    import ctypes, io, logging, os, subprocess, sys, threading
    import ledger
    print("by print", flush=True)
    print("by stderr", file=sys.stderr)
    sys.stdout.buffer.write(b"by buffer \\xff\\n"), sys.stdout.flush()
    os.write(1, b"by descriptor\\n")
    subprocess.run(["sh", "say.sh"])
    libc = ctypes.CDLL(None)
    libc.puts(b"by C"), libc.fflush(None)
    logging.basicConfig(stream=sys.stdout, format="%(message)s"), logging.warning("by logging")
    sys.stdout.flush()
    ledger.action(lambda: subprocess.call(["echo", "in an action"]))()
    subprocess.run([sys.executable, "-c", "print('to a pipe', id(object()))"], stdout=subprocess.PIPE)
    sys.stdout = io.TextIOWrapper(sys.stdout.buffer, encoding="utf-8")
    (thread := threading.Thread(target=print, args=["by a thread " + "é" * 9000])).start(), thread.join()
    print("first"); print("second")
"""


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("printed")
    project = Project(folder / "project", "", folder / "keys")
    project.study(EVERYBODY, start="")
    project.write("say.sh", "echo by a shell")
    project.run_output = merged_output(project, BIN / "ledger", "run")
    return project


def merged_output(project, *program):
    options = {"cwd": project.folder, "env": project.env, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    return subprocess.run([*program, "study.py"], **options, check=True).stdout


def test_the_user_sees_the_same_bytes_in_the_same_order_as_under_python_and_it_replays(recorded):
    assert recorded.run_output.startswith(merged_output(recorded, sys.executable))
    assert b"to a pipe" not in b"".join(event.data for event in recorded.events("print"))
    assert recorded.replay()["unchecked"] == []


CHANGES = ["by buffer", "by a shell"]
CHANGES += [pytest.param(f"by {who}", marks=pytest.mark.heavy) for who in ("descriptor", "C", "logging", "a thread")]


@pytest.mark.parametrize("words", CHANGES)
def test_a_change_is_found_whoever_prints_it(recorded, tmp_path, words):
    copy = Project(shutil.copytree(recorded.folder, tmp_path / "copy"), "", recorded.bare_env["SEALS_HOME"])
    copy.edit(words, words.replace("by", "not"), "say.sh" if "shell" in words else "study.py")
    [finding] = copy.replay("--allow-changed-sources", code=1)["findings"]
    assert finding["code"] == "print_differs" and "[-by-]{+not+}" in finding["message"]


def test_order_counts_within_a_lane_and_only_volatile_excuses_it(recorded, tmp_path):
    copy = Project(shutil.copytree(recorded.folder, tmp_path / "copy"), "", recorded.bare_env["SEALS_HOME"])
    copy.edit('print("first"); print("second")', 'print("second"); print("first")')
    assert codes(copy.replay("--allow-changed-sources", code=1)) == ["print_differs"]
    receipt = copy.replay("--allow-changed-sources", "--volatile", "<stdout>")
    assert "<stdout> is volatile, and wasn't compared." in receipt["notes"]


@pytest.mark.heavy
def test_threads_that_print_through_tee_may_come_in_any_order(project):
    code = """
        import threading
        gates = [threading.Lock() for _ in range(3)]
        def work(item):
            with gates[item]:
                print("item", item, flush=True)
        threads = [threading.Thread(target=work, args=[item]) for item in range(3)]
        for gate, thread in zip(gates, threads):
            gate.acquire(), thread.start()
        for item in [0, 1, 2]:
            gates[item].release(), threads[item].join()
    """
    project.study(code, start="")
    project.ledger("run", "sh", "-c", "python study.py | tee printed.txt")
    project.edit("[0, 1, 2]", "[2, 1, 0]")
    assert project.replay("--allow-changed-sources")["outputs_compared"] == 1


def test_a_run_on_a_terminal_sees_one_and_replays_without_one(project):
    code = """
        import os, shutil, subprocess, sys, tqdm
        print("terminal", sys.stdout.isatty(), os.isatty(1), tuple(shutil.get_terminal_size()), input("name? "))
        subprocess.run("test -t 1 && echo also for a shell", shell=True)
        for item in tqdm.tqdm(range(3), file=sys.stdout):
            tqdm.tqdm.write(f"result {item}")
    """
    project.study(code, start="")
    ours, theirs = os.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 33, 111, 0, 0))
    process = project.start("ledger", "run", "study.py", stdin=theirs, stdout=theirs, stderr=theirs)
    os.close(theirs)
    os.write(ours, b"Ada\n")
    shown = b""
    with suppress(OSError), open(ours, "rb", buffering=0) as terminal:
        while block := terminal.read(4096):
            shown += block
    assert process.wait() == 0
    assert b"terminal True True (111, 33) Ada\r\nalso for a shell\r\n" in shown and b"sealtrail{" not in shown
    project.replay()
    project.edit("result {", "outcome {")
    assert codes(project.replay("--allow-changed-sources", code=1)) == ["print_differs"]


def test_a_study_is_stopped_once_its_reader_has_gone(project):
    project.study("while True: print('y' * 100, flush=True)", start="")
    process = project.start("ledger", "run", "study.py")
    assert process.stdout.readline().startswith("y")
    process.stdout.close()
    process.stdout = None
    assert "Its output was closed" in finish(process, code=3).stderr


def test_an_old_revision_leaves_unchecked_what_others_printed(tmp_path):
    folder = shutil.copytree(Path(__file__).parents[1] / "kept/format-1", tmp_path / "kept")
    project, trust = Project(folder, "", tmp_path / "keys"), ["--key", next(folder.glob("study.seals/*.pem"))]
    project.edit("print(rejection)", "print(rejection), os.write(1, b'not recorded then')")
    assert project.replay("--allow-changed-sources", *trust, code=3)["unchecked"] == ["<stdout>"]
    project.edit("print(rejection), os.write(1, b'not recorded then')", "print('another')")
    assert codes(project.replay("--allow-changed-sources", *trust, code=1)) == ["print_differs"]


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("\x1b[1;32mpassed\x1b[0m\r\n", "\x1b[1;32mpassed\x1b[0m\n"),
        ("\x1b[31m|\x1b[0m\b\x1b[31m/\x1b[0m\b\x1b[31m.\x1b[0m\r\x1b[32mok\n", "\x1b[32mok\n"),
        ("wait \x1b[31m|\x1b[0m\bok\n", "wait ok\n"),
        ("Working \x1b[31m━━\x1b[0m━━━ 100% \x1b[33m0:00:02\x1b[0m\n", ""),
        ("\rdone 1\rdone 2\n", "done 2\n"),
        ("\r 50%|█████     | 1/2 [00:01<00:01,  1.00it/s]\r      \rresult\n", "result\n"),
        ("\r100%|██████████| 2/2 [00:02<00:00,  1.00it/s]\nafter\n", "\nafter\n"),
        ("\r 50%|█ | 1/2 [00:01<00:01, 10.00it/s]\r 50%|█ | 1/2 [00:01<00:01, 1.00it/s]   [0.6]\n", "  [0.6]\n"),
        ("acc\rall: 2it [00:01,  1.00it/s, a=[1]]\n\r 0%| | 0/2 [00:00<?, ?it/s]\x1b[A 0.6\n", "acc 0.6\n"),
        ("12it [00:03,  4.00it/s]\n", ""),
        ("Working ━━━━━━━━━━ 100% 0:00:02\n", ""),
        ("one\ntwo\r\x1b[2K\x1b[1A\x1b[2Kfinal\n", "final\n"),
        ("model a ████ 120 tok/s\n| 60%| 70%| x\n", "model a ████ 120 tok/s\n| 60%| 70%| x\n"),
        ("model a ██████ 60%\n┏━━━━━━━┓\n", "model a ██████ 60%\n┏━━━━━━━┓\n"),
    ],
)
def test_progress_bars_are_no_part_of_the_text_and_colours_are(text, shown):
    assert as_shown(text) == shown


def test_a_line_may_move_to_another_lane_but_lines_that_move_together_keep_their_order():
    was = {"": b"a\nb\nc\n", "t1": b"x\n"}
    assert same_by_lane(was, {"": b"a\nc\n", "t1": b"b\nx\n"})
    assert same_by_lane(was, {"t2": b"a\nb\nc\n", "t1": b"x\n"})
    assert not same_by_lane(was, {"t2": b"c\nb\na\n", "t1": b"x\n"})
    assert not same_by_lane(was, {"": b"a\nb\nc\n", "t1": b"x\nx\n"})


@pytest.mark.parametrize("name", ["<stdout>", "../results/r.h5", "/scratch/r.h5", 'runs/[é] "1"*.h5', "#1.txt"])
def test_the_line_that_a_finding_offers_excuses_that_file(name):
    excused = matcher(tomllib.loads(excuse(name).split("`")[1])["volatile"])
    assert excused(name) and not excused("another.h5")
