"""Cells on real Dask scheduler and worker processes."""

import signal

import pytest

from samples.local_cluster import LocalCluster
from tests.support.cluster import (
    ENVIRONMENT,
    TWO_CALLS,
    WORKER_KEY,
    copies_on,
    eventually,
    hold,
    start,
    state_of_workers,
)
from tests.support.project import KEY, OPENAI, finish
from tests.support.provider import refusing_socket


@pytest.fixture(scope="module")
def cluster():
    with LocalCluster(2, ENVIRONMENT) as running:
        yield running


def test_an_unchanged_study_runs_on_workers_that_share_no_folder_and_replays_without_them(
    project, provider, cluster, tmp_path
):
    project.write("helper.py", "def shout(text): return text.upper()")
    project.write("data/words.txt", "alpha\nbeta\ngamma\ndelta\n")
    project.write("all.txt", "start\n")
    project.study(
        """
        import argparse, dataclasses, os, random, time, helper
        @dataclasses.dataclass
        class Row:
            text: str
            draw: float
        @ledger.action
        def where():
            return os.environ.get("ON_" + "WORKER")
        def cell(n, suffix):
            word = open("data/words.txt").read().split()[n]
            text = helper.shout(ask(f"{os.environ['TOPIC']} {word}{suffix}{args.mark}"))
            print("cell", n, time.time() > 0)
            open(f"out/{n}.txt", "w").write(text)
            print(n, file=open("all.txt", "a"))
            ledger.fact("where", where())
            return Row(text, random.random())
        if __name__ == "__main__":
            args = argparse.Namespace(mark="!")
            os.mkdir("out")
            def main(suffix):
                return ledger.map(lambda n: cell(n, suffix), [{"n": n} for n in range(4)])
            print([outcome.value.text for outcome in main("?")], sorted(os.listdir("out")))
            ledger.fact("draw", random.random())
        """,
        OPENAI,
    )
    with cluster.client() as client:
        before = state_of_workers(client)
        printed = project.run("--scheduler", cluster.address, env={**project.env, "TOPIC": "greek"}).stdout
        assert state_of_workers(client) == before
    assert not copies_on(cluster)
    assert "'RE: GREEK DELTA?!'] ['0.txt', '1.txt', '2.txt', '3.txt']" in printed and "cell 3 True" in printed
    assert sorted((project / "all.txt").read_text().split()) == ["0", "1", "2", "3", "start"]
    assert {request.headers["authorization"] for request in provider.requests} == {f"Bearer {WORKER_KEY}"}
    assert WORKER_KEY.encode() not in project.stored_bytes() and KEY.encode() not in project.stored_bytes()
    assert [event.body["value"] for event in project.events("fact")][:4] == ["yes"] * 4
    assert {event.body["name"] for event in project.events("worker")} == {"w0", "w1"}
    assert [event.body["path"] for event in project.events("input")] == ["data/words.txt", "all.txt"]
    (tmp_path / "no-dask").mkdir()
    for name in ("dask", "distributed", "cloudpickle"):
        (tmp_path / "no-dask" / f"{name}.py").write_text("raise ImportError")
    project.bare_env["PYTHONPATH"] = str(tmp_path / "no-dask")
    receipt = project.replay()
    assert (receipt["reconstructed_llm_requests"], receipt["outputs_compared"]) == (4, 5)
    project.command("seals", "check")


def test_one_budget_and_attestation_hold_across_async_cells(project, provider, cluster):
    project.study(
        """
        import asyncio
        async def cell(n):
            return (await made_under_the_guard.post(URL, json=body(str(ledger.labels()["n"])))).status_code
        if __name__ == "__main__":
            patience = 30
            made_under_the_guard = httpx.AsyncClient(verify=False, timeout=patience)
            asyncio.run(ledger.amap(cell, [{"n": n} for n in range(8)]))
        """,
        protocol='[budget]\ncalls = 3\n[[attest]]\nvia = "response"\nmodels = { m = "m" }',
    )
    project.run("--scheduler", cluster.address, code=3)
    shown = project.show()
    assert (shown["status"], shown["cells"]) == ("frozen", {"completed": 3, "not_admitted": 5})
    assert len(provider.requests) == len(project.events("metadata")) == 3
    project.replay()


@pytest.mark.parametrize(
    "code, word",
    [
        ("if __name__ == '__main__': ask('first')\nif os.environ.get('ON_' + 'WORKER'): import absent", "absent"),
        ("ask('first')", "__main__"),
    ],
)
def test_a_study_that_workers_cannot_import_sends_nothing(project, provider, cluster, code, word):
    project.study(code)
    said = project.run("--scheduler", cluster.address, code=2).stderr
    assert word in said and "Traceback" not in said
    assert not provider.requests


def test_an_unusable_cluster_gets_a_clear_message_and_changes_nothing(project, provider, tmp_path):
    project.study(TWO_CALLS)
    before = project.snapshot()
    with refusing_socket() as dead:
        address = f"tcp://127.0.0.1:{dead.getsockname()[1]}"
        assert "No Dask scheduler" in project.run("--scheduler", address, code=2).stderr
    with LocalCluster(0, ENVIRONMENT) as empty:
        assert "no workers" in project.run("--scheduler", empty.address, code=2).stderr
        (tmp_path / "other" / "sealtrail-9.9.dist-info").mkdir(parents=True)
        empty.add_worker(PYTHONPATH=str(tmp_path / "other"))
        with empty.client() as client:
            client.wait_for_workers(1, timeout=60)
        assert "sealtrail 9.9" in project.run("--scheduler", empty.address, code=2).stderr
    assert project.snapshot() == before and not provider.requests


def test_files_that_stay_open_across_cells_lose_nothing(project, provider, cluster):
    project.study(
        """
        import csv
        log = open("log.txt", "a")
        def cell(n):
            log.write(f"{n}\\n")
            table.writerow([n, ask(str(n))])
        if __name__ == "__main__":
            with open("table.csv", "w", newline="") as file:
                table = csv.writer(file)
                table.writerow(["n", "reply"])
                ledger.map(cell, [{"n": n} for n in range(2)])
                ledger.map(cell, [{"n": n} for n in range(2, 4)])
                table.writerow(["end"])
        """
    )
    project.run("--scheduler", cluster.address)
    assert sorted((project / "log.txt").read_text().split()) == list("0123")
    first, *rows, last = (project / "table.csv").read_text().splitlines()
    assert (first, sorted(rows), last) == ("n,reply", [f"{n},re: {n}" for n in range(4)], "end")
    project.replay()


def test_a_later_map_reads_what_an_earlier_one_wrote_and_no_key_comes_back(project, provider, cluster):
    project.write("pkg/__init__.py", "")
    project.write("pkg/work.py", "def count(n): return len(open('all.txt').read().split())")
    project.write(
        "pkg/__main__.py",
        """
        import dataclasses, os, time, ledger
        from .work import count
        @dataclasses.dataclass
        class Arm:
            n: int
        def cell(arm):
            time.sleep(0.1)
            ledger.fact("n", arm.n)
            print(arm.n, file=open("all.txt", "a"))
            print("key:", os.environ["OPENAI_API_KEY"], file=open("settings.txt", "w"))
            print("private", file=open(".env", "w"))
        if __name__ == "__main__":
            ledger.map(cell, [{"arm": Arm(n)} for n in range(4)])
            print(ledger.map(cell, []), [outcome.value for outcome in ledger.map(count, [{"n": n} for n in range(3)])])
        """,
    )
    done = project.ledger("run", "--scheduler", cluster.address, "-m", "pkg")
    assert done.stdout == "[] [4, 4, 4]\n" and ".env" in done.stderr and not (project / ".env").exists()
    assert WORKER_KEY.encode() not in project.stored_bytes() + (project / "settings.txt").read_bytes()
    project.replay()


def test_a_package_that_only_a_cell_imports_is_missed_before_anything_is_sent(project, provider, cluster, tmp_path):
    (tmp_path / "here").mkdir()
    for name in ("scorer", "optional", "plots"):
        (tmp_path / "here" / f"{name}.py").touch()
    project.write("helper.py", "def grade():\n    from scorer import __name__")
    project.study(
        """
        import helper
        def cell(n):
            ask(str(n))
            try:
                import optional
            except ImportError:
                helper.grade()
        if __name__ == "__main__":
            import plots
            ledger.map(cell, [{"n": n} for n in range(2)])
        """
    )
    environment = {**project.env, "PYTHONPATH": str(tmp_path / "here")}
    said = project.run("--scheduler", cluster.address, code=2, env=environment).stderr
    assert "scorer" in said and not any(word in said for word in ("optional", "plots", "Traceback"))
    assert not provider.requests


@pytest.mark.heavy
def test_cells_recall_and_restart(project, provider, cluster):
    project.study(
        """
        @ledger.action
        def learn(n):
            return ask(f"learn {n}")
        def cell(n):
            learn(n)
            print(n, file=open("log.txt", "a"))
            if n == 2:
                ledger.restart()
            print("cell", n)
            return ask(f"{n} of {len(ledger.recall(learn))}")
        if __name__ == "__main__":
            print({outcome.status for outcome in ledger.map(cell, [{"n": n} for n in range(5)])})
        """
    )
    printed = project.run("--scheduler", cluster.address).stdout
    assert sorted(printed.splitlines()) == [*(f"cell {n}" for n in range(5)), "{'completed'}"]
    assert len(provider.prompts) == len(set(provider.prompts)) == 10
    assert project.replay()["restarts"] == 1


@pytest.mark.heavy
def test_ctrl_c_waits_for_the_workers_calls_and_leaves_the_workers_as_found(project, provider, cluster):
    hold(provider, "2a", "3a")
    project.study(TWO_CALLS)
    with cluster.client() as client:
        before = state_of_workers(client)
        process = start(project, cluster)
        eventually(lambda: {"2a", "3a"} <= set(provider.prompts))
        process.send_signal(signal.SIGINT)
        assert any("in flight (2)" in line for line in process.stderr)
        provider.release.set()
        assert "Traceback" not in finish(process, 3).stderr
        eventually(lambda: state_of_workers(client) == before)
        assert len(provider.prompts) == 6
    project.run()
    assert len(provider.prompts) == len(set(provider.prompts)) == 12
    project.replay()


def test_cells_see_the_scripts_absolute_paths_and_variables_and_a_changed_global_is_named(project, provider, cluster):
    project.write("items/a.txt", "alpha")
    project.write("items/b.txt", "beta")
    project.study(
        """
        from pathlib import Path
        HERE = Path(__file__).resolve().parent
        OUT, seen = os.path.join(HERE, "out"), []
        def cell(item):
            seen.append(item)
            Path(OUT, item.name).write_text(f"{ask(item.read_text() + os.environ['MARK'])} from {item}")
        if __name__ == "__main__":
            os.environ["MARK"] = "!"
            os.mkdir(OUT)
            ledger.map(cell, [{"item": path} for path in sorted(HERE.glob("items/*"))])
        """
    )
    assert "Cells change `seen`" in project.run("--scheduler", cluster.address).stderr
    assert (project / "out/b.txt").read_text(encoding="utf-8") == f"re: beta! from {project / 'items/b.txt'}"
    assert {event.body["path"] for event in project.events("input")} == {"items/a.txt", "items/b.txt"}
    assert project.replay()["outputs_compared"] == 2
