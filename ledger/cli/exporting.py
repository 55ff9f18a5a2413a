"""`ledger export`."""

import re
import shlex
from pathlib import Path

import click

from ledger.cli.options import counted, ledger_option
from seals import console
from seals.keys import trusted


@click.command()
@click.argument("arguments", nargs=-1, required=True, metavar="[REV] DIR")
@click.option(
    "--include",
    multiple=True,
    metavar="NAMES",
    help="Also publish these, with commas between: labels, facts, note, lookup, or an application's kind.",
)
@ledger_option
@console.key_option
@console.json_option
def export(
    arguments: tuple[str, ...], include: tuple[str, ...], ledger: Path, keys: tuple[Path, ...], as_json: bool
) -> None:
    """Write a public copy that still verifies, into the new folder DIR.

    The copy has every revision's protocol, statuses, scores and accounting, and no prompt or reply.
    Its CSV and JSON tables are of REV (default: the newest).

    \b
    Example:
      ledger export public --include labels
    """
    from ledger.views.export.folder import LEDGER, export

    *revisions, folder = arguments
    if len(revisions) > 1:
        raise click.UsageError("Give at most one revision, and then one folder.")
    if not revisions and re.fullmatch(r"r[0-9]+", folder):
        raise click.UsageError(f"Name a folder after the revision. For a folder called {folder}, write ./{folder}.")
    names = [name.strip() for each in include for name in each.split(",") if name.strip()]
    done = export(ledger, revisions[0] if revisions else None, Path(folder), names, trusted(keys))
    if as_json:
        console.print_json(done)
        return
    tables = f", and tables of {done.revision}" if done.revision else ""
    lines = [
        f"Wrote {folder}: {counted(done.events, 'event')} of {counted(len(done.revisions), 'revision')}{tables}.",
        f"Public:   {', '.join(done.public_kinds)}, and the names of the sealed files",
        f"Withheld: {', '.join(done.withheld_kinds) or 'nothing'}",
        f"Check it with `ledger verify --ledger {shlex.quote(str(Path(folder, LEDGER)))}`.",
    ]
    click.echo(console.inert("\n".join(lines)))
