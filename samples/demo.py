"""Records a sample in a fresh folder, verifies and replays it, and shows a tampered copy being caught.

Arguments that the demo doesn't know go to the study.
"""

import argparse
import json
import os
import shlex
import shutil
import sqlite3
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from importlib import import_module, util
from itertools import count
from pathlib import Path

from samples.simulated_provider import Faults, SimulatedProvider

SAMPLES = Path(__file__).parent


class DemoFailed(Exception):
    pass


class Demo:
    """A sample's copy, and the commands typed in it."""

    def __init__(self, name: str, folder: Path, study_args: Sequence[str] = ()) -> None:
        self.name = name
        self.folder = folder
        self.study_args = list(study_args)
        self.on_cluster = False
        self.simulated = not os.environ.get("OPENAI_BASE_URL")
        self.variables: dict[str, str] = {}
        """Set for each command, over this process's own."""

    def say(self, text: str) -> None:
        print(f"\n# {text}", flush=True)

    def run(self, *command: str, expect: int = 0, folder: Path | None = None) -> None:
        print(f"\n$ {shlex.join(command)}", flush=True)
        self._execute(command, expect, folder or self.folder, None)

    def read(self, *command: str, expect: int = 0, folder: Path | None = None) -> str:
        """A command's standard output, which is not shown."""
        return self._execute(command, expect, folder or self.folder, subprocess.PIPE)

    def _execute(self, command: Sequence[str], expect: int, folder: Path, stdout: int | None) -> str:
        path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ.get("PATH", os.defpath)])
        # Under `make demo`, a sample's own make would take itself for a part of that one, and print more.
        inherited = {name: value for name, value in os.environ.items() if not name.startswith(("MAKE", "MFLAGS"))}
        environment = {**inherited, **self.variables, "PATH": path}
        done = subprocess.run(command, cwd=folder, env=environment, stdout=stdout, encoding="utf-8")
        if done.returncode != expect:
            raise DemoFailed(f"`{shlex.join(command)}` exited {done.returncode}, not {expect}")
        return done.stdout

    def run_study(self, *extra_args: str, expect: int = 0) -> None:
        with self._cluster() as options:
            self.run("ledger", "run", *options, "study.py", *self.study_args, *extra_args, expect=expect)

    @contextmanager
    def _cluster(self) -> Iterator[list[str]]:
        if not self.on_cluster:
            yield []
            return
        from samples.local_cluster import LocalCluster

        self.say("Starting `dask scheduler` and two `dask worker` processes on loopback.")
        with LocalCluster(2, {**os.environ, **self.variables}) as cluster:
            yield ["--scheduler", cluster.address]
        self.say("The cluster is stopped.")

    @contextmanager
    def provider(self, faults: Faults | None = None, openrouter: bool = False) -> Iterator[None]:
        """Points the commands inside at the simulated provider, unless the user has set an endpoint."""
        if not self.simulated:
            yield
            return
        with SimulatedProvider(faults) as server:
            self.variables = {
                "OPENAI_BASE_URL": server.openrouter_url if openrouter else server.base_url,
                "OPENAI_API_KEY": "dummy-key-for-the-simulated-provider",
                "MODEL": f"simulated/{self.name}",
                "no_proxy": "127.0.0.1",
            }
            try:
                yield
            finally:
                self.variables = {}
        self.say(f"The simulated provider took {server.chats} chats, and is now stopped.")


def record(demo: Demo) -> None:
    with demo.provider():
        demo.run_study()


def present(demo: Demo) -> None:
    demo.run("ledger", "show")


def perform(demo: Demo) -> None:
    module = f"samples.stories.{demo.name}"
    story = import_module(module) if util.find_spec(module) else None
    _copy_sample(demo)
    if demo.simulated:
        demo.say("OPENAI_BASE_URL is not set, so every reply and result below is SIMULATED.")
    getattr(story, "record", record)(demo)
    demo.run("ledger", "verify")
    audit = ["--audit", "audit.py"] if (demo.folder / "audit.py").exists() else []
    demo.run("replay", "--provider-disabled", *audit)
    getattr(story, "present", present)(demo)
    getattr(story, "catch_tampering", catch_tampering)(demo)
    if hasattr(story, "finish"):
        story.finish(demo)
    demo.say(f"Done. The {'simulated ' if demo.simulated else ''}study and its ledger are in {demo.folder}")


def keep_earlier(demo: Demo, folder: Path) -> None:
    """Moves an earlier demo's folder out of the way. It may hold paid calls, so it is never removed."""
    if folder.exists():
        names = (folder.with_name(f"{folder.name}.{n}") for n in count(1))
        kept = folder.rename(next(name for name in names if not name.exists()))
        demo.say(f"The earlier demo is now in {kept}")


def _copy_sample(demo: Demo) -> None:
    keep_earlier(demo, demo.folder)
    leftovers = shutil.ignore_patterns("__pycache__", "*.ledger*", "*.seals")
    shutil.copytree(SAMPLES / demo.name, demo.folder, ignore=leftovers)


def catch_tampering(demo: Demo) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        copy = Path(shutil.copytree(demo.folder, Path(scratch, "tampered")))
        with closing(sqlite3.connect(copy / "study.ledger")) as database, database:
            scores = database.execute("SELECT seq, body FROM events WHERE kind = 'score' ORDER BY seq")
            seq, body = scores.fetchall()[-1]
            flipped = body[:-1] + bytes([body[-1] ^ 1])
            database.execute("UPDATE events SET body = ? WHERE seq = ?", (flipped, seq))
        demo.say(f"In a copy, one bit of the score at event {seq} is flipped. This check must fail:")
        demo.run("ledger", "verify", expect=1, folder=copy)
        # A crash exits 1 too, so the finding itself is checked.
        findings = json.loads(demo.read("ledger", "verify", "--json", expect=1, folder=copy))["findings"]
        if not any(finding.get("seq") == seq for finding in findings):
            raise DemoFailed(f"`ledger verify` did not name event {seq}")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m samples.demo", description=__doc__, allow_abbrev=False)
    entry_points = [*SAMPLES.glob("*/study.py"), *SAMPLES.glob("*/Makefile")]
    parser.add_argument("name", choices=sorted(path.parent.name for path in entry_points))
    parser.add_argument("--into", type=Path, default=Path("build/demo"), help="the copy goes in INTO/NAME")
    parser.add_argument("--cluster", action="store_true", help="run the cells on a local Dask cluster")
    args, study_args = parser.parse_known_args()
    demo = Demo(args.name, args.into / args.name, study_args)
    demo.on_cluster = args.cluster
    try:
        perform(demo)
    except (DemoFailed, OSError, json.JSONDecodeError) as error:
        sys.exit(f"\nThe demo FAILED: {error}")


if __name__ == "__main__":
    main()
