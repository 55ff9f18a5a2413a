"""A protocol that would be ignored stops the run, since its ceilings would not hold."""

import pytest

from tests.support.project import ASK

CEILING = "[budget]\ncalls = 3\n"
STUDY = ASK + "for n in range(5): ask(str(n))\n"


@pytest.mark.parametrize(
    "place, command",
    [
        ("exp/ledger.toml", ["exp/study.py"]),
        ("exp/ledger.toml", ["-m", "exp.study"]),
        ("exp/ledger.toml", ["sh", "exp/run.sh"]),
        ("../ledger.toml", ["exp/study.py"]),
        ("Ledger.toml", ["exp/study.py"]),
        ("ledger.toml.txt", ["exp/study.py"]),
    ],
)
def test_a_protocol_in_the_wrong_place_is_named(project, provider, place, command):
    project.write("exp/study.py", STUDY)
    project.write("exp/run.sh", "exit 0")
    project.write(place, CEILING)
    said = project.ledger("run", *command, code=2).stderr
    assert place in said and "would be ignored" in said
    assert not provider.requests and not (project / "study.ledger").exists()


def test_a_second_protocol_beside_the_script_is_named(project, provider):
    project.write("exp/study.py", STUDY)
    project.write("exp/ledger.toml", CEILING)
    project.write("ledger.toml", 'question = "Why?"')
    assert "Merge the two" in project.ledger("run", "exp/study.py", code=2).stderr
    assert not provider.requests


@pytest.mark.parametrize("boundary", ["ledger.toml", ".git/HEAD"])
def test_the_protocol_of_another_study_is_left_alone(project, provider, boundary):
    project.write("study.py", STUDY)
    for place in ("../ledger.toml", "other/ledger.toml"):
        project.write(place, CEILING)
    project.write(boundary, "")
    project.run()
    assert len(provider.requests) == 5
