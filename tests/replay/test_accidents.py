"""An address, a row's time and a download come from the record only where the replay shows that they are no result."""

import sqlite3
import time
from contextlib import closing

import pytest

from ledger.views.formats.databases import first_change
from ledger.views.formats.making import Making
from tests.replay.conftest import guarded_by
from tests.support.project import codes

STUDY = """
    import sqlite3
    crash = f"{object()} {(n for n in ())} <Crash at 0x{0x401A30:08x}>"
    open("crash.txt", "w").write(crash)
    print(crash, crash.replace(" at ", " at\\n    ", 1))
    print("\\x1b[32m" + "model a" + "\\x1b[0m")
    with sqlite3.connect("runs.db") as database:
        database.execute("CREATE TABLE runs (model, due DEFAULT (strftime('%Y-%m-%d %H:%M:%f', 'now')))")
        database.execute("INSERT INTO runs (model) VALUES ('a')")
        database.execute("INSERT INTO runs VALUES ('b', '2020-01-01 00:00:00')")
"""


def found(receipt):
    return [(each["code"], each.get("path")) for each in receipt["findings"]]


def test_results_that_look_like_an_address_or_a_time_of_making_are_compared(project):
    project.study(STUDY, start="")
    project.run()
    project.replay()
    project.edit("0x401A30", "0x401B30")
    project.edit("2020-", "2021-")
    expected = [("output_differs", "crash.txt"), ("output_differs", "runs.db"), ("print_differs", None)]
    assert found(project.replay("--allow-changed-sources", code=1)) == expected


@pytest.mark.heavy
def test_a_change_of_colour_is_unchecked(project):
    project.study(STUDY, start="")
    project.run()
    project.edit("[32m", "[31m")
    assert project.replay("--allow-changed-sources", code=3)["unchecked"] == ["<stdout>"]


@pytest.mark.heavy
def test_colours_replay_under_other_settings(project):
    pytest.importorskip("rich")
    project.study("import rich\nrich.print('[#ff8800]orange[/]', object())", start="")
    project.run(env=project.env | {"FORCE_COLOR": "1", "COLORTERM": "truecolor"})
    assert "38;2;255;136;0" in project.events("print")[0].body["text"]
    project.bare_env |= {"NO_COLOR": "1", "GITHUB_ACTIONS": "false"}
    project.replay()


def database(column, value=None):
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.execute(f"CREATE TABLE runs (at {column})")
        connection.execute("INSERT INTO runs DEFAULT VALUES")
        connection.execute("UPDATE runs SET at = coalesce(?, at)", [value])
        connection.commit()
        return connection.serialize()


@pytest.mark.parametrize(
    ("column", "earlier", "other"),
    [
        ("DEFAULT CURRENT_TIMESTAMP", "2020-01-01 00:00:00", "2021-01-01 00:00:00"),
        ("DATE DEFAULT CURRENT_DATE", "2020-01-01", "2021-01-01"),
        ("DEFAULT (datetime('NOW', 'localtime'))", "2020-01-01 00:00:00", "2021-01-01 00:00:00"),
        ("DEFAULT (date('now', '+7 days'))", "2020-01-08", "2021-01-08"),
        ("INTEGER DEFAULT (strftime('%s', 'now'))", 1600000000, 1700000000),
        ("DEFAULT (CAST((julianday('now') - 2440587.5) * 86400000 AS INTEGER))", 1600000000000, 1700000000000),
        ("TEXT DEFAULT (julianday())", 2458849.5, 0.8333333),
    ],
)
def test_only_a_time_within_the_replay_is_a_time_of_making(column, earlier, other):
    began, now = time.time(), database(column)
    making, was = Making(period=(began, time.time())), database(column, earlier)
    assert first_change(was, now, making) is None
    assert first_change(was, was, making) is None
    assert "column at" in first_change(was, database(column, other), making)


def test_a_get_that_is_never_repeated_is_unchecked(project, provider):
    provider.handler = lambda request, reply: reply.send({})
    project.study(f"for name in 'a', 'a', 'b': client.get(f'{provider.origin}/{{name}}?n=1')\nprint('done')")
    project.run()
    project.edit("'a', 'a', 'b'", "'a'")
    receipt = project.replay("--allow-changed-sources", code=3)
    assert (codes(receipt), receipt["unchecked"]) == (["unchecked"], [f"{provider.origin}/b"])
    project.replay("--allow-changed-sources", "--volatile", f"{provider.origin}/b")


@pytest.mark.heavy
@pytest.mark.parametrize(("watch", "guard"), [("on", "mounts"), ("off", "landlock")])
@pytest.mark.parametrize("variable", ["TMPDIR", "TIKTOKEN_CACHE_DIR", "HF_HUB_CACHE"])
def test_a_download_cache_outside_the_home_folder_is_cold_again(
    project, provider, tmp_path_factory, variable, watch, guard
):
    code = f"""
        cache = os.environ["{variable}"] + "/data-gym-cache"
        if not os.path.exists(f"{{cache}}/words"):
            os.makedirs(cache, exist_ok=True)
            open(f"{{cache}}/words", "wb").write(client.get("{provider.origin}/words").content)
        print("done")
    """
    provider.handler = lambda request, reply: reply.send({})
    project.study(code)
    project.env["SEALTRAIL_WATCH"] = watch
    project.env[variable] = project.bare_env[variable] = str(tmp_path_factory.mktemp("c"))
    project.run()
    receipt = guarded_by(project, guard).replay()
    assert (receipt["reconstructed_other_requests"], receipt["outputs_compared"]) == (1, 0)
