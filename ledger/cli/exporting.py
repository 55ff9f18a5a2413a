"""`ledger export`."""

import re
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import click

from ledger.cli.options import counted, ledger_option
from seals import console
from seals.keys import trusted

if TYPE_CHECKING:
    from ledger.views.export.replayable import Replayable

MAX_LISTED = 20


@click.command()
@click.argument("arguments", nargs=-1, required=True, metavar="[REV]... DIR")
@click.option("--replayable", is_flag=True, help="Publish each REV whole, with its code, data, prompts and replies.")
@click.option("--allow-lookalikes", is_flag=True, help="With --replayable: what looks like a credential is none.")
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
    arguments: tuple[str, ...],
    replayable: bool,
    allow_lookalikes: bool,
    include: tuple[str, ...],
    ledger: Path,
    keys: tuple[Path, ...],
    as_json: bool,
) -> None:
    """Write a copy to publish, which still verifies, into the new folder DIR.

    A public copy has every revision's protocol, statuses, scores and accounting, and no prompt or reply.
    Its CSV and JSON tables are of REV (default: the newest).

    With --replayable, DIR is a project that a reviewer can replay, with a README. Each REV is whole in it
    (default: the newest closed one, and those whose outputs it read). The others are as in a public copy.

    \b
    Examples:
      ledger export public --include labels
      ledger export --replayable ../artifact
    """
    from ledger.views.export.folder import LEDGER, export
    from ledger.views.export.replayable import export_replayable

    *revisions, folder = arguments
    if len(revisions) > 1 and not replayable:
        raise click.UsageError("Give at most one revision, and then one folder. Only --replayable takes several.")
    if re.fullmatch(r"r[0-9]+", folder) and (replayable or not revisions):
        raise click.UsageError(f"Name a folder after the revision. For a folder called {folder}, write ./{folder}.")
    names = [name.strip() for each in include for name in each.split(",") if name.strip()]
    if replayable:
        made = export_replayable(
            ledger, revisions, Path(folder), names, trusted(keys), allow_lookalikes=allow_lookalikes
        )
        return console.print_json(made) if as_json else click.echo(console.inert("\n".join(_disclosure(made, folder))))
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


def _disclosure(made: "Replayable", folder: str) -> Iterator[str]:
    """Says plainly what is now public, and what isn't."""
    whole, others = ", ".join(made.whole), [name for name in made.revisions if name not in made.whole]
    yield f"Wrote {folder}, in which {whole} can be replayed."
    yield f"Public, of {whole}:"
    yield "  every prompt, reply and URL, and every action with its result"
    yield "  the command, all that it printed, and the output of the programs that it ran"
    yield f"  the values of {counted(len(made.variables), 'environment variable')}{_listed(made.variables)}"
    yield f"  {counted(len(made.files), 'file')}, whether or not git ignores them{_listed(made.files)}"
    if made.inherited:
        yield f"  in the files that it read or added to, what withheld revisions wrote{_listed(made.inherited)}"
    yield "  the names of all the project's files, and the packages"
    yield f"  the paths of the project and your home folder, which may name you in a blind review{_listed(made.paths)}"
    if others:
        yield f"Withheld but for their protocols, statuses, scores and accounting{_listed(others)}"
    if made.current_withheld:
        yield f"  Some of those are current. To include them, name them all{_listed(made.current_withheld)}"
    if made.left_out:
        names = [f"{each.path} ({each.why})" for each in made.left_out]
        yield f"Left out, with their digests in README.md{_listed(names)}"
        yield "  Whatever the study put from them into a prompt or an output is public."
    if made.not_on_windows:
        yield f"Windows can't hold these names, so reviewers there need WSL{_listed(made.not_on_windows)}"
    if made.unwatched:
        yield f"Recorded with no watch, so a file that only C code read may be lacking{_listed(made.unwatched)}"
    yield f"Read its README.md, and run `replay --all` in {shlex.quote(folder)} before you publish it."


def _listed(names: list[str]) -> str:
    more = f", and {len(names) - MAX_LISTED:,} more (--json lists all)" if len(names) > MAX_LISTED else ""
    return f": {', '.join(names[:MAX_LISTED])}{more}".replace("\n", r"\n") if names else ""
