"""Cells on real Dask scheduler and worker processes."""

import os
import signal
import sys
import time
from collections import Counter

import pytest

from samples.local_cluster import LocalCluster
from tests.support.project import ASK, KEY, OPENAI, finish
from tests.support.provider import refusing_socket

WORKER_KEY = "sk-worker-77c1d0e9a3b54f21"
ENVIRONMENT = {"PATH": os.environ["PATH"], "OPENAI_API_KEY": WORKER_KEY, "ON_WORKER": "yes"}

TWO_CALLS = """
def patiently(text):
    try:
        return ask(text)
    except httpx.TransportError:
        return ask(text)
def cell(n):
    first = patiently(f"{n}a")
    print(n, file=open("log.txt", "a"))
    ledger.score("s", len(patiently(f"{n}b")))
    return first
if __name__ == "__main__":
    print([outcome.status for outcome in ledger.map(cell, [{"n": n} for n in range(6)])])
"""


@pytest.fixture(scope="module")
def cluster():
    with LocalCluster(2, ENVIRONMENT) as running:
        yield running


def hold(provider, *prompts):
    """The server holds these until `provider.release` is set."""

    def handler(request, reply):
        if request.prompt in prompts:
            provider.release.wait(90)
        reply.chat(f"re: {request.prompt}")

    provider.handler = handler


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def holder_of(cluster, task):
    with cluster.client() as client:
        [address] = [at for at, keys in client.processing().items() if any(f"cell-{task}-" in str(k) for k in keys)]
        return cluster.workers[int(client.scheduler_info()["workers"][address]["name"][1:])]


def start(project, cluster):
    return project.start("ledger", "run", "--scheduler", cluster.address, "study.py")


def state_of_workers(client):
    def look():
        import psutil

        loaded = [name for name in ("openai", "httpx", "__mp_main__.study") if name in sys.modules]
        return os.getcwd(), dict(os.environ), sys.path, loaded, len(psutil.Process().children())

    queues = client.run_on_scheduler(lambda dask_scheduler: list(dask_scheduler.extensions["queues"].queues))
    return client.run(look), queues


def test_an_unchanged_study_runs_on_workers_that_share_no_folder_and_replays_without_them(project, provider, cluster):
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
    assert not list(cluster.folder.rglob("sealtrail-*"))
    assert "'RE: GREEK DELTA?!'] ['0.txt', '1.txt', '2.txt', '3.txt']" in printed and "cell 3 True" in printed
    assert sorted((project / "all.txt").read_text().split()) == ["0", "1", "2", "3", "start"]
    assert {request.headers["authorization"] for request in provider.requests} == {f"Bearer {WORKER_KEY}"}
    assert WORKER_KEY.encode() not in project.stored_bytes() and KEY.encode() not in project.stored_bytes()
    assert [event.body["value"] for event in project.events("fact")][:4] == ["yes"] * 4
    assert {event.body["name"] for event in project.events("worker")} == {"w0", "w1"}
    assert [event.body["path"] for event in project.events("input")] == ["data/words.txt"]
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


def test_a_killed_workers_cell_runs_again_from_the_ledger(project, provider):
    hold(provider, "0b")
    project.study(TWO_CALLS)
    with LocalCluster(2, ENVIRONMENT) as cluster:
        process = start(project, cluster)
        eventually(lambda: "0b" in provider.prompts)
        holder_of(cluster, 1).kill()
        assert finish(process, 3).stdout == f"{['ambiguous', *['completed'] * 5]}\n"
    assert set(Counter(provider.prompts).values()) == {1} and len(provider.prompts) == 12
    assert sorted((project / "log.txt").read_text().split()) == list("012345")
    project.replay()


def test_a_paused_worker_is_fenced_and_what_it_returns_is_late(project, provider):
    gate = []

    def handler(request, reply):
        if request.prompt == "0b":
            eventually(lambda: gate)
        if request.prompt == "last":
            provider.release.wait(60)
        reply.chat("ok")

    provider.handler = handler
    project.study(TWO_CALLS + '    ask("last")')
    with LocalCluster(2, ENVIRONMENT) as cluster, cluster.client() as client:
        process = start(project, cluster)
        eventually(lambda: "0b" in provider.prompts)
        paused = holder_of(cluster, 1)
        name = f"w{cluster.workers.index(paused)}"
        [address] = [at for at, info in client.scheduler_info()["workers"].items() if info["name"] == name]
        paused.send_signal(signal.SIGSTOP)
        gate.append(True)

        async def time_out(dask_scheduler):  # as the scheduler does once `worker-ttl` has passed
            await dask_scheduler.remove_worker(address, stimulus_id="silent", close=False)

        client.run_on_scheduler(time_out)
        eventually(lambda: "last" in provider.prompts)
        paused.send_signal(signal.SIGCONT)
        eventually(lambda: any(event.body.get("late") for event in project.events("return")))
        provider.release.set()
        finish(process, 3)
    shown = project.show()
    assert shown["cells"] == {"ambiguous": 1, "completed": 5} and shown["calls"]["late"] == 1
    assert set(Counter(provider.prompts).values()) == {1}
    project.replay()


@pytest.mark.parametrize("victim", ["scheduler", "runner"])
def test_after_a_kill_the_revision_resumes_with_or_without_the_cluster(project, provider, victim):
    hold(provider, "2a", "3a")
    project.study(TWO_CALLS, ASK)
    with LocalCluster(2, ENVIRONMENT) as cluster:
        process = start(project, cluster)
        eventually(lambda: {"2a", "3a"} <= set(provider.prompts))
        (cluster.scheduler if victim == "scheduler" else process).kill()
        said = finish(process, 3 if victim == "scheduler" else -9).stderr
        assert victim == "runner" or ("scheduler was lost" in said and "Traceback" not in said)
        sent = len(provider.requests)
        provider.release.set()
        if victim == "runner":  # the workers give it up, clean up, and send nothing more
            eventually(lambda: not list(cluster.folder.rglob("sealtrail-*")))
        assert len(provider.requests) == sent
        project.ledger("resolve", "--abandon")
        project.run(*(["--scheduler", cluster.address] if victim == "runner" else []), code=3)
    assert set(Counter(provider.prompts).values()) == {1}
    assert project.show()["cells"] == {"completed": 4, "ambiguous": 2}
    project.replay()
