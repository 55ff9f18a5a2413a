"""`ledger verify`."""

from contextlib import ExitStack
from pathlib import Path

import click

from ledger.chain.store import Store
from ledger.cli.options import counted, ledger_option
from ledger.evidence import verify as checks
from ledger.evidence.reading import Reader
from ledger.evidence.stamping import add_stamps
from ledger.state.revision import UNCHECKED_IF_PUBLIC
from seals import console
from seals.findings import FINDING, HOLDS, Finding, exit_code
from seals.keys import trusted
from seals.stamps import describe


@click.command()
@ledger_option
@click.option(
    "--with",
    "others",
    multiple=True,
    type=click.Path(path_type=Path),
    metavar="OTHER.ledger",
    help="Also check the replies that were reused from this ledger. Repeatable.",
)
@console.key_option
@console.tsa_cert_option
@console.json_option
@console.junit_option
def verify(
    ledger: Path,
    others: tuple[Path, ...],
    keys: tuple[Path, ...],
    tsa_certs: tuple[Path, ...],
    as_json: bool,
    junit: Path | None,
) -> None:
    """Check the chain, the seals and the order of events. No study code runs.

    Exits 0 if all of that holds, 1 at the first bad event, and 3 if the ledger is intact but unproven.
    """
    with ExitStack() as stack:
        stores = [_intact(stack.enter_context(Reader(path, masked=False))) for path in others]
        verdict = checks.verify(ledger, trusted(keys), stores)
    add_stamps(verdict, ledger, tsa_certs)
    whole = verdict.manifest.whole if verdict.manifest else []
    all_whole = bool(whole) and whole == list(verdict.statuses)
    unchecked = list(UNCHECKED_IF_PUBLIC) if verdict.withheld and not all_whole else []
    elsewhere = [
        f"that {number:,} reused {'reply is' if number == 1 else 'replies are'} as in {path}"
        for path, number in verdict.reused_unchecked.items()
    ]
    code = exit_code(verdict.findings)
    summary = _failure(ledger, verdict.findings)
    if code != FINDING:
        statuses = list(verdict.statuses.items())
        revisions = ", ".join(f"{name} {status}" for name, status in statuses[-5:])
        summary = (
            f"{ledger} {'verifies' if code == HOLDS else 'is intact, but not proven'}:"
            f" {counted(verdict.events, 'event')}, {counted(len(verdict.seals), 'seal')}"
            f"{f' ({revisions})' if revisions else ''}."
        )
        if unchecked:
            summary += f"\nIt is a public copy, with {verdict.withheld:,} bodies withheld. It can't show"
            summary += f", of its revisions other than {', '.join(whole)}: " if whole else ": "
            summary += f"{'; '.join(unchecked)}."
        if elsewhere:
            summary += f"\nWithout the other ledger it can't show {'; '.join(elsewhere)}. Name that with --with."
        summary = "\n".join([*describe(verdict.stamps), summary])
    payload = {
        "events": verdict.events,
        "head": verdict.head,
        "sealed_events": verdict.sealed_events,
        "withheld": verdict.withheld,
        "revisions": verdict.statuses,
        "whole": verdict.whole,
        "unchecked": unchecked + elsewhere,
        "stamps": verdict.stamps,
    }
    console.conclude("ledger verify", verdict.findings, summary, payload, as_json=as_json, junit=junit)


def _failure(ledger: Path, findings: list[Finding]) -> str:
    """A stray or edited file in an export, such as a key that a reviewer saved there, doesn't break its ledger."""
    failures = [each for each in findings if not each.inconclusive]
    if all(each.code in ("changed", "missing", "added") and Path(each.path or "") != ledger for each in failures):
        return f"The files beside {ledger} are not as they were exported."
    return f"{ledger} is broken."


def _intact(reader: Reader) -> Store:
    """Its key needs no trust, since the head in the registration says whether it is the right ledger."""
    reader.verdict()
    return reader.store
