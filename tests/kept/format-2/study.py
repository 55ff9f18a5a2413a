"""A small study that leaves most kinds of event, with the standard library alone. Its replies were simulated."""

import json
import os
import time
from decimal import Decimal
from urllib.request import Request, urlopen

import ledger


def legal(size):
    if size < 0:
        raise ledger.Rejected("no such size")


@ledger.action(check=legal, key=lambda size: size)
def measure(size):
    return size / 3, Decimal(size)


def chat(topic):
    messages = [{"role": "system", "content": " ".join(f"rule{n}" for n in range(400))}]
    for turn in range(3):
        messages.append({"role": "user", "content": f"{topic} {turn}"})
        body = json.dumps({"model": "m", "messages": messages, "max_tokens": 50}).encode()
        with urlopen(Request(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body)) as reply:
            messages.append(json.load(reply)["choices"][0]["message"])
    time.sleep(0.01)
    ledger.fact("third", measure(len(topic)), ulps=4)
    ledger.score("length", len(messages[-1]["content"]))
    return topic.upper()


with open("topics.txt", encoding="utf-8") as topics:
    outcomes = ledger.map(chat, [{"topic": topic} for topic in topics.read().split()], concurrency=2)
ledger.restart()
with ledger.task(phase="analysis"):
    try:
        measure(-1)
    except ledger.Rejected as rejection:
        print(rejection)
    ledger.fact("odd", [float("nan"), 2**64, "\udc00", b"\xff", {1}, len(ledger.recall(measure))])
with open("results.txt", "w", encoding="utf-8") as results:
    print([outcome.value for outcome in outcomes], time.time(), file=results)
