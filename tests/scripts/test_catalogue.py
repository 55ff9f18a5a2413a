"""The catalogue holds under plain Python, so that a failure under `ledger run` is sealtrail's."""

import os
import subprocess
import sys

import pytest

from samples.simulated_provider import SimulatedProvider, server
from tests.scripts.catalogue import CASES, FOLDER, environment


def test_every_script_is_listed_and_its_change_can_be_planted(tmp_path):
    assert sorted(case.name for case in CASES) == sorted(os.listdir(FOLDER))
    for case in CASES:
        project = case.lay_out(tmp_path / case.name)
        case.change.plant(project)
        assert case.change.new in (project / case.change.file).read_text(encoding="utf-8")


@pytest.mark.heavy
@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_two_plain_runs_agree_and_the_planted_change_makes_a_difference(case, tmp_path, monkeypatch):
    complete = server.complete

    def run(name):
        requests = []
        monkeypatch.setattr(server, "complete", lambda *args: requests.append(args[0]) or complete(*args))
        project = case.lay_out(tmp_path / name)
        if name == "changed":
            case.change.plant(project)
        with SimulatedProvider() as provider:
            env = os.environ | environment(provider.base_url)
            done = subprocess.run([sys.executable, *case.command], cwd=project, env=env, capture_output=True)
        assert done.returncode == 0, done.stderr.decode()
        return sorted(map(str, requests)), case.results(project, done.stdout)

    (requests, results), (_, again), (changed_requests, changed) = run("first"), run("second"), run("changed")
    assert len(requests) == case.calls
    assert results == again
    if case.change.shows_in == "request":
        assert changed_requests != requests
    else:
        assert changed != results
