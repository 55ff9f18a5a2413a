"""What a study takes from its surroundings is fed back, and its waits are skipped."""

import subprocess
import sys
from urllib.parse import urlsplit

import pytest

from tests.support.project import BIN, OPENAI, codes, finish


def python(project, *arguments):
    done = subprocess.run([sys.executable, *arguments], cwd=project.folder, env=project.env, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout.decode()


def test_clocks_ids_variables_input_and_unseeded_global_draws_are_fed_back(project, tmp_path):
    project.study("""
        import dataclasses, datetime as dt, random, sys, time, timeit, uuid
        import numpy as np
        from time import perf_counter as tick
        @dataclasses.dataclass
        class Row:
            id: uuid.UUID = dataclasses.field(default_factory=uuid.uuid4)
            at: float = dataclasses.field(default_factory=time.time)
        seen = [
            Row(), tick(), time.time_ns(), time.monotonic(), time.process_time(), timeit.default_timer(),
            time.strftime("%X"), dt.datetime.now(), dt.datetime.now(dt.UTC), dt.date.today(), uuid.uuid1(),
            random.random(), np.random.rand(), list({"a", "b", "c", "d", "e", "f"}),
            os.environ["ARM"], os.getenv("ABSENT"), "ARM" in os.environ,
            input("name? "), sys.stdin.readline(), [line for line in sys.stdin],
        ]
        ask(repr(seen))
        print(seen[-6:])
    """)
    (tmp_path / "typed").write_text("Ada\nsecond\nthird\nfourth\n")
    with open(tmp_path / "typed") as typed:
        done = finish(project.start("ledger", "run", "study.py", env=project.env | {"ARM": "b"}, stdin=typed))
    assert done.stdout == "name? ['b', None, True, 'Ada', 'second\\n', ['third\\n', 'fourth\\n']]\n"
    project.bare_env |= {"ARM": "other", "ABSENT": "here"}
    assert project.replay()["reconstructed_llm_requests"] == 1


def test_a_script_that_seeds_draws_what_it_would_under_python(project):
    project.study("""
        import random, numpy as np
        random.seed(3), np.random.seed(3)
        for _ in range(2):
            print(ask(str([random.random(), np.random.rand(), np.random.default_rng(3).random()])))
    """)
    assert project.run().stdout == python(project, "study.py")
    project.replay()


def test_a_replay_spends_no_real_time_on_sleeps_or_an_sdks_back_off(project, provider):
    """The record says only that each wait fell, so the replay can be asked to make them last a day."""

    def handler(request, reply):
        reply.send({}, 429, {"retry-after-ms": "50"}) if request.number == 1 else reply.chat("ok")

    provider.handler = handler
    code = """
        import asyncio, queue, threading, time
        from ledger.tap.ambient import virtual
        WAIT = 0.01
        began = virtual.now()
        ask("a")
        time.sleep(WAIT)
        asyncio.run(asyncio.sleep(WAIT))
        threading.Event().wait(WAIT)
        (thread := threading.Thread(target=lambda: time.sleep(WAIT))).start(), thread.join()
        try:
            queue.Queue().get(timeout=WAIT)
        except queue.Empty:
            ledger.fact("the clock moved", virtual.now() - began >= 5 * WAIT + 0.05)
    """
    project.study(code, OPENAI)
    project.run()
    project.edit("WAIT = 0.01", "WAIT = 86_400")
    receipt = project.replay("--allow-changed-sources")
    assert (receipt["reconstructed_llm_requests"], receipt["facts_exact"]) == (2, 1)
    assert len(project.events("tick")) == 6


def test_a_folders_order_is_fed_back(project, tmp_path):
    """Rebuilding the folder changes its order on some disks. Turning each listing round changes it on all."""
    for name in "qwertyu":
        project.write(f"data/{name}.txt", name)
    code = """
        import glob, pathlib
        ask(str([os.listdir("data"), [each.name for each in os.scandir("data")], glob.glob("data/*.txt")]))
        ask(str([*pathlib.Path("data").iterdir(), *pathlib.Path().rglob("*.txt"), *os.walk("data")]))
    """
    project.study(code)
    project.run()
    (tmp_path / "site").mkdir()
    (tmp_path / "site/sitecustomize.py").write_text(
        "from replay.guard import redirect\n"
        "import os\n"
        "for listing in (os.listdir, os.scandir):\n"
        "    call = type(listing).__call__\n"
        "    def backwards(path, inner=call.__self__, listing=listing):\n"
        "        found = list(inner(path))[::-1]\n"
        "        return found if listing is os.listdir else redirect.Listing(found)\n"
        "    type(listing).__call__ = staticmethod(type(call)(call.__func__, backwards))\n"
    )
    assert project.replay()["reconstructed_llm_requests"] == 2
    project.bare_env["PYTHONPATH"] = str(tmp_path / "site")
    assert project.replay()["reconstructed_llm_requests"] == 2


def test_the_users_own_sitecustomize_still_runs(project):
    project.write("lib/sitecustomize.py", "import builtins; builtins.GREETING = 'mine'")
    project.study("print(ask(GREETING))")
    assert project.run(env=project.env | {"PYTHONPATH": "lib"}).stdout == "re: mine\n"
    project.replay()


def test_the_study_api_just_runs_under_a_running_loop_outside_ledger_run(project):
    project.study("""
        import asyncio
        @ledger.action
        def double(n):
            return 2 * n
        async def triple(n):
            return 3 * n
        async def cell():
            with ledger.task(phase="one"):
                print(ledger.fact("x", double(1)), ledger.score("s", 1), len(ledger.recall(double)))
            print([each.value for each in ledger.map(double, [{"n": 2}, {"n": 3}], concurrency=2)])
            print([each.value for each in await ledger.amap(triple, [{"n": 2}])])
        asyncio.run(cell())
    """)
    assert python(project, "study.py") == "2 1 1\n[4, 6]\n[6]\n"
    assert [path.name for path in project.folder.iterdir()] == ["study.py"]


@pytest.mark.parametrize(
    "printing",
    [
        "sys.stdout = io.TextIOWrapper(sys.stdout.buffer, encoding='utf-8'); print(text)",
        "from tqdm import tqdm; tqdm.write(text)",
    ],
)
def test_other_ways_to_print_are_compared(project, printing):
    project.study(f"import io, sys\ntext = ask('a') + ' one'\n{printing}")
    assert project.run().stdout == "re: a one\n"
    project.edit("' one'", "' two'")
    assert codes(project.replay("--allow-changed-sources", code=1)) == ["print_differs"]


def test_an_interpreter_without_sealtrail_may_connect_inside_an_action(project, provider, tmp_path):
    subprocess.run([BIN / "python", "-m", "venv", "--without-pip", tmp_path / "bare"], check=True)
    address = urlsplit(provider.url)
    connect = f"import socket; socket.create_connection({(address.hostname, address.port)})"
    project.study(f"""
        import subprocess
        @ledger.action
        def other():
            return subprocess.run([{str(tmp_path / "bare/bin/python")!r}, "-c", {connect!r}]).returncode
        print(other())
    """)
    assert project.run().stdout == "0\n"
