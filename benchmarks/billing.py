"""The bill and the reuse of a long-lived ledger, and a batch that is polled for a day."""

import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import Bench, Row, ledger_megabytes
from ledger.chain.store import Store
from samples.simulated_provider import Faults, SimulatedProvider

POLLS_A_DAY = 24 * 60


def fill(bench: Bench, folder: Path, revisions: int, calls: int) -> None:
    """Records so many revisions of so many priced calls each."""
    (folder / "ledger.toml").write_text("[prices.m]\ninput = 1\noutput = 2\n")
    for number in range(revisions):
        bench.time(folder, f"ledger run cells.py {calls // 10} 8 10", TOPIC=str(number))


def bill(bench: Bench, revisions: int = 500, calls: int = 400) -> Iterator[Row]:
    with bench.folder() as folder:
        fill(bench, folder, revisions, calls)
        commands = ("verify", "ls", "cost")
        best = {name: min(bench.time(folder, f"ledger {name}") for _ in range(bench.rounds)) for name in commands}
        reuse_s = min(_until_first_request(bench, folder, number) for number in range(bench.rounds))
    work = f"{revisions} revisions, {revisions * calls:,} calls"
    yield Row(f"{work}: from `ledger run --reuse all` to its first request", "", reuse_s, most=2, unit=" s")
    for name in commands[1:]:
        figures = f"{best[name]:.2f} against {best['verify']:.2f} s"
        yield Row(f"{work}: `{name}`, against `verify`", figures, best[name] / best["verify"], most=1)


def _until_first_request(bench: Bench, folder: Path, number: int) -> float:
    """To its return, since the intent has its time from before the earlier revisions were searched."""
    began = time.time()
    bench.time(folder, "ledger run --reuse all cells.py 1 1 1", TOPIC=f"new-{number}")
    with Store(folder / "study.ledger") as store:
        *_, last = store.select("seq > ? AND kind = 'return'", store.size - 100, bodies=False)
    return last.time / 1e6 - began


def polling(bench: Bench) -> Iterator[Row]:
    figures = []
    for polls in (1, POLLS_A_DAY):
        with SimulatedProvider(Faults(job_polls=polls)) as provider, bench.folder() as folder:
            bench.time(folder, "ledger run batch.py 1000", OPENAI_BASE_URL=provider.base_url)
            figures.append((ledger_megabytes(folder), bench.time(folder, "replay --provider-disabled")))
    (size, seconds), (day_size, day_seconds) = figures
    work = "a batch of 1,000, polled each minute for a day, against once"
    yield Row(f"{work}: the ledger", f"{day_size:.2f} against {size:.2f} MB", day_size / size)
    yield Row("the same: `replay`", f"{day_seconds:.2f} against {seconds:.2f} s", day_seconds / seconds)
