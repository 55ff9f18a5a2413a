"""A study that leans on one feature, at SIZE. It dies at its end if ../die is there."""

import json
import os
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote
from urllib.request import Request, urlopen

from prose import Prose

URL = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
prose = Prose(11)


def request(prompt: str, query: str = "", key: str = "") -> Request:
    body = json.dumps({"model": "m", "messages": [{"role": "user", "content": prompt}]}).encode()
    headers = {"content-type": "application/json", "authorization": f"Bearer {key or os.environ['OPENAI_API_KEY']}"}
    return Request(URL + query, body, headers)


def ask(prompt: str, query: str = "", key: str = "") -> str:
    with urlopen(request(prompt, query, key)) as reply:
        return json.load(reply)["choices"][0]["message"]["content"]


def prompts(count: int) -> list[str]:
    return [prose.text(300) for _ in range(count)]


def names(count: int, folder: str = "out") -> Iterator[Path]:
    os.makedirs(folder, exist_ok=True)
    return (Path(folder, f"{n}.txt") for n in range(count))


# Processes and programs


def pythons(size: int) -> None:
    import subprocess

    for _ in range(size):
        subprocess.run([sys.executable, __file__, "loop", "5"], check=True)


def forks(size: int) -> None:
    import multiprocessing

    for prompt in prompts(size):
        child = multiprocessing.get_context("fork").Process(target=lambda text=prompt: print(ask(text)[:40]))
        child.start()
        child.join()


def pool(size: int) -> None:
    import multiprocessing

    with multiprocessing.Pool(4) as workers:
        for answer in workers.imap_unordered(ask, prompts(size)):
            print(answer[:40])


def filters(size: int) -> None:
    import subprocess

    for path in names(size):
        path.write_text(ask(prose.text(300)))
        print(subprocess.check_output(["awk", "{print NF}", path], text=True), end="")


def agent(size: int) -> None:
    import subprocess

    for path in names(size):
        command = ask("What next?", "?say=" + quote(f"echo {prose.text(60)} | tee {path}; ls out | wc -l"))
        print(subprocess.run(command, shell=True, capture_output=True, text=True).stdout, end="")


# Files and printed text


def reads(size: int) -> None:
    print(sum(len(path.read_text()) for path in names(size, "data")))


def outside(size: int) -> None:
    for source, result in zip(names(size, "../data"), names(size, "../out"), strict=True):
        result.write_text(source.read_text().upper())


def writes(size: int) -> None:
    for path in names(size):
        path.write_text(prose.text(300))


def checkpoints(size: int) -> None:
    for n, prompt in enumerate(prompts(size)):
        with open("results.jsonl", "a") as file:
            print(json.dumps({"n": n, "answer": ask(prompt)}), file=file)
        Path(f"state.{n}.tmp").write_text(str(n))
        os.replace(f"state.{n}.tmp", "state.txt")


def tables(size: int) -> None:
    import csv
    import gzip
    import sqlite3

    rows = [(n, prose.text(80), n / 7) for n in range(size)]
    with open("rows.csv", "w") as plain, gzip.open("rows.csv.gz", "wt", compresslevel=1) as packed:
        csv.writer(plain).writerows(rows)
        csv.writer(packed).writerows(rows)
    with sqlite3.connect("rows.db") as database:
        database.execute("CREATE TABLE rows (n, text, share, made DEFAULT CURRENT_TIMESTAMP)")
        database.executemany("INSERT INTO rows (n, text, share) VALUES (?, ?, ?)", rows)


def prints(size: int) -> None:
    for n in range(size):
        print(n, prose.text(80))


def chatter(size: int) -> None:
    def work(n: int) -> None:
        for line in range(10):
            print(f"item {n}, line {line}")

    with ThreadPoolExecutor(8) as threads:
        list(threads.map(work, range(size)))


# Ambient values


def clocks(size: int) -> None:
    import datetime
    import logging

    logging.basicConfig(filename="times.txt", format="%(asctime)s %(message)s", level=logging.INFO)
    for _ in range(size):
        began = time.perf_counter()
        logging.info("%s %s", datetime.datetime.now(), time.perf_counter() - began)


def ids(size: int) -> None:
    import secrets
    import uuid

    for prompt in prompts(size):
        secrets.token_hex(16)  # this one never shows
        print(uuid.uuid4(), ask(f"{secrets.token_hex(8)} {prompt}")[:20])


def sleeps(size: int) -> None:
    def work(prompt: str) -> str:
        time.sleep(0.001)
        return ask(prompt)

    with ThreadPoolExecutor(16) as threads:
        for future in as_completed([threads.submit(work, prompt) for prompt in prompts(size)]):
            print(future.result()[:40])


def tasks(size: int, at_once: int = 32) -> None:
    import asyncio

    import aiohttp

    async def work(session: aiohttp.ClientSession, limit: asyncio.Semaphore, prompt: str) -> None:
        async with limit, asyncio.timeout(600):
            await asyncio.sleep(0.001)
            async with session.post(
                URL, data=request(prompt).data, headers={"content-type": "application/json"}
            ) as reply:
                print((await reply.json())["id"])

    async def main() -> None:
        async with aiohttp.ClientSession() as session:
            limit = asyncio.Semaphore(at_once)
            await asyncio.gather(*(work(session, limit, prompt) for prompt in prompts(size)))

    asyncio.run(main())


def crowd(size: int) -> None:
    tasks(size, at_once=size)


def queues(size: int) -> None:
    import queue
    import threading

    def work() -> None:
        for prompt in iter(todo.get, None):
            done.put(ask(prompt))

    todo, done = queue.Queue(), queue.Queue()
    for _ in range(8):
        threading.Thread(target=work).start()
    for prompt in [*prompts(size), *[None] * 8]:
        todo.put(prompt)
    for _ in range(size):
        print(done.get(timeout=600)[:40])


def temporary(size: int) -> None:
    import tempfile

    for _ in range(size):
        with tempfile.TemporaryDirectory() as folder:
            print(Path(folder).name, Path(folder, "draft.txt").write_text(prose.text(300)))


# Credentials


def _keys(count: int) -> list[str]:
    import hashlib

    return ["sk-" + hashlib.sha256(b"%d" % n).hexdigest()[:40] for n in range(count)]


def keys(size: int) -> None:
    for key in _keys(size):
        print(ask(prose.text(300), key=key)[:40])


def lookalikes(size: int) -> None:
    for key in _keys(size):
        print(ask(f'Is this a leak? api_key = "{key}" {prose.text(300)}')[:40])


def documents(size: int) -> None:
    lines = [f"{prose.text(70)} token_count = {n}" for n in range(size)]
    for n in range(5):
        ask("\n".join([f"Question {n}", *lines[n:], os.environ["OPENAI_API_KEY"]]))


# Reuse, and calls that go wrong


def loop(size: int) -> None:
    """EDIT=N changes every Nth prompt."""
    every = int(os.environ.get("EDIT", 0))
    for n, prompt in enumerate(prompts(size)):
        print(ask(prompt + " Be brief." * bool(every and n % every == 0))[:40])


def scores(size: int) -> None:
    """EDIT=1 changes a third of the results, and no request."""
    import ledger

    with open("scores.csv", "w") as file:
        for n in range(size):
            score = n % 5 + (n % 3 == 0 and "EDIT" in os.environ)
            ledger.fact(f"fact {n % 10}", score)
            print(n, score, sep=",", file=file)
            print(f"item {n}\nscore {score}")


def samples(size: int) -> None:
    with ThreadPoolExecutor(8) as threads:
        print(*(answer[:40] for answer in threads.map(ask, ["Pick a number."] * size)), sep="\n")


def shards(size: int) -> None:
    for shard in map(int, os.environ["SHARDS"].split()):
        for n in range(size):
            ask(f"Question {n} of shard {shard}")


def unfinished(size: int) -> None:
    streams = [urlopen(request(prompt, "?chunks=3")) for prompt in prompts(size)]
    die()
    print(sum(len(stream.read()) for stream in streams))


def dropped(size: int) -> None:
    for prompt in prompts(size):
        with suppress(OSError):
            ask(prompt, "?drop=2")
        print(ask(prompt, "?drop=2")[:40])


def stage(number: int) -> None:
    """One step of a pipeline, which reads what the one before it wrote."""
    for source, result in zip(names(20, f"stage{number - 1}"), names(20, f"stage{number}"), strict=True):
        result.write_text(ask(source.read_text() if number else source.name))


def die() -> None:
    if os.path.exists("../die"):
        os.remove("../die")
        os._exit(9)


if __name__ == "__main__":
    globals()[sys.argv[1]](int(sys.argv[2]))
    die()
