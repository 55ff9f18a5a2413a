"""Each script of the catalogue, run again from a fresh folder on its own ledger, pays nothing and gives the same."""

import pytest

from samples.simulated_provider import SimulatedProvider
from tests.scripts.catalogue import CASES, environment
from tests.support.project import Project

# The prompts of ids_and_dates hold a uuid, which is new in each run.
REPEATABLE = [case for case in CASES if not case.heavy and case.name != "ids_and_dates"]


@pytest.mark.heavy
@pytest.mark.parametrize("case", REPEATABLE, ids=lambda case: case.name)
def test_a_reuse_pays_nothing_and_gives_the_same_results(case, tmp_path):
    def run(name, *options):
        project = Project(case.lay_out(tmp_path / name), provider.base_url, tmp_path / "keys")
        project.env |= environment(provider.base_url)
        return case.results(project.folder, project.ledger("run", *options, *case.command).stdout.encode())

    with SimulatedProvider() as provider:
        assert run("first") == run("again", "--reuse", tmp_path / "first/study.ledger", "--reuse-only")
        assert provider.chats == case.calls
