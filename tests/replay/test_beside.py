"""With no watch and no mounts, a shell's write beside the project neither passes nor reaches the real file."""

import json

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


def test_seals_check_holds_the_files_beside_the_project_that_sources_names(project, tmp_path):
    for name in ("data/gold.csv", "data/ignored.csv", "data/private.csv", "unnamed.txt"):
        project.write(f"../{name}", "60")
    project.write("../.gitignore", "ignored.csv")
    protocol = 'sources = ["../data/*.csv"]\nprivate = ["../data/private.csv"]'
    project.study('print(open("../data/gold.csv").read(), open("../unnamed.txt").read())', start="", protocol=protocol)
    project.run()

    def checked(code, **options):
        report = json.loads(project.command("seals", "check", "--json", code=code, **options).stdout)
        return {each["path"]: each["code"] for each in report["findings"] if each["path"].startswith("..")}

    for name in ("data/ignored.csv", "data/private.csv", "unnamed.txt"):
        project.write(f"../{name}", "100")
    assert checked(0) == {}
    project.write("../data/gold.csv", "100")
    project.write("../data/more.csv", "100")
    assert checked(1) == {"../data/gold.csv": "changed", "../data/more.csv": "added"}
    assert checked(3, env=project.env | {"SEALS_HOME": str(tmp_path / "stranger")}) == {}
