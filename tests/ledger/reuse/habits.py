"""Ways in which studies share out their items. Each fills `out` with replies to requests that are all identical."""

START = """
import asyncio, collections, multiprocessing, multiprocessing.pool, queue, threading, time
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, as_completed, wait
out, N = {}, 8
def first(n):
    ask(f"question {n}")
    return n
def in_threads(work, count=3):
    threads = [threading.Thread(target=work) for _ in range(count)]
    [each.start() for each in threads], [each.join() for each in threads]
"""
HABITS = {
    "a list": """
todo = list(range(N))
def work():
    while todo:
        n = todo.pop()
        out[n] = ask("same")
in_threads(work)
""",
    "an iterator, with sleeps": """
todo = iter(range(N))
def work():
    for n in todo:
        out[n] = ask("same")
        time.sleep(0.02)
in_threads(work)
""",
    "a SimpleQueue, with an action after each request": """
import ledger
todo = queue.SimpleQueue()
[todo.put(n) for n in [*range(N), None, None, None]]
@ledger.action
def check(n):
    time.sleep(0.01 * (n % 3))
def work():
    while (n := todo.get()) is not None:
        out[n] = ask("same")
        check(n)
in_threads(work)
""",
    "a list, with a program after each request": """
import subprocess, sys
todo = list(range(N))
def work():
    while todo:
        n = todo.pop()
        out[n] = ask("same")
        subprocess.run([sys.executable, "-c", "import os, time; time.sleep(os.urandom(1)[0] / 1e3)"])
in_threads(work)
""",
    "a queue whose items go back into it": """
todo = queue.Queue()
[todo.put(n) for n in range(4)]
def work():
    while not todo.empty():
        out.setdefault(n := todo.get(), []).append(ask("same"))
        if len(out[n]) < 2:
            todo.put(n)
in_threads(work, 2)
""",
    "a deque among asyncio tasks": """
todo = collections.deque(range(N))
async def work():
    while todo:
        n = todo.popleft()
        out[n] = await asyncio.to_thread(ask, "same")
async def main():
    await asyncio.gather(work(), work(), work())
asyncio.run(main())
""",
    "wait": """
with ThreadPoolExecutor(4) as pool:
    left = {pool.submit(first, n) for n in range(N)}
    while left:
        done, left = wait(left, return_when=FIRST_COMPLETED)
        for each in done:
            out[each.result()] = ask("same")
""",
    "wait, which starts the next input": """
with ThreadPoolExecutor(3) as pool:
    todo, running = list(range(N)), {}
    while todo or running:
        while todo and len(running) < 3:
            running[pool.submit(ask, "same")] = todo.pop()
        for each in wait(running, timeout=0.03, return_when=FIRST_COMPLETED).done:
            out[running.pop(each)] = each.result()
""",
    "as_completed": """
with ThreadPoolExecutor(4) as pool:
    futures = [pool.submit(first, n) for n in range(N)]
    time.sleep(0.05)
    for each in as_completed(futures):
        out[each.result()] = ask("same")
""",
    "imap_unordered": """
with multiprocessing.get_context("fork").Pool(3) as pool:
    for n in pool.imap_unordered(first, range(N)):
        out[n] = ask("same")
""",
    "joblib's unordered generator": """
from joblib import Parallel, delayed
for n in Parallel(4, prefer="threads", return_as="generator_unordered")(delayed(first)(n) for n in range(N)):
    out[n] = ask("same")
""",
    "asyncio.wait": """
async def main():
    left = {asyncio.create_task(asyncio.to_thread(first, n)) for n in range(4)}
    while left:
        done, left = await asyncio.wait(left, return_when=FIRST_COMPLETED)
        for each in done:
            out[each.result()] = await asyncio.to_thread(ask, "same")
asyncio.run(main())
""",
}
