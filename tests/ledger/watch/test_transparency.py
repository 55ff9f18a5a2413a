"""The watch must not change what a program does."""

import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest

from tests.support.project import finish
from tests.support.workspaces import workspace


def until(condition):
    deadline = time.monotonic() + 60
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return result


def text_of(path):
    return until(lambda: path.exists() and path.read_text().strip())


def status(pid, field):
    try:
        return Path(f"/proc/{pid}/status").read_text().partition(f"{field}:")[2].split()[0]
    except (FileNotFoundError, ProcessLookupError):
        return None


def test_no_call_fails_under_a_storm_of_signals(watched):
    watched.write("data.txt", "x")
    watched.study(
        """
        import ctypes, os, signal, socket
        libc = ctypes.CDLL(None)
        libc.fopen.restype = ctypes.c_void_p
        handled = []
        signal.signal(signal.SIGALRM, lambda *_: handled.append(1))
        signal.setitimer(signal.ITIMER_REAL, 0.001, 0.001)
        server = socket.create_server(("127.0.0.1", 0))
        for n in range(300):
            for name, mode in [(b"data.txt", b"r")] * 10 + [(b"part%d" % n, b"w")]:
                file = libc.fopen(name, mode)
                assert file, n
                libc.fclose(ctypes.c_void_p(file))
            os.replace(f"part{n}", "whole")
            with socket.create_connection(server.getsockname()) as client, server.accept()[0]:
                client.getpeername()
        signal.setitimer(signal.ITIMER_REAL, 0)
        assert len(handled) > 10
        """,
        start="",
    )
    watched.run()
    space = workspace(watched)
    assert space.watched and list(space.outputs) == ["whole"] and len(space.writes) == 301 and not space.uncaptured


def test_a_stopped_process_stays_stopped_until_it_is_continued(watched):
    """Ctrl-Z sends SIGTSTP to a job of the shell."""
    watched.study(
        """
        import os, signal, subprocess, time
        job = subprocess.Popen(["sh", "-c", "read line; echo $line > after.txt"], stdin=-1, process_group=0)
        for stop in (signal.SIGTSTP, signal.SIGSTOP):
            job.send_signal(stop)
            assert os.WSTOPSIG(os.waitpid(job.pid, os.WUNTRACED)[1]) == stop
            if stop == signal.SIGSTOP:
                os.write(job.stdin.fileno(), b"on\\n")
            time.sleep(0.1)
            assert not os.path.exists("after.txt")
            job.send_signal(signal.SIGCONT)
        assert job.wait() == 0
        """,
        start="",
    )
    watched.run()
    assert (watched / "after.txt").read_text() == "on\n" and "after.txt" in workspace(watched).outputs


@pytest.mark.heavy
def test_the_run_goes_on_after_the_runner_was_stopped(watched):
    watched.write("job.sh", "echo 1 > began; until [ -e ../go ]; do sleep 0.02; done; echo 2 > ended")
    run = watched.start("ledger", "run", "bash", "job.sh")
    text_of(watched / "began")
    run.send_signal(signal.SIGSTOP)
    (watched / "../go").touch()
    time.sleep(0.2)
    assert not (watched / "ended").exists()  # its original can't be saved meanwhile
    run.send_signal(signal.SIGCONT)
    finish(run)
    assert set(workspace(watched).outputs) == {"began", "ended"}


def test_threads_and_forks_open_files_side_by_side(watched):
    watched.study(
        """
        import os, subprocess, threading
        def work(n):
            for m in range(10):
                with open(f"{n}-{m}.txt", "w") as file:
                    file.write(f"{n} {m}")
            assert subprocess.run(["cp", f"{n}-0.txt", f"{n}-copy.txt"]).returncode == 0
        threads = [threading.Thread(target=work, args=[n]) for n in range(8)]
        [thread.start() for thread in threads], [thread.join() for thread in threads]
        assert subprocess.run(["sh", "-c", "kill -TRAP $$"]).returncode == -5
        assert subprocess.run(["sh", "-c", "exit 7"]).returncode == 7
        threading.Thread(target=os.execv, args=["/bin/sh", ["sh", "-c", "echo > last.txt"]]).start()
        threading.Event().wait()
        """,
        start="",
    )
    watched.run()
    assert len(workspace(watched).outputs) == 8 * 11 + 1


def test_a_debugger_prompts_at_the_terminal(watched):
    watched.study("n = 6\nbreakpoint()\nopen('n.txt', 'w').write(str(n))\n", start="")
    keyboard, terminal = os.openpty()
    run = watched.start("ledger", "run", "study.py", stdin=terminal)
    os.write(keyboard, b"p n * 7\n!n = 8\nc\n")
    assert "(Pdb) 42" in finish(run).stdout and (watched / "n.txt").read_text() == "8"
    os.close(keyboard), os.close(terminal)


def test_a_daemon_outlives_the_run_and_the_tracer_ends_with_it(watched):
    daemon = "echo $$ > ../pid; until [ -e ../go ]; do sleep 0.02; done; cat ../go > ../later"
    watched.write("job.sh", f"setsid sh -c '{daemon}' >/dev/null 2>&1 &\nuntil [ -s ../pid ]; do sleep 0.02; done\n")
    try:
        watched.ledger("run", "bash", "job.sh")
        tracer = status(text_of(watched / "../pid"), "TracerPid")
    finally:
        (watched / "../next").write_text("still here")
        (watched / "../next").rename(watched / "../go")
    assert text_of(watched / "../later") == "still here" and tracer != "0"
    until(lambda: status(tracer, "State") in (None, "Z"))


@pytest.mark.parametrize("victim", ["runner", "tracer"])
def test_the_study_changes_nothing_once_nobody_can_save_the_original(watched, victim):
    watched.write("precious.txt", "original")
    job = "echo $$ > ../pid; until [ -e ../go ]; do sleep 0.02; done; echo lost > precious.txt"
    watched.write("job.sh", f"setsid -w sh -c '{job}' >/dev/null 2>&1")
    run = watched.start("ledger", "run", "bash", "job.sh")
    pid = text_of(watched / "../pid")
    os.kill(run.pid if victim == "runner" else int(status(pid, "TracerPid")), signal.SIGKILL)
    assert finish(run, None).returncode != 0
    (watched / "../go").touch()
    until(lambda: status(pid, "State") in (None, "Z"))
    assert (watched / "precious.txt").read_text() == "original"


@pytest.mark.heavy
def test_a_run_that_is_already_traced_compares_instead(watched):
    watched.write("inner/study.py", "import os\nos.system('echo 1 | tee made.txt')")
    watched.write("job.sh", "cd inner; env -u SEALTRAIL_TAP -u PYTHONPATH ledger run study.py 99>&-")
    watched.ledger("run", "bash", "job.sh")
    watched.folder /= "inner"
    space = workspace(watched)
    assert not space.watched and "made.txt" in space.sealed_files()


def test_a_mistyped_setting_is_refused(project):
    project.study("print(1)", start="")
    assert "Set it to `off`" in project.run(code=2, env={**project.env, "SEALTRAIL_WATCH": "of"}).stderr


AS_NOBODY = """
import ctypes, os, select, subprocess, sys
from ledger.watch import tracer
from ledger.watch.client import Watch
os.setgroups([]), os.setgid(65534), os.setuid(65534)
ctypes.CDLL(None).prctl(4, 1)  # as after an exec, this user may look into the process
watch, seen = Watch(sys.argv[1]), []
shell = subprocess.Popen(["/bin/sh", "-c", "echo 1 > a; cat a"], cwd=sys.argv[1], preexec_fn=watch.enter)
assert watch.entered()
while shell.poll() is None:
    select.select([watch], [], [], 0.02)
    watch.serve(lambda access: seen.append(access[:2]))
watch.close()
assert {("write", f"{sys.argv[1]}/a"), ("read", f"{sys.argv[1]}/a")} <= set(seen), seen
"""


@pytest.mark.skipif(os.geteuid() != 0, reason="every other test here runs as an ordinary user already")
def test_the_watch_needs_no_root(watched):
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o777)
        assert subprocess.check_output([sys.executable, "-c", AS_NOBODY, folder], timeout=60) == b"1\n"


def test_open_works_and_is_watched_as_before_after_many_reads_of_installed_files(watched):
    watched.write("data.txt", "x")
    watched.study(
        """
        import io, pathlib, pickle, msgspec
        from ledger.tap.owners import MANY_READS
        installed = pathlib.Path(msgspec.__file__)
        assert len({installed.read_bytes() for _ in range(MANY_READS + 1)}) == 1
        with open(file=installed, encoding="latin-1") as file:
            assert (file.name, file.mode, file.encoding) == (str(installed), "r", "latin-1")
        assert open is io.open is pickle.loads(pickle.dumps(open))
        print(open("data.txt").read(), file=open("copy.txt", "w"))
        """,
        start="",
    )
    watched.run()
    assert "data.txt" in workspace(watched).inputs and "copy.txt" in workspace(watched).outputs


@pytest.mark.parametrize(
    "disturbance",
    [
        pytest.param("os.fork() or (time.sleep(0.2), os._exit(0))", id="a signal restarts it", marks=pytest.mark.heavy),
        pytest.param("sys.addaudithook(lambda event, _: 'connect' in event and open(__file__))", id="a file is opened"),
    ],
)
def test_a_connection_that_the_tap_accounts_for_is_never_called_uncaptured(watched, disturbance):
    with socket.create_server(("127.0.0.1", 0), backlog=0) as server:
        address = server.getsockname()
        waiting = socket.create_connection(address)  # which fills the backlog, so that the study's `connect` waits
        watched.env["http_proxy"] = f"http://127.0.0.1:{address[1]}"  # so that the request's URL doesn't give it away
        get = "urllib.request.urlopen('http://provider.invalid')"
        watched.study(f"import os, sys, time, urllib.request\nprint(flush=True)\n{disturbance}\n{get}", "")
        process = watched.start("ledger", "run", "study.py")
        process.stdout.readline()
        time.sleep(0.5 if "fork" in disturbance else 0)
        server.accept()[0].close(), waiting.close()
        with server.accept()[0] as connection:
            connection.recv(4096)
            connection.sendall(b"HTTP/1.1 204 No Content\r\n\r\n")
        finish(process, None)
    assert len(watched.events("return")) == 1 and not watched.events("uncaptured")
