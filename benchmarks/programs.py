"""What recording costs real programs, and what the values that libraries read add to a ledger."""

import os
import re
import subprocess
import sys
from collections.abc import Iterator
from contextlib import closing
from sqlite3 import connect
from statistics import median

from benchmarks.harness import Bench, Row

NAMES = ("inspect", "lm_eval", "dspy", "langgraph", "llama_index", "mini_swe", "hydra")


def programs(bench: Bench) -> Iterator[Row]:
    """The CPU time of all of a run's processes. The first round only compiles the program's modules."""
    for name in NAMES:
        rounds = []
        for _ in range(bench.rounds + 1):
            with bench.folder() as folder:
                command = [sys.executable, "-m", "tests.programs.trial", name, str(folder)]
                said = subprocess.check_output(command, env=os.environ | {"STAGES": "plain record"}, text=True)
                rounds.append([float(each) for each in re.findall(r"([\d.]+) s of CPU", said)])
        plain, recorded = map(median, zip(*rounds[1:], strict=True))
        figures = f"{recorded:.2f} against {plain:.2f} s"
        yield Row(f"{name}: CPU time that recording adds", figures, 100 * (recorded / plain - 1), most=10, unit="%")


def ambient(bench: Bench) -> Iterator[Row]:
    for stack in ("httpx", "openai"):
        with bench.folder() as folder:
            bench.time(folder, f"ledger run chats.py {stack} 5 100")
            query = "SELECT total(size * (kind = 'ambient')), total(size * (kind != 'ambient')) FROM sizes"
            sizes = "SELECT kind, length(salt) + length(digest) + length(hash) + length(body) AS size FROM events"
            with closing(connect(folder / "study.ledger")) as ledger:
                added, rest = ledger.execute(f"WITH sizes AS ({sizes}) {query}").fetchone()
        work = f"5 chats of 100 turns with {stack}: what ambient values add to the ledger"
        yield Row(work, f"{added:,.0f} on top of {rest:,.0f} bytes", 100 * added / rest, most=20, unit="%")
