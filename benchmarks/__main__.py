"""Runs the named benchmarks, or all of them, and prints a Markdown table."""

import argparse
import subprocess
import sys
import tempfile
from functools import partial
from itertools import chain
from pathlib import Path

from benchmarks import billing, bodies, gateway, growth, overheads, peers, programs, tenfold, viewing, watching, worlds
from benchmarks.harness import Bench

SUITES = {
    suite.__name__: suite
    for suite in (
        overheads.disk,
        viewing.viewer,
        *(peers.cassetter, peers.reeltime, peers.vcrpy, peers.inspect),
        *(peers.dbos, peers.eventsourcing, peers.sha256sum),
        *(overheads.stacks, overheads.computing, overheads.concurrency, overheads.resuming, overheads.recall),
        bodies.bodies,
        *(watching.watch, watching.many_files),
        *(billing.bill, billing.polling),
        *(programs.programs, programs.ambient),
        *(overheads.cluster, overheads.syncing, gateway.gateway),
        *(growth.million, growth.views, growth.cells, growth.calls, worlds.unread),
    )
} | {f"tenfold.{name}": partial(tenfold.tenfold, name) for name in tenfold.WORKLOADS}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"{', '.join(SUITES)}; `tenfold` for all of those")
    parser.add_argument("--rounds", type=int, default=3, help="each figure is the median of this many")
    # The default is on the checkout's disk, since /tmp may be memory, where a sync is free.
    parser.add_argument("--folder", type=Path, default=Path("build"), help="where the ledgers are written")
    arguments = parser.parse_args()
    chosen = {word: [name for name in SUITES if word in (name, name.split(".")[0])] for word in arguments.suites}
    if unknown := [word for word, names in chosen.items() if not names]:
        parser.error(f"there is no suite {unknown[0]}")
    arguments.folder.mkdir(exist_ok=True)
    server = subprocess.Popen([sys.executable, "-m", "benchmarks.server"], stdout=subprocess.PIPE, text=True)
    with server, tempfile.TemporaryDirectory(dir=arguments.folder) as home:
        try:
            origin = server.stdout.readline().strip() if server.stdout else ""
            bench = Bench(Path(home).resolve(), origin, arguments.rounds)
            print("| work | figures | result | goal | met |\n| --- | --- | --- | --- | --- |")
            for name in chain(*chosen.values()) if chosen else SUITES:
                for row in SUITES[name](bench):
                    print(row, flush=True)
        finally:
            server.kill()


if __name__ == "__main__":
    main()
