"""256 callers in 4 processes, each making COUNT calls that do nothing, so that the runner's syncing is all there is."""

import asyncio
import multiprocessing
import sys

import ledger


@ledger.action
async def call(text: str) -> str:
    return text


async def caller(name: str) -> None:
    for n in range(int(sys.argv[1])):
        await call(f"{name} {n} " * 40)


async def process(number: int) -> None:
    await asyncio.gather(*(caller(f"{number}.{n}") for n in range(64)))


if __name__ == "__main__":
    processes = [multiprocessing.Process(target=lambda n=n: asyncio.run(process(n))) for n in range(4)]
    for each in processes:
        each.start()
    for each in processes:
        each.join()
