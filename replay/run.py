"""Running a revision's command again, against its record and nothing else."""

import time
from pathlib import Path

from ledger.evidence.reading import Reader
from ledger.evidence.verify import Broken
from ledger.state.revision import Revision
from ledger.state.substance import has_substance
from replay.audit import Audit
from replay.execution import execute
from replay.judge import judge
from replay.launch import launch
from replay.options import Options
from replay.receipt import Receipt
from replay.selection import Selection
from replay.world.layout import Layout
from seals.errors import Unusable
from seals.findings import Finding


def replay(ledger: Path, name: str | None, trust: frozenset[str], options: Options) -> Receipt:
    """Replays in the current folder's project, and changes neither it nor the ledger."""
    receipt = Receipt(
        verified_at=time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()),
        allow_changed_sources=options.allow_changed_sources,
        sealed_sources=options.sealed_sources,
        volatile=options.volatile,
    )
    try:
        reader = Reader(ledger, trust=trust, masked=False)
    except Broken as error:
        receipt.findings.append(Finding("broken_chain", str(error)))
        return receipt
    with reader:
        verdict = reader.check([name] if name else reader.names[-1:])
        receipt.findings += verdict.findings
        if verdict.broken:
            return receipt
        revision = reader.revision(name)
        if verdict.withheld:
            raise Unusable(f"{ledger} is a public copy, which holds no requests. Replay the original.")
        receipt.revision, receipt.status = revision.name, revision.status
        receipt.watch = revision.registration.watch
        if options.sealed_sources and _untrusted(verdict.findings, revision):
            message = "The stored code wasn't run: --sealed-sources runs only what a trusted seal vouches for."
            receipt.findings.append(Finding("not_replayed", message, inconclusive=True))
            return receipt
        audit = Audit(options.audit) if options.audit else None
        receipt.source_and_evidence_seals = not verdict.findings
        if revision.last_start:
            _run(reader, revision, options, receipt)
        receipt.findings += _doubts(revision)
        if audit is not None:
            from ledger.views.revision import RevisionView

            receipt.checks, failed = audit.run(RevisionView(reader, revision.name))
            receipt.audit = audit.identity
            receipt.findings += failed
    receipt.conclude()
    return receipt


def _untrusted(doubts: list[Finding], revision: Revision) -> bool:
    """A tail left by a crash casts no doubt on the registration before it."""
    return any(doubt.seq is None or doubt.seq <= revision.first_seq for doubt in doubts)


def _run(reader: Reader, revision: Revision, options: Options, receipt: Receipt) -> None:
    project, store = Path.cwd(), reader.store
    selection = Selection(revision, project, reader.path, options, newest=revision.name == reader.names[-1])
    receipt.findings += selection.findings
    receipt.notes += selection.notes
    receipt.source_and_evidence_seals &= selection.as_sealed

    def lay_out(layout: Layout) -> None:
        layout.lay_out(selection.stored, selection.today, any_change=options.allow_changed_sources)

    with launch(store, revision, project, lay_out) as launched:
        # Today's code has to set its children's variables itself, unless they came from a key file that isn't here.
        keys = any(each.secret for each in launched.layout.space.inputs.values())
        execution = execute(store, revision, launched, own_variables=keys or not options.allow_changed_sources)
        judge(store, revision, execution, launched, receipt)


def _doubts(revision: Revision) -> list[Finding]:
    if revision.status == "open":
        message = f"{revision.name} is open, so only its part so far was checked. Resume it, or freeze it."
        return [Finding("open_revision", message, inconclusive=True)]
    if not has_substance(revision):
        message = f"{revision.name} recorded no request, action or result, so there is nothing to check."
        return [Finding("nothing_to_check", message, inconclusive=True)]
    return []
