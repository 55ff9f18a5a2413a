"""`ledger show` and `ledger log`."""

import json
import sys
from pathlib import Path

import click

from ledger.cli import completion
from ledger.cli.options import ledger_option, say
from ledger.evidence.reading import Reader
from ledger.views import log as logs
from ledger.views.summary import summary
from seals import console

revision_argument = click.argument(
    "revision", metavar="[REV]", required=False, shell_complete=completion.complete_revision
)


@click.command()
@revision_argument
@click.option("--by", multiple=True, metavar="LABEL", shell_complete=completion.complete_label)
@ledger_option
@console.json_option
def show(revision: str | None, by: tuple[str, ...], ledger: Path, as_json: bool) -> None:
    """Sum up a revision: its cells, scores, calls, cost and time."""
    with Reader(ledger) as reader:
        console.print_json(summary(reader, revision, by))


@click.command()
@revision_argument
@click.option("--kind", "kinds", multiple=True)
@click.option("--task", "labels", multiple=True)
@click.option("--bodies", is_flag=True)
@click.option("--all", "everything", is_flag=True)
@ledger_option
@console.json_option
def log(revision, kinds, labels, bodies, everything, ledger, as_json):
    """List events."""
    with Reader(ledger) as reader:
        pairs = [label.partition("=")[::2] for label in labels]
        for event in logs.events(reader, revision, kinds=kinds, labels=pairs, everything=everything, bodies=bodies):
            print(json.dumps(logs.line(reader, event, body=bodies)))
