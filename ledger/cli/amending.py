"""`ledger resolve`, `freeze`, `retire`, `note` and `lookup`."""

import sys
from pathlib import Path

import click

from ledger.cli.completion import complete_revision
from ledger.cli.options import counted, ledger_option
from ledger.runner import amendments
from ledger.state import resumption
from ledger.state.accounting import dollars
from seals import console
from seals.findings import HOLDS, INCONCLUSIVE


def _text(context: click.Context, parameter: click.Parameter, value: str) -> str:
    if not value.strip():
        raise click.BadParameter("it is empty. Say it in a few words.")
    return value


@click.command()
@click.option("--resend", is_flag=True, help="Let the next run send them again. Each may be billed twice.")
@click.option("--abandon", is_flag=True, help="Never send them again. The study gets an error in their place.")
@click.argument("seqs", metavar="[SEQ]...", nargs=-1, type=int)
@ledger_option
def resolve(resend: bool, abandon: bool, seqs: tuple[int, ...], ledger: Path) -> None:
    """Decide on the ambiguous intents that hold up a resume.

    With no SEQ it decides on all of them, except that an action is resent only by its SEQ.
    """
    if resend == abandon:
        raise click.UsageError("Choose one of --resend and --abandon.")
    revision, decided = amendments.resolve(ledger, "resend" if resend else "abandon", seqs)
    click.echo(f"{counted(len(decided), 'intent')} {'may be sent again' if resend else 'abandoned'}.")
    if left := " ".join(str(call.seq) for call in resumption.to_decide(revision)):
        click.echo(f"Still to decide: `ledger resolve --resend {left}` or `ledger resolve --abandon {left}`.")
    else:
        click.echo(f"Resume {revision.name} with the same `ledger run`.")


@click.command()
@click.option("--reason", required=True, callback=_text, help="Why it ends here. A public copy shows this.")
@ledger_option
def freeze(reason: str, ledger: Path) -> None:
    """End the open revision for good. It then shows counts, and no means."""
    revision, seal = amendments.freeze(ledger, reason)
    click.echo(console.inert(f"{revision.name} is frozen and not estimable. Seal: {seal}"))


@click.command()
@click.argument("revision", metavar="REV", shell_complete=complete_revision)
@click.option("--reason", help="Why it no longer counts. A public copy shows this.")
@ledger_option
def retire(revision: str, reason: str | None, ledger: Path) -> None:
    """Withdraw a closed revision for good. It stays in the ledger.

    `seals check` then no longer holds its files, and `replay --all` passes over it.
    """
    current, seal = amendments.retire(ledger, revision, reason)
    done = f"{revision} is retired. Seal: {seal}" if seal else f"{revision} was retired already."
    click.echo(console.inert(f"{done}\nCurrent: {', '.join(current) or 'no revision'}."))


@click.command()
@click.argument("text", callback=_text)
@ledger_option
def note(text: str, ledger: Path) -> None:
    """Add a sealed note. It changes no revision."""
    click.echo(console.inert(f"Noted. Seal: {amendments.note(ledger, text)}"))


@click.command()
@click.argument("seq", type=int)
@ledger_option
@console.json_option
def lookup(seq: int, ledger: Path, as_json: bool) -> None:
    """Ask the provider once what served the call SEQ, and seal its answer. It changes no status.

    Exits 3 if no record was found.
    """
    found = amendments.lookup(ledger, seq)
    if as_json:
        console.print_json({name: getattr(found, name) for name in found.__struct_fields__ if name != "slot"})
    elif found.found:
        cost = "unknown" if found.cost_usd is None else dollars(found.cost_usd)
        click.echo(console.inert(f"Model {found.model}, provider {found.provider or 'unknown'}, cost {cost}."))
    else:
        problem = f" ({found.problem})" if found.problem else ""
        click.echo(console.inert(f"No record{problem}. That doesn't show that it was unbilled. Try again later."))
    sys.exit(HOLDS if found.found else INCONCLUSIVE)
