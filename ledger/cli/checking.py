"""`ledger verify`."""

from pathlib import Path

import click

from ledger.cli.options import counted, ledger_option
from ledger.evidence import verify as checks
from ledger.evidence.stamping import add_stamps
from ledger.state.revision import UNCHECKED_IF_PUBLIC
from seals import console
from seals.findings import FINDING, HOLDS, exit_code
from seals.keys import trusted
from seals.stamps import describe


@click.command()
@ledger_option
@console.key_option
@console.tsa_cert_option
@console.json_option
@console.junit_option
def verify(
    ledger: Path, keys: tuple[Path, ...], tsa_certs: tuple[Path, ...], as_json: bool, junit: Path | None
) -> None:
    """Check the chain, the seals and the order of events. No study code runs.

    Exits 0 if all of that holds, 1 at the first bad event, and 3 if the ledger is intact but unproven.
    """
    verdict = checks.verify(ledger, trusted(keys))
    add_stamps(verdict, ledger, tsa_certs)
    whole = verdict.manifest.whole if verdict.manifest else []
    all_whole = bool(whole) and whole == list(verdict.statuses)
    unchecked = list(UNCHECKED_IF_PUBLIC) if verdict.withheld and not all_whole else []
    code = exit_code(verdict.findings)
    summary = f"{ledger} is broken."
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
        summary = "\n".join([*describe(verdict.stamps), summary])
    payload = {
        "events": verdict.events,
        "head": verdict.head,
        "sealed_events": verdict.sealed_events,
        "withheld": verdict.withheld,
        "revisions": verdict.statuses,
        "whole": verdict.whole,
        "unchecked": unchecked,
        "stamps": verdict.stamps,
    }
    console.conclude("ledger verify", verdict.findings, summary, payload, as_json=as_json, junit=junit)
