"""Reviewers on Windows can read and check evidence. Recording and replaying say to use WSL."""

import json
import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from tests.support.project import Project
from tests.support.provider import Provider
from tests.support.stamp_service import StampService

ROOT = Path(__file__).parents[1]

STUDY = """
def trial(arm):
    return ledger.score("length", len(ask(f"é ≥ {arm}")))
ledger.map(trial, [{"arm": arm} for arm in "ab"])
os.makedirs("résultats", exist_ok=True)
open("résultats/table.txt", "wb").write(b"line\\r\\nend of file: \\x1a, and more\\n")
"""
READING = [
    "ledger --help",
    "ledger verify --key ../author.pem --tsa-cert ../service/root.pem",
    "ledger show",
    "ledger show r1 --by arm",
    "ledger log",
    "ledger ls",
    "ledger cost",
    "ledger diff r2 r2",
    "ledger report -o ../report.html --key ../author.pem",
    "seals check --key ../author.pem",
]

AS_IF_ON_WINDOWS = """
import contextlib, importlib, os, select, shlex, signal, socket, sys
import asyncio, ctypes, mimetypes, pathlib, shutil, subprocess, tempfile, uuid  # these choose their system as they load

for name in ("fcntl", "termios", "resource", "pwd", "grp", "pty", "tty"):
    sys.modules[name] = None
absent = {
    os: "fork register_at_fork getuid geteuid uname killpg setsid fchmod fdatasync pread O_NOFOLLOW O_NONBLOCK",
    signal: "SIGKILL SIGHUP SIGPIPE SIGQUIT SIGCHLD SIGALRM SIGSTOP SIGTSTP SIGCONT SIGWINCH SIGUSR1",
    socket: "AF_UNIX",
    select: "poll epoll",
}
for module, names in absent.items():
    for name in names.split():
        vars(module).pop(name, None)
for line in sys.argv[1:]:
    sys.argv = shlex.split(line)
    try:
        importlib.import_module(f"{sys.argv[0]}.cli").main()
    except SystemExit as end:
        assert not end.code, line
"""


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    """Two revisions with time stamps, and a replayable export in ../export."""
    base = tmp_path_factory.mktemp("windows")
    with Provider() as provider, StampService(base / "service") as service:
        project = Project(base / "my étude", provider.url, base / "keys")
        project.study(STUDY, protocol=f'[timestamp]\nurl = "{service.url}"')
        project.run()
        project.edit('"ab"', '"abc"')
        project.run()
    project.write("../author.pem", project.command("seals", "fingerprint", "--pem").stdout)
    project.ledger("export", "--replayable", "r1", "r2", "../export")
    return project


def test_the_reading_commands_use_nothing_that_only_unix_has(recorded):
    command = [sys.executable, "-c", AS_IF_ON_WINDOWS, *READING, "replay --help"]
    done = subprocess.run(command, cwd=recorded.folder, env=recorded.env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "study.ledger verifies" in done.stdout and "files checked" in done.stdout


@pytest.fixture(scope="module")
def windows():
    """Runs a command in conda-forge's Python for Windows, under Wine. That is kept in build/, being slow to make."""
    if missing := [name for name in ("wine", "micromamba", "ld") if not shutil.which(name)]:
        pytest.skip(f"{' and '.join(missing)} must be on PATH")
    folder = ROOT / "build/windows"
    needs = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    ready = folder / "ready.json"
    if not ready.exists() or json.loads(ready.read_text()) != needs:
        install(folder, needs)
        ready.write_text(json.dumps(needs))
    wine = {**os.environ, "WINEPREFIX": str(folder / "prefix"), "WINEDEBUG": "-all", "LC_ALL": "C.UTF-8"}
    wine |= {"WINEPATH": f"Z:{folder}/python/Library/bin", "PYTHONPATH": f"Z:{ROOT};Z:{folder}/packages"}
    wine |= {"WINEDLLOVERRIDES": "mscoree,mshtml=", "PYTHONPYCACHEPREFIX": f"Z:{folder}/bytecode"}

    def run(line, cwd, code=0):
        program, *arguments = line.split()
        start = f"import sys; assert sys.platform == 'win32'; from {program}.cli import main; main()"
        command = ["wine", folder / "python/python.exe", "-c", start, *arguments]
        done = subprocess.run(command, cwd=cwd, env=wine, input=b"", capture_output=True, timeout=600)
        said = (done.stdout + done.stderr).decode(errors="replace")
        assert done.returncode == code and "Traceback" not in said, f"{line}\n{said}"
        return said

    yield run
    subprocess.run(["wineserver", "--wait"], env=wine, check=False)


def install(folder, needs):
    shutil.rmtree(folder, ignore_errors=True)
    python = folder / "python"
    create = ["micromamba", "create", "-yq", "-p", python, "--platform", "win-64", "-c", "conda-forge", "python=3.11"]
    subprocess.run(create, check=True)
    wheels = ["--platform", "win_amd64", "--python-version", "3.11", "--only-binary", ":all:", "--no-compile"]
    also = ["colorama", "tzdata"]  # pip reads markers for this system, and so misses what only Windows needs
    pip = [sys.executable, "-m", "pip", "install", "-q", "--target", folder / "packages"]
    subprocess.run([*pip, *wheels, *needs, *also], check=True)
    # Rust's extensions draw entropy from a library that Wine 8 lacks. This one forwards to an older function.
    (folder / "forward.def").write_text("LIBRARY bcryptprimitives\nEXPORTS\nProcessPrng = advapi32.SystemFunction036\n")
    link = ["ld", "-m", "i386pep", "--shared", "-e", "0", folder / "forward.def", "-o", python / "bcryptprimitives.dll"]
    subprocess.run(link, check=True)


@pytest.mark.heavy
@pytest.mark.parametrize("place", [".", "../export"])
def test_under_wine_the_reading_commands_work_and_an_edit_is_caught(place, windows, recorded, tmp_path):
    folder = shutil.copytree(recorded.folder.parent, tmp_path / "copy") / recorded.folder.name / place
    said = "".join(windows(line, folder) for line in READING)
    assert said.count("says a trusted time stamp") == 4
    assert "study.py" in windows("ledger diff r1 r2", folder, 1)
    windows("ledger restore r2 ../restored --outputs --key ../author.pem", folder)
    assert (folder / "../restored/résultats/table.txt").read_bytes() == (folder / "résultats/table.txt").read_bytes()
    windows("seals check", folder, 3)
    (folder / "résultats/table.txt").write_bytes(b"line\r\nend of file: \x1a, and less\n")
    assert "changed" in windows("seals check --key ../author.pem", folder, 1)


@pytest.mark.heavy
@pytest.mark.parametrize("line", ["ledger run study.py", "replay", "ledger note hello"])
def test_under_wine_running_and_replaying_say_to_use_wsl(line, windows, recorded):
    before = recorded.snapshot()
    assert "WSL" in windows(line, recorded.folder, 2)
    assert recorded.snapshot() == before
