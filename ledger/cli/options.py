"""What the `ledger` and `replay` commands share."""

from pathlib import Path

import click

from seals.console import inert

DEFAULT_LEDGER = Path("study.ledger")

ledger_option = click.option(
    "--ledger",
    type=click.Path(path_type=Path),
    default=DEFAULT_LEDGER,
    show_default=True,
    metavar="PATH",
    help="The ledger file.",
)


def say(text: str) -> None:
    """On standard error, which leaves standard output to the study or to JSON."""
    click.echo(inert(text), err=True)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
