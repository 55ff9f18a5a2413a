"""Several revisions that build on each other: which are current, and that no edited output passes."""

import json

import pytest

from tests.support.project import ASK, codes

GENERATE = ASK + "open('answers.txt', 'w').write(ask(open('prompt.txt').read()))\n"
ANALYZE = "open('table.txt', 'w').write(open('answers.txt').read().upper())\n"


def check(project, code=0):
    report = json.loads(project.command("seals", "check", "--json", code=code).stdout)
    return [(each["code"], each["path"]) for each in report["findings"]]


def found(receipt):
    return [(each["code"], each.get("path")) for each in receipt["findings"]]


def replayed(project, *options, code=0):
    return {each["revision"]: found(each) for each in project.replay("--all", *options, code=code)["revisions"]}


def current(project):
    from ledger.evidence.pipeline import current_revisions, read_pipeline
    from ledger.evidence.reading import Reader

    with Reader(project / "study.ledger") as reader:
        assert current_revisions(reader) == read_pipeline(reader.store).current
        return current_revisions(reader)


@pytest.fixture(params=["watch", "no watch"])
def either(project, request):
    if request.param == "no watch":
        project.env["SEALTRAIL_WATCH"] = "off"
    return project


def generate(project):
    project.write("generate.py", GENERATE)
    project.write("analyze.py", ANALYZE)
    project.write("prompt.txt", "one")
    project.ledger("run", "generate.py")


def test_an_edited_output_of_an_earlier_step_is_caught_and_registering_does_not_make_it_good(either):
    project = either
    generate(project)
    project.write("other.py", "open('other.txt', 'w').write('x')")
    project.ledger("run", "other.py")
    assert (check(project), replayed(project)) == ([], {"r1": [], "r2": []})

    project.write("answers.txt", "100%")
    assert check(project, 1) == [("changed", "answers.txt")]
    assert found(project.replay(code=1)) == [("output_edited", "answers.txt")]
    assert replayed(project, code=1) == {"r1": [("output_edited", "answers.txt")], "r2": []}
    for flag in ("--allow-changed-sources", "--sealed-sources"):
        assert "answers.txt isn't the output that r1 sealed" in project.replay("r1", flag)["notes"][-1]

    project.write("ledger.toml", 'sources = ["answers.txt"]')
    project.ledger("run", "--register-only", "other.py")
    assert check(project, 1) == [("changed", "answers.txt")]
    assert ("output_edited", "answers.txt") in found(project.replay(code=1))


def test_an_edited_output_that_git_ignores_is_caught_by_a_replay(either):
    either.write(".gitignore", "answers.txt\n")
    generate(either)
    either.write("answers.txt", "100%")
    assert found(either.replay(code=1)) == [("output_edited", "answers.txt")]
    assert b"answers.txt" not in either.command("seals", "show", "study.seals/0002-r1-evidence.json").stdout.encode()
    (either / "answers.txt").unlink()
    either.replay()


def test_an_input_is_shown_with_its_revision_and_an_edit_in_between_is_unchecked_until_it_is_owned(project):
    generate(project)
    assert "answers.txt" not in project.ledger("run", "analyze.py").stderr
    assert project.show()["inputs"] == [{"path": "answers.txt", "revision": "r1", "edited": False}]
    assert "answers.txt, from r1" in project.ledger("show").stdout

    project.write("answers.txt", "corrected")
    assert "answers.txt, which was edited since r1 wrote it" in project.ledger("run", "analyze.py").stderr
    assert "answers.txt, edited since r1 wrote it" in project.ledger("show").stdout
    assert check(project, 1) == [("changed", "answers.txt")]
    assert project.replay(code=3)["unchecked"] == ["answers.txt"]

    assert "Current: r3." in project.ledger("retire", "r1", "--reason", "corrected by hand").stdout
    assert (check(project), replayed(project, code=3)) == ([], {"r3": [("unchecked", "answers.txt")]})
    project.write("ledger.toml", 'sources = ["answers.txt"]')
    project.ledger("run", "analyze.py")
    assert (check(project), replayed(project), project.show()["inputs"][0]["edited"]) == ([], {"r4": []}, True)
    assert project.show("r1")["retired"]


@pytest.mark.heavy
def test_an_earlier_step_runs_with_its_own_copy_of_what_a_later_one_sealed_anew(project, tmp_path):
    project.write("shared.py", "WORD = 'one'")
    for name in ("a", "b"):
        project.write(f"{name}.py", f"import shared\nopen('{name}.txt', 'w').write(shared.WORD)")
    project.ledger("run", "a.py")
    project.write("shared.py", "WORD = 'two'")
    project.ledger("run", "b.py")
    assert (check(project), replayed(project)) == ([], {"r1": [], "r2": []})
    assert "source_changed" in codes(project.replay("r1", code=1))

    stranger = {**project.bare_env, "SEALS_HOME": str(tmp_path / "stranger")}
    assert "not_replayed" in project.command("replay", "--all", code=3, env=stranger).stdout
    project.write("shared.py", "WORD = 'one'")
    assert check(project, 1) == [("changed", "shared.py")]
    assert replayed(project, code=1)["r2"][0] == ("source_changed", "shared.py")


@pytest.mark.heavy
def test_a_rerun_replaces_a_revision_unless_it_builds_on_it_or_skips_its_work(project):
    project.write("study.py", "import os\nif not os.path.exists('a.txt'): open('a.txt', 'w').write('a')\nprint('done')")
    project.run()
    project.run()
    assert current(project) == ["r1", "r2"]
    project.write("study.py", "open('b.txt', 'w').write(open('a.txt').read())")
    project.run()
    assert current(project) == ["r1", "r3"]
    project.write("study.py", "open('c.txt', 'w').write('c')")
    assert "r4 replaces r1, so a.txt is no longer checked." in project.run().stderr
    assert current(project) == ["r4"]
    (project / "a.txt").unlink()
    assert check(project) == []


@pytest.mark.heavy
def test_an_output_that_a_later_revision_removes_or_rewrites_is_held_to_that_one(project):
    project.write("a.py", "for name in 'xyz': open(name, 'w').write('a')")
    project.write("b.py", "import os\nos.remove('x')\nopen('y', 'w').write('b')")
    project.ledger("run", "a.py")
    project.ledger("run", "b.py")
    assert (check(project), replayed(project)) == ([], {"r1": [], "r2": []})
    project.write("y", "a")
    assert check(project, 1) == [("changed", "y")]
    assert found(project.replay("r1", code=1)) == [("output_edited", "y")]

    project.ledger("retire", "r2")
    project.write("x", "a")
    assert (check(project), replayed(project)) == ([], {"r1": []})


@pytest.mark.heavy
def test_only_a_closed_revision_is_retired_and_nothing_current_is_no_pass(project):
    project.write("study.py", "open('a.txt', 'w').write('a')")
    project.run("--register-only")
    assert "ledger freeze" in project.ledger("retire", "r1", code=2).stderr
    project.run()
    assert "no revision r2" in project.ledger("retire", "r2", code=2).stderr
    project.ledger("retire", "r1")
    assert "already" in project.ledger("retire", "r1").stdout
    assert check(project, 3) == [("nothing_to_check", "study.seals")]
    assert replayed(project, code=3) == {None: [("nothing_to_check", None)]}
    project.verify()


def test_the_seals_of_a_current_revision_cannot_be_cut_off(project):
    generate(project)
    project.ledger("run", "analyze.py")
    for seal in (project / "study.seals").glob("*-r1-*"):
        seal.unlink()
    assert check(project, 1) == [("seal_order", "study.seals")]


def test_only_the_writers_own_protocol_makes_an_output_volatile(project):
    project.write("a.py", "open('a.txt', 'w').write('60')")
    project.ledger("run", "a.py")
    project.write("a.txt", "100")
    project.study("open('b.txt', 'w').write('1')", start="", protocol='volatile = ["*.txt"]')
    project.run()
    project.write("b.txt", "2")
    assert found(project.replay(code=1)) == [("output_edited", "a.txt")]
