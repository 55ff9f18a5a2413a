"""COUNT cells, CONCURRENCY at a time: CALLS calls each with httpx, or with CALLS = 0, 200 ms of arithmetic."""

import os
import sys
import time

import ledger

count, concurrency, calls = map(int, sys.argv[1:4])
if calls:
    import httpx

    client = httpx.Client(verify=False, limits=httpx.Limits(max_connections=None), timeout=60)
    URL = os.environ["OPENAI_BASE_URL"] + "/chat/completions"


def spin() -> None:
    end = time.thread_time() + 0.2
    while time.thread_time() < end:
        sum(range(200_000))


def cell(n: int, arm: int = 0) -> None:
    for turn in range(calls):
        prompt = f"Question {n}.{turn} of {os.environ.get('TOPIC', 'none')}"
        reply = client.post(URL, json={"model": "m", "messages": [{"role": "user", "content": prompt}]})
        ledger.score("length", len(reply.content))
    if not calls:
        ledger.fact("n", n)
        spin()


if __name__ == "__main__":
    if len(sys.argv) > 4:  # plain Dask
        from distributed import Client

        with Client(sys.argv[4]) as dask:
            dask.gather(dask.map(lambda n: spin(), range(count), pure=False))
    else:
        ledger.map(cell, [{"n": n, "arm": n % 2} for n in range(count)], concurrency or None)
