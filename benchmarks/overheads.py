"""What recording costs a study, against the same study with no recorder."""

import os
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.harness import Bench, Row
from ledger.chain.store import Store
from samples.local_cluster import LocalCluster


def _over(work: str, ours: float, bare: float, most: float | None, unit: str = "s") -> Row:
    return Row(work, f"{ours:.2f} against {bare:.2f} {unit}", ours / bare, most=most)


def _self_timed(bench: Bench, folder: Path, command: str) -> float:
    bench.time(folder, command)
    return float((folder.parent / "seconds").read_text())


def disk(bench: Bench) -> Iterator[Row]:
    """A call made on its own waits for two syncs, which no tuning can save."""
    times = []
    with bench.folder() as folder, open(folder / "log", "wb", buffering=0) as file:
        for _ in range(1000):
            began = time.perf_counter()
            file.write(bytes(4096))
            getattr(os, "fdatasync", os.fsync)(file.fileno())
            times.append(time.perf_counter() - began)
    yield Row("this disk: appending 4 KB and syncing it", "mean of 1,000", sum(times), unit=" ms")


def stacks(bench: Bench) -> Iterator[Row]:
    def added_ms(stack: str, folder: Path) -> float:
        times = [
            bench.time(folder, f"{runner} chats.py {stack} {calls} 1")
            for calls in (1, 1001)
            for runner in ("python", f"ledger run --ledger {stack}{calls}.ledger")
        ]
        return (times[3] - times[2]) - (times[1] - times[0])

    names = ("httpx", "requests", "aiohttp", "urllib")
    m = bench.medians(lambda folder: {stack: added_ms(stack, folder) for stack in names})
    for stack in names[1:]:
        yield _over(f"added to a call: {stack}, against httpx", m[stack], m["httpx"], 1.5, "ms")


def computing(bench: Bench) -> Iterator[Row]:
    script = "shapes.py arithmetic 60000"
    m = bench.medians(
        lambda folder: {runner: _self_timed(bench, folder, f"{runner} {script}") for runner in ("python", "ledger run")}
    )
    yield _over("a CPU-bound study, start-up aside, against `python`", m["ledger run"], m["python"], 1.03)


def concurrency(bench: Bench) -> Iterator[Row]:
    slow = partial(bench.time, OPENAI_BASE_URL=f"{bench.origin}/slow/v1")
    m = bench.medians(
        lambda folder: {by: slow(folder, f"{by} cells.py 1000 64 1") for by in ("python", "ledger run")}, 1
    )
    yield _over("1,000 cells, 64 at a time, 500 ms a reply, against `python`", m["ledger run"], m["python"], 1.1)


def resuming(bench: Bench) -> Iterator[Row]:
    def measure(folder: Path) -> dict[str, float]:
        (folder.parent / "die").touch()
        bench.time(folder, "ledger run shapes.py resumed 2000", expect=9)
        return {
            "resume": bench.time(folder, "ledger run shapes.py resumed 2000"),
            "replay": bench.time(folder, "replay"),
        }

    m = bench.medians(measure)
    yield _over("a resume through 2,000 recorded calls, against their replay", m["resume"], m["replay"], 1.2)


def recall(bench: Bench) -> Iterator[Row]:
    figures = {}
    for actions in (1000, 100_000):
        with bench.folder() as folder:
            seconds = _self_timed(bench, folder, f"ledger run shapes.py recall {actions}")
            with Store(folder / "study.ledger") as store:
                query = "SELECT avg(length(body)) FROM events WHERE kind = 'recall'"
                figures[actions] = seconds * 1000, store.connection.execute(query).fetchone()[0]
    (small_ms, small_bytes), (large_ms, large_bytes) = figures.values()
    yield _over("`recall` of 10 among 100,000 actions, against among 1,000: time", large_ms, small_ms, 2, "ms")
    yield _over("the same: body stored", large_bytes, small_bytes, 2, "bytes")


def cluster(bench: Bench) -> Iterator[Row]:
    times = {}
    for workers in (1, 2):
        with LocalCluster(workers, bench.environment) as running, bench.folder() as folder:
            bench.time(folder, f"ledger run --scheduler {running.address} cells.py 4 0 0")  # the workers warm up
            times[workers] = bench.time(folder, f"ledger run --scheduler {running.address} cells.py 200 0 0")
            if workers == 2:
                plain = bench.time(folder, f"python cells.py 200 0 0 {running.address}")
    yield _over("200 cells of 200 ms on two workers, against plain Dask", times[2], plain, 1.15)
    yield Row(
        "the same on one worker, against two", f"{times[1]:.2f} against {times[2]:.2f} s", times[1] / times[2], 1.7
    )


def syncing(bench: Bench) -> Iterator[Row]:
    m = bench.medians(
        lambda folder: {str(n): bench.time(folder, f"ledger run --ledger {n}.ledger callers.py {n}") for n in (1, 81)}
    )
    seconds = m["81"] - m["1"]
    yield Row("calls that one runner syncs, 256 callers", f"20,480 in {seconds:.2f} s", 20_480 / seconds, unit="/s")
