"""Losing a worker, the scheduler or the runner, on real Dask processes."""

import os
import signal
import time
from collections import Counter

import pytest

from samples.local_cluster import LocalCluster
from tests.support.cluster import (
    ENVIRONMENT,
    TWO_CALLS,
    copies_on,
    eventually,
    hold,
    holder_of,
    start,
)
from tests.support.project import ASK, codes, finish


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


@pytest.mark.heavy
def test_a_cell_that_went_on_after_a_lost_call_replays_though_it_never_ended(project, provider):
    hold(provider, "first", "second")
    project.study(
        """
        def cell(n):
            try:
                ask("first")
            except httpx.TransportError:
                ask("second")
        if __name__ == "__main__":
            ledger.map(cell, [{"n": 0}])
        """
    )
    with LocalCluster(2, ENVIRONMENT) as cluster:
        process = start(project, cluster)
        provider.wait_for(1)
        holder_of(cluster, 1).kill()
        eventually(lambda: "second" in provider.prompts)
        process.kill()
        finish(process, -9)
    project.ledger("freeze", "--reason", "out of time")
    assert project.replay()["reconstructed_llm_requests"] == 2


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


@pytest.mark.parametrize("victim", ["scheduler", pytest.param("runner", marks=pytest.mark.heavy)])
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
            eventually(lambda: not copies_on(cluster))
        assert len(provider.requests) == sent
        project.ledger("resolve", "--abandon")
        project.run(*(["--scheduler", cluster.address] if victim == "runner" else []), code=3)
    assert set(Counter(provider.prompts).values()) == {1}
    assert project.show()["cells"] == {"completed": 4, "ambiguous": 2}
    project.replay()


@pytest.mark.heavy
def test_a_worker_that_dies_while_it_imports_the_study_is_not_waited_for(project, provider, tmp_path):
    marker = tmp_path / "importing"
    slow = f"if os.environ.get('SL' + 'OW'): open({str(marker)!r}, 'w'); __import__('time').sleep(60)\n"
    project.study(slow + TWO_CALLS)
    with LocalCluster(1, ENVIRONMENT) as cluster, cluster.client() as client:
        cluster.add_worker(SLOW="1")
        client.wait_for_workers(2, timeout=60)
        process = start(project, cluster)
        eventually(marker.exists)
        cluster.workers[1].kill()
        finish(process)
    assert len(provider.prompts) == 12


@pytest.mark.heavy
def test_with_its_only_worker_gone_a_run_says_so_and_goes_on_when_another_comes(project, provider):
    hold(provider, "1b")
    project.study(TWO_CALLS)
    with LocalCluster(1, ENVIRONMENT) as cluster:
        process = start(project, cluster)
        eventually(lambda: "1b" in provider.prompts)
        cluster.workers[0].kill()
        assert any("no workers" in line for line in process.stderr)
        cluster.add_worker()
        finish(process, 3)
    assert project.show()["cells"] == {"completed": 5, "ambiguous": 1}
    assert len(provider.prompts) == len(set(provider.prompts)) == 12


@pytest.mark.heavy
@pytest.mark.parametrize("during", ["action", "attestation"])
def test_a_nanny_replaces_a_worker_of_several_threads(project, provider, during):
    def handler(request, reply):
        if request.method == "GET":
            provider.release.wait(90 * (during == "attestation"))
            reply.send({"models": [{"name": "m", "model": "m", "digest": "d"}]})
        else:
            provider.release.wait(90 * (during == "action"))
            reply.chat("ok")

    provider.handler = handler
    project.study(
        f"""
        def cell(n):
            return ({"ledger.action(ask)" if during == "action" else "ask"})(str(n))
        if __name__ == "__main__":
            ledger.map(cell, [{{"n": n}} for n in range(5)])
        """,
        protocol='[[attest]]\nvia = "ollama"\nmodels = { m = "d" }',
    )
    with LocalCluster(1, ENVIRONMENT, threads=2, nanny=True) as cluster, cluster.client() as client:
        process = start(project, cluster)
        provider.wait_for(2 if during == "action" else 4)
        (first,) = client.run(os.getpid).values()
        os.kill(first, signal.SIGKILL)
        eventually(lambda: len(project.events("failure")) >= 2) if during == "action" else time.sleep(8)
        provider.release.set()
        finish(process, 3 if during == "action" else 0)
    assert project.show()["cells"] == ({"completed": 3, "ambiguous": 2} if during == "action" else {"completed": 5})
    assert sorted(provider.prompts) == list("01234")
    project.replay()


@pytest.mark.heavy
def test_a_worker_that_outstays_worker_ttl_sends_nothing_more(project, provider):
    gate = []

    def handler(request, reply):
        if request.prompt == "0a":
            eventually(lambda: gate)
        if request.prompt == "last":
            provider.release.wait(60)
        reply.chat("ok")

    provider.handler = handler
    project.study(TWO_CALLS + '    ask("last")')
    with LocalCluster(2, {**ENVIRONMENT, "DASK_DISTRIBUTED__SCHEDULER__WORKER_TTL": "5s"}) as cluster:
        process = start(project, cluster)
        eventually(lambda: "0a" in provider.prompts)
        paused = holder_of(cluster, 1)
        paused.send_signal(signal.SIGSTOP)
        gate.append(True)
        eventually(lambda: "last" in provider.prompts)
        paused.send_signal(signal.SIGCONT)
        paused.wait(60)  # Dask closes it
        provider.release.set()
        finish(process, 3)
        assert not copies_on(cluster)
    shown = project.show()
    assert shown["cells"] == {"ambiguous": 1, "completed": 5} and shown["calls"]["late"] == 1
    assert len(provider.prompts) == len(set(provider.prompts)) == 12
    project.replay()


def test_a_cell_that_exits_stops_the_run_and_leaves_a_revision_that_replays(project, provider):
    def handler(request, reply):
        if request.prompt == "0":
            provider.wait_for(3)
        reply.chat("ok")

    provider.handler = handler
    project.study("""
        def cell(n):
            ask(str(n))
            if n == 0:
                raise SystemExit(0)
        if __name__ == "__main__":
            ledger.map(cell, [{"n": n} for n in range(3)])
    """)
    with LocalCluster(2, ENVIRONMENT) as cluster:
        assert "SystemExit" in finish(start(project, cluster), 2).stderr
    receipt = project.replay(code=3)
    assert (codes(receipt), receipt["reconstructed_llm_requests"]) == (["open_revision"], 3)
