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


TOY = """\
import random, secrets
def new_id():
    return secrets.randbelow(10**20)
def sample(ask, item):
    return random.random() and ask(str(item))
def save(thing):
    with open("report.txt", "w") as file:
        file.write(thing)
KEY = secrets.token_bytes(32)  # which is no cause
"""


@pytest.fixture
def with_toy(project, tmp_path):
    """The project, with a library that is installed outside it."""
    (site := tmp_path / "site-packages/toy").mkdir(parents=True)
    (site / "__init__.py").write_text(TOY)
    project.env["PYTHONPATH"] = project.bare_env["PYTHONPATH"] = str(site.parent)
    return project


def test_a_librarys_unrecorded_draw_is_named_with_the_studys_line(with_toy):
    with_toy.study("import toy; ask(str(toy.new_id()))")
    with_toy.run()
    [cause] = causes(with_toy.replay(code=1))
    assert cause.startswith(f"In a library, toy/__init__.py:3 (called from study.py:{FIRST}) takes random bytes")


def test_a_librarys_shared_generator_its_file_and_an_address_are_named(with_toy):
    with_toy.study("""\
        import concurrent.futures, toy
        with concurrent.futures.ThreadPoolExecutor(3) as pool:
            list(pool.map(toy.sample, [ask] * 3, range(3)))
        toy.save("id 0x7f0000001000")
    """)
    with_toy.run()
    with_toy.edit("01000", "02000")
    receipt = with_toy.replay("--allow-changed-sources", code=1)
    shared, address = causes(receipt)
    assert shared.startswith("In a library, toy/__init__.py:5 draws from a generator that threads share")
    assert "memory address" in address
    assert "A library writes it, at toy/__init__.py:7." in receipt["findings"][0]["message"]


def test_a_time_that_another_program_read_is_recognised(project):
    project.write("run.sh", "echo finished at 12:00:01.5 > done.txt")
    project.ledger("run", "sh", "run.sh")
    project.edit("01.5", "02.7", "run.sh")
    [cause] = causes(project.replay("--allow-changed-sources", code=1))
    assert cause.startswith("The value is a time.")
