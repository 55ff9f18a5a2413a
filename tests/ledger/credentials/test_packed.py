"""A credential inside a compressed file, an archive, a pickle or a table."""

import gzip
import io
import pickle
import sys

import pytest

from ledger.credentials import PLACEHOLDER, Secrets
from ledger.credentials.contents import LEFT_OUT, comparable, stored_form
from ledger.credentials.unpacking import hidden_texts
from ledger.values import dumps, loads
from tests.ledger.credentials.packing import REWRITTEN, UNCHANGEABLE, zipped
from tests.ledger.credentials.test_secrets import token
from tests.support.project import KEY, LIGHT, Project, codes

FILLER = " and so on" * 50


def knowing(key):
    return Secrets({"SERVICE_API_KEY": key})


@pytest.mark.parametrize("size", [24, 300])
@pytest.mark.parametrize("name", REWRITTEN)
def test_it_is_taken_out_and_the_copy_can_be_read_and_compared(name, size):
    (pack, unpack), key = REWRITTEN[name], token(size)
    stored = stored_form(knowing(key), pack(f"use {key}{FILLER}".encode()))
    assert unpack(stored) == f"use {PLACEHOLDER}{FILLER}".encode()
    same, other = (pack(f"{verb} {PLACEHOLDER}{FILLER}".encode()) for verb in ("use", "try"))
    assert len(set(comparable(Secrets({}), stored, same))) == 1
    assert len(set(comparable(Secrets({}), stored, other))) == 2


@pytest.mark.parametrize("name", UNCHANGEABLE)
def test_a_file_that_it_cannot_be_taken_out_of_is_left_out(name):
    key = token(24)
    assert stored_form(knowing(key), UNCHANGEABLE[name](f"use {key}{FILLER}")) == LEFT_OUT


@pytest.mark.parametrize("name", [*REWRITTEN, *UNCHANGEABLE])
def test_a_file_without_one_is_stored_as_it_is(name):
    data = REWRITTEN[name][0](FILLER.encode()) if name in REWRITTEN else UNCHANGEABLE[name](FILLER)
    assert stored_form(knowing(KEY), data) == data


def test_a_well_known_shape_is_recognised_inside_too():
    key = f"sk-{token(40)}"
    stored = gzip.decompress(stored_form(Secrets({}), gzip.compress(f"{key}{FILLER}".encode())))
    assert stored.startswith(PLACEHOLDER.encode()) and stored.endswith(FILLER.encode())
    assert stored_form(Secrets({}), UNCHANGEABLE["categories"](f"{key}{FILLER}")) is None


def test_what_cannot_be_searched_is_not_stored(monkeypatch):
    whole = UNCHANGEABLE["parquet"](FILLER)
    assert stored_form(knowing(KEY), zipped(b"text")[:-30]) is stored_form(knowing(KEY), whole[:-30]) is None
    monkeypatch.setitem(sys.modules, "pyarrow.parquet", None)
    assert stored_form(knowing(KEY), whole) is None


@pytest.mark.parametrize("start", [b"", b"plain", b"BZh9 is a word here", b"x^2 + 1", b"PAR1, a gene"])
def test_text_that_begins_like_an_archive_is_text(start):
    assert not list(hidden_texts(io.BytesIO(start)))
    assert stored_form(knowing(KEY), b"%b %b" % (start, KEY.encode())) == b"%b %b" % (start, PLACEHOLDER.encode())


@pytest.mark.parametrize("name", ["gzip", "zip", "pickle 4"])
def test_it_is_taken_out_of_a_recorded_value_of_bytes(name):
    pack, unpack = REWRITTEN[name]
    stored = knowing(KEY).scrub(dumps({"result": [b"\xff", pack(f"{KEY}{FILLER}".encode())]}))
    first, second = loads(stored)["result"]
    assert (first, unpack(second)) == (b"\xff", f"{PLACEHOLDER}{FILLER}".encode())


def decoded(project):
    bodies = [event.payload for event in project.events()]
    return b"".join([project.stored_bytes(), *(text for body in bodies for text in hidden_texts(io.BytesIO(body)))])


def test_a_study_that_pickles_and_compresses_its_key_replays_and_is_exported(project, tmp_path):
    project.study(
        f"""
        import argparse, gzip, pickle, zipfile
        settings = argparse.Namespace(key=os.environ["OPENAI_API_KEY"], answer=ask("one") + {FILLER!r})
        open("settings.pkl", "wb").write(pickle.dumps(settings))
        with gzip.open("settings.pkl.gz", "wb") as file, zipfile.ZipFile("log.zip", "w", 8) as archive:
            pickle.dump(settings, file)
            archive.writestr("log", repr(settings))
        """,
        LIGHT,
    )
    project.run()
    assert KEY.encode() not in decoded(project)
    assert project.replay()["findings"] == []
    project.ledger("export", "--replayable", "../export")
    export = Project(tmp_path / "export", "", project.env["SEALS_HOME"])
    assert pickle.loads((export / "settings.pkl").read_bytes()).key == PLACEHOLDER
    export.replay("--all")
    project.edit('ask("one") +', 'ask("one") + "!" +')
    assert codes(project.replay("--allow-changed-sources", code=1)) == ["output_differs"] * 3


@pytest.mark.heavy
def test_a_key_from_a_key_file_is_no_difference_in_a_compressed_output(project):
    project.write("api_key.txt", key := token(24))
    project.write("all.sh", "cp api_key.txt log; touch -d @$RANDOM$RANDOM log; gzip -f log")
    project.ledger("run", "bash", "all.sh")
    assert key.encode() not in decoded(project)
    assert project.replay()["findings"] == []


@pytest.mark.heavy
def test_a_table_that_holds_the_key_is_unchecked_and_stops_the_export_even_after_a_rotation(project):
    project.study(
        f"""
        import os, pyarrow.parquet
        rows = pyarrow.table({{"settings": [os.environ["OPENAI_API_KEY"] + {FILLER!r}]}})
        pyarrow.parquet.write_table(rows, "rows.parquet", compression="zstd", write_statistics=False)
        """,
        "",
    )
    project.run()
    assert KEY.encode() not in decoded(project)
    assert project.replay(code=3)["unchecked"] == ["rows.parquet"]
    export = ("export", "--replayable", "--allow-lookalikes", "../export")
    assert "of yours is in rows.parquet" in project.ledger(*export, code=2, env=project.bare_env).stderr
    project.write("ledger.toml", 'private = ["rows.parquet"]')
    project.ledger(*export)


@pytest.mark.heavy
def test_the_export_searches_a_table_that_recording_could_not_judge(project):
    key = token(24)
    (project / "rows.parquet").write_bytes(UNCHANGEABLE["parquet"](f"{key}{FILLER}"))
    (project / "cut.zip").write_bytes(zipped(b"text")[:-30])
    project.write("study.py", "print([len(open(name, 'rb').read()) for name in ('rows.parquet', 'cut.zip')])")
    project.run()
    export = ("export", "--replayable", "../export")
    assert "cut.zip (it is a zip file that is damaged" in " ".join(project.ledger(*export, code=2).stderr.split())
    project.write(".env", f"SERVICE_API_KEY={key}")
    assert "of yours is in rows.parquet" in project.ledger(*export, code=2).stderr


@pytest.mark.heavy
def test_it_is_taken_out_of_a_compressed_upload_and_download(project, provider):
    provider.handler = lambda request, reply: reply.send(request.body)
    project.study(f"""
        import gzip
        text = os.environ["OPENAI_API_KEY"] + {FILLER!r}
        reply = client.put(URL + "/notes.gz", content=gzip.compress(text.encode(), 1))
        print(gzip.decompress(reply.content).decode() == text)
    """)
    assert project.run().stdout.startswith("True")
    assert KEY.encode() not in decoded(project)
    assert project.replay()["findings"] == []
