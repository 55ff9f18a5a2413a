"""Each script of the catalogue runs under `ledger run` as under `python`, replays, and has its change found."""

import subprocess
import sys

import pytest

from samples.simulated_provider import SimulatedProvider
from tests.scripts.catalogue import CASES, environment
from tests.support.project import BIN, Project, codes
from tests.support.sizes import sized

BY_DEFAULT = {"async_semaphore", "command_line", "dated_folder", "dotenv_config", "process_pool", "thread_pool"}
EACH = [pytest.param(case, id=case.name, marks=[pytest.mark.heavy] * (case.name not in BY_DEFAULT)) for case in CASES]
FINDINGS = {
    "request": {"request_differs", "request_extra", "request_missing"},
    "output": {"output_differs"},
    "stdout": {"print_differs"},
}


@pytest.fixture(scope="module")
def model():
    with SimulatedProvider() as provider:
        yield provider


def laid_out(case, folder, model):
    project = Project(case.lay_out(folder / "my étude"), model.base_url, folder / "keys")
    project.env |= environment(model.base_url)
    return project


def results(case, project, *program):
    done = subprocess.run([*program, *case.command], cwd=project.folder, env=project.env, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    return case.results(project.folder, done.stdout)


@pytest.mark.parametrize("case", EACH)
def test_a_script_runs_as_under_python_replays_and_has_its_change_found(case, tmp_path, model):
    plain, project = laid_out(case, tmp_path / "plain", model), laid_out(case, tmp_path / "recorded", model)
    assert results(case, project, BIN / "ledger", "run") == results(case, plain, sys.executable)
    before = project.snapshot()
    assert project.replay()["reconstructed_llm_requests"] == case.calls
    assert project.snapshot() == before
    case.change.plant(project.folder)
    assert set(codes(project.replay("--allow-changed-sources", code=1))) & FINDINGS[case.change.shows_in]


@pytest.mark.heavy
@pytest.mark.parametrize("case", EACH)
def test_a_script_replays_clean_every_time(case, tmp_path, model):
    project, times = laid_out(case, tmp_path, model), sized(5, 20)
    results(case, project, BIN / "ledger", "run")
    assert [project.replay(code=None)["findings"] for _ in range(times)] == [[]] * times
