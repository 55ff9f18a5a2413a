"""`ledger report`."""

import sys
from pathlib import Path

import click

from ledger.cli.completion import complete_label, complete_revision
from ledger.cli.options import ledger_option, say
from seals import console
from seals.findings import exit_code
from seals.keys import trusted


@click.command()
@click.argument("revision", required=False, metavar="[REV]", shell_complete=complete_revision)
@click.option("-o", "--output", required=True, type=click.Path(path_type=Path), metavar="FILE", help="The page.")
@click.option(
    "--by",
    multiple=True,
    metavar="LABEL",
    shell_complete=complete_label,
    help="Compare cells by this label. Repeatable. Default: condition, arm, or the first label with a few values.",
)
@ledger_option
@console.key_option
def report(revision: str | None, output: Path, by: tuple[str, ...], ledger: Path, keys: tuple[Path, ...]) -> None:
    """Verify the ledger, and write one self-contained HTML page on REV (default: the newest).

    Exits as `ledger verify` does. The page of a broken ledger holds only the findings.

    \b
    Example:
      ledger report -o report.html
    """
    from ledger.views.report.page import write_report

    verdict, private = write_report(ledger, revision, output, by, trusted(keys))
    for finding in verdict.findings:
        say(f"{finding.code}: {finding.message}")
    click.echo(console.inert(f"Wrote {output}."))
    if private:
        say("It holds what the ledger keeps private. For a page to publish, report on a copy from `ledger export`.")
    sys.exit(exit_code(verdict.findings))
