"""How time and memory grow with the work."""

import subprocess
import sysconfig
import venv
from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import Bench, Row, against

RELEASE = "23a23cd"
"""The commit of release 0.1.0."""


def million(bench: Bench) -> Iterator[Row]:
    with bench.folder() as folder:
        bench.time(folder, "python events.py ledger 1000000")
        verify = bench.time(folder, "ledger verify")
        yield Row("`verify` of a million events: peak memory", f"{verify:.2f} s", bench.peak_mb, most=200, unit=" MB")
        run = bench.time(folder, "ledger run actions.py 1")
        yield Row("a small run added to them, against `verify`", f"{run:.2f} s", run / verify)


def views(bench: Bench) -> Iterator[Row]:
    with bench.folder() as folder:
        bench.time(folder, "ledger run cells.py 10000 8 10")
        verify = bench.time(folder, "ledger verify")
        work = "100,000 calls in 10,000 cells"
        for name, command, most in (
            ("show", "ledger show --by arm", 2),
            ("report", "ledger report -o ../report.html", None),
            ("diff", "ledger diff r1 r2", 4),
        ):
            if name == "diff":
                bench.time(folder, "ledger run cells.py 10000 8 10", TOPIC="another")
                verify = bench.time(folder, "ledger verify")
            seconds = bench.time(folder, command, expect=int(name == "diff"))
            figures = f"{seconds:.2f} against {verify:.2f} s"
            yield Row(f"{work}: `{name}`, against `verify` of that ledger", figures, seconds / verify, most=most)
            yield Row("the same: peak memory", "", bench.peak_mb, most=most and 300, unit=" MB")


def _release(bench: Bench) -> str:
    """The `ledger` command of the last release. It has this environment's packages, and none of its start-up hooks."""
    home = bench.home / "release"
    venv.create(home, symlinks=True)
    source = subprocess.run(["git", "archive", RELEASE], cwd=Path(__file__).parents[1], capture_output=True, check=True)
    subprocess.run(["tar", "x"], cwd=home, input=source.stdout, check=True)
    paths = f"{home}\n{sysconfig.get_path('purelib')}"
    next(home.glob("lib/*/site-packages")).joinpath("release.pth").write_text(paths)
    (home / "bin" / "command.py").write_text("from ledger.cli import main\nmain()\n")
    return f"{home}/bin/python {home}/bin/command.py"


def cells(bench: Bench, count: int = 100_000) -> Iterator[Row]:
    """Each version reads the ledger that it recorded."""
    work, record, release = f"{count:,} one-call cells", f"run cells.py {count} 8 1", _release(bench)
    with bench.folder() as folder, bench.folder() as released:
        bench.time(folder, f"ledger {record}")
        bench.time(released, f"{release} {record}")
        for command in ("verify", "report -o ../report.html", "export ../public"):
            name, was = command.split()[0], bench.time(released, f"{release} {command}")
            was_mb, now = bench.peak_mb, bench.time(folder, f"ledger {command}")
            yield Row(
                f"`{name}` of {work}: peak memory", f"0.1.0: {was_mb:.0f} MB", bench.peak_mb, most=150, unit=" MB"
            )
            yield against("the same: time, against 0.1.0", now, was, 2)
        seconds = bench.time(folder, "ledger show --by arm")
        yield Row(f"`show` of {work}: peak memory", f"{seconds:.1f} s", bench.peak_mb, most=150, unit=" MB")
        bench.time(folder, f"ledger {record}", TOPIC="another")
        seconds = bench.time(folder, "ledger diff r1 r2", expect=1)
        yield Row("`diff` of two such revisions: peak memory", f"{seconds:.1f} s", bench.peak_mb, most=200, unit=" MB")


def _above_the_script(bench: Bench, script: str) -> dict[str, float]:
    """By how many MB the largest process of a run and of its replay passes the script under plain Python."""
    peaks = {}
    with bench.folder() as folder:
        for name, command in (("script", f"python {script}"), ("run", f"ledger run {script}"), ("replay", "replay")):
            bench.time(folder, command)
            peaks[name] = bench.peak_mb
    return {name: peaks[name] - peaks["script"] for name in ("run", "replay")}


def calls(bench: Bench, count: int = 200_000) -> Iterator[Row]:
    """A loop's script is small, so its largest process is the runner. With cells, it may be the study."""
    small, large = (_above_the_script(bench, f"chats.py httpx {size} 1") for size in (count // 10, count))
    for name, above in large.items():
        yield Row(f"`{name}` of {count:,} calls in a loop: memory above the script's", "", above, most=100, unit=" MB")
        each = (above - small[name]) / (count - count // 10)
        million, slope = above + each * (1_000_000 - count), f"{each * 2**20:.0f} bytes a call"
        yield Row("the same for a million calls, extrapolated", slope, million, most=300, unit=" MB")
    for name, above in _above_the_script(bench, f"cells.py {count} 8 1").items():
        yield Row(f"`{name}` of {count:,} one-call cells: memory above the script's", "", above, most=100, unit=" MB")
