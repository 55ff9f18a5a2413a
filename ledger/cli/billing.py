"""`ledger ls` and `ledger cost`."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import click

from ledger.cli.options import DEFAULT_LEDGER
from ledger.cli.reading import print_figures, revision_argument
from ledger.evidence.reading import Reader
from ledger.files.project import read_protocol
from ledger.views.bill import Bill
from seals import console

ledgers_option = click.option(
    "--ledger",
    "ledgers",
    type=click.Path(path_type=Path),
    multiple=True,
    default=[DEFAULT_LEDGER],
    metavar="PATH",
    help=f"The ledger file. Repeat it for several.  [default: {DEFAULT_LEDGER}]",
)


@click.command()
@ledgers_option
@console.json_option
def ls(ledgers: tuple[Path, ...], as_json: bool) -> None:
    """List the revisions: status, time, command, calls, cost, and which are current."""
    with _opened(ledgers) as readers:
        found = {"revisions": Bill(readers, read_protocol(Path.cwd())).listing()}
    print_figures(found, "revisions", as_json)


@click.command()
@revision_argument
@click.option("--by", multiple=True, metavar="model|LABEL", help="Split the cost by model, or by a label. Repeatable.")
@ledgers_option
@console.json_option
def cost(revision: str | None, by: tuple[str, ...], ledgers: tuple[Path, ...], as_json: bool) -> None:
    """Total what was paid, and what it would have cost with no reuse. With no REV, of the whole ledger.

    A figure that may be too low is marked ≥. A call that its run left unpriced is priced at today's rates.
    """
    if revision is not None and len(ledgers) > 1:
        raise click.UsageError("A revision belongs to one ledger. Leave REV out, or give one --ledger.")
    with _opened(ledgers) as readers:
        name = revision and readers[0].resolve(revision)
        found = Bill(readers, read_protocol(Path.cwd())).cost(name, list(dict.fromkeys(by)))
    print_figures(found, "bill", as_json)


@contextmanager
def _opened(ledgers: tuple[Path, ...]) -> Iterator[list[Reader]]:
    with ExitStack() as stack:
        yield [stack.enter_context(Reader(path)) for path in ledgers]
