import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from seals.cli import cli


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    """An empty current folder, a key folder of its own, and none of the machine's git or CI settings."""
    folder = tmp_path / "my étude"
    folder.mkdir()
    monkeypatch.chdir(folder)
    for name in list(os.environ):
        if name.startswith(("GIT", "SEALS_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("SEALS_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    return folder


@pytest.fixture
def write():
    def write(*names, data=b"one\ntwo\n"):
        for path in map(Path, names):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(data)

    return write


@pytest.fixture
def seals():
    """The command, in this process."""
    return lambda *args: CliRunner().invoke(cli, args, catch_exceptions=False)


@pytest.fixture
def program():
    """The installed program."""

    def program(*args, stdout=subprocess.PIPE, **env):
        command = [Path(sys.executable).with_name("seals"), *args]
        return subprocess.run(
            command, stdout=stdout, stderr=subprocess.PIPE, text=True, env=os.environ | env, timeout=60
        )

    return program


@pytest.fixture
def verdict(seals):
    """`seals check` as its exit code and (code, path) pairs."""

    def verdict(*args):
        result = seals("check", "--json", *args)
        report = json.loads(result.stdout)
        assert report["ok"] == (result.exit_code == 0)
        return result.exit_code, [(each["code"], each.get("path")) for each in report["findings"]]

    return verdict


@pytest.fixture
def sealed(write, seals):
    """A folder and a file, under a seal that `seals check` finds by itself."""
    write("data/a.txt", "data/deep/b.txt", "notes.md")
    assert seals("create", "data", "notes.md", "-o", "p.seals/0001.json").exit_code == 0
    return Path("p.seals/0001.json")
