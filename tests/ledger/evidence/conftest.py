import shutil

import pytest

from tests.support.histories import AUTHOR
from tests.support.project import Project
from tests.support.provider import Provider

STUDY = """
import sys, time
def trial(n):
    text = ledger.fact("prompt", f"question {n}. " * 200)
    reply = ask(text)
    ledger.score("length", len(ask(text + reply[:50])))
    return n
list(ledger.map(trial, [{"n": n} for n in range(2)]))
with open("out.txt", "w") as out:
    out.write(open("in.txt").read() + str(time.time()))
print("done")
"""


@pytest.fixture(scope="session")
def original(tmp_path_factory):
    """One recorded revision and a note. Tests copy it."""
    folder = tmp_path_factory.mktemp("original")
    AUTHOR.install(folder / "keys")
    with Provider() as provider:
        project = Project(folder / "study", provider.url, folder / "keys")
        project.write("in.txt", "input")
        project.study(STUDY)
        project.run()
        project.ledger("note", "looked at it")
    return project


@pytest.fixture
def author(tmp_path, monkeypatch):
    """The same key as the user's own, in this process and in `project`."""
    AUTHOR.install(tmp_path / "keys")
    monkeypatch.setenv("SEALS_HOME", str(tmp_path / "keys"))


@pytest.fixture
def recorded(original, project, author):
    shutil.copytree(original.folder, project.folder, dirs_exist_ok=True)
    return project
