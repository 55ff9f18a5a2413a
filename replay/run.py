"""Running a revision's command again, against its record and nothing else."""

import time
from collections.abc import Callable
from pathlib import Path

from msgspec import structs

from ledger.evidence.pipeline import read_pipeline
from ledger.evidence.reading import Reader
from ledger.evidence.verify import Broken
from ledger.state.completeness import has_substance
from ledger.state.pipeline import Footprint, Pipeline
from ledger.state.revision import Revision
from replay.execution import execute
from replay.launch import launch
from replay.options import Options
from replay.pipeline import Neighbours
from replay.programs import unfollowed
from replay.receipt import Receipt
from replay.selection import Selection
from replay.world.layout import Layout
from seals.errors import Unusable
from seals.findings import Finding


def replay(
    ledger: Path,
    name: str | None,
    trust: frozenset[str],
    options: Options,
    announce: Callable[[str], None] = lambda text: None,
) -> list[Receipt]:
    """Replays one revision in the current folder's project, or with `options.together` every current one.

    It changes neither the project nor the ledger. `announce` is told what is about to be installed.
    """
    try:
        reader = Reader(ledger, trust=trust, masked=False)
    except Broken as error:
        return [_blank_receipt(options, [Finding("broken_chain", str(error))])]
    with reader:
        verdict = reader.check([name] if name else reader.names[-1:])
        if verdict.broken:
            return [_blank_receipt(options, verdict.findings)]
        if verdict.manifest is not None and (not verdict.whole or name in {*reader.names} - {*verdict.whole}):
            advice = (
                f"Only {', '.join(verdict.whole)} can be replayed here." if verdict.whole else "Replay the original."
            )
            raise Unusable(
                f"{ledger} is a public copy{f' of {name}' if name else ''}, which holds no requests. {advice}"
            )
        names = [reader.resolve(name or "".join(verdict.whole[-1:]) or None)]
        only = len(reader.names) == 1 and not verdict.retired  # which spares reading the ledger again
        pipeline = Pipeline([Footprint.of(reader.revision())]) if only else read_pipeline(reader.store)
        if options.together and name is None:
            names = pipeline.current if verdict.manifest is None else verdict.whole
        if not names:
            message = "No revision is current: each is open, retired or replaced. Name one to replay it."
            return [
                _blank_receipt(options, [*verdict.findings, Finding("nothing_to_check", message, inconclusive=True)])
            ]
        alone = name is None and not options.together
        if options.recorded_packages:
            return [_apart(reader, each, trust, options, announce, whole_project=alone) for each in names]
        return [_replay(reader, reader.revision(each), pipeline, options, whole_project=alone) for each in names]


def _blank_receipt(options: Options, findings: list[Finding]) -> Receipt:
    return Receipt(
        verified_at=time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()),
        allow_changed_sources=options.allow_changed_sources,
        sealed_sources=options.sealed_sources,
        volatile=options.volatile,
        findings=list(findings),
    )


def _apart(
    reader: Reader,
    name: str,
    trust: frozenset[str],
    options: Options,
    announce: Callable[[str], None],
    *,
    whole_project: bool,
) -> Receipt:
    from replay.apart import Job, replay_apart

    revision, doubts = reader.revision(name), reader.verdict().findings
    if _untrusted(doubts, revision):
        message = "Nothing was installed: --recorded-packages installs only what a trusted seal vouches for."
        receipt = _blank_receipt(options, [*doubts, Finding("not_replayed", message, inconclusive=True)])
        return structs.replace(receipt, revision=name, status=revision.status)
    job = Job(reader.path, None if whole_project else name, trust, structs.replace(options, recorded_packages=False))
    return replay_apart(job, revision.registration, announce)


def _replay(
    reader: Reader, revision: Revision, pipeline: Pipeline, options: Options, *, whole_project: bool
) -> Receipt:
    doubts = reader.verdict().findings
    receipt = _blank_receipt(options, doubts)
    receipt.revision, receipt.status = revision.name, revision.status
    receipt.watch = revision.registration.watch
    if options.sealed_sources and _untrusted(doubts, revision):
        message = "The stored code wasn't run: --sealed-sources runs only what a trusted seal vouches for."
        receipt.findings.append(Finding("not_replayed", message, inconclusive=True))
        return receipt
    audit = None
    if options.audit:
        from replay.audit import Audit

        audit = Audit(options.audit)
    receipt.source_and_evidence_seals = not doubts
    neighbours = Neighbours(reader, revision, pipeline, Path.cwd(), options)
    if left_out := neighbours.left_out():
        receipt.findings += left_out
    elif revision.last_start:
        _run(reader, revision, options, neighbours, receipt)
    neighbours.check(receipt, whole_project=whole_project)
    receipt.findings += _doubts(revision)
    if audit is not None:
        from ledger.views.revision import RevisionView

        receipt.checks, failed = audit.run(RevisionView(reader, revision.name))
        receipt.audit = audit.identity
        receipt.findings += failed
    messages = reader.mask_texts(finding.message for finding in receipt.findings)
    receipt.findings = [
        structs.replace(each, message=text) for each, text in zip(receipt.findings, messages, strict=True)
    ]
    receipt.conclude()
    return receipt


def _untrusted(doubts: list[Finding], revision: Revision) -> bool:
    """A tail left by a crash casts no doubt on the registration before it."""
    return any(doubt.seq is None or doubt.seq <= revision.first_seq for doubt in doubts)


def _run(reader: Reader, revision: Revision, options: Options, neighbours: Neighbours, receipt: Receipt) -> None:
    project, store = Path.cwd(), reader.store
    selection = Selection(revision, project, reader.path, options, neighbours)
    if selection.runs_stored_code and _untrusted(reader.verdict().findings, revision):
        message = f"{revision.name} needs its stored code, which runs only if a trusted seal vouches for it."
        receipt.findings.append(Finding("not_replayed", message, inconclusive=True))
        return
    receipt.findings += selection.findings
    receipt.notes += selection.notes
    receipt.source_and_evidence_seals &= selection.as_sealed
    if commands := unfollowed(revision):
        receipt.findings += commands
        return

    def lay_out(layout: Layout) -> None:
        layout.lay_out(selection.stored, selection.today, any_change=options.allow_changed_sources)

    with launch(store, revision, project, lay_out) as launched:
        # Today's code has to set its children's variables itself, unless they came from a key file that isn't here.
        keys = bool(launched.layout.space.key_files())
        execution = execute(store, revision, launched, own_variables=keys or not options.allow_changed_sources)
        from replay.judge import judge

        judge(store, revision, execution, launched, receipt)


def _doubts(revision: Revision) -> list[Finding]:
    if revision.status == "open":
        message = f"{revision.name} is open, so only its part so far was checked. Resume it, or freeze it."
        return [Finding("open_revision", message, inconclusive=True)]
    if not has_substance(revision):
        message = f"{revision.name} recorded no request, action or result, so there is nothing to check."
        return [Finding("nothing_to_check", message, inconclusive=True)]
    return []
