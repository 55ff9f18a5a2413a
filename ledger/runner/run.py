"""`ledger run`: choosing the revision, running its study, and bringing it to rest."""

import os
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from msgspec import Struct

from ledger.chain.writer import NotStored
from ledger.credentials import PLACEHOLDER, Secrets
from ledger.engine.outbox import StopReason
from ledger.evidence.journal import Journal
from ledger.evidence.stamping import require_stamp
from ledger.evidence.writing import WritableLedger
from ledger.files.measuring import changed
from ledger.files.project import Project, survey
from ledger.files.rewinding import rewind
from ledger.files.tracking import Files, seal_after_crash
from ledger.runner import closing, registration
from ledger.runner.command import is_program
from ledger.runner.environment import record_shell_variables, study_environment
from ledger.runner.exposures import Exposures
from ledger.runner.gateway.launch import Gateway
from ledger.runner.ignoring import keep_out_of_git
from ledger.runner.lookup import load_function
from ledger.runner.server import Study
from ledger.runner.session import Recording, Session
from ledger.runner.start import HeadStart, Options
from ledger.runner.watching import Watching
from ledger.state import resumption
from ledger.state.protocol import Budget
from ledger.state.records import RULES
from ledger.state.reuse import Reusable
from ledger.state.revision import Revision
from ledger.state.workspace import Workspace
from ledger.watch.client import available
from ledger.wire.config import Config
from seals.errors import Unusable
from seals.findings import Finding

if TYPE_CHECKING:
    from ledger.runner.cluster.connect import Cluster


class Listener(Protocol):
    """How a run reaches its user."""

    def warn(self, text: str) -> None: ...

    def echo(self, text: str) -> None: ...

    def progress(self, revision: Revision) -> None: ...


class Outcome(Struct):
    """How a run ended. `exit_code` is the script's own, if it ended by itself."""

    revision: Revision
    seal: Path | None = None
    stopping: StopReason | None = None
    exit_code: int | None = None
    findings: list[Finding] = []


def run(start: HeadStart, ledger: Path, options: Options, listener: Listener) -> Outcome:
    project = survey(start.command, start.scripts, ledger)
    if options.reuse and not ledger.exists():
        raise Unusable(f"There is no ledger at {ledger}, so no {options.reuse} to reuse. Leave --reuse out.")
    with ExitStack() as stack:
        cluster = None
        if options.scheduler is not None and not options.register_only:
            from ledger.runner.cluster.connect import connect

            cluster = stack.enter_context(connect(options.scheduler))
        writable = stack.enter_context(
            WritableLedger(ledger, create=True, wanted=[options.reuse] if options.reuse else [])
        )
        writable.writer.warn = listener.warn
        if not writable.writer.size and keep_out_of_git(ledger):
            project = survey(start.command, start.scripts, ledger)
        try:
            return _Run(writable, project, options, cluster, listener).go(start)
        except NotStored as error:
            seals = writable.sealer.seals
            if options.new and sum(each.predicate.purpose == "registration" for each in seals) > len(writable.names):
                raise NotStored(f"{error} Leave --new out this time, or it pays for everything again.") from None
            raise


def _seeds(revision: Revision) -> tuple[int, str]:
    return revision.registration.seed, revision.registration.hash_seed


class _Run:
    def __init__(
        self,
        writable: WritableLedger,
        project: Project,
        options: Options,
        cluster: "Cluster | None",
        listener: Listener,
    ) -> None:
        self._cluster = cluster
        self._writable, self._project, self._options = writable, project, options
        self._listener, self._warn = listener, listener.warn
        self._root, self._sealer = project.root, writable.sealer
        self._secrets = Secrets(os.environ)
        self._command = self._secrets.command(project.command)
        self._program = is_program(project.command, project.scripts)
        known = Workspace(writable.newest).files() if writable.newest else []
        self._stored = {file.blake3: file.stored for file in known if file.stored}

    def go(self, start: HeadStart) -> Outcome:
        writable, options = self._writable, self._options
        if (revision := writable.open_revision) is not None:
            journal = Journal(writable.writer, revision)
            changes = self._changes(revision)
            same_reuse = options.reuse == revision.registration.reuse and not changes
            if not changes and not options.new and (options.reuse is None or same_reuse):
                start.cancel()
                return self._resume(journal)
            reused = revision.registration.reuse
            paid = any(call.reserved for call in revision.calls.values())
            if options.reuse is not None and options.reuse == reused and paid:
                raise Unusable(
                    f"{revision.name} is open and has sent requests of its own, which `--reuse {reused}` would pay"
                    f" for again. `--reuse {revision.name}` keeps its replies as well as those of {reused}. To drop"
                    " them, `ledger freeze` it first."
                )
            if (revision.calls or reused) and not options.new and options.reuse is None:
                raise Unusable(
                    f"{revision.name} is open and holds {len(revision.calls)} intents"
                    f"{f' and the use of the returns of {reused}' if reused else ''}, and since then"
                    f" {'; '.join(changes[:5])}. Undo that to resume it, or choose: `--reuse {revision.name}`"
                    " starts a new revision that answers identical requests from its returns, and `--new`"
                    " starts one that pays for everything again."
                )
            if options.reuse == revision.name and resumption.to_decide(revision):
                return Outcome(revision, stopping=StopReason("ambiguous", "Nothing was sent."))
            self._supersede(journal)
        elif not options.new and (outcome := self._unannounced()):
            return outcome
        return self._begin(start)

    def _unannounced(self) -> Outcome | None:
        """How the last run ended, if it died between its last commit and its seal's file. Its user saw a crash."""
        writable = self._writable
        seals = writable.verdict.seals
        if (
            len(seals) < 2
            or writable.verdict.sealed_events != seals[-2].seq
            or seals[-1].predicate.purpose != "evidence"
        ):
            return None
        revision = writable.revision(writable.names[-1])
        by_itself = revision.status == "completed" or revision.freezing is not None
        if not by_itself or self._options.reuse not in (None, revision.registration.reuse) or self._changes(revision):
            return None
        self._warn(f"{revision.name} had ended, and lacked only its seal's file. Nothing was run.")
        return Outcome(revision, self._sealer.newest_file())

    def _changes(self, revision: Revision) -> list[str]:
        registered, workspace, project = revision.registration, Workspace(revision), self._project
        sources = workspace.binding_sources() if revision.last_start else workspace.sources
        files = [*sources.values(), *workspace.binding_inputs().values()]
        changes = [f"{file.path} changed" for file in changed(self._root, files)]
        made = {*workspace.sources, *workspace.writes, *workspace.inputs}
        changes += [
            f"{name} was added"
            for name in project.sources
            if name not in made and not (revision.last_start and name.endswith(".py"))
        ]
        if registered.command != self._command:
            changes.append(f"the command changed from `{' '.join(registered.command)}`")
        return changes

    def _supersede(self, journal: Journal) -> None:
        revision, options = journal.revision, self._options
        seal_after_crash(journal, self._root)
        if options.reuse == revision.name:  # the new revision starts from the folder as this one found it
            self._rewind(revision, strict=False)
            self._project = survey(self._project.command, self._project.scripts, self._writable.writer.path)
        closing.close(journal, self._sealer, self._root, reason="superseded")
        self._warn(f"{revision.name} is frozen as superseded.")

    def _tell_of_orphans(self, journal: Journal) -> None:
        for name, paths in journal.orphans().items():
            if left := [path for path in paths if os.path.exists(self._root / path)]:
                more = f" and {len(left) - 1:,} more of its outputs are" if left[1:] else " is"
                self._warn(f"{journal.revision.name} replaces {name}, so {left[0]}{more} no longer checked.")

    def _rewind(self, revision: Revision, *, strict: bool = True, quiet: bool = False) -> None:
        workspace = Workspace(revision)
        if not strict:  # a source that the user has since edited is theirs, not the broken attempt's
            workspace.writes = {k: v for k, v in workspace.writes.items() if k not in self._project.sources}
        try:
            aside = rewind(self._root, self._writable.writer, revision.name, workspace)
        except Unusable:
            if strict:
                raise
            return
        if aside and not quiet:
            self._warn(f"What {revision.name} had written is now in {' and '.join(map(str, aside))}.")

    def _begin(self, start: HeadStart) -> Outcome:
        writable, reuse = self._writable, self._options.reuse
        journal = Journal(writable.writer, Revision(f"r{len(writable.names) + 1}"))
        seeds = _seeds(writable.revision(reuse)) if reuse else start.seeds
        with ExitStack() as stack:
            # The interpreter starts up meanwhile. Its tap gets no answer until the registration is sealed.
            study = (
                None
                if self._options.register_only
                else stack.enter_context(self._launch(seeds, None, started=start.take()))
            )
            watch = available() if study is None else study.watched
            registration.register(journal, self._project, self._secrets, seeds, reuse, self._stored, watch=watch)
            seal = closing.seal(journal, self._sealer, "registration", self._root)
            if study is None:
                return Outcome(journal.revision, seal, StopReason("registered", "Nothing was run.", 0))
            outcome = self._attempt(journal, study)
        return outcome or self._go_on(journal, restarted=True)

    def _resume(self, journal: Journal) -> Outcome:
        revision = journal.revision
        require_stamp(revision, self._sealer)
        if self._options.register_only:
            return Outcome(revision, stopping=StopReason("registered", "Nothing was run.", 0))
        if revision.protocol.stop.on_ambiguous == "freeze":
            journal.lose_pending()
        if revision.freezing is not None or not resumption.undecided(revision):
            seal_after_crash(journal, self._root)
        if revision.freezing is not None:
            return Outcome(revision, closing.close(journal, self._sealer, self._root))
        if resumption.undecided(revision):
            return Outcome(revision, stopping=StopReason("ambiguous", "Nothing was sent."))
        if revision.last_start:
            self._warn(f"Resuming {revision.name}.")
        for name, value in Workspace(revision).variables.items():
            if name in os.environ and PLACEHOLDER not in (value or "") and os.environ[name] != value:
                self._warn(f"{name} is fed back as {revision.name} recorded it: {value or 'unset'}.")
        return self._go_on(journal, restarted=False)

    def _go_on(self, journal: Journal, *, restarted: bool) -> Outcome:
        revision = journal.revision
        seeds = _seeds(revision)
        while True:
            self._rewind(revision, quiet=restarted)
            with self._launch(seeds, revision, revision.restarts if restarted else 0) as study:
                if outcome := self._attempt(journal, study):
                    return outcome
            restarted = True

    def _launch(
        self, seeds: tuple[int, str], revision: Revision | None, restarts: int = 0, started: Study | None = None
    ) -> Study:
        variables = Workspace(revision).variables if revision else {}
        config = Config(
            root=str(self._root),
            project=revision.registration.project if revision else str(self._root),
            seed=seeds[0],
            rules=revision.rules if revision else RULES,
            history=revision is not None,
            attested=bool(self._project.protocol.attest),
            restricted=bool(self._project.protocol.attest) or self._project.protocol.budget != Budget(),
            environment=variables,
            silent_until_restart=restarts,
            on_cluster=self._cluster is not None,
        )
        environment = study_environment(seeds[1], variables, replay=False)
        study = started or Study(self._project.command, config.root, environment, program=self._program, watched=True)
        return study.begin(config, Gateway.open(config.seed) if config.rules >= 2 else None)

    def _attempt(self, journal: Journal, study: Study) -> Outcome | None:
        """Serves one study process to its end. None if the study is to restart."""
        revision, writer = journal.revision, self._writable.writer
        first = not revision.last_start
        journal.record(resumption.next_start(revision))
        if first and self._program:
            record_shell_variables(journal, self._project.command, self._secrets)
        exposures = Exposures(journal, self._secrets, self._warn)
        files = Files(self._root, journal, self._secrets, self._stored, self._warn)
        if not study.watched:
            files.unwatched.take_snapshot()
        for script in self._project.scripts:
            files.load(script)
        try:
            functions = {
                route.via: load_function(route.via, files.load)
                for route in revision.protocol.attest
                if ":" in route.via
            }
        except Unusable:
            closing.stop(journal, self._sealer, self._root, "error")
            raise
        recording = Recording(journal, files, self._secrets, functions, self._reusable(revision))
        with ExitStack() as stack:
            if self._cluster is not None:
                recording.cluster = stack.enter_context(
                    self._cluster.attempt(self._project, recording, study, self._listener.echo)
                )
            session = Session(revision, writer, study, self._warn, recording)
            study.on_access = Watching(session, journal, study)

            def each_turn() -> None:
                exposures.check_early()
                self._listener.progress(revision)

            code = study.serve(session, each_turn)

        if study.relay is not None:
            study.relay.record(journal, self._secrets)
        exposures.check()
        exit_code = None if study.killed else code
        stopping, conclusion = session.engine.stopping, session.engine.conclusion()
        outcome = Outcome(revision, None, stopping, exit_code, session.findings)
        if conclusion == "close":
            files.seal_outputs()
            ran_through = exit_code if stopping is None else None
            outcome.seal = closing.close(journal, self._sealer, self._root, exit_code=ran_through)
            self._tell_of_orphans(journal)
        elif conclusion == "restart":
            writer.commit()
            return None
        else:
            files.seal_outputs()
            reason = stopping.reason if stopping else "crashed" if code < 0 else "failed"
            outcome.seal = closing.stop(journal, self._sealer, self._root, reason, None if stopping else code)
        return outcome

    def _reusable(self, revision: Revision) -> Reusable | None:
        return Reusable(revision, self._writable.revision) if revision.registration.reuse else None
