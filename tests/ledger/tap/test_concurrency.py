"""Concurrent studies against a server that answers out of order.

Each states as a fact the order in which things happened, which a replay must reach again.
"""

import random
import threading
import time

import pytest

from tests.support.project import ASK, finish

START = (
    ASK
    + """\
import asyncio, multiprocessing, queue, subprocess, sys, threading, time, uuid
from concurrent.futures import *
async def aask(text):
    async with httpx.AsyncClient(verify=False) as session:
        return (await session.post(URL, json=body(text))).json()["choices"][0]["message"]["content"]
log = []
"""
)

STUDIES = {
    "threads and a shared list": """
        threads = [threading.Thread(target=lambda n=n: log.extend(ask(f"{n} {k}") for k in "ab")) for n in range(5)]
        [thread.start() for thread in threads], [thread.join() for thread in threads]
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda n: log.append(ask(str(n))), range(10)))
    """,
    "as_completed and wait": """
        with ThreadPoolExecutor(4) as pool:
            log += [future.result() for future in as_completed([pool.submit(ask, str(n)) for n in range(8)])]
            log += [future.result() for future in as_completed({pool.submit(ask, f"s{n}") for n in range(8)}, 60)]
            pending = {pool.submit(ask, f"w{n}") for n in range(8)}
            while pending:
                done, pending = wait(pending, return_when=FIRST_COMPLETED)
                log.append([future.result() for future in done])
            log += [future.result() for future in wait([pool.submit(ask, f"a{n}") for n in range(8)]).done]
    """,
    "queue workers with their own ids and clocks": """
        def work(jobs, **how):
            while True:
                try:
                    n = jobs.get(**how)
                except queue.Empty:
                    return
                if n is None:
                    return
                began = time.time()
                log.append([ask(f"{n} {uuid.uuid4()}"), time.time() - began])
        for how in ({}, {"block": False}, {"timeout": 0.1}):
            jobs = queue.Queue()
            workers = [threading.Thread(target=work, args=[jobs], kwargs=how) for _ in range(4)]
            steps = [lambda: [each.start() for each in workers], lambda: [jobs.put(n) for n in range(10)]]
            [step() for step in (steps[::-1] if how else steps)]
            [jobs.put(None) for _ in workers if not how]
            [each.join() for each in workers]
    """,
    "timeouts of futures": """
        with ThreadPoolExecutor(6) as pool:
            futures = [pool.submit(ask, text) for text in ["a", "b", "c", "slow d", "e"]]
            for future in futures:
                try:
                    log.append(future.result(timeout=0.25))
                except TimeoutError:
                    log.append("late")
            log.append(len(wait([pool.submit(ask, text) for text in ["f", "slow g"]], timeout=0.25).done))
            try:
                for future in as_completed([pool.submit(ask, text) for text in ["h", "slow i"]], timeout=0.25):
                    log.append(future.result())
            except TimeoutError:
                log.append("late")
        assert log.count("late") >= 2
    """,
    "a heartbeat thread": """
        stop = threading.Event()
        def beat():
            while not stop.wait(0.01):
                log.append("beat")
        (heart := threading.Thread(target=beat)).start()
        for n in range(4):
            log.append(ask(str(n)))
        stop.set(), heart.join()
    """,
    "asyncio's ways to gather": """
        async def one(text):
            log.append(await aask(text))
            return text
        async def main():
            await asyncio.gather(*(one(f"g{n}") for n in range(5)))
            for each in asyncio.as_completed([aask(f"c{n}") for n in range(5)]):
                log.append(await each)
            async with asyncio.TaskGroup() as group:
                [group.create_task(one(f"t{n}")) for n in range(5)]
            done, _ = await asyncio.wait([asyncio.create_task(one(f"w{n}")) for n in range(5)])
            log.extend(task.result() for task in done)
            await asyncio.gather(*(asyncio.to_thread(lambda n=n: log.append(ask(f"h{n}"))) for n in range(5)))
        asyncio.run(main())
    """,
    "asyncio's ways to throttle": """
        async def main():
            gate, lock, jobs, free = asyncio.Semaphore(2), asyncio.Lock(), asyncio.Queue(), [0.0]
            async def gated(n):
                async with gate:
                    log.append(await aask(f"s{n}"))
            async def paced(n):
                async with lock:
                    while (left := free[0] - time.monotonic()) > 0:
                        await asyncio.sleep(left)
                    free[0] = time.monotonic() + 0.02
                log.append([await aask(f"r{n}"), asyncio.get_running_loop().time()])
            async def work(name):
                while True:
                    log.append([name, await aask(f"q{await jobs.get()} {uuid.uuid4()}")])
                    jobs.task_done()
            await asyncio.gather(*map(gated, range(6)))
            await asyncio.gather(*map(paced, range(6)))
            workers = [asyncio.create_task(work(name)) for name in "xyz"]
            [jobs.put_nowait(n) for n in range(8)]
            await jobs.join()
            [each.cancel() for each in workers]
        asyncio.run(main())
    """,
    "multiprocessing": """
        def job(n):
            return [ask(f"{n} {uuid.uuid4()}"), time.time()]
        if __name__ == "__main__":
            for method in ("fork", "spawn"):
                context = multiprocessing.get_context(method)
                with context.Pool(2) as pool:
                    log += [*pool.imap_unordered(job, range(4)), pool.apply_async(job, [4]).get(60)]
                with ProcessPoolExecutor(2, context) as pool:
                    log += [each.result() for each in as_completed([pool.submit(job, n) for n in range(4)])]
    """,
    "child interpreters": """
        if sys.argv[1:]:
            sys.exit(print(ask(f"{sys.argv[1]} {uuid.uuid4()}")))
        children = [subprocess.Popen([sys.executable, "study.py", name], stdout=subprocess.PIPE) for name in "ab"]
        log += [child.communicate()[0].decode() for child in children]
        log.append(os.popen(f"'{sys.executable}' study.py c").read())
    """,
}


@pytest.fixture(autouse=True)
def out_of_order(provider):
    delays, lock = random.Random(7), threading.Lock()

    def handler(request, reply):
        with lock:
            seconds = delays.uniform(0, 0.04)
        time.sleep(0.6 if request.prompt.startswith("slow") else seconds)
        reply.chat(f"{request.prompt} #{request.number}")

    provider.handler = handler


def record(project, code):
    project.study(code, START)
    with open(project / "study.py", "a") as file:
        file.write('\nif __name__ == "__main__":\n    ledger.fact("log", log)\n')


@pytest.mark.parametrize("replays", [1, pytest.param(10, marks=pytest.mark.heavy)])
@pytest.mark.parametrize("name", STUDIES)
def test_what_happened_happens_again_in_the_same_order(project, provider, name, replays):
    record(project, STUDIES[name])
    project.run()
    sent = len(provider.requests)
    assert len(project.events("return")) == sent > 0
    for _ in range(replays):
        receipt = project.replay()
        assert (receipt["reconstructed_llm_requests"], receipt["facts_exact"], receipt["notes"]) == (sent, 1, [])
    assert len(provider.requests) == sent


def test_fifty_calls_on_eight_threads_and_identical_ones_keep_their_own_answers(project, provider):
    code = """
        with ThreadPoolExecutor(8) as pool:
            log += pool.map(ask, [*map(str, range(40)), *["same"] * 10])
    """
    record(project, code)
    project.run()
    assert len(provider.requests) == len(project.events("intent")) == 50
    assert len(set(project.events("fact")[0].body["value"])) == 50
    assert project.replay()["reconstructed_llm_requests"] == 50


def test_a_wait_for_and_a_watchdog_fall_again(project, provider):
    provider.handler = lambda request, reply: provider.release.wait() if "hang" in request.prompt else reply.chat("ok")
    code = """
        async def main():
            log.append(await asyncio.wait_for(aask("quick"), 60))
            try:
                await asyncio.wait_for(aask("hang 1"), 0.3)
            except TimeoutError:
                log.append("timed out")
            call = asyncio.create_task(aask("hang 2"))
            for _ in range(3):
                await asyncio.sleep(0.1)
                log.append(call.done())
            call.cancel()
            log.append(await aask("after"))
        asyncio.run(main())
    """
    record(project, code)
    project.run(code=3)
    assert project.events("fact")[0].body["value"] == ["ok", "timed out", False, False, False, "ok"]
    assert project.replay()["facts_exact"] == 1


def test_a_timeout_still_holds_after_many_that_never_fell(project):
    code = """
        from ledger.tap.ambient import waits
        waits.MAX_TICKS = 3
        async def main():
            for n in range(6):
                log.append(await asyncio.wait_for(aask(str(n)), 60))
        asyncio.run(main())
        with ThreadPoolExecutor(1) as pool:
            log += [pool.submit(ask, str(n)).result(60) for n in range(6)]
    """
    record(project, code)
    project.run()
    assert project.replay()["reconstructed_llm_requests"] == 12


@pytest.mark.parametrize("max_ticks", [10_000, pytest.param(3, marks=pytest.mark.heavy)])
def test_a_heartbeat_does_not_keep_a_replay_waiting_for_a_sleep_that_is_gone(project, max_ticks):
    code = f"""
        from ledger.tap.ambient import waits
        waits.MAX_TICKS = {max_ticks}
        def warm_up():
            time.sleep(0.01)
        async def beat():
            while True:
                await asyncio.sleep(0.1)
        async def main():
            await asyncio.to_thread(warm_up)
            heartbeat = asyncio.create_task(beat())
            log.append(await aask("after the sleep"))
        asyncio.run(main())
    """
    record(project, code)
    project.run()
    project.edit("time.sleep(0.01)", "pass")
    replay = project.start("replay", "--provider-disabled", "--allow-changed-sources", env=project.bare_env)
    finish(replay, timeout=600)  # past the last recorded sleep, the heartbeat spins
