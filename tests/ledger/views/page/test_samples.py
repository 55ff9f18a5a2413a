"""The page of each sample, of its public copy, and of a real model's run, held to `ledger show`."""

import os
import shlex
import subprocess
import sys

import pytest

from tests.support.pages import assert_differences_are_those_of_diff, assert_figures_are_those_of_show, ledger_json
from tests.support.project import Project
from tests.support.sample_runs import ROOT, DemoRun

pytestmark = pytest.mark.heavy
ARMS = {
    "routing": ("arm", "baseline", "calibrated"),
    "late_attestation": ("condition", "plain", "distracted"),
    "persistent_memory": ("condition", "LLM_EPISODIC", "LLM_PERSISTENT"),
    "state_slice": ("condition", "A", "B"),
}


def demo(tmp_path, name):
    return Project(DemoRun(tmp_path, name).folder, "", tmp_path / "keys")


def read_through(page, revision):
    """Opens the first call from its table, turns to the next, and goes on to its transcript."""
    page.visit(f"{revision}/calls").press("j", "\n", "j")
    assert page.text(".position").startswith("2 of")
    asked = page.texts(".prompt .text")[-1]
    assert asked in page.click(".subject p a").text(".target")


@pytest.mark.parametrize("name", ARMS)
def test_a_sample_and_its_public_copy(name, report, tmp_path):
    project, (by, left, right) = demo(tmp_path, name), ARMS[name]
    page, newest = report(project), project.show()["revision"]
    for revision in project.verify()["revisions"]:
        assert_figures_are_those_of_show(page, ledger_json(project), revision, by)
        assert page.texts(".standing .badge")[-1] == "simulated"
        project.command(*shlex.split(page.text("#verdict .command")), env=project.bare_env)
        read_through(page, revision)
    assert_differences_are_those_of_diff(page, ledger_json(project), newest, by, left, right)
    for width, media in ((390, ""), (703, "print")):
        with page.emulating(width, media):
            for view in ("", "/cells", "/calls", "/cell/2"):
                assert not page.visit(newest + view).overflowing(), (width, view)
    if name == "late_attestation":
        assert page.visit("r1").texts(".tile b")[2:5] == ["unknown"] * 3
        assert "no record was found in the registered polling schedule" in page.visit("r2").text("#why")
    for options, label in (([], None), (["--include", "labels"], by)):
        public = ("--ledger", tmp_path / f"public-{label}" / "study.ledger")
        project.ledger("export", public[1].parent, *options)
        page = report(project, *public)
        assert_figures_are_those_of_show(page, ledger_json(project, *public), newest, label)
        assert page.texts(".standing .badge")[-1] == "simulated"


def test_the_paper_samples_pipeline(report, tmp_path):
    project = demo(tmp_path, "paper")
    page = report(project)
    for revision in ("r2", "r1"):
        assert_figures_are_those_of_show(page, ledger_json(project), revision)
        project.command(*shlex.split(page.text("#verdict .command")), env=project.bare_env)
    assert {text.split()[0] for text in page.texts("#usage code")} == {"generate.py", "judge.py"}
    assert any(".parquet" in text and "The first 10 of 24 rows" in text for text in page.texts(".output"))
    read_through(page, "r1")
    assert "written by r1" in page.visit("r2").text("#inputs")


def test_a_real_models_run(report, tmp_path):
    environment = os.environ | {"SEALS_HOME": str(tmp_path / "keys")}
    command = [sys.executable, "-m", "samples.local_model", "--into", tmp_path]
    subprocess.run(command, cwd=ROOT, env=environment, check=True, capture_output=True)
    project = Project(tmp_path / "local_model", "", tmp_path / "keys")
    page = report(project)
    assert_figures_are_those_of_show(page, ledger_json(project), "r1")
    assert "simulated" not in page.text(".standing") and "What is the capital of" in page.text("#usage")
    assert page.texts("#outputs thead th") == ["#", "country", "first", "pressed", "correct"]
    read_through(page, "r1")
    assert "Paris" in page.visit("r1/search?q=paris").texts(".hits mark")
