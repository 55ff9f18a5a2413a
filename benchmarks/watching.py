"""What the kernel watch costs."""

from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import Bench, Row

OPENS = 50_000
FOLDERS, FILES_IN_EACH = 200, 1000


def watch(bench: Bench) -> Iterator[Row]:
    def measure(folder: Path) -> dict[str, float]:
        seconds = {}
        for setting in ("on", "off"):
            command = f"ledger run --ledger {setting}.ledger imports.py"
            seconds[setting] = bench.time(folder, command, SEALTRAIL_WATCH=setting)
        for runner in ("python", "ledger run"):
            few, many = (bench.time(folder, f"{runner} opens.py {opens}") for opens in (1, OPENS + 1))
            seconds[runner] = many - few
        return seconds

    m = bench.medians(measure)
    figures = f"{m['on']:.2f} against {m['off']:.2f} s"
    yield Row("importing pandas and openai: with the watch, against without", figures, m["on"] / m["off"], most=1.05)
    added_us = (m["ledger run"] - m["python"]) / OPENS * 1e6
    yield Row("added to opening a project file", f"mean of {OPENS:,}", added_us, most=40, unit=" µs")


def many_files(bench: Bench) -> Iterator[Row]:
    with bench.folder() as folder:
        for group in range(FOLDERS):
            (folder / f"data/{group}").mkdir(parents=True)
            for number in range(FILES_IN_EACH):
                (folder / f"data/{group}/{number}.txt").write_text(f"question {group} {number} " * 8)
        seconds = bench.time(folder, "ledger run many_files.py")
        peak_mb = bench.peak_mb
        unwatched = bench.time(folder, "ledger run --ledger off.ledger opens.py 1", SEALTRAIL_WATCH="off")
    work = f"recording a study that reads {FOLDERS * FILES_IN_EACH:,} different small files"
    yield Row(work, "one run", seconds, most=20, unit=" s")
    yield Row("the same", "peak memory", peak_mb, most=250, unit=" MB")
    yield Row("recording beside those files, unread, with no watch", "one run", unwatched, most=20, unit=" s")
