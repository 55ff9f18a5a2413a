"""sealtrail beside other tools, on the same work."""

import os
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.harness import Bench, Row, against, ledger_megabytes, megabytes

# The work, its arguments, and the goals against reeltime for added time, replay and size.
CHATS = [
    ("one call", "1 1", 2, None, None),
    ("2,000 single calls", "2000 1", 1.5, 2.5, 2),
    ("5 chats of 100 turns", "5 100", 5, 6, 30),
    ("1 chat of 500 turns", "1 500", 12, 11, 100),
]
# By arguments, the goals against cassetter: added time, replay, and replay with cassetter matching on the body.
CASSETTER_GOALS = {"2000 1": (None, 1.5, 4), "5 100": (2, 2, 15), "1 500": (8, 2.5, 30)}
BY_BODY_LIMIT_S = 60


def _ours(bench: Bench, folder: Path, script: str) -> dict[str, float]:
    return {
        "bare": bench.time(folder, f"python {script}"),
        "run": bench.time(folder, f"ledger run {script}"),
        "replay": bench.time(folder, "replay --provider-disabled"),
        "size": ledger_megabytes(folder),
    }


def _chats(bench: Bench, folder: Path, shape: str) -> dict[str, float]:
    floor = bench.time(folder, f"python with_nothing.py httpx {shape}")
    return _ours(bench, folder, f"chats.py httpx {shape}") | {"floor": floor}


def _added(name: str, peer: str, m: dict[str, float], goal: float | None) -> Row:
    bare = m["bare"]
    return against(f"{name}: time added to {bare:.2f} s, {peer}", m["run"] - bare, m["their run"] - bare, goal)


def _replay(name: str, peer: str, m: dict[str, float], goal: float | None) -> Row:
    floor = f" of a script that takes {m['floor']:.2f} s" if "floor" in m else ""
    return against(f"{name}: replay{floor}, {peer}", m["replay"], m["their replay"], goal)


def _rows(name: str, peer: str, m: dict[str, float], *goals: float | None) -> Iterator[Row]:
    yield _added(name, peer, m, goals[0])
    yield _replay(name, peer, m, goals[1])
    yield against(f"{name}: size, {peer}", m["size"], m["their size"], goals[2], "MB")


def reeltime(bench: Bench) -> Iterator[Row]:
    def measure(shape: str, folder: Path) -> dict[str, float]:
        return _chats(bench, folder, shape) | {
            "their run": bench.time(folder, f"tape run python chats.py httpx {shape}"),
            "their replay": bench.time(folder, "tape replay last --strict"),
            "their size": megabytes(folder / ".tape"),
        }

    for name, shape, *goals in CHATS:
        rounds = bench.rounds * 3 if shape == "1 1" else None
        yield from _rows(name, "reeltime", bench.medians(partial(measure, shape), rounds), *goals)


def cassetter(bench: Bench) -> Iterator[Row]:
    """Its matching on the body is slow, so that is timed in the first round only."""
    by_body: dict[str, float] = {}

    def theirs(folder: Path, mode: str, arguments: str) -> float:
        return bench.time(folder, f"python with_cassetter.py {mode} method,uri {arguments}")

    def measure(shape: str, folder: Path) -> dict[str, float]:
        figures = _chats(bench, folder, shape) | {
            "their run": theirs(folder, "all", f"httpx {shape}"),
            "their replay": theirs(folder, "none", f"httpx {shape}"),
            "their size": megabytes(folder / "cassette.toml"),
        }
        if shape not in by_body:
            command = f"python with_cassetter.py none method,uri,json_body httpx {shape}"
            by_body[shape] = bench.time_at_most(folder, command, BY_BODY_LIMIT_S)
        return figures

    def side_by_side(folder: Path) -> dict[str, float]:
        return {
            "bare": bench.time(folder, "python chats.py httpx64 2000 1"),
            "run": bench.time(folder, "ledger run chats.py httpx64 2000 1"),
            "their run": theirs(folder, "all", "httpx64 2000 1"),
        }

    for name, shape, *_ in CHATS[1:]:
        m, (added, replay, replay_by_body) = bench.medians(partial(measure, shape)), CASSETTER_GOALS[shape]
        yield from _rows(name, "cassetter", m, added, replay, None)
        stopped = " (stopped before its end)" if by_body[shape] == BY_BODY_LIMIT_S else ""
        yield _replay(name, f"cassetter on `json_body`{stopped}", m | {"their replay": by_body[shape]}, replay_by_body)
    yield _added("2,000 single calls, 64 at a time", "cassetter", bench.medians(side_by_side), 2)


def vcrpy(bench: Bench) -> Iterator[Row]:
    def measure(shape: str, folder: Path) -> dict[str, float]:
        return _chats(bench, folder, shape) | {
            "their run": bench.time(folder, f"python with_vcr.py all httpx {shape}"),
            "their replay": bench.time(folder, f"python with_vcr.py none httpx {shape}"),
            "their size": megabytes(folder / "cassette.json"),
        }

    for name, shape, *_ in CHATS[1:]:
        yield from _rows(name, "vcrpy", bench.medians(partial(measure, shape), 1), 2, 2, None)


def inspect(bench: Bench) -> Iterator[Row]:
    """Both sides use the openai SDK, as Inspect's provider does. Its "replay" is rescoring, which runs no solver."""
    route = {"LOCAL_BASE_URL": f"{bench.origin}/v1", "LOCAL_API_KEY": "none", "INSPECT_DISPLAY": "none"}

    def measure(shape: str, folder: Path) -> dict[str, float]:
        chats, turns = shape.split()
        figures = _ours(bench, folder, f"chats.py openai {shape}")
        task = f"with_inspect.py -T chats={chats} -T turns={turns} --model openai-api/local/m --no-log-realtime"
        figures["their run"] = bench.time(folder, f"inspect eval {task} --fail-on-error", **route)
        figures["their size"] = megabytes(folder / "logs")
        [log] = (folder / "logs").glob("*.eval")
        rescore = f"inspect score logs/{log.name} --action overwrite --overwrite"
        return figures | {"their replay": bench.time(folder, rescore, **route)}

    for name, shape, *_ in CHATS[1:3]:
        yield from _rows(name, "Inspect", bench.medians(partial(measure, shape), 1), 2, 2, None)


def dbos(bench: Bench) -> Iterator[Row]:
    m = bench.medians(
        lambda folder: (
            _ours(bench, folder, "actions.py 2000")
            | {
                "their run": bench.time(folder, "python with_dbos.py live 2000"),
                "their replay": bench.time(folder, "python with_dbos.py replay 2000"),
            }
        )
    )
    yield against("2,000 durable actions: live, DBOS", m["run"], m["their run"], 5)
    yield against("2,000 durable actions: replay, DBOS", m["replay"], m["their replay"], 10)


def eventsourcing(bench: Bench) -> Iterator[Row]:
    commands = [
        "python events.py ledger 200000",
        "python events.py write 200000",
        "ledger verify",
        "python events.py read 0",
    ]
    m = bench.medians(lambda folder: {command: bench.time(folder, command) for command in commands})
    write, their_write, verify, their_read = m.values()
    yield against("200,000 events: `Ledger.extend` and seal, eventsourcing", write, their_write, 1)
    yield against("200,000 events: `ledger verify`, eventsourcing's read and parse", verify, their_read, 2.5)


def sha256sum(bench: Bench) -> Iterator[Row]:
    for files in (1, 10_000):
        with bench.folder() as folder:
            (folder / "data").mkdir()
            for n in range(files):
                with open(folder / "data" / str(n), "wb") as file:
                    file.writelines([os.urandom(200_000)] * (10_000 // files))
            os.system(f"cd '{folder}' && sha256sum data/* > sums")
            bench.time(folder, "seals create data -o data.json")
            times = [
                (bench.time(folder, "seals check data.json"), bench.time(folder, "sha256sum --quiet -c sums"))
                for _ in range(bench.rounds)
            ]
        ours, theirs = (sorted(column)[len(times) // 2] for column in zip(*times, strict=True))
        yield against(f"`seals check` of 2 GB in {files:,} file{'s' * (files > 1)}, sha256sum", ours, theirs, 2)
