"""`ledger run`."""

import os
import shlex
import sys
from pathlib import Path
from typing import Literal

import click

from ledger.cli.options import DEFAULT_LEDGER, ledger_option
from ledger.credentials import Secrets
from ledger.streams import outlive_reader
from seals.console import key_option
from seals.errors import require_unix


class _Command(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """As with `python`, everything after `-m MODULE` is the module's."""
        at = 0
        while at < len(args) and args[at].startswith("--"):
            at += 2 if args[at] in ("--ledger", "--reuse", "--scheduler", "--key", "--on-ambiguous") else 1
        if args[at : at + 1] == ["-m"]:
            args = [*args[: at + 2], "--", *args[at + 2 :]]
        return super().parse_args(ctx, args)


@click.command(cls=_Command, context_settings={"allow_interspersed_args": False})
@click.option("-m", "module", metavar="MODULE", help="Run a module, as `python -m` does.")
@click.option("--new", is_flag=True, help="Start a revision that reuses nothing, and freeze the open one.")
@click.option(
    "--reuse",
    multiple=True,
    metavar="WHAT",
    help="Answer identical requests from `all` revisions, from one such as r3, or from OTHER.ledger[:REV]. Repeatable.",
)
@click.option("--reuse-only", is_flag=True, help="Stop, with exit 3, at the first request that would be paid for.")
@click.option(
    "--on-ambiguous",
    type=click.Choice(["resend", "abandon"]),
    help="Decide for each request that may have been billed and has no reply, now and during this run.",
)
@key_option
@click.option("--register-only", is_flag=True, help="Stop once the registration is sealed, to publish it first.")
@click.option("--scheduler", metavar="ADDRESS", help="Run the cells of ledger.map on this Dask cluster.")
@ledger_option
@click.argument("command", metavar="COMMAND [ARGS]...", nargs=-1, type=click.UNPROCESSED)
def run(
    module: str | None,
    new: bool,
    reuse: tuple[str, ...],
    reuse_only: bool,
    on_ambiguous: Literal["resend", "abandon"] | None,
    keys: tuple[Path, ...],
    register_only: bool,
    scheduler: str | None,
    ledger: Path,
    command: tuple[str, ...],
) -> None:
    """Register and seal the sources, record the run, and seal the evidence.

    COMMAND is a Python script or any program. All the processes that it starts are one revision.
    If the last run died, the same command resumes it and pays for nothing twice.

    \b
    ledger run study.py --seeds 3
    ledger run make all
    """
    require_unix("ledger run")
    from ledger.runner.start import HeadStart, Options

    words = ["-m", module, *command] if module else list(command)
    if not words:
        raise click.UsageError("Name the study: `ledger run study.py`, `ledger run -m MODULE` or `ledger run make`.")
    if new and (reuse or reuse_only):
        raise click.UsageError("Choose one of --new and --reuse.")
    outlive_reader(sys.stderr, lambda fd: True)  # a closed terminal must not end a run that has calls in flight
    options = Options(
        new=new,
        reuse=reuse,
        reuse_only=reuse_only,
        keys=keys,
        on_ambiguous=on_ambiguous,
        register_only=register_only,
        scheduler=scheduler,
    )
    with HeadStart(words, options) as start:
        from ledger.cli.outcome import conclude
        from ledger.cli.progress import Progress
        from ledger.runner import run as runner

        progress = Progress()
        outcome = runner.run(start, ledger, options, progress)
    progress.clear()
    where = "" if ledger == DEFAULT_LEDGER else f" --ledger {shlex.quote(str(ledger))}"
    again = shlex.join(Secrets(os.environ).command([*(["--scheduler", scheduler] if scheduler else []), *words]))
    sys.exit(conclude(outcome, where, again))
