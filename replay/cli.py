"""The `replay` command."""

from pathlib import Path
from typing import NoReturn

import click
from msgspec import structs

from ledger.chain import forks
from ledger.cli.options import counted, ledger_option, say
from replay.options import Options
from replay.receipt import Receipt
from seals import console
from seals.errors import require_unix
from seals.findings import FINDING, HOLDS, exit_code
from seals.keys import trusted


@click.command("replay")
@click.argument("revision", metavar="[REV]", required=False)
@click.option("--all", "together", is_flag=True, help="Replay every current revision, oldest first.")
@click.option("--provider-disabled", is_flag=True, expose_value=False, help="Always so. It says so in scripts.")
@click.option("--allow-changed-sources", is_flag=True, help="Test today's code against the record.")
@click.option("--sealed-sources", is_flag=True, help="Run the code that is stored under a trusted seal.")
@click.option("--recorded-packages", is_flag=True, help="Install the recorded Python and packages apart, and use them.")
@click.option("--volatile", multiple=True, metavar="GLOB", help="Don't compare this output. Repeatable.")
@click.option(
    "--audit",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    metavar="FILE",
    help="Also run this file's check_*(revision) functions.",
)
@ledger_option
@console.key_option
@console.json_option
@console.junit_option
@click.version_option(package_name="sealtrail")
def cli(
    revision: str | None,
    together: bool,
    allow_changed_sources: bool,
    sealed_sources: bool,
    recorded_packages: bool,
    volatile: tuple[str, ...],
    audit: Path | None,
    ledger: Path,
    keys: tuple[Path, ...],
    as_json: bool,
    junit: Path | None,
) -> None:
    """Run a revision again against its ledger, with no network and no effects.

    Exits 0 if the study makes exactly the recorded requests and reaches exactly the recorded results, 1 if it
    doesn't, and 3 if that can't be shown.

    \b
    replay --provider-disabled r2
    replay --all
    """
    require_unix("`replay`")
    from replay.run import replay

    if allow_changed_sources and sealed_sources:
        raise click.UsageError("Choose one of --allow-changed-sources and --sealed-sources.")
    if together and revision:
        raise click.UsageError("Choose one of REV and --all.")
    options = Options(
        together=together,
        allow_changed_sources=allow_changed_sources,
        sealed_sources=sealed_sources,
        recorded_packages=recorded_packages,
        volatile=list(volatile),
        audit=audit,
    )
    receipts = replay(ledger, revision, trusted(keys), options, say)
    if together:
        _conclude_all(receipts, as_json, junit)
    (receipt,) = receipts
    payload = structs.asdict(receipt)
    console.conclude("replay", receipt.findings, _summary(receipt), payload, as_json=as_json, junit=junit)


def _conclude_all(receipts: list[Receipt], as_json: bool, junit: Path | None) -> NoReturn:
    """A finding names its revision, unless every revision has it."""
    shared = set.intersection(*(set(each.findings) for each in receipts))
    findings = [
        finding if finding in shared else structs.replace(finding, message=f"{finding.message} (in {each.revision})")
        for each in receipts
        for finding in each.findings
    ]
    passed = [each for each in receipts if exit_code(each.findings) == HOLDS]
    total = f"{len(passed)} of {counted(sum(each.revision is not None for each in receipts), 'revision')} replayed."
    payload = {"revisions": [{"ok": each in passed, **structs.asdict(each)} for each in receipts]}
    summary = "\n".join([*map(_summary, receipts), total])
    console.conclude("replay", list(dict.fromkeys(findings)), summary, payload, as_json=as_json, junit=junit)


def _summary(receipt: Receipt) -> str:
    if not receipt.guard:
        return f"Nothing{f' of {receipt.revision}' if receipt.revision else ''} was replayed."
    code = exit_code(receipt.findings)
    verdict = "replays" if code == HOLDS else "doesn't replay" if code == FINDING else "replays as far as checked"
    frozen = " up to its stop (frozen: not estimable)" if receipt.status == "frozen" and code == HOLDS else ""
    within = f" ({receipt.facts_within_tolerance:,} within tolerance)" if receipt.facts_within_tolerance else ""
    rows = [
        (
            receipt.reconstructed_llm_requests + receipt.reconstructed_other_requests,
            "request",
            "reconstructed",
        ),
        (receipt.accepted_replays_inert, "action", "replayed without effect"),
        (receipt.scientific_facts_recomputed, "fact", f"recomputed{within}"),
        (receipt.scores_recomputed, "score", "recomputed"),
        (receipt.outputs_compared, "output", "compared"),
        (receipt.scheduled_rows, "cell", "scheduled"),
        (receipt.restarts, "restart", "passed"),
        (len(receipt.guard["redirected"]), "file", "outside the project written to a private copy"),
    ]
    flags = {
        "--allow-changed-sources": receipt.allow_changed_sources,
        "--sealed-sources": receipt.sealed_sources,
        "--recorded-packages": receipt.recorded_packages,
    }
    return "\n".join(
        [
            *(f"note: {note}" for note in receipt.notes),
            f"{receipt.revision} {verdict}{frozen}, with the provider disabled.",
            *(f"  {counted(number, noun)} {what}" for number, noun, what in rows if number),
            *(f"  check {name}: {result}" for name, result in receipt.checks.items()),
            *(f"  with {flag}" for flag, given in flags.items() if given),
            *(f"  needed from outside the ledger: {path}" for path in receipt.outside[:10]),
            f"  guard: {', '.join(receipt.guard['mechanisms'])}",
        ]
    )


def main() -> NoReturn:
    forks.allow()
    console.run(cli)
