"""`ledger show` and `ledger log`."""

import json
import shutil
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import click
import msgspec

from ledger.cli import completion
from ledger.cli.options import ledger_option, say
from ledger.evidence.reading import Reader
from ledger.evidence.verify import refusing_damage
from ledger.views import log as logs
from ledger.views.conversation import conversation, locate
from ledger.views.revision import RevisionView
from ledger.views.summary import by_calls_model, require_labels, summary
from seals import console

revision_argument = click.argument(
    "revision", metavar="[REV]", required=False, shell_complete=completion.complete_revision
)
call_option = click.option(
    "--call", type=int, metavar="SEQ", help="Read one call as a conversation, with its context before dispatch."
)
unblind_option = click.option(
    "--unblind", is_flag=True, help="Show quarantined replies. The ledger first gets a sealed record that you looked."
)


@click.command()
@revision_argument
@click.option(
    "--by",
    multiple=True,
    metavar="LABEL",
    shell_complete=completion.complete_label,
    help="Group the tasks by this label, or the calls by `model`. Repeatable.",
)
@call_option
@unblind_option
@ledger_option
@console.json_option
def show(
    revision: str | None, by: tuple[str, ...], call: int | None, unblind: bool, ledger: Path, as_json: bool
) -> None:
    """Sum up a revision: its cells, scores, calls, cost and time.

    Only a completed revision has sums and means. Exits 0 whatever its status, and 1 if the ledger is broken.
    """
    if call is not None:
        if by:
            raise click.UsageError("--call reads one call, so it takes no --by.")
        return _show_call(ledger, revision, call, unblind, as_json)

    def chosen(reader: Reader) -> list[str]:
        state = reader.revision(revision)
        require_labels(state, [name for name in by if not by_calls_model(state, name)])
        return [reader.resolve(revision)]

    if unblind:
        _unblind(ledger, chosen)
    with Reader(ledger) as reader:
        found = summary(reader, revision, list(dict.fromkeys(by)))
        if unblind:
            requests = RevisionView(reader, revision).requests
            replies = {each.seq: each.reply for each in requests if each.state == "quarantined"}
            found["unblinded_replies"] = msgspec.to_builtins(replies)
    print_figures(found, "summary", as_json)


def _pairs(context: click.Context, parameter: click.Parameter, values: tuple[str, ...]) -> list[tuple[str, str]]:
    if any("=" not in value for value in values):
        raise click.BadParameter("give a label and its value, as in --task arm=control.")
    return [value.partition("=")[::2] for value in values]


@click.command()
@revision_argument
@click.option(
    "--kind",
    "kinds",
    multiple=True,
    metavar="K",
    shell_complete=completion.complete_kind,
    help="Only events of this kind. Repeat it for several.",
)
@click.option(
    "--task",
    "labels",
    multiple=True,
    metavar="L=V",
    callback=_pairs,
    shell_complete=completion.complete_label_value,
    help="Only events of tasks with this label. Repeat it to narrow further.",
)
@click.option("--bodies", is_flag=True, help="Include each event's body, prompts and replies too.")
@click.option("--all", "everything", is_flag=True, help="Every revision.")
@call_option
@unblind_option
@ledger_option
@console.json_option
def log(
    revision: str | None,
    kinds: tuple[str, ...],
    labels: list[tuple[str, str]],
    bodies: bool,
    everything: bool,
    call: int | None,
    unblind: bool,
    ledger: Path,
    as_json: bool,
) -> None:
    """List events: for reading on a terminal, and as JSON Lines into a pipe or with --json.

    With no REV it lists the newest revision and the events that belong to none, such as notes.
    """
    if everything and revision:
        raise click.UsageError("Give a revision or --all, not both.")
    if call is not None:
        if kinds or labels or everything:
            raise click.UsageError("--call reads one call, so it takes no --kind, --task or --all.")
        return _show_call(ledger, revision, call, unblind, as_json)

    def chosen(reader: Reader) -> list[str]:
        logs.events(reader, revision, kinds=kinds, labels=labels, everything=everything)  # refuses a bad filter
        return reader.names if everything else [reader.resolve(revision)]

    if unblind:
        _unblind(ledger, chosen)
    for_reading = not as_json and sys.stdout.isatty()
    with Reader(ledger) as reader:
        events = logs.events(
            reader, revision, kinds=kinds, labels=labels, everything=everything, bodies=bodies or for_reading
        )
        lines: Iterable[str]
        if for_reading:
            from ledger.views.listing import listing

            lines = listing(reader, events, shutil.get_terminal_size().columns, bodies=bodies)
        else:
            lines = (json.dumps(logs.line(reader, each, body=bodies)).replace("##[", r"#\u0023[") for each in events)
        sys.stdout.writelines(f"{line}\n" for line in lines)


def _show_call(ledger: Path, revision: str | None, seq: int, unblind: bool, as_json: bool) -> None:
    if unblind:
        _unblind(ledger, lambda reader: [locate(reader, seq, revision)[0].name])
    with refusing_damage(ledger), Reader(ledger) as reader:
        print_figures(conversation(*locate(reader, seq, revision)), "conversation", as_json)


def _unblind(ledger: Path, choose: Callable[[Reader], list[str]]) -> None:
    """`choose` checks the other arguments, so that a mistyped command records nothing."""
    from ledger.evidence.writing import WritableLedger

    with refusing_damage(ledger), Reader(ledger) as reader:
        names = [name for name in choose(reader) if reader.hidden(name)]
    if not names:
        say("No reply is hidden, so nothing was recorded.")
    for name in names:
        with WritableLedger(ledger) as writable:
            writable.unblind(name)
        say(f"Recorded that {name} is unblinded.")


def print_figures(found: dict[str, Any], layout: str, as_json: bool) -> None:
    if as_json:
        return console.print_json(found)
    from ledger.views import terminal

    sys.stdout.write(terminal.render(getattr(terminal, layout)(found)))
