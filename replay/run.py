"""Running a revision's command again, against its record and nothing else."""

import time
from contextlib import ExitStack
from pathlib import Path

from ledger.evidence.reading import Reader
from ledger.evidence.verify import Broken
from ledger.state.revision import Revision
from ledger.state.substance import has_substance
from replay.audit import Audit
from replay.launch import Launch, launch
from replay.options import Options
from replay.receipt import Receipt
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
        reader = Reader(ledger, trust=trust)
    except Broken as error:
        receipt.findings.append(Finding("broken_chain", str(error)))
        return receipt
    with reader, ExitStack() as stack:
        launched: Launch | Exception = Unusable("There is no such revision.")
        if seq := reader.begins.get(name or "".join(reader.names[-1:])):
            try:
                launched = stack.enter_context(launch(reader.store, seq, Path.cwd()))
            except (Unusable, ValueError, RecursionError) as error:  # the check says more, if the ledger is to blame
                launched = error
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
            if isinstance(launched, Exception):
                raise Unusable(str(launched))
            _run(reader, revision, launched, options, receipt)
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


def _run(reader: Reader, revision: Revision, launched: Launch, options: Options, receipt: Receipt) -> None:
    from replay.execution import execute  # these load while the interpreter boots
    from replay.judge import judge
    from replay.scratch import Scratch
    from replay.selection import Selection

    project = Path.cwd()
    selection = Selection(revision, project, reader.path, options, newest=revision.name == reader.names[-1])
    receipt.findings += selection.findings
    receipt.notes += selection.notes
    receipt.source_and_evidence_seals &= selection.as_sealed
    scratch = Scratch(reader.store, revision, project, launched.home, launched.scratch)
    scratch.lay_out(selection.stored, selection.today)
    receipt.notes += [
        f"{file.path} was overwritten by the run, and too large to store: the replay began without it."
        for file in scratch.unrestored
    ]
    judge(reader.store, revision, execute(reader.store, revision, launched), scratch, receipt)


def _doubts(revision: Revision) -> list[Finding]:
    if revision.status == "open":
        message = f"{revision.name} is open, so only its part so far was checked. Resume it, or freeze it."
        return [Finding("open_revision", message, inconclusive=True)]
    if not has_substance(revision):
        message = f"{revision.name} recorded no request, action or result, so there is nothing to check."
        return [Finding("nothing_to_check", message, inconclusive=True)]
    return []
