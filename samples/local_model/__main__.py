"""Record the study against the real model, stop the server, then verify and replay without it."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import click

from samples.local_model.install import BUILD, FOLDER
from samples.local_model.server import counted_tokens, environment, serve
from seals.errors import Unusable


def run(folder: Path, command: str, env: dict[str, str] | None = None, capture: bool = False) -> bytes:
    print(f"\n$ {command}", flush=True)
    program, *args = command.split()
    done = subprocess.run(
        [Path(sysconfig.get_path("scripts"), program), *args],
        cwd=folder,
        env=os.environ | (env or {}),
        stdout=subprocess.PIPE if capture else None,
    )
    if done.returncode:
        sys.exit(done.returncode)
    return done.stdout


@click.command(help=__doc__)
@click.option(
    "--into",
    type=click.Path(file_okay=False, path_type=Path),
    default=BUILD / "demo",
    help="Work in the folder local_model/ under this one, replacing it. Default: build/demo.",
)
def main(into: Path) -> None:
    folder = into / "local_model"
    print(f"Starting llama.cpp from {FOLDER}. The first start downloads about 470 MB.", flush=True)
    try:
        with serve() as base_url:
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir(parents=True)
            shutil.copy(Path(__file__).with_name("study.py"), folder)
            run(folder, "ledger run study.py", environment(base_url))
            counted = counted_tokens(base_url)
    except Unusable as error:
        print(error, file=sys.stderr)
        sys.exit(2)
    print("\nThe server is stopped.")
    run(folder, "ledger verify")
    run(folder, "replay --provider-disabled")
    actual = json.loads(run(folder, "ledger show --json", capture=True))["accounting"]["actual"]
    for name, count in counted.items():
        print(f"{name}: {actual[name]} in the ledger, {count} by the server's own count")
    if any(actual[name] != count for name, count in counted.items()):
        sys.exit("The token counts differ.")


if __name__ == "__main__":
    main()
