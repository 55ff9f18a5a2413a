"""Timing whole commands in fresh folders, in interleaved rounds."""

import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from statistics import median

WORKLOADS = Path(__file__).parent / "workloads"
BIN = Path(sys.executable).parent


@dataclass
class Row:
    """`ratio` is compared with the goal: at `least` so much, or at `most`."""

    work: str
    figures: str
    ratio: float
    least: float | None = None
    most: float | None = None
    unit: str = "x"

    def __str__(self) -> str:
        goal, met = "", ""
        if self.least is not None:
            goal, met = f"≥ {self.least:g}", "yes" if self.ratio >= self.least else "**no**"
        elif self.most is not None:
            goal, met = f"≤ {self.most:g}", "yes" if self.ratio <= self.most else "**no**"
        ratio = f"{self.ratio:,.{2 if self.ratio < 10 else 1 if self.ratio < 100 else 0}f}"
        return f"| {self.work} | {self.figures} | {ratio}{self.unit} | {goal} | {met} |"


class Bench:
    def __init__(self, home: Path, origin: str, rounds: int) -> None:
        self.home, self.origin, self.rounds = home, origin, rounds
        self.environment = {
            "PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}",
            "HOME": str(home),
            "LANG": "C.UTF-8",
            "SEALS_HOME": str(home / "keys"),
            "OPENAI_BASE_URL": f"{origin}/v1",
            "OPENAI_API_KEY": "sk-benchmark-0123456789abcdef",
        }
        self.peak_mb = 0.0
        """Of the last command's largest process."""
        self.cpu_s = 0.0
        """Of all of the last command's processes."""
        self._numbers = count()

    @contextmanager
    def folder(self) -> Iterator[Path]:
        """A project that holds the workloads."""
        outer = self.home / str(next(self._numbers))
        shutil.copytree(WORKLOADS, outer / "project", ignore=shutil.ignore_patterns("__pycache__"))
        try:
            yield outer / "project"
        finally:
            shutil.rmtree(outer)

    def time(self, folder: Path, command: str, expect: int = 0, **variables: str) -> float:
        timed = [sys.executable, "-IS", Path(__file__).with_name("stopwatch.py"), self.home / "usage", *command.split()]
        with open(self.home / "output", "w+b") as output:
            code = subprocess.call(timed, cwd=folder, env=self.environment | variables, stdout=output, stderr=output)
            if code != expect:
                output.seek(0)
                raise SystemExit(f"`{command}` exited {code}:\n{output.read()[-3000:].decode()}")
        seconds, self.cpu_s, self.peak_mb = map(float, (self.home / "usage").read_text().split())
        return seconds

    def time_at_most(self, folder: Path, command: str, limit_s: int) -> float:
        """For a peer that can take minutes. It is stopped at the limit, which is then its figure."""
        began = time.perf_counter()
        try:
            options = {"cwd": folder, "env": self.environment, "capture_output": True}
            subprocess.run(command.split(), timeout=limit_s, check=True, **options)
        except subprocess.TimeoutExpired:
            return limit_s
        return time.perf_counter() - began

    def medians(self, measure: Callable[[Path], dict[str, float]], rounds: int | None = None) -> dict[str, float]:
        """Each round takes every figure once, in a fresh folder."""
        results = []
        for _ in range(rounds or self.rounds):
            with self.folder() as folder:
                results.append(measure(folder))
        return {name: median(result[name] for result in results) for name in results[0]}


def megabytes(*paths: Path) -> float:
    files = [file for path in paths for file in ([path] if path.is_file() else path.rglob("*")) if file.is_file()]
    return sum(file.stat().st_size for file in files) / 1e6


def ledger_megabytes(folder: Path) -> float:
    return megabytes(folder / "study.ledger", folder / "study.seals")


def against(work: str, ours: float, theirs: float, least: float | None, unit: str = "s") -> Row:
    """How many times less than the peer's figure ours is."""
    return Row(work, f"{ours:.2f} against {theirs:.2f} {unit}", theirs / ours, least)
