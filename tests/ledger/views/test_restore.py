"""`ledger restore`."""

import json
import shutil

import pytest

from ledger.views import restore
from tests.support import histories
from tests.support.project import KEY, Project
from tests.support.reading import read, refusal

STUDY = """
open("data/é in.txt").read(), open("config.txt").read(), open("big.bin", "rb").read(1), open(".env").read()
open("notes.txt", "w").write("overwritten")
open("out.txt", "w").write("new")
ledger.fact("done", True)
"""


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    base = tmp_path_factory.mktemp("restore")
    project = Project(base / "project", "http://127.0.0.1:1", base / "keys")
    project.study(STUDY, start="import ledger\n")
    files = {"data/é in.txt": "input", "notes.txt": "original", "config.txt": f"key: {KEY}", ".env": "A=1"}
    for name, text in files.items():
        project.write(name, text)
    (project / "big.bin").write_bytes(bytes(17 << 20))
    project.run()
    (project / "big.bin").unlink()
    return project


def test_it_writes_the_files_as_the_revision_found_them_and_names_those_it_cannot(study, tmp_path):
    folder = tmp_path / "new/copy"
    found = json.loads(read(study, "restore", "r1", folder, "--json"))
    assert found["written"] == ["config.txt", "data/é in.txt", "notes.txt", "study.py"]
    assert (found["scrubbed"], found["not_stored"], found["secret"]) == (["config.txt"], ["big.bin"], [".env"])
    assert (folder / "study.py").read_bytes() == (study / "study.py").read_bytes()
    assert (folder / "notes.txt").read_text() == "original" and KEY not in (folder / "config.txt").read_text()
    assert list(folder.parent.iterdir()) == [folder]


def test_an_empty_folder_is_filled_and_any_other_is_kept(study, tmp_path):
    assert "big.bin" in read(study, "restore", "r1", tmp_path)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["config.txt", "data", "notes.txt", "study.py"]
    (tmp_path / "study.py").write_text("mine")
    assert (
        refusal(study, "restore", "r1", tmp_path)[0] == refusal(study, "restore", "r1", tmp_path / "study.py")[0] == 2
    )
    assert (tmp_path / "study.py").read_text() == "mine"


def test_it_needs_a_trusted_seal(study, tmp_path):
    reviewer = Project(shutil.copytree(study.folder, tmp_path / "theirs"), "", tmp_path / "other-keys")
    assert "--key" in reviewer.ledger("restore", "r1", "out", code=3).stderr and not (reviewer / "out").exists()
    (key,) = study.folder.glob("study.seals/*.pem")
    assert "Restored 4 files" in read(reviewer, "restore", "r1", reviewer / "out", "--key", key)
    shutil.rmtree(reviewer / "study.seals")
    assert refusal(reviewer, "restore", "r1", reviewer / "again", "--key", key)[0] == 3


def test_a_failure_leaves_nothing_half_written(study, tmp_path, monkeypatch):
    def full_disk(data):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(restore, "blake3", full_disk)
    for folder in (tmp_path / "out", tmp_path):
        with pytest.raises(OSError, match="No space"):
            read(study, "restore", "r1", folder)
        assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["../outside.py", "{folder}/outside.py", "data/../../outside.py"])
def test_a_signed_path_outside_the_project_is_never_written(tmp_path, name):
    history = histories.History().register()
    history.drafts[0].record["sources"].append(histories.file(name.format(folder=tmp_path), histories.SCRIPT, 3))
    histories.write(history.drafts, tmp_path / "theirs")
    histories.AUTHOR.install(tmp_path / "keys")
    theirs = Project(tmp_path / "theirs", "", tmp_path / "keys")
    if name.startswith("data/"):
        assert refusal(theirs, "restore", "r1", tmp_path / "out")[0] == 1
    else:
        assert "Not written, being outside the project" in read(theirs, "restore", "r1", tmp_path / "out")
    assert not list(tmp_path.rglob("outside.py"))


def test_an_output_is_given_in_its_earlier_state_with_a_word_or_as_the_result(project):
    project.write("table.txt", "earlier")
    project.write("old.txt", "removed")
    project.write(
        "study.py", "import os\nfor n in ('table', 'new'): open(f'{n}.txt', 'w').write(n)\nos.remove('old.txt')"
    )
    project.run()
    assert "before r1 changed them; --outputs gives its results:\n  old.txt\n  table.txt" in read(
        project, "restore", "r1", project / "../before"
    )
    assert "before r1" not in read(project, "restore", "r1", project / "../after", "--outputs")
    before, after = ({f.name: f.read_text() for f in (project / f"../{n}").glob("*.txt")} for n in ("before", "after"))
    assert before == {"table.txt": "earlier", "old.txt": "removed"}
    assert after == {"table.txt": "table", "new.txt": "new"}
