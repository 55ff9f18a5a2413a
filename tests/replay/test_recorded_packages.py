"""`replay --recorded-packages`. tests/samples/test_paper.py has a reviewer's whole path."""

import json
import zipfile

from ledger import versions
from replay.packages import Environment
from tests.support.project import codes


def installed(folder, name, **files):
    """A package with one module, as an installer leaves it."""
    (folder / f"{name}-1.0.dist-info").mkdir(parents=True)
    (folder / f"{name}.py").write_text(f"NAME = '{name}'")
    for file, text in files.items():
        (folder / f"{name}-1.0.dist-info" / file.replace("_json", ".json")).write_text(text)


def test_a_package_that_came_from_no_index_is_told_from_the_others(tmp_path, monkeypatch):
    local = '{"url": "file:///home/mine", "dir_info": {}}'
    installed(tmp_path, "mine", direct_url_json=local)
    installed(tmp_path, "forked", direct_url_json='{"url": "https://me:secret@git.example/x", "vcs_info": {}}')
    installed(tmp_path, "built", direct_url_json=local, INSTALLER="conda\n")
    installed(tmp_path, "plain")
    with monkeypatch.context() as patch:
        patch.setattr("sys.path", [str(tmp_path)])
        assert versions.unindexed() == {"forked": "git", "mine": "path"}


def test_nothing_is_installed_under_a_key_that_is_not_trusted(project, tmp_path):
    project.write("study.py", "print(1)")
    project.run()
    project.bare_env |= {"SEALS_HOME": str(tmp_path / "stranger"), "XDG_CACHE_HOME": str(tmp_path / "cache")}
    assert codes(project.replay("--recorded-packages", code=3)) == ["untrusted_key", "not_replayed"]
    assert not (tmp_path / "cache").exists()


def wheel(folder, name):
    with zipfile.ZipFile(folder / f"{name}-1.0-py3-none-any.whl", "w") as archive:
        archive.writestr(f"{name}.py", f"NAME = '{name}'")
        archive.writestr(f"{name}-1.0.dist-info/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n")
        archive.writestr(
            f"{name}-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
        )
        archive.writestr(f"{name}-1.0.dist-info/RECORD", "")


def test_what_cannot_or_must_not_be_fetched_is_named_and_the_rest_is_installed(tmp_path, monkeypatch):
    """The index is a folder, in which a stranger has a package under the name of the author's own."""
    from ledger.state.records import Registration, read
    from tests.support.histories import History

    for name in ("plain", "mine"):
        wheel(tmp_path, name)
    (tmp_path / "uv.toml").write_text(f"no-index = true\noffline = true\nfind-links = ['{tmp_path}']")
    monkeypatch.setenv("UV_CONFIG_FILE", str(tmp_path / "uv.toml"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr("importlib.metadata.requires", lambda name: [])
    packages = dict.fromkeys(["plain", "mine", "elsewhere", "--index-url=x"], "1.0")
    stated = History().registration(python=versions.interpreter(), packages=packages, unindexed={"mine": "path"})
    built, said = Environment(read(Registration, json.dumps(stated).encode())), []
    built.prepare(said.append)
    built.prepare(said.append)
    assert len(said) == 1 and said[0].endswith(": plain==1.0 elsewhere==1.0")
    assert sorted(path.name for path in built.folder.glob("lib/*/site-packages/[pme]*.py")) == ["plain.py"]
    mine, elsewhere, _ = built.differences()
    assert mine.startswith("mine 1.0 isn't installed: it came from a folder or a file on the author's machine.")
    assert "elsewhere 1.0 isn't installed: the index has no build" in elsewhere
