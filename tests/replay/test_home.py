"""What a study keeps under the home folder spoils neither its replay nor its resume."""

import shutil

import pytest

from tests.replay.conftest import guarded_by
from tests.replay.test_world import on_disk
from tests.support.project import Project, codes

CACHED = """
    import pathlib, sqlite3, tempfile
    folder = pathlib.Path(os.getenv("XDG_CACHE_HOME") or pathlib.Path.home() / ".cache", "toy/replies")
    folder.mkdir(parents=True, exist_ok=True)
    database = sqlite3.connect(pathlib.Path.home() / ".toy.db", isolation_level=None)
    database.execute("PRAGMA journal_mode = wal")
    database.execute("CREATE TABLE IF NOT EXISTS replies (prompt, reply)")
    def in_files(prompt):
        if not (file := folder / prompt).exists():
            with tempfile.NamedTemporaryFile("w", dir=folder, delete=False) as draft:
                draft.write(ask(prompt))
            os.replace(draft.name, file)
        return file.read_text()
    def in_database(prompt):
        if not database.execute("SELECT 1 FROM replies WHERE prompt = ?", [prompt]).fetchone():
            database.execute("INSERT INTO replies VALUES (?, ?)", [prompt, ask(prompt)])
        return database.execute("SELECT reply FROM replies WHERE prompt = ?", [prompt]).fetchone()[0]
    for prompt in open("prompts.txt").read().split():
        print(in_files(f"{prompt}-file"), in_database(f"{prompt}-row"), flush=True)
        if os.path.exists(f"../die-after-{prompt}"):
            os.kill(os.getpid(), 9)
"""


def elsewhere_with_an_empty_home(project, tmp_path):
    copy = Project(shutil.copytree(project.folder, tmp_path / "far/copy"), "", project.bare_env["SEALS_HOME"])
    (tmp_path / "empty").mkdir()
    copy.bare_env = {**project.bare_env, "HOME": str(tmp_path / "empty")}
    return copy


@pytest.mark.parametrize(("guard", "watch"), [("mounts", "on"), pytest.param("audit", "off", marks=pytest.mark.heavy)])
def test_a_reply_cache_that_the_run_warmed_is_as_the_run_found_it(project, tmp_path, home, guard, watch):
    guarded_by(project, guard).env["SEALTRAIL_WATCH"] = watch
    project.study(CACHED)
    project.write("prompts.txt", "a b")
    project.run()
    copy = elsewhere_with_an_empty_home(project, tmp_path)
    before = on_disk(home)
    for each in (project, copy):
        receipt = each.replay()
        assert (receipt["reconstructed_llm_requests"], receipt["outside"]) == (4, [])
    assert on_disk(home) == before and on_disk(tmp_path / "empty") == {}

    project.write("prompts.txt", "a b c")
    project.run()
    receipt = project.replay()
    assert (receipt["reconstructed_llm_requests"], receipt["outside"]) == (2, ["~/.cache/toy", "~/.toy.db"])
    assert project.replay("r1", "--sealed-sources")["reconstructed_llm_requests"] == 4
    project.bare_env["HOME"] = str(tmp_path / "empty")
    receipt = project.replay(code=1)
    assert "The run found data in ~/.cache/toy" in receipt["findings"][0]["message"], codes(receipt)


@pytest.mark.parametrize(("watch", "moved"), [("on", True), pytest.param("off", False, marks=pytest.mark.heavy)])
def test_a_resume_pays_for_nothing_twice_although_the_cache_is_warm(project, provider, tmp_path, home, watch, moved):
    project.env["SEALTRAIL_WATCH"] = watch
    if moved:
        project.env["XDG_CACHE_HOME"] = project.bare_env["XDG_CACHE_HOME"] = str(tmp_path / "scratch/cache")
    project.study(CACHED)
    project.write("prompts.txt", "a b")
    (tmp_path / "die-after-a").touch()
    project.run(code=None)
    (tmp_path / "die-after-a").unlink()
    assert project.run().stdout.startswith("re: a-file re: a-row\nre: b-file re: b-row\n")
    assert len(provider.requests) == 4
    assert project.replay()["reconstructed_llm_requests"] == 4


@pytest.mark.parametrize("guard", [pytest.param("mounts", marks=pytest.mark.heavy), "landlock"])
def test_c_code_reads_the_cache_that_python_wrote(project, tmp_path, home, guard):
    code = """
        import pathlib, subprocess
        if not (table := pathlib.Path.home() / ".cache/tables/rows.arrow").exists():
            table.parent.mkdir(parents=True)
            table.write_text(ask("rows"))
        subprocess.run(["sh", "show.sh", table], check=True)
    """
    project.study(code)
    project.write("show.sh", 'cat "$1"')
    project.run()
    elsewhere_with_an_empty_home(guarded_by(project, guard), tmp_path).replay()
    project.replay()


@pytest.mark.heavy
@pytest.mark.parametrize("guard", ["mounts", "landlock", "audit"])
def test_the_arrow_files_of_datasets(project, tmp_path, home, guard):
    pytest.importorskip("datasets")
    project.env |= {"HF_HUB_OFFLINE": "1", "HF_DATASETS_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}
    project.bare_env |= {name: value for name, value in project.env.items() if name.startswith("HF_")}
    project.write("rows.csv", "question\none\ntwo\n")
    code = """
        import datasets
        rows = datasets.load_dataset("csv", data_files="rows.csv", split="train")
        rows = rows.map(lambda row: {"answer": ask(row["question"])})
        rows.to_json("answers.jsonl")
    """
    project.study(code)
    project.run()
    for each in (guarded_by(project, guard), elsewhere_with_an_empty_home(project, tmp_path)):
        receipt = each.replay()
        assert (receipt["reconstructed_llm_requests"], receipt["outside"]) == (2, [])
