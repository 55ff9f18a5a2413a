"""`ledger run`: registering or resuming a revision, running its study, and bringing it to rest."""

import os
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from msgspec import Struct, structs

from ledger.chain.writer import NotStored
from ledger.credentials import PLACEHOLDER, Secrets
from ledger.engine.outbox import StopReason
from ledger.evidence.journal import Journal
from ledger.evidence.lineage import Lineage
from ledger.evidence.stamping import require_stamp
from ledger.evidence.writing import WritableLedger
from ledger.files.project import Project, survey
from ledger.files.rewinding import rewind
from ledger.files.stored import StoredContents
from ledger.files.tracking import Files, seal_after_crash
from ledger.runner import closing, registration, reusing
from ledger.runner.amendments import record_decisions
from ledger.runner.choosing import Choice, choose
from ledger.runner.command import is_program
from ledger.runner.environment import record_shell_variables, study_environment
from ledger.runner.exposures import Exposures
from ledger.runner.gateway.launch import Gateway
from ledger.runner.ignoring import keep_out_of_git
from ledger.runner.lookup import load_function
from ledger.runner.refilling import to_refill
from ledger.runner.server import Study
from ledger.runner.session import Recording, Session
from ledger.runner.start import HeadStart, Options
from ledger.runner.watching import Watching
from ledger.state import resumption
from ledger.state.protocol import Budget
from ledger.state.records import RULES, Offered, Registration
from ledger.state.reuse import Savings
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
    savings: Savings | None = None


def run(start: HeadStart, ledger: Path, options: Options, listener: Listener) -> Outcome:
    project = survey(start.command, start.scripts, ledger)
    named = reusing.wanted(options, project.protocol, ledger)
    if options.on_ambiguous and project.protocol.stop.on_ambiguous == "freeze":
        raise Unusable('ledger.toml registers on_ambiguous = "freeze", which --on-ambiguous may not overrule.')
    with ExitStack() as stack:
        cluster = None
        if options.scheduler is not None and not options.register_only:
            from ledger.runner.cluster.connect import connect

            cluster = stack.enter_context(connect(options.scheduler))
        sources = reusing.Sources(options.keys, stack, listener.warn)
        sources.open_others(named)  # before a first ledger is made, which a bad name would leave empty
        writable = stack.enter_context(WritableLedger(ledger, create=True))
        sources.own = Lineage(writable.writer)
        writable.writer.warn = listener.warn
        writable.writer.keep_spare()
        if not writable.writer.size and keep_out_of_git(ledger):
            project = survey(start.command, start.scripts, ledger)
        try:
            return _Run(writable, project, options, sources, cluster, listener).go(start, named)
        except NotStored as error:
            seals = writable.sealer.seals
            if options.new and sum(each.predicate.purpose == "registration" for each in seals) > len(writable.names):
                raise NotStored(f"{error} Leave --new out this time, or it pays for everything again.") from None
            raise


def _seeds(registered: Registration) -> tuple[int, str]:
    return registered.seed, registered.hash_seed


class _Run:
    def __init__(
        self,
        writable: WritableLedger,
        project: Project,
        options: Options,
        sources: reusing.Sources,
        cluster: "Cluster | None",
        listener: Listener,
    ) -> None:
        self._sources, self._cluster = sources, cluster
        self._savings = Savings()
        self._writable, self._project, self._options = writable, project, options
        self._listener, self._warn = listener, listener.warn
        self._root, self._sealer = project.root, writable.sealer
        self._secrets = Secrets(os.environ)
        self._command = self._secrets.command(project.command)
        self._program = is_program(project.command, project.scripts)
        self._stored = StoredContents(Workspace(writable.newest).files() if writable.newest else ())

    def go(self, start: HeadStart, named: list[Offered]) -> Outcome:
        writable = self._writable
        choice = choose(writable, self._project, self._command, self._options, named)
        if choice == "announce":
            self._warn(f"{writable.names[-1]} had ended, and lacked only its seal's file. Nothing was run.")
            return Outcome(writable.revision(writable.names[-1]), self._sealer.newest_file())
        if (lacking := self._to_refill(choice, named)) is not None:
            self._warn(f"Reusing {lacking.name}, to send only what it has no reply to. `--new` pays for all again.")
            named = named if Offered() in named else [*named, Offered(revisions=[lacking.name])]
            if lacking.status == "open":
                choice = "take over"
            else:
                self._start_from_before(lacking)
        if (revision := writable.open_revision) is None:
            return self._begin(start, self._sources.pin(named))
        journal = Journal(writable.writer, revision)
        if choice == "resume":
            start.cancel()
            return self._resume(journal)
        offered = self._sources.pin(named)
        if choice == "take over":
            self._decide(journal)
            if resumption.to_decide(revision):
                return Outcome(revision, stopping=StopReason("ambiguous", "Nothing was sent."))
        seal_after_crash(journal, self._root)
        by_name = any(revision.name in each.revisions for each in named)
        if choice == "take over" and (by_name or revision.registration.command[:1] == self._command[:1]):
            self._start_from_before(revision)
        closing.close(journal, self._sealer, self._root, reason="superseded")
        self._warn(f"{revision.name} is frozen as superseded.")
        return self._begin(start, offered)

    def _to_refill(self, choice: Choice, named: list[Offered]) -> Revision | None:
        plain_rerun = choice == "begin" and not named and not self._options.new
        if self._options.register_only or not (choice == "resume" or plain_rerun):
            return None
        return to_refill(self._writable, self._project, self._command)

    def _start_from_before(self, revision: Revision) -> None:
        """The new revision starts from the folder as this one found it."""
        self._rewind(revision, strict=False)
        self._project = survey(self._project.command, self._project.scripts, self._writable.writer.path)

    def _decide(self, journal: Journal) -> None:
        """Records --on-ambiguous as the decision on each request that is waiting for one."""
        requests = [call for call in resumption.to_decide(journal.revision) if call.action is None]
        if requests and (choice := self._options.on_ambiguous) is not None:
            record_decisions(journal, self._sealer, self._root, choice, requests)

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

    def _begin(self, start: HeadStart, offered: list[Offered]) -> Outcome:
        writable = self._writable
        journal = Journal(writable.writer, Revision(f"r{len(writable.names) + 1}"))
        original = self._sources.original(offered, self._command)
        seeds = start.seeds if original is None else _seeds(original)
        if seeds != start.seeds:
            start.cancel()
        with ExitStack() as stack:
            # The interpreter starts up meanwhile. Its tap gets no answer until the registration is sealed.
            study = (
                None
                if self._options.register_only
                else stack.enter_context(self._launch(seeds, None, bool(offered), started=start.take()))
            )
            watch = available() if study is None else study.watched
            registration.register(journal, self._project, self._secrets, seeds, offered, self._stored, watch=watch)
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
        self._decide(journal)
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
        seeds = _seeds(revision.registration)
        while True:
            self._rewind(revision, quiet=restarted)
            with self._launch(seeds, revision, bool(revision.reuses), revision.restarts if restarted else 0) as study:
                if outcome := self._attempt(journal, study):
                    return outcome
            restarted = True

    def _launch(
        self,
        seeds: tuple[int, str],
        revision: Revision | None,
        reuses: bool,
        restarts: int = 0,
        started: Study | None = None,
    ) -> Study:
        variables = Workspace(revision).variables if revision else {}
        config = Config(
            root=str(self._root),
            project=revision.registration.project if revision else str(self._root),
            seed=seeds[0],
            rules=revision.rules if revision else RULES,
            history=revision is not None,
            reuses=reuses,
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
        reusable = self._sources.reusable(revision, self._savings, only=self._options.reuse_only)
        journal.record(structs.replace(resumption.next_start(revision), on_ambiguous=self._options.on_ambiguous))
        if not first:  # or after a crash, what this attempt writes would look like an edit made since the last one
            writer.commit()
        elif self._program:
            record_shell_variables(journal, self._project.command, self._secrets)
        exposures = Exposures(journal, self._secrets, self._warn)
        files = Files(self._root, journal, self._secrets, self._stored, self._warn)
        if not study.watched or (revision.rules >= 2 and not revision.registration.watch):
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
        recording = Recording(journal, files, self._secrets, functions, reusable)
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
        exit_code = None if study.killed else code
        stopping, conclusion = session.engine.stopping, session.engine.conclusion()
        outcome = Outcome(revision, None, stopping, exit_code, session.findings, self._savings)
        if conclusion != "restart":
            files.seal_outputs()
        exposures.check()
        if conclusion == "close":
            ran_through = exit_code if stopping is None else None
            outcome.seal = closing.close(journal, self._sealer, self._root, exit_code=ran_through)
            self._tell_of_orphans(journal)
        elif conclusion == "restart":
            writer.commit()
            return None
        else:
            reason = stopping.reason if stopping else "crashed" if code < 0 else "failed"
            outcome.seal = closing.stop(journal, self._sealer, self._root, reason, None if stopping else code)
        return outcome
