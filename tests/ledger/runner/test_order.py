"""What happened before what is repeated by cause, and not by how long things take today."""

import time

import pytest

from tests.support.project import ASK, codes

ASYNC = (
    ASK
    + """\
import asyncio, threading, time
async def aask(text, **more):
    response = await session.post(URL, json=body(text, **more))
    return response.raise_for_status().json()["choices"][0]["message"]["content"]
session = httpx.AsyncClient(verify=False, limits=httpx.Limits(max_connections=None))
def compute(seconds):
    import _thread
    clock = time.pthread_getcpuclockid(_thread.get_ident())
    real = ledger.tap.turns.clock_gettime
    end = real(clock) + seconds
    while real(clock) < end:
        pass
"""
)

TWO_THREADS = """
    log = []
    def work(name, seconds):
        ask(name)
        compute(seconds)
        log.append(name)
    threads = [threading.Thread(target=work, args=each) for each in (("a", {a}), ("b", 0))]
    [thread.start() for thread in threads], [thread.join() for thread in threads]
    print(ask(" ".join(log)))
"""


def test_a_reply_waits_for_the_work_that_had_ended_before_it(project, provider):
    def handler(request, reply):
        if request.prompt == "b":
            while not (project.folder.parent / "computed").exists():
                time.sleep(0.05)
            time.sleep(0.3)
        reply.chat(request.prompt)

    provider.handler = handler
    done = "log.append(name); name == 'a' and ledger.action(lambda: open('../computed', 'w').close())()"
    project.study(TWO_THREADS.format(a=0.2).replace("log.append(name)", done), ASYNC)
    assert project.run().stdout == "a b\n"
    project.replay()


def test_a_reply_that_overtook_long_work_overtakes_it_again(project, provider):
    def handler(request, reply):
        provider.wait_for(2)
        time.sleep(0.2 * (request.prompt == "b"))
        reply.chat(request.prompt)

    provider.handler = handler
    project.study(TWO_THREADS.format(a=1.0), ASYNC)
    assert project.run().stdout == "b a\n"
    assert project.events("overtaken")
    project.replay()


def test_a_thread_that_waits_for_its_turn_keeps_no_other_from_its_answer(project):
    project.study("ledger.map(lambda n: ledger.score('size', len(ask(str(n)))), [{'n': n} for n in range(200)], 8)")
    project.run()
    assert len(project.events("overtaken")) < 6  # a starved runner can cause one or two


def test_a_resume_takes_its_replies_from_lanes_with_other_numbers(project, provider):
    code = """
        async def two(n):
            first = await aask(f"{n}a")
            if n == 2 and armed:
                os.kill(os.getpid(), 9)
            return first + await aask(f"{n}b")
        async def main():
            work = [asyncio.sleep(0)] * armed + [two(n) for n in range(3)]
            print([await task for task in list(map(asyncio.create_task, work))][armed:])
        armed = os.path.exists("../armed")
        asyncio.run(main())
    """

    def handler(request, reply):
        if request.prompt == "2a":
            provider.wait_for(5)
            time.sleep(0.5)
        reply.chat(request.prompt)

    provider.handler = handler
    project.study(code, ASYNC, '[stop]\non_ambiguous = "resend"')
    (project.folder.parent / "armed").touch()
    project.run(code=137)
    (project.folder.parent / "armed").unlink()
    assert project.run().stdout == "['0a0b', '1a1b', '2a2b']\n"
    assert sorted(set(provider.prompts)) == ["0a", "0b", "1a", "1b", "2a", "2b"]
    assert [provider.prompts.count(f"{n}a") for n in range(3)] == [1, 1, 1]
    project.replay()


def test_a_missing_cell_that_is_tried_again_counts_once(project, provider):
    provider.handler = lambda request, reply: reply.send({}, 503) if request.number < 3 else reply.chat("ok")
    project.study("with ledger.task(n=1): ask('a')", protocol="[stop]\nmax_missing_cells = 1")
    project.run(code=1)
    project.run(code=1)
    project.run()
    assert project.show()["status"] == "completed"


def test_an_error_that_was_caught_around_wait_for_is_not_tried_again(project, provider):
    provider.handler = lambda request, reply: reply.send({}, 500) if request.number == 1 else reply.chat("ok")
    code = """
        async def main():
            first, = await asyncio.gather(aask("a"), return_exceptions=True)
            await aask(type(first).__name__)
            if os.path.exists("../armed"):
                os.kill(os.getpid(), 9)
        asyncio.run(main())
    """
    project.study(code, ASYNC)
    (project.folder.parent / "armed").touch()
    project.run(code=137)
    (project.folder.parent / "armed").unlink()
    project.run(code=3)
    assert provider.prompts == ["a", "HTTPStatusError"]
    project.replay()


@pytest.mark.parametrize("then", ["freeze", "abandon"])
def test_a_gather_that_dies_replays(project, provider, then):
    def handler(request, reply):
        if request.prompt == "0":
            provider.wait_for(4)
            reply.chat("not a number")
        else:
            provider.release.wait(60)

    provider.handler = handler
    code = """
        async def one(n):
            if n == 4:
                await asyncio.sleep(600)
            await asyncio.to_thread(compute, 0.02 * n)
            with ledger.task(n=n):
                return int(await aask(str(n)))
        async def main():
            await asyncio.gather(*map(one, range(5)))
        asyncio.run(main())
    """
    project.study(code, ASYNC)
    project.run(code=1)
    if then == "abandon":
        project.ledger("resolve", "--abandon")
        project.run(code=1)
        assert codes(project.replay(code=3)) == ["open_revision"]
    project.ledger("freeze", "--reason", "it died")
    assert project.replay()["reconstructed_llm_requests"] == 4
    assert len(provider.requests) == 4
