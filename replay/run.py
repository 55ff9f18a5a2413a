"""Running a revision's command again, against its record and nothing else."""

import os
import tempfile
import time
from pathlib import Path

from msgspec import Struct

from ledger import wire
from ledger.evidence.reading import Reader
from ledger.evidence.verify import Broken
from ledger.runner.environment import study_environment
from ledger.runner.files import changed
from ledger.runner.project import find_sources, list_project
from ledger.runner.server import Study
from ledger.runner.session import Session
from ledger.state import records as r
from ledger.state.revision import Revision
from ledger.state.workspace import Workspace
from replay import causes
from replay.accounting import recount
from replay.audit import Audit
from replay.guard.overlay import Overlay
from replay.outputs import Comparison
from replay.receipt import Receipt
from replay.scratch import Scratch
from seals.errors import Unusable
from seals.findings import Finding
from seals.paths import matcher, safe_name

_PRIVATE_FOLDERS = ("TMPDIR", "MPLCONFIGDIR", "IPYTHONDIR", "JUPYTER_RUNTIME_DIR", "NUMBA_CACHE_DIR")


class Options(Struct, kw_only=True):
    allow_changed_sources: bool = False
    sealed_sources: bool = False
    volatile: list[str] = []
    audit: Path | None = None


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
    with reader:
        verdict = reader.check([name] if name else reader.names[-1:])
        receipt.findings += verdict.findings
        if verdict.broken:
            return receipt
        revision = reader.revision(name)
        if verdict.withheld:
            raise Unusable(f"{ledger} is a public copy, which holds no requests. Replay the original.")
        receipt.revision, receipt.status = revision.name, revision.status
        if options.sealed_sources and _untrusted(verdict.findings, revision):
            message = "The stored code wasn't run: --sealed-sources runs only what a trusted seal vouches for."
            receipt.findings.append(Finding("not_replayed", message, inconclusive=True))
            return receipt
        audit = Audit(options.audit) if options.audit else None
        receipt.source_and_evidence_seals = not verdict.findings
        _Replay(reader, revision, options, receipt).run()
        if audit is not None:
            from ledger.views.revision import RevisionView

            receipt.checks, failed = audit.run(RevisionView(reader, revision.name))
            receipt.audit = audit.identity
            receipt.findings += failed
    return receipt


def _untrusted(doubts: list[Finding], revision: Revision) -> bool:
    """A tail left by a crash casts no doubt on the registration before it."""
    return any(doubt.seq is None or doubt.seq <= revision.first_seq for doubt in doubts)


class _Replay:
    def __init__(self, reader: Reader, revision: Revision, options: Options, receipt: Receipt) -> None:
        self._reader, self._revision, self._options, self._receipt = reader, revision, options, receipt
        self._store, self._project = reader.store, Path.cwd()
        self._workspace = Workspace(revision)

    def run(self) -> None:
        revision, receipt = self._revision, self._receipt
        if revision.last_start:
            stored, extra = self._choose_files()
            with tempfile.TemporaryDirectory(prefix="sealtrail-replay-", ignore_cleanup_errors=True) as made:
                home = Path(made).resolve()
                scratch = Scratch(self._store, revision, self._project, home / "project" / self._folder_name())
                scratch.lay_out(stored, extra)
                receipt.notes += [
                    f"{file.path} was overwritten by the run, and too large to store: the replay began without it."
                    for file in scratch.unrestored
                ]
                self._execute(home, scratch.folder)
        if revision.status == "open":
            message = f"{revision.name} is open, so only its part so far was checked. Resume it, or freeze it."
            receipt.findings.append(Finding("open_revision", message, inconclusive=True))
        elif not revision.evidence:
            message = f"{revision.name} recorded no request, action, fact or score, so there is nothing to check."
            receipt.findings.append(Finding("nothing_to_check", message, inconclusive=True))

    def _folder_name(self) -> str:
        name = os.path.basename(self._revision.registration.project)
        return name if safe_name(name) else "project"

    def _choose_files(self) -> tuple[list[r.File], list[str]]:
        """The files to take from the ledger, and today's that the revision didn't know."""
        space, options, receipt = self._workspace, self._options, self._receipt
        sources, inputs = space.binding_sources(), space.binding_inputs()
        stale = changed(self._project, [*sources.values(), *inputs.values()])
        unloaded = [file for path, file in space.sources.items() if path not in sources]
        listing = list_project(self._project, self._reader.path) if self._may_have_new_sources() else []
        today = find_sources(self._project, listing, self._revision.protocol, None) if listing else []
        added = [name for name in today if name not in space.sources and name not in space.writes]
        for file in stale:
            sort = "source" if file.path in sources else "input"
            how = "changed" if (self._project / file.path).exists() else "missing"
            if options.sealed_sources and file.stored is not None:
                receipt.notes.append(f"The {sort} {file.path} is {how} here; its sealed copy was used.")
            elif options.allow_changed_sources:
                receipt.notes.append(f"The {sort} {file.path} is {how}, which --allow-changed-sources allows.")
            else:
                advice = "Pass --sealed-sources to run what was sealed, or --allow-changed-sources to test today's."
                message = f"This {sort} is {how} since {self._revision.name} was recorded. {advice}"
                seq = space.seqs.get((sort, file.path), self._revision.first_seq)
                receipt.findings.append(Finding(f"{sort}_changed", message, seq, path=file.path))
            receipt.source_and_evidence_seals &= options.sealed_sources and file.stored is not None
        if options.allow_changed_sources:
            return [], added
        if not options.sealed_sources:
            for name in filter(matcher(self._revision.protocol.sources), added):
                message = "This file was added under a sealed glob. Move it, or pass --allow-changed-sources."
                receipt.findings.append(Finding("source_changed", message, path=name))
                receipt.source_and_evidence_seals = False
        sealed = [file for file in stale if file.stored is not None] if options.sealed_sources else []
        return [*sealed, *changed(self._project, unloaded)], []

    def _may_have_new_sources(self) -> bool:
        return self._options.allow_changed_sources or bool(self._revision.protocol.sources)

    def _execute(self, home: Path, scratch: Path) -> None:
        revision, space = self._revision, self._workspace
        registered = revision.registration
        overlay = Overlay(registered.project, str(scratch), str(home))
        for write in space.writes.values():
            if not write.existed and safe_name(write.path):
                overlay.hide(f"{registered.project}/{write.path}")
        environment = study_environment(registered.hash_seed, space.variables, replay=True)
        for name in _PRIVATE_FOLDERS:
            environment[name] = str(home / name.lower())
            os.mkdir(environment[name])
        own_paths = [str(scratch / name) for name in registered.python_path if name == "." or safe_name(name)]
        environment["PYTHONPATH"] = os.pathsep.join(filter(None, [*own_paths, environment.get("PYTHONPATH")]))
        environment |= {"PWD": str(scratch), **({"TZ": registered.timezone} if registered.timezone else {})}
        config = wire.Config(
            root=str(scratch),
            project=registered.project,
            seed=registered.seed,
            history=True,
            replay=True,
            guard="replay.guard.start:start",
            home=str(home),
            environment=space.variables,
        )
        with (
            open(home / "stderr", "w+b") as errors,
            Study(registered.command, config, environment, errors.fileno()) as study,
        ):
            session = Session(revision, self._store, lambda text: None)
            miscounted = recount(self._store, revision)  # while the interpreter starts
            code = study.serve(session)
            errors.seek(max(0, errors.seek(0, os.SEEK_END) - 2000))
            last_words = errors.read().decode(errors="replace").replace(f"{scratch}/", "")
        if session.desk.stopping is not None and session.desk.stopping.reason == "interrupted":
            raise KeyboardInterrupt
        self._receipt.accounting = not miscounted
        self._judge(session, None if study.killed else code, last_words, scratch)
        self._receipt.findings += miscounted

    def _judge(self, session: Session, code: int | None, last_words: str, scratch: Path) -> None:
        revision, receipt, history = self._revision, self._receipt, session.history
        stopping, close = session.desk.stopping, revision.close
        ran_through = close is not None and close.exit_code == 0
        findings = history.findings
        if stopping is not None and stopping.reason == "error":
            findings.append(Finding("study_failed", stopping.message))
        elif not (stopping and stopping.reason == "diverged"):
            unfinished = history.playback.steps_left > 0
            if code != 0 and (ran_through or (unfinished and stopping is None)):
                tail = "\n".join(last_words.strip().splitlines()[-6:])
                how = "hung where the record ends" if code is None else f"exited with code {code}"
                findings.append(Finding("study_failed", f"The study {how}, unlike the recorded run.\n{tail}"))
            else:
                history.finish()
        remarks = [record for _, record in session.seen if isinstance(record, wire.Remark)]
        said = {topic: [each.text for each in remarks if each.topic == topic] for topic in _TOPICS}
        connections = [(task, each) for task, each in session.seen if isinstance(each, r.Uncaptured)]
        findings += self._trespasses(connections, said["denied"])
        receipt.guard = {
            "mechanisms": " ".join(said["guard"]).split(),
            "denied": [*(each.address for _, each in connections), *said["denied"]],
            "redirected": said["redirected"],
        }
        if not receipt.guard["mechanisms"]:
            findings.append(Finding("study_failed", f"The tap never started in the study.\n{last_words}"))
        if ran_through and code == 0 and not history.has_diverged(revision.root):
            findings += self._compare(session, scratch)
        self._count(session)
        receipt.notes += history.notes
        receipt.findings += causes.explain(findings, said["cause"], revision)

    def _trespasses(self, connections: list[tuple[int | None, r.Uncaptured]], writes: list[str]) -> list[Finding]:
        findings = [
            Finding(
                "outgoing_connection",
                f"The study tried to reach {each.address}{f' from {each.where}' if each.where else ''}, which was"
                " denied. Put that code in a @ledger.action, and record again.",
                task=self._revision.tasks[task].name,
            )
            for task, each in connections
        ]
        findings += [
            Finding("write_denied", "The study tried to write outside the project, which was denied.", path=path)
            for path in writes
        ]
        if self._workspace.uncaptured and not connections:
            address = self._workspace.uncaptured[0].address
            message = f"The run made a connection to {address} that wasn't recorded, and that a replay can't check."
            findings.append(Finding("uncaptured", message, inconclusive=True))
        return findings

    def _compare(self, session: Session, scratch: Path) -> list[Finding]:
        comparison = Comparison(self._store, self._revision, scratch)
        written = {record.path for _, record in session.seen if isinstance(record, wire.Touch)}
        comparison.files(written, matcher([*self._revision.protocol.volatile, *self._options.volatile]))
        comparison.printed([(task, record) for task, record in session.seen if isinstance(record, r.Printed)])
        self._receipt.outputs_compared = comparison.compared
        self._receipt.notes += comparison.notes
        return comparison.findings

    def _count(self, session: Session) -> None:
        receipt, counts = self._receipt, session.history.counts
        receipt.reconstructed_llm_requests = counts["requests"]
        receipt.reconstructed_other_requests = counts["safe_requests"]
        receipt.accepted_replays_inert = counts["actions"]
        receipt.rejections_recomputed = counts["rejections"]
        receipt.recalls_recomputed = counts["recalls"]
        receipt.facts_exact, receipt.facts_within_tolerance = counts["facts_exact"], counts["facts_within"]
        receipt.scientific_facts_recomputed = counts["facts_exact"] + counts["facts_within"]
        receipt.scores_recomputed = counts["scores_exact"]
        receipt.restarts = counts["restarts"]
        receipt.scheduled_rows = sum(task.scheduled for task in self._revision.tasks.values())


_TOPICS = ("guard", "denied", "redirected", "cause")
