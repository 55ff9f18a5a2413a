"""No difference in a file is excused, and a finding says where the difference is."""

import bz2
import gzip
import io
import lzma
import shutil
import tarfile
from pathlib import Path

import pytest
import zstandard

from ledger.views.formats import difference
from ledger.views.formats.making import Making
from tests.support.project import Project, codes
from tests.support.provider import Provider

STUDY = """
    import gzip, io, logging, sqlite3, subprocess, tarfile, threading, zipfile
    database = sqlite3.connect("results.db", check_same_thread=False, isolation_level=None)
    database.execute("CREATE TABLE ranks (model, score, at DEFAULT CURRENT_TIMESTAMP)")
    database.execute("CREATE TABLE seen (id INTEGER PRIMARY KEY, item)")
    ITEMS = [0, 1, 2]
    def work(item):
        with open("items.jsonl", "a") as file:
            print(item, "first", file=file); print(item, "second", file=file)
        database.execute("INSERT INTO seen (item) VALUES (?)", [item])
    gates = [threading.Lock() for _ in range(3)]
    def gated(item):
        with gates[item]:
            work(item)
    threads = [threading.Thread(target=gated, args=[item]) for item in range(3)]
    for gate, thread in zip(gates, threads):
        gate.acquire(), thread.start()
    for item in ITEMS:
        gates[item].release(), threads[item].join()
    ask("a")
    RANKING = ["best", "worst"]
    open("ranking.txt", "w").write("".join(f"{name}\\n" for name in RANKING))
    database.executemany("INSERT INTO ranks (model, score) VALUES (?, ?)", [("a", 0.5), ("b", 0.25)])
    with zipfile.ZipFile("all.zip", "w") as archive:
        archive.writestr(zipfile.ZipInfo("notes.txt", (2001, 1, 1, 0, 0, 0)), "same")
        archive.writestr("tables/t1.csv", "model,acc\\na,60\\n")
    with gzip.GzipFile("all.tar.gz", "w", mtime=1) as packed, tarfile.open(fileobj=packed, mode="w") as archive:
        member = tarfile.TarInfo("n.txt")
        member.size, member.mtime = 3, 1000
        archive.addfile(member, io.BytesIO(b"n=5"))
    open("model.h5", "wb").write(b"\\x89HDF\\r\\n" + b"weights 1")
    open("address.txt", "w").write(f"{object()} is at {0x7F0000001000:#x}")
    open("scores.log", "w").write("accuracy 0.6")
    open("run.log", "w").write("12:00:01 began")
    logging.basicConfig(filename="results.txt", level="WARNING")
    logging.warning("mean 3")
    subprocess.run("echo 7 > by-shell.txt", shell=True)
    open("rewritten.txt", "w").write("as before")
    # END
"""


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("outputs")
    with Provider() as provider:
        project = Project(folder / "project", provider.url, folder / "keys")
        project.write("rewritten.txt", "as before")
        project.write("bystander.txt", "kept")
        project.study(STUDY)
        project.run()
    return project


def replay_with(project, *edits, code, flags=()):
    project.study(STUDY)
    for old, new in edits:
        project.edit(old, new)
    return project.replay("--allow-changed-sources", *flags, code=code)


def test_another_order_between_lanes_a_time_of_making_and_a_diagnostic_log_are_no_difference(recorded):
    edits = [
        ("[0, 1, 2]", "[2, 0, 1]"),
        ("2001", "2002"),
        ("mtime=1", "mtime=2"),
        ("1000\n", "2000\n"),
        (":01 began", ""),
    ]
    receipt = replay_with(recorded, *edits, code=0)
    assert receipt["outputs_compared"] == 11 and receipt["unchecked"] == []


def test_each_difference_is_a_finding_that_says_where_it_is(recorded):
    changes = {
        "ranking.txt": ('["best", "worst"]', '["worst", "best"]', "at line 1: [-best-]{+worst+}"),
        "items.jsonl": ('"first", file=file); print(item, "second"', '"second", file=file); print(item, "first"', ""),
        "results.db": ("0.25", "0.75", "in the table ranks, row 2, column score: 0.[-25-]{+75+}"),
        "all.zip": ("a,60", "a,100", "in the member tables/t1.csv at line 2: a,[-60-]{+100+}"),
        "all.tar.gz": ("n=5", "n=6", "in the member n.txt at line 1"),
        "address.txt": ("0001000", "0002000", "0x7f0000002000"),
        "scores.log": ("accuracy 0.6", "accuracy 0.9", "{+9+}"),
        "results.txt": ("mean 3", "mean 4", "{+4+}"),
        "by-shell.txt": ("echo 7", "echo 8", "It differs"),
        "rewritten.txt": ('open("rewritten.txt", "w").write("as before")', "", "the replay didn't"),
        "bystander.txt": ("# END", 'os.remove("bystander.txt")', "The replay deleted it"),
    }
    receipt = replay_with(recorded, *(change[:2] for change in changes.values()), code=1)
    found = {each["path"]: each for each in receipt["findings"]}
    assert found.keys() == changes.keys() and not any("inconclusive" in each for each in found.values())
    assert [name for name, change in changes.items() if change[2] not in found[name]["message"]] == []


def test_rows_that_one_lane_inserted_keep_their_order_and_those_of_many_their_values(recorded):
    for edit in [('("a", 0.5), ("b", 0.25)', '("b", 0.25), ("a", 0.5)'), ('(?)", [item]', '(?)", [item + 1]')]:
        assert codes(replay_with(recorded, edit, code=1)) == ["output_differs"]


def test_what_differs_and_cannot_be_read_is_unchecked_until_it_is_called_volatile(recorded):
    receipt = replay_with(recorded, ("weights 1", "weights 2"), code=3)
    assert receipt["unchecked"] == ["model.h5"] and not receipt["ok"]
    assert '`volatile = ["model.h5"]`' in receipt["findings"][0]["message"]
    receipt = replay_with(recorded, ("weights 1", "weights 2"), flags=["--volatile", "model.h5"], code=0)
    assert "model.h5 is volatile, and wasn't compared." in receipt["notes"]


def test_in_an_old_revision_a_time_is_unchecked_and_a_result_is_a_finding(tmp_path):
    folder = shutil.copytree(Path(__file__).parents[1] / "kept/format-1", tmp_path / "kept")
    project, trust = Project(folder, "", tmp_path / "keys"), ["--key", next(folder.glob("study.seals/*.pem"))]
    project.edit("time.time(), file", "time.time() + 100, file")
    assert project.replay("--allow-changed-sources", *trust, code=3)["unchecked"] == ["results.txt"]
    project.edit("outcome.value for", "outcome.value.lower() for")
    assert codes(project.replay("--allow-changed-sources", *trust, code=1)) == ["output_differs"]


def test_rows_that_are_still_in_a_databases_log_are_compared(project):
    code = """
        import os, sqlite3
        database = sqlite3.connect("results.db", isolation_level=None)
        database.executescript("PRAGMA journal_mode = wal; CREATE TABLE scores (x); INSERT INTO scores VALUES (60)")
        os._exit(0)
    """
    project.study(code, start="")
    project.run()
    project.replay()
    project.edit("(60)", "(100)")
    assert "table scores, row 1" in project.replay("--allow-changed-sources", code=1)["findings"][0]["message"]


def archive(content, time):
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w") as tar:
        member = tarfile.TarInfo("n.txt")
        member.size, member.mtime = len(content), time
        tar.addfile(member, io.BytesIO(content))
    return packed.getvalue()


@pytest.mark.parametrize("compress", [gzip.compress, bz2.compress, lzma.compress, zstandard.compress])
def test_an_archive_is_compared_by_its_members_however_it_is_compressed(compress):
    was, later, other = (compress(archive(*each)) for each in [(b"n=5", 1), (b"n=5", 2), (b"n=6", 1)])
    assert difference("all.tar", was, later, Making()) is None
    assert "member n.txt at line 1" in difference("all.tar", was, other, Making()).where


def test_a_duckdb_file_that_differs_cannot_be_read():
    was, now = (checksum * 8 + b"DUCK@\0\0\0" for checksum in (b"a", b"b"))
    assert not difference("r.duckdb", was, now, Making()).certain


def test_text_that_begins_like_a_compressed_file_is_compared_as_text():
    assert difference("fit.txt", b"x^2 + 1", b"x^2 + 2", Making()).certain
