"""Ten times the work takes at most twelve times the processor time, for each feature and each command."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from benchmarks.harness import Bench, Row
from benchmarks.workloads.prose import Prose
from samples.simulated_provider import SimulatedProvider


@dataclass
class Step:
    """A command that gets a row under its name. One with no name only prepares for the others."""

    name: str
    command: str
    expect: int = 0
    variables: dict[str, str] = field(default_factory=dict)


Steps = Iterator[Step]
Workload = Callable[[Path, int], Steps]
"""Given a project and a size, it yields each step once the one before has run."""

GUARDED = """
budget = { output_tokens = 1_000_000, output_tokens_per_call = 50_000 }
attest = [{ via = "response", models = { m = "m" } }]
"""
"""A protocol under which at most 20 requests fit the budget at once."""
REPLAY = Step("replay", "replay")
VIEWS = [
    Step("verify", "ledger verify"),
    Step("show", "ledger show"),
    Step("log", "ledger log --bodies"),
    Step("rows", "python rows.py"),
    Step("diff", "ledger diff r1 r1"),
    Step("report", "ledger report -o ../report.html"),
    Step("export", "ledger export ../public"),
    Step("export --replayable", "ledger export --replayable --allow-lookalikes ../replayable"),
    Step("restore", "ledger restore --outputs r1 ../restored"),
    Step("ls", "ledger ls"),
    Step("cost", "ledger cost --by model"),
    Step("seals check", "seals check"),
]


def _fill(folder: Path, count: int, name: str = "{}.txt") -> None:
    folder.mkdir()
    prose = Prose(5)
    for number in range(count):
        (folder / name.format(number)).write_text(f"'{prose.text(300)}'\n")


def study(command: str, inputs: str = "", replay: Step = REPLAY, views: bool = True) -> Workload:
    """Records the command, with the size in place of `{}`, and with as many files in the folder `inputs`."""

    def steps(project: Path, size: int) -> Steps:
        if inputs:
            _fill(project / inputs, size)
        yield Step("run", f"ledger run {command.format(size)}")
        yield replay
        yield from VIEWS if views else VIEWS[:1]

    return steps


def feature(name: str, inputs: str = "", views: bool = True) -> Workload:
    return study(f"features.py {name} {{}}", inputs, views=views)


def shape(name: str) -> Workload:
    return study(f"shapes.py {name} {{}}")


def sources(project: Path, size: int) -> Steps:
    _fill(project / "many", size, "m{}.py")
    yield from shape("sources")(project, size)


def batch(project: Path, size: int) -> Steps:
    with SimulatedProvider() as provider:
        route = {"OPENAI_BASE_URL": provider.base_url}
        yield Step("run", f"ledger run batch.py {size}", variables=route)
        yield from (REPLAY, *VIEWS)
        yield Step("run --reuse", f"ledger run --reuse all --reuse-only batch.py {size}", variables=route)
        yield Step("diff of the two", "ledger diff r1 r2", expect=1)  # a reuse prints fewer polls


def reused(name: str) -> Workload:
    def steps(project: Path, size: int) -> Steps:
        yield from feature(name, views=False)(project, size)
        yield Step("run --reuse", f"ledger run --reuse all --reuse-only features.py {name} {size}")
        yield Step("replay of that", "replay")

    return steps


def edited(project: Path, size: int) -> Steps:
    yield from reused("loop")(project, size)
    for revision, (which, every) in enumerate({"a tenth": "10", "all": "1"}.items(), 3):
        command = f"ledger run --reuse all features.py loop {size}"
        yield Step(f"run --reuse, {which} edited", command, variables={"EDIT": every})
        yield Step(f"diff, {which} edited", f"ledger diff r1 r{revision}", expect=1)
    yield Step("run, paying again", f"ledger run features.py loop {size}")
    yield from VIEWS[1:]


def changed(command: str, **variables: str) -> Workload:
    """Compares a study with what these variables make of it."""

    def steps(project: Path, size: int) -> Steps:
        yield Step("", f"ledger run {command.format(size)}")
        yield Step("run", f"ledger run {command.format(size)}", variables=variables)
        yield Step("diff", "ledger diff r1 r2", expect=1)
        yield Step("report", "ledger report -o ../report.html")

    return steps


def diverging(project: Path, size: int) -> Steps:
    yield from changed("features.py scores {}", EDIT="1")(project, size)
    script = project / "features.py"
    script.write_text(script.read_text().replace("n % 5", "1 + n % 7"))
    yield Step("replay that differs", "replay --allow-changed-sources", expect=1)


def under(protocol: str, workload: Workload) -> Workload:
    def steps(project: Path, size: int) -> Steps:
        (project / "ledger.toml").write_text(protocol)
        yield from workload(project, size)

    return steps


def shards(project: Path, size: int) -> Steps:
    for shard in map(str, range(size)):
        yield Step("", f"ledger run --ledger {shard}.ledger features.py shards 100", variables={"SHARDS": shard})

    def each(option: str) -> str:
        return " ".join(f"{option} {shard}.ledger" for shard in range(size))

    whole = {"SHARDS": " ".join(map(str, range(size)))}
    yield Step("run --reuse", f"ledger run {each('--reuse')} --reuse-only features.py shards 100", variables=whole)
    yield Step("verify --with", f"ledger verify {each('--with')}")
    yield Step("cost", f"ledger cost {each('--ledger')}")
    yield REPLAY


def resumed(name: str, options: str = "") -> Workload:
    def steps(project: Path, size: int) -> Steps:
        (project.parent / "die").touch()
        yield Step("run", f"ledger run features.py {name} {size}", expect=9)
        yield Step(f"resume {options}".strip(), f"ledger run {options} features.py {name} {size}")
        yield from (REPLAY, *VIEWS)

    return steps


def pipeline(project: Path, size: int) -> Steps:
    for number in range(size):
        yield Step("run of the last" if number == size - 1 else "", f"ledger run features.py stage {number}")
    yield from (REPLAY, Step("replay --all", "replay --all"), *VIEWS)
    yield Step("retire", "ledger retire r1")


def revisions(project: Path, size: int) -> Steps:
    yield from [Step("", "ledger run features.py loop 100")] * (size - 1)
    yield from study("features.py loop 100")(project, size)


WORKLOADS: dict[str, tuple[int, str, Workload]] = {
    # Each has its usual size, and what that counts.
    "pipes": (100, "shell pipelines", study("bash pipes.sh {}")),
    "make": (150, "targets of `make -j2`", study("make -j2 -s -f targets.mk", "data")),
    "pythons": (3, "Python subprocesses", feature("pythons", views=False)),
    "forks": (30, "forked processes", feature("forks", views=False)),
    "pool": (200, "calls in a process pool", reused("pool")),
    "filters": (50, "runs of awk", feature("filters")),
    "agent": (30, "commands that a model chose", resumed("agent")),
    "reads": (1500, "files read", feature("reads", "data")),
    "writes": (1000, "files written", resumed("writes")),
    "outside": (500, "files read and written outside the project", feature("outside", "../data")),
    "sources": (500, "source files, all imported", sources),
    "checkpoints": (200, "calls, each with an append and a rename", resumed("checkpoints")),
    "tables": (15_000, "rows in CSV, gzip and SQLite", feature("tables")),
    "prints": (20_000, "printed lines", feature("prints")),
    "chatter": (1000, "pool items that print", feature("chatter")),
    "clocks": (5000, "logged clock readings", feature("clocks")),
    "ids": (200, "calls with a uuid and two tokens", feature("ids", views=False)),
    "sleeps": (200, "sleeps and calls in 16 threads", reused("sleeps")),
    "tasks": (300, "asyncio tasks with time limits", reused("tasks")),
    "crowd": (300, "asyncio tasks, all at once", reused("crowd")),
    "budget": (300, "such tasks, under a budget and attested", under(GUARDED, reused("crowd"))),
    "queues": (200, "calls through two queues", reused("queues")),
    "temporary": (500, "temporary folders", feature("temporary", views=False)),
    "keys": (100, "API keys", feature("keys")),
    "lookalikes": (100, "prompts with what looks like a key", feature("lookalikes")),
    "documents": (10_000, "lines in each of 5 prompts", feature("documents")),
    "interleaved": (10, "interleaved chats of 30 turns", shape("interleaved")),
    "window": (200, "turns of a sliding window", shape("window")),
    "images": (5, "chats about a 1 MB image", shape("images")),
    "replies": (1, "replies of 10 MB", shape("replies")),
    "stream": (1000, "chunks in each of 5 streams", shape("stream")),
    "facts": (1000, "tasks with a fact and a score", shape("facts")),
    "edited": (200, "calls in a loop", edited),
    "cells": (300, "cells with other prompts", changed("cells.py {} 8 1", TOPIC="another")),
    "scores": (2000, "results, of which a third change", diverging),
    "samples": (200, "identical requests", reused("samples")),
    "shards": (2, "other ledgers", shards),
    "unfinished": (80, "streams that a crash cut", resumed("unfinished", "--on-ambiguous resend")),
    "dropped": (100, "calls that are hung up on once", study("--on-ambiguous resend features.py dropped {}")),
    "batch": (500, "requests in a batch", batch),
    "node": (
        200,
        "calls from Node",
        study("node calls.mjs serial {}", replay=Step("replay", "replay --volatile ../*")),
    ),
    "curls": (4, "calls with curl", study("bash curls.sh {}", views=False)),
    "pipeline": (4, "revisions of a pipeline", pipeline),
    "revisions": (5, "revisions that reuse 100 calls", under('reuse = "all"', revisions)),
}


def _seconds(bench: Bench, workload: Workload, size: int) -> dict[str, float]:
    seconds = {}
    with bench.folder() as project:
        for step in workload(project, size):
            bench.time(project, step.command, step.expect, **step.variables)
            if step.name:
                seconds[step.name] = bench.cpu_s
    return seconds


def tenfold(name: str, bench: Bench) -> Iterator[Row]:
    """The time at size 1 is the start-up, which can hide a growing cost in the ratio."""
    size, what, workload = WORKLOADS[name]
    times = {amount: _seconds(bench, workload, amount) for amount in sorted({1, size, size * 10})}
    for step, large in times[size * 10].items():
        figures = f"{large:.2f} against {times[size][step]:.2f} s; {times[1][step]:.2f} s for one"
        yield Row(f"{size * 10:,} {what}, against {size:,}: {step}", figures, large / times[size][step], most=12)
