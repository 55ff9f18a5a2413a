"""A mutation test of the verdict: whatever changes a result keeps a replay from exiting 0, and nothing else does."""

import os
import shutil
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import replace
from itertools import islice
from pathlib import Path
from unittest.mock import patch

import pytest

from samples.simulated_provider import SimulatedProvider, server
from tests.replay.mutants import mutants
from tests.scripts.catalogue import CASES, Case, environment
from tests.support.project import BIN, Project

SAMPLES = Path(__file__).parents[2] / "samples"
MAX_TRIES, WANTED = 12, 4
"""A mutant counts only if it changes a result under plain Python."""
NO_STUDY = ("__main__.py", "convert.py", "install.py", "server.py")
"""These start the real model of local_model. Here the simulated one answers that study, and always the same."""


class Sample(Case):
    def lay_out(self, project):
        return shutil.copytree(SAMPLES / self.name, project, ignore=shutil.ignore_patterns("__pycache__", *NO_STUDY))


def sample(name, *command, outputs=(), varies=()):
    return Sample(name, command, 0, outputs, None, varies)


STUDIES = [
    *CASES,
    sample("routing", "study.py", "--sizes", "20", "--rounds", "2"),
    sample("state_slice", "study.py", "--short", "--conditions", "A", "B", "B_auto"),
    sample("persistent_memory", "study.py", "--short"),
    sample("paper", "make", "all", outputs=("results/*.tex",)),
    sample("late_attestation", "study.py", "--items", "2"),
    sample("local_model", "study.py", outputs=("results.json",)),
]
BY_DEFAULT = {"appended"}
EACH = [pytest.param(case, id=case.name, marks=[pytest.mark.heavy] * (case.name not in BY_DEFAULT)) for case in STUDIES]


@pytest.fixture(scope="module")
def model():
    with SimulatedProvider() as provider:
        yield provider


def laid_out(case, folder, model):
    project = Project(case.lay_out(folder / "project"), model.base_url, folder / "keys")
    project.env |= environment(model.openrouter_url if case.name == "late_attestation" else model.base_url)
    project.env["PATH"] = f"{BIN}:{project.env['PATH']}"
    if isinstance(case, Sample):
        project.env["MODEL"] = "simulated/echo" if case.name == "local_model" else f"simulated/{case.name}"
    return project


def under_python(case, folder, model, mutant=None):
    """The results, or None if the study doesn't end. A `*.log` file is no result.

    The samples state most of their results to the ledger alone, so for them the requests count too.
    """
    shutil.rmtree(folder, ignore_errors=True)
    project = laid_out(case, folder, model)
    if mutant is not None:
        (project / mutant[0]).write_text(mutant[2], encoding="utf-8")
    command = case.command if case.command[0] == "make" else [sys.executable, *case.command]
    try:
        with patch.object(server, "complete", wraps=server.complete) as complete:
            done = subprocess.run(command, cwd=project.folder, env=project.env, capture_output=True, timeout=120)
    except subprocess.TimeoutExpired:
        return None
    outputs = tuple(glob for glob in case.outputs if not glob.endswith(".log") and any(project.folder.glob(glob)))
    requests = sorted(str(call.args[0]) for call in complete.call_args_list) if isinstance(case, Sample) else []
    return done.returncode, requests, replace(case, outputs=outputs).results(project.folder, done.stdout)


@contextmanager
def changed(path, content):
    before, status = path.read_bytes(), path.stat()
    path.write_bytes(content)
    yield
    path.write_bytes(before)
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


@pytest.mark.parametrize("case", EACH)
def test_the_verdict_follows_the_results(case, tmp_path, model):
    project = laid_out(case, tmp_path / "recorded", model)
    project.write("untouched.txt", "a note")
    project.ledger("run", *case.command)
    project.write("untouched.txt", "another note")
    project.write("added.txt", "later")
    project.replay()

    for output in [event.body for event in project.events("output")]:
        if output.get("file"):
            with changed(path := project / output["path"], path.read_bytes() + b"1"):
                assert not project.replay(code=None)["ok"], f"the edited {output['path']} passed"

    truth = under_python(case, tmp_path / "plain", model)
    assert truth[0] == 0 and truth == under_python(case, tmp_path / "plain", model)
    tried = islice(mutants(case.lay_out(tmp_path / "original")), MAX_TRIES)
    telling = (each for each in tried if under_python(case, tmp_path / "plain", model, each) not in (truth, None))
    caught = 0
    for name, line, text in islice(telling, 1 if case.name in BY_DEFAULT else WANTED):
        with changed(project / name, text.encode()):
            receipt = project.replay("--allow-changed-sources", code=None)
        assert not receipt["ok"], f"{name}:{line} passed as {text.splitlines()[line - 1]}"
        caught += 1
    assert caught
