"""A divergence with a known cause names the study's line and the fix."""

import pytest

from tests.support.project import ASK

FIRST = ASK.count("\n") + 1


def causes(receipt):
    return receipt["findings"][0]["message"].split("\nLikely cause: ")[1:]


def test_a_draw_from_the_system_that_isnt_recorded_is_named(project):
    project.study("""\
        import random, secrets, uuid
        fine = random.Random().random(), uuid.uuid4(), secrets.token_hex()
        ask(str([fine, secrets.randbelow(10**20)]))
    """)
    project.run()
    [system] = causes(project.replay(code=1))
    assert system.startswith(f"study.py:{FIRST + 2} ") and "uuid.uuid4()" in system


@pytest.mark.parametrize(
    ("generator", "shared"), [("random", True), ("RNG", True), ("given", True), ("random.Random(n)", False)]
)
def test_a_generator_that_threads_share_is_named(project, generator, shared):
    """Which thread draws first can't be steered, so a changed fact stands in for the divergence."""
    numpy = "import numpy; RNG = numpy.random.default_rng(0)" if generator == "RNG" else ""
    project.study(f"""\
        import concurrent.futures, random; {numpy}
        def work(n, given):
            own = {generator}
            return own.random() and ask(str(n))
        with concurrent.futures.ThreadPoolExecutor(3) as pool:
            list(pool.map(work, range(3), [random.Random(0)] * 3))
        ledger.fact("x", 1)
    """)
    project.run()
    project.edit('"x", 1', '"x", 2')
    found = causes(project.replay("--allow-changed-sources", code=1))
    assert bool(found) == shared
    assert not shared or any(each.startswith(f"study.py:{FIRST + 3} ") and "threads share" in each for each in found)


def test_a_changed_folder_outside_the_project_is_named(project, tmp_path):
    (tmp_path / "corpus").mkdir()
    (tmp_path / "corpus/a").touch()
    project.study('ask(str(os.listdir("../corpus")))')
    project.run()
    (tmp_path / "corpus/b").touch()
    [cause] = causes(project.replay(code=1))
    assert cause.startswith(f"study.py:{FIRST} lists a folder outside the project")


def test_only_a_changed_package_that_the_study_imports_is_named(project, tmp_path):
    def install(version):
        site = tmp_path / version / "site-packages"
        for name in ("toy_sdk", "unused"):
            (site / f"{name}-{version}.dist-info").mkdir(parents=True)
            (site / f"{name}-{version}.dist-info/METADATA").write_text(f"Name: {name}\nVersion: {version}\n")
            (site / f"{name}-{version}.dist-info/top_level.txt").write_text(f"{name}_module\n")
            (site / f"{name}_module.py").write_text(f"DEFAULT = {version}")
        return {"PYTHONPATH": str(site)}

    project.study('import toy_sdk_module\nask("a", temperature=toy_sdk_module.DEFAULT)')
    project.run(env=project.env | install("1.0"))
    project.bare_env |= install("2.0")
    [cause] = causes(project.replay(code=1))
    assert "toy-sdk was 1.0 and is 2.0" in cause and "pip install toy-sdk==1.0" in cause and "unused" not in cause
