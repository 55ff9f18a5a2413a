"""The files that a replay runs with, and those that it must leave alone."""

import sqlite3
from contextlib import closing

from tests.support.project import Project, codes


def test_inputs_and_loaded_sources_bind_and_other_files_do_not(project):
    for name in ("helper.py", "unloaded.py", "data.txt", "unread.txt", "prompts/a.txt"):
        project.write(name, "X = 1")
    project.study('import helper\nask(open("data.txt").read())', protocol='sources = ["prompts/**"]')
    project.run()
    for name in ("unloaded.py", "unread.txt", "new.py"):
        project.write(name, "X = 2")
    assert project.replay()["source_and_evidence_seals"]
    for name in ("helper.py", "data.txt", "prompts/b.txt"):
        project.write(name, "X = 2")
    found = [(each["code"], each.get("path")) for each in project.replay(code=1)["findings"]]
    assert found == [
        ("source_changed", "helper.py"),
        ("input_changed", "data.txt"),
        ("source_changed", "prompts/b.txt"),
        ("request_differs", None),
    ]
    assert project.replay("--sealed-sources")["source_and_evidence_seals"]


def test_a_cache_that_the_run_rewrote_is_an_input_too(project):
    project.write("cache.txt", "old")
    project.study('text = ask(open("cache.txt").read())\nopen("cache.txt", "w").write(text)')
    project.run()
    project.replay()
    project.write("cache.txt", "edited")
    assert codes(project.replay(code=1)) == ["output_edited"]
    project.run()
    project.replay("r1")


def test_a_database_that_the_study_only_reads_is_an_input(project):
    def change(statement):
        with closing(sqlite3.connect(project / "items.db", isolation_level=None)) as database:
            database.execute(statement)

    change("CREATE TABLE items AS SELECT 'one' AS text")
    project.study('import sqlite3\nask(sqlite3.connect("items.db").execute("SELECT * FROM items").fetchone()[0])')
    project.run()
    change("UPDATE items SET text = 'two'")
    assert codes(project.replay(code=1)) == ["input_changed"]
    assert codes(project.replay("--allow-changed-sources", code=1)) == ["request_differs"]


def test_a_moved_project_finds_its_neighbours(tmp_path, provider):
    project = Project(tmp_path / "lab/studies/one", provider.url, tmp_path / "keys")
    project.write("../common.py", "WORD = 'shared'")
    project.write("../../data/rows.csv", "1,2")
    project.study("""
        import glob, pathlib, sys
        sys.path.append("..")
        import common
        top = pathlib.Path(__file__).resolve().parents[2]
        print(ask(common.WORD + (top / "data/rows.csv").read_text() + str(glob.glob("../*.py"))))
        open("../beside.txt", "a").write("x")
    """)
    project.run()
    (tmp_path / "lab").rename(tmp_path / "moved")
    receipt = Project(tmp_path / "moved/studies/one", "", tmp_path / "keys").replay()
    assert receipt["guard"]["redirected"] == [str(tmp_path / "lab/studies/beside.txt")]
    assert (tmp_path / "moved/studies/beside.txt").read_text() == "x"


def test_linked_data_folders_are_sealed_and_never_written(project, tmp_path):
    for name in ("data", "results"):
        (tmp_path / "disk" / name).mkdir(parents=True)
        (project / name).symlink_to(tmp_path / "disk" / name)
    project.write("data/in.txt", "one")
    project.write("results/all.txt", "before\n")
    project.study("""
        text = ask(open("data/in.txt").read())
        open("results/all.txt", "a").write(text)
        os.makedirs("results/new"), open("results/new/out.txt", "w").write(text)
    """)
    project.run()
    assert project.replay()["outputs_compared"] == 2
    assert (project / "results/all.txt").read_text() == "before\nre: one"
    project.write("data/in.txt", "two")
    assert codes(project.replay(code=1)) == ["input_changed", "request_differs"]
