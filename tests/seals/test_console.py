import json
import os
from pathlib import Path
from xml.etree import ElementTree

import click
import pytest

from seals.console import inert, print_json, run

NASTY = "data/x,\x1b[2J\u202e<b>%0A\n ::error::made up ##[error]"


def test_inert_keeps_plain_text_and_shows_the_rest():
    assert inert("café 日本\n\ta::b") == "café 日本\n\ta::b"
    assert inert("\x1b\r\x9b\u202e\ud800\n  ::x ##[y") == "\\x1b\\r\\x9b\\u202e\\ud800\n  \\x3a:x #\\x23[y"


def test_json_is_strict_ascii_and_no_workflow_command(capsys):
    print_json({"text": NASTY + "\ud800", "mean": (float("nan"),)})
    out = capsys.readouterr().out
    assert json.loads(out) == {"text": NASTY + "\ud800", "mean": [None]}
    assert out.isascii() and "##[" not in out


def test_a_file_name_stays_text_in_every_output(sealed, seals, write, monkeypatch, project):
    write(NASTY)
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    monkeypatch.setenv("GITHUB_WORKSPACE", str(project.parent))
    out = seals("check", "--junit", "reports/seals.xml").stdout
    (command,) = [line for line in out.splitlines() if line.lstrip().startswith("::")]
    assert command.startswith(f"::error title=seals check%3A added,file={project.name}/data/x%2C")
    assert not any(active in out for active in ("\x1b", "\u202e", "##["))
    assert "<b>" in ElementTree.parse("reports/seals.xml").find(".//failure").text
    result = seals("check", "--json")
    assert json.loads(result.stdout)["findings"][0]["path"] == NASTY
    assert result.stderr == command + "\n"


def test_junit_tells_a_pass_from_a_doubt(sealed, seals, monkeypatch):
    def counts():
        seals("check", "--junit", "r.xml")
        return [len(ElementTree.parse("r.xml").findall(f".//{tag}")) for tag in ("testcase", "error")]

    assert counts() == [1, 0]
    monkeypatch.setenv("SEALS_HOME", "../reviewer")
    assert counts() == [1, 1]


@pytest.mark.parametrize(
    "args",
    [
        ["check", "absent.json"],
        ["check", "--key", "notes.md"],
        ["check", "--junit", "notes.md"],
        ["create", "data", "-o", "notes.md/seal"],
    ],
)
def test_a_users_error_is_one_line_and_exit_2(args, sealed, program):
    done = program(*args)
    assert done.returncode == 2
    assert done.stderr.splitlines()[-1].startswith("Error: ") and "Traceback" not in done.stderr
    assert Path("notes.md").read_text() == "one\ntwo\n"


def test_the_c_locale_checks_names_with_accents(seals, program, write):
    write("é/ü")
    seals("create", "é", "-o", "seal")
    assert program("check", "seal", LC_ALL="C").returncode == 0
    done = program("show", "seal", LC_ALL="C", PYTHONIOENCODING="ascii")
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize("command", ["check", "show"])
def test_a_closed_pipe_is_quiet_and_no_verdict(command, sealed, program):
    reader, writer = os.pipe()
    os.close(reader)
    done = program(command, sealed, stdout=writer)
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, "")


def test_ctrl_c_is_quiet(monkeypatch, capsys):
    @click.command()
    def interrupted():
        raise KeyboardInterrupt

    monkeypatch.setattr("sys.argv", ["seals"])
    with pytest.raises(SystemExit, match="130"):
        run(interrupted)
    assert not capsys.readouterr().err.strip()


def test_the_shell_completes_commands(program):
    done = program(_SEALS_COMPLETE="bash_complete", COMP_WORDS="seals ch", COMP_CWORD="1")
    assert done.stdout == "plain,check\n"
