"""How time and memory grow with the work."""

import subprocess
import sysconfig
import venv
from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import Bench, Row, against, ledger_megabytes

RELEASE = "23a23cd"
"""The commit of release 0.1.0."""
SHAPES = {
    "interleaved": ("interleaved chats of 30 turns", 10),
    "window": ("turns of a sliding window", 300),
    "images": ("chats about a 1 MB image", 5),
    "replies": ("replies of 10 MB", 1),
    "stream": ("chunks in each of 5 streams", 1000),
    "sources": ("source files, all imported", 1000),
    "facts": ("tasks with a fact and a score", 1000),
}
COMMANDS = [
    "ledger verify",
    "replay",
    "ledger show",
    "ledger log --bodies",
    "ledger diff r1 r1",
    "ledger report -o ../report.html",
    "ledger export ../public",
    "ledger export --replayable ../replayable",
    "ledger restore r1 ../restored",
    "ledger restore --outputs r1 ../with-outputs",
    "ledger ls",
    "ledger cost",
    "seals check",
]


def _name(command: str) -> str:
    """Without its arguments, and with an option only if that tells it from another command."""
    words = command.removeprefix("ledger ").split()
    return " ".join(words[: 2 if words[0] == "seals" or {"--replayable", "--outputs"} & {*words} else 1])


def _commands(bench: Bench, folder: Path) -> dict[str, float]:
    return {_name(command): bench.time(folder, command) for command in COMMANDS}


def _worst(work: str, small: dict[str, float], large: dict[str, float], more: str = "") -> Row:
    worst = max(small, key=lambda name: large[name] / small[name])
    times = ", ".join(f"{name} {seconds:.1f}" for name, seconds in large.items())
    return Row(f"{work}; worst is {worst}", f"{times} s{more}", large[worst] / small[worst], most=12)


def shapes(bench: Bench) -> Iterator[Row]:
    for shape, (what, size) in SHAPES.items():
        times = []
        for amount in (size, size * 10):
            with bench.folder() as folder:
                if shape == "sources":
                    (folder / "many").mkdir()
                    for n in range(amount):
                        (folder / "many" / f"m{n}.py").write_text(f"def f():\n    return {n}\n")
                run = bench.time(folder, f"ledger run shapes.py {shape} {amount}")
                times.append({"run": run, **_commands(bench, folder)})
                stored = ledger_megabytes(folder)
        yield _worst(f"{size * 10:,} {what}, against a tenth", times[0], times[1], f"; {stored:.1f} MB")


def revisions(bench: Bench) -> Iterator[Row]:
    times = []
    for count in (10, 100):
        with bench.folder() as folder:
            runs = [bench.time(folder, "ledger run actions.py 20") for _ in range(count)]
            times.append({"run": runs[-1], **_commands(bench, folder)})
    yield _worst("100 revisions, against 10", times[0], times[1])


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
