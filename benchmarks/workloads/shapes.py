"""One of several shapes of work, at SIZE. Those that time a part of themselves write its seconds to ../seconds."""

import base64
import json
import os
import random
import re
import sys
import timeit

import httpx
from prose import Prose

import ledger

URL = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
client, prose = httpx.Client(verify=False, timeout=120), Prose(7)


def turn(messages: list[dict[str, object]], content: object) -> None:
    messages.append({"role": "user", "content": content})
    messages.append(client.post(URL, json={"model": "m", "messages": messages}).json()["choices"][0]["message"])


def interleaved(size: int) -> None:
    chats: list[list[dict[str, object]]] = [[] for _ in range(size)]
    for _ in range(30):
        for messages in chats:
            turn(messages, prose.text(500))


def window(size: int) -> None:
    messages: list[dict[str, object]] = [{"role": "system", "content": prose.text(2000)}]
    for _ in range(size):
        del messages[1:-40]
        turn(messages, prose.text(500))


def images(size: int) -> None:
    for n in range(size):
        messages: list[dict[str, object]] = []
        url = "data:image/png;base64," + base64.b64encode(random.Random(n).randbytes(750_000)).decode()
        turn(messages, [{"type": "image_url", "image_url": {"url": url}}])
        turn(messages, prose.text(500))


def replies(size: int) -> None:
    for n in range(size):
        client.post(URL, params={"bytes": 10_000_000}, json={"model": "m", "messages": [], "n": n})


def stream(size: int) -> None:
    for n in range(5):
        with client.stream("POST", URL, params={"chunks": size}, json={"model": "m", "messages": [], "n": n}) as reply:
            print(sum(1 for _ in reply.iter_lines()))


def sources(size: int) -> None:
    for n in range(size):
        __import__(f"many.m{n}")
    turn([], "done")


def facts(size: int) -> None:
    for n in range(size):
        with ledger.task(n=n):
            ledger.fact("value", [n, n / 7], ulps=2)
            ledger.score("score", n % 2)


@ledger.action
def observe(n: int) -> float:
    return n / 7


def report(seconds: float) -> None:
    with open("../seconds", "w") as file:
        file.write(str(seconds))


def recall(size: int) -> None:
    for block in range(size // 10):
        with ledger.task(block=block):
            for n in range(10):
                observe(n)
    report(min(timeit.repeat(lambda: ledger.recall(observe, block=7), number=200, repeat=5)) / 200)


def arithmetic(size: int) -> None:
    def work() -> None:
        rows = [{"n": n, "text": f"row {n * n % 1009}"} for n in range(size)]
        rows.sort(key=lambda row: re.sub(r"\d", "", str(row["text"])) + str(row["n"]))
        ledger.fact("sum", sum(len(json.dumps(row)) + n % 7 for n, row in enumerate(rows)))

    report(min(timeit.repeat(work, number=1, repeat=5)))


def resumed(size: int) -> None:
    for n in range(size):
        turn([], f"{n} {prose.text(500)}")
    if os.path.exists("../die"):
        os.remove("../die")
        os._exit(9)


globals()[sys.argv[1]](int(sys.argv[2]))
