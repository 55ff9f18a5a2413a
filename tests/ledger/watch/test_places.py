"""Which files are evidence, and under which name."""

import sys

import pytest

from ledger.files.places import HOME, OUTSIDE, PROJECT, Places
from ledger.watch.sieve import Sieve

FILES = """work/exp/.venv/pyvenv.cfg work/exp/.git/HEAD work/exp/sub/a work/data/q
    home/.cache/x/db far/x node/bin/n node/lib/m node/share/doc work/common/bin/a work/common/lib/b"""


@pytest.fixture
def places(tmp_path, monkeypatch):
    for name in FILES.split():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    root = tmp_path / "work/exp"
    (root / "linked").symlink_to(tmp_path / "far")
    (root / "latest").symlink_to("sub")
    (tmp_path / "alias").symlink_to(root)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    return Places(root, root / "study.ledger")


@pytest.mark.parametrize(
    ("path", "place"),
    [
        ("./sub//a", (PROJECT, "sub/a")),
        ("latest/a", (PROJECT, "sub/a")),
        ("../../alias/sub/a", (PROJECT, "sub/a")),
        ("linked/x", (PROJECT, "linked/x")),
        ("linked/../far/x", (OUTSIDE, "../../far/x")),
        ("sub/../../data/q", (OUTSIDE, "../data/q")),
        ("../common/results.csv", (OUTSIDE, "../common/results.csv")),
        ("/scratch-space/out.jsonl", (OUTSIDE, "/scratch-space/out.jsonl")),
        ("../../home/notes.txt", (OUTSIDE, "../../home/notes.txt")),
        ("../../home/.cache/x/db", (HOME, ".cache/x/db")),
        ("../../home/.toolrc", (HOME, ".toolrc")),
        *((path, None) for path in (".venv/lib/x", ".git/HEAD", "sub/__pycache__/a.pyc", "study.ledger-wal")),
        *((path, None) for path in ("../../node/lib/m", "/etc/hosts", "/usr/share/dict/words")),
        *((path, None) for path in ("../../work", "../exp")),
    ],
)
def test_a_path_has_one_place_and_one_name(places, path, place):
    assert places.find(path) == place


def test_python_does_not_wait_for_the_runner_as_it_starts():
    sieve = Sieve("/work/exp")
    assert not sieve.passes(f"{sys.prefix}/pyvenv.cfg") and not sieve.passes("/tmp/sealtrail-x/config")
    assert Sieve("/tmp/sealtrail-trial").passes("/tmp/sealtrail-trial/results.csv")
