"""With no watch and no mounts, a shell's write beside the project neither passes nor reaches the real file."""

import pytest

from tests.replay.conftest import guarded_by


@pytest.mark.parametrize("guard", ["audit", pytest.param("landlock", marks=pytest.mark.heavy)])
def test_what_a_shell_writes_beside_the_project_is_unchecked(project, guard):
    guarded_by(project, guard).env["SEALTRAIL_WATCH"] = "off"
    (project / "../results").mkdir()
    project.write("run.sh", "name=score; echo 60 > ../results/$name.txt; echo done")
    project.ledger("run", "bash", "run.sh")
    project.write("../results/score.txt", "100")
    assert project.replay(code=3)["unchecked"] == ["../results/score.txt"]
    assert (project / "../results/score.txt").read_text() == "100"
