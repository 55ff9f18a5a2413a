"""`ledger restore`."""

from pathlib import Path

import click

from ledger.cli.completion import complete_revision
from ledger.cli.options import counted, ledger_option
from ledger.evidence.reading import Reader
from ledger.views import restore as restoring
from ledger.views.privacy import refuse_inside_export
from seals import console
from seals.keys import trusted


@click.command()
@click.argument("revision", metavar="REV", shell_complete=complete_revision)
@click.argument("folder", metavar="DIR", type=click.Path(path_type=Path))
@click.option("--outputs", is_flag=True, help="Also write its results, as it left them.")
@ledger_option
@console.key_option
@console.json_option
def restore(revision: str, folder: Path, outputs: bool, ledger: Path, keys: tuple[Path, ...], as_json: bool) -> None:
    """Write a revision's sources and inputs, as they were when it began, into a new or empty folder.

    Exits 3, and writes nothing, unless a trusted seal vouches for them.
    """
    refuse_inside_export(folder)
    with Reader(ledger, trust=trusted(keys)) as reader:
        restored = restoring.restore(reader, revision, folder, outputs=outputs)
    if as_json:
        return console.print_json(restored)
    click.echo(console.inert(f"Restored {counted(len(restored.written), 'file')} of {revision} to {folder}."))
    for heading, paths in (
        (f"Written as they were before {revision} changed them; --outputs gives its results", restored.earlier),
        ("Written with their credentials removed, so they differ from the seal", restored.scrubbed),
        ("Not stored, being too large or left out of an export; get them from the author", restored.not_stored),
        ("Not written, being outside the project", restored.outside),
        ("Not stored, being key files; supply your own", restored.secret),
        ("Left out, being recorded after the last seal; `ledger freeze` seals them", restored.unsealed),
    ):
        if paths:
            click.echo(console.inert("\n  ".join([f"{heading}:", *(path.replace("\n", r"\n") for path in paths)])))
