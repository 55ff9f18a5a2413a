"""Runs each page's shell and Python blocks in order, in one folder, against the simulated provider.

A page that gives its own study.py starts from an empty folder, and any other from a study with two revisions.
A command must exit 0, unless its comment says `exits N`. `ledger diff` may also find a difference.
"""

import os
import re
import shutil
import subprocess

import pytest

from samples.simulated_provider import SimulatedProvider
from tests.docs import pages
from tests.support.project import BIN, Project

STUDY = """
from pathlib import Path

def trial(arm, n):
    prompt = Path("prompts/ask.txt").read_text()
    return ledger.score("length", len(ask(f"{prompt} {arm} {n}", model="simulated/echo")))

arms = ("control", "uncalibrated", "calibrated")
outcomes = ledger.map(trial, [{"arm": arm, "n": n} for arm in arms for n in range(2)])
Path("results.csv").write_text("".join(f"{each.value}\\n" for each in outcomes))
"""
OPTIONAL_TOOLS = ("jq", "cosign")


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    scratch = tmp_path_factory.mktemp("manual")
    with SimulatedProvider() as provider:
        project = Project(scratch / "recorded", provider.base_url, scratch / "keys")
        project.env |= {"MODEL": "simulated/echo", "PATH": f"{BIN}{os.pathsep}{project.env['PATH']}"}
        project.study(STUDY)
        for prompt in ("Answer.", "Answer briefly."):
            project.write("prompts/ask.txt", prompt)
            project.run()
        project.write("author.pem", project.command("seals", "fingerprint", "--pem").stdout)
        yield project


def runnable(page):
    return [
        each for each in pages.blocks(page) if each.file or (each.language in ("sh", "python") and not each.not_run)
    ]


def execute(command, folder, env, codes=(0,)):
    done = subprocess.run(command, cwd=folder, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    assert done.returncode in codes, f"{command[-1]}\nexit {done.returncode}\n{done.stdout}\n{done.stderr}"
    assert "Traceback" not in done.stderr, done.stderr


def codes_of(line):
    if stated := re.search(r"#.*\bexits (\d)", line):
        return (int(stated[1]),)
    return (0, 1) if line.startswith("ledger diff") else (0,)


@pytest.mark.parametrize("page", list(filter(runnable, pages.MANUAL)), ids=pages.name)
def test_the_examples_run(page, recorded, tmp_path):
    folder, blocks, lacking = tmp_path / "project", runnable(page), set()
    if any(block.file == "study.py" for block in blocks):
        folder.mkdir()
    else:
        shutil.copytree(recorded.folder, folder)
        (tmp_path / "rerun").symlink_to(recorded.folder)
    for block in blocks:
        if block.file:
            (folder / block.file).write_text(block.text, encoding="utf-8")
        elif block.language == "python":
            execute([BIN / "python", "-c", block.text], folder, recorded.env)
        else:
            for line in pages.commands(block):
                missing = {tool for tool in OPTIONAL_TOOLS if tool in line.split() and not shutil.which(tool)}
                lacking |= missing
                if not missing:
                    execute(["bash", "-o", "pipefail", "-c", line], folder, recorded.env, codes_of(line))
    if lacking:
        pytest.skip(f"The other examples ran, but not those that need {', '.join(sorted(lacking))}.")
