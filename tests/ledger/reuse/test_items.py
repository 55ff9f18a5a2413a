"""Items that come from a queue or from `as_completed` keep their replies, though an edit changes their order."""

import time

import pytest

START = """
import asyncio, queue, threading, time
from concurrent.futures import ThreadPoolExecutor, as_completed
out = {}
def first(n):
    ask("slow" if n == 0 else f"quick {n}")
    time.sleep(0.03 * n)
    return n
def in_threads(work, count):
    threads = [threading.Thread(target=work) for _ in range(count)]
    [each.start() for each in threads], [each.join() for each in threads]
"""
STUDIES = {
    "threads": """
todo = queue.Queue()
for n in [*range(9), None, None]:
    todo.put(n)
def work():
    while (n := todo.get()) is not None:
        out[n] = ask("same")
        first(n)
in_threads(work, 2)
""",
    "a queue that is filled in the order of completion": """
done = queue.Queue()
with ThreadPoolExecutor(4) as pool:
    for n in range(4):
        pool.submit(lambda n: done.put(first(n)), n)
    for _ in range(4):
        n = done.get()
        out[n] = ask("same")
""",
    "processes": """
import multiprocessing
fork = multiprocessing.get_context("fork")
todo, done = fork.Queue(), fork.Queue()
def work():
    global client
    client = httpx.Client(verify=False)
    while (n := todo.get()) is not None:
        done.put((n, ask("same")))
        first(n)
[fork.Process(target=work).start() for _ in range(2)]
[todo.put(n) for n in [*range(9), None, None]]
out = dict(done.get() for _ in range(9))
""",
    "asyncio tasks": """
async def work(todo):
    while not todo.empty():
        n = await todo.get()
        out[n] = await asyncio.to_thread(ask, "same")
        await asyncio.to_thread(first, n)
async def main():
    todo = asyncio.Queue()
    for n in range(9):
        await todo.put(n)
    await asyncio.gather(work(todo), work(todo))
asyncio.run(main())
""",
    "as_completed": """
with ThreadPoolExecutor(4) as pool:
    for each in as_completed([pool.submit(first, n) for n in range(4)]):
        out[each.result()] = ask("same")
out[9] = ask("same")
""",
    "joblib's unordered generator": """
from joblib import Parallel, delayed
for n in Parallel(4, prefer="threads", return_as="generator_unordered")(delayed(first)(n) for n in range(4)):
    out[n] = ask("same")
out[9] = ask("same")
""",
    "asyncio.as_completed": """
async def main():
    for each in asyncio.as_completed([asyncio.to_thread(first, n) for n in range(4)]):
        n = await each
        out[n] = ask("same"), await asyncio.to_thread(ask, "same")
    out[9] = ask("same")
asyncio.run(main())
""",
}
REFILLING = """
done = queue.Queue()
def work(n):
    out[n] = ask("same")
    done.put(first(n))
with ThreadPoolExecutor(2) as pool:
    for n in range(8):
        if n >= 2:
            done.get()
        pool.submit(work, n)
"""
BORROWING = """
keys = queue.Queue()
keys.put("a"), keys.put("b")
def work(n):
    first(n)
    key = keys.get()
    out[n] = ask("same")
    keys.put(key)
list(ThreadPoolExecutor(4).map(work, range(4)))
"""


@pytest.fixture
def rerun(project, provider):
    """Records a study whose first item is answered last, and reuses it after an edit that begins with a new request."""
    usual = provider.handler

    def respond(request, reply):
        time.sleep(0.7 * (request.prompt == "slow"))
        usual(request, reply)

    def run(study):
        provider.handler = respond
        project.study(f"{START}{study}print(sorted(out.items()))")
        first = project.run().stdout
        project.replay()
        paid = len(provider.requests)
        project.edit("out = {}", "out = {}; ask('new')")
        assert (project.run("--reuse", "r1").stdout, len(provider.requests)) == (first, paid + 1)

    return run


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.heavy] * (name != "threads")) for name in STUDIES]
)
def test_each_item_keeps_its_reply(rerun, name):
    rerun(STUDIES[name])


def test_a_key_that_is_borrowed_from_a_queue_is_no_item(rerun):
    rerun(BORROWING)


def test_an_input_that_starts_when_any_result_comes_keeps_its_own_reply(rerun):
    rerun(REFILLING)
