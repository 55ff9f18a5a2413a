"""One pass over a ledger: the chain, the seals and the order of events. It runs none of the study's code."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from msgspec import Struct

from ledger.chain.event import Damaged, Event
from ledger.chain.store import Store
from ledger.evidence import seal_checks
from ledger.evidence.references import References, among_first
from ledger.evidence.reuses import Originals
from ledger.evidence.sealing import Manifest, Sealed
from ledger.state import records as r
from ledger.state.revision import Revision
from ledger.state.tables import Illegal
from ledger.state.workspace import Workspace
from ledger.values.tree import SHAPE_ERRORS
from seals.envelope import BadSeal
from seals.errors import Unusable
from seals.findings import Finding
from seals.stamps import Stamp

RESERVED_KINDS = frozenset({"seal", "registration", "close", *r.OUTSIDE})
"""The kinds that an application can't append."""

PURPOSES = {"registered": ("registration",), "stopping": ("stop", "decision"), "closing": ("evidence",)}
"""What a revision's seal may be called, by the phase that it ends."""


class Verdict(Struct):
    events: int = 0
    head: str = ""
    sealed_events: int = 0
    withheld: int = 0
    findings: list[Finding] = []
    seals: list[Sealed] = []
    stamps: list[Stamp] = []
    """Filled in by `stamping.add_stamps`, which only the commands that give a verdict call."""
    statuses: dict[str, str] = {}
    """The status of every revision that was folded, in order."""
    models: dict[str, set[str]] = {}
    """By revision, the models that its requests named."""
    revisions: dict[str, Revision] = {}
    """The revisions that the caller asked to keep, each folded in full."""
    manifest: Manifest | None = None
    """The manifest, if the ledger is an export."""
    unblinded: set[str] = set()
    retired: set[str] = set()
    reused_unchecked: dict[str, int] = {}
    """By its path, how many replies were reused from a ledger that wasn't at hand."""
    cut_mid_commit: bool = False
    """The last revision lacks a seal that is always committed with the events before it."""

    @property
    def whole(self) -> list[str]:
        """The revisions that have their bodies: all of an original's, and those that an export was made for."""
        return list(self.statuses) if self.manifest is None else self.manifest.whole

    @property
    def broken(self) -> list[Finding]:
        return [finding for finding in self.findings if not finding.inconclusive]


def verify(path: Path, trust: frozenset[str], others: Sequence[Store] = ()) -> Verdict:
    """`others` are checked ledgers that it may have reused."""
    files = seal_checks.seal_files(path)  # before the snapshot, which then holds at least these
    try:
        with Store(path) as store:
            return check(store, files, trust, every_file=True, others=others)
    except Damaged as error:
        return Verdict(findings=[damage(error)])


def damage(error: Damaged) -> Finding:
    return Finding("broken_chain", str(error), error.seq)


def check(
    store: Store,
    files: list[Path],
    trust: frozenset[str],
    keep: Callable[[str], bool] = lambda name: False,
    bodies_from: int = 1,
    fold_from: int = 1,
    *,
    every_file: bool = False,
    others: Sequence[Store] = (),
) -> Verdict:
    """Checks the whole chain and every seal, the bodies from `bodies_from`, and the order from `fold_from`."""
    walk = _Walk(store, keep, fold_from, Originals(store, others))
    verdict = walk.verdict
    try:
        walk.run(bodies_from)
    except Damaged as error:
        verdict.findings.append(damage(error))
        return verdict
    if not verdict.findings:
        contradictions, confirmed = seal_checks.outside(store, files, verdict.seals)
        verdict.findings += contradictions or seal_checks.doubts(store, verdict.seals, confirmed, trust)
        verdict.sealed_events = verdict.seals[max(confirmed) - 1].seq if confirmed else 0
    if walk.bodies.first_missing or not verdict.broken:
        signers = {sealed.signer for sealed in verdict.seals}
        verdict.manifest, findings = seal_checks.export(store, walk.bodies, trust, signers, every_file=every_file)
        verdict.findings[:0] = findings
        for name in verdict.revisions.keys() & walk.bodies.whole if verdict.withheld and not verdict.broken else ():
            _forget_withheld_files(store, verdict.revisions[name])
    return verdict


def require_intact(verdict: Verdict, path: Path) -> None:
    if verdict.broken:
        finding = verdict.broken[0]
        where = f" ({finding.path})" if finding.path else ""
        raise Broken(f"{path} doesn't verify{where}. {finding.message} `ledger verify` has the details.")


class Broken(Unusable):
    """Raised when a command needs a sound ledger and gets a broken one. That is a finding, so it exits 1."""

    exit_code = 1


@contextmanager
def refusing_damage(path: Path) -> Iterator[None]:
    try:
        yield
    except Damaged as error:
        raise Broken(f"{path} doesn't verify. {error}") from None


def unknown_revision(name: str, names: list[str], path: Path) -> Unusable:
    have = f"It has {names[0]} to {names[-1]}." if len(names) > 1 else "It has only r1."
    return Unusable(f"{path} has no revision {name}. {have if names else 'Record one with `ledger run`.'}")


def fold(store: Store, name: str) -> Revision:
    """One revision in full, from a ledger that has been checked."""
    revision = Revision(name)
    for event in store.of_revision(name):
        revision.apply(event)
    _forget_withheld_files(store, revision)
    return revision


def _forget_withheld_files(store: Store, revision: Revision) -> None:
    """A source, input or output whose content an export leaves out is then like any other that isn't stored."""
    withheld = {event.seq for event in store.headers("kind = 'file' AND body IS NULL")}
    if withheld and not revision.public:
        space = Workspace(revision)
        for file in filter(None, [*space.sources.values(), *space.outputs.values()]):
            if file.stored in withheld:
                file.stored = None
        for entry in map(revision.entries.at, space.input_seqs.values()):
            if isinstance(entry.record, r.Input) and entry.record.file and entry.record.file.stored in withheld:
                entry.record.file.stored = None
                revision.entries.replace(entry)


class _Walk:
    def __init__(self, store: Store, keep: Callable[[str], bool], fold_from: int, originals: Originals) -> None:
        self._store, self._keep, self._fold_from = store, keep, fold_from
        self.verdict = Verdict(events=store.size, head=store.head.hex(), reused_unchecked=originals.unchecked)
        self._originals = originals
        self.bodies = seal_checks.Bodies()
        self._revision: Revision | None = None
        self._references: References | None = None
        self._count = 0

    def run(self, bodies_from: int) -> None:
        verdict, fold_from = self.verdict, self._fold_from
        for event in self._store.checked(bodies_from=bodies_from, loose=RESERVED_KINDS):
            try:
                if event.data is None:
                    self._missing(event)
                if event.kind == "seal":
                    self._seal(event)
                elif event.revision is None:
                    self._outside(event)
                elif event.seq >= fold_from:
                    revision = self._revision
                    if revision is None or event.revision != revision.name:
                        revision = self._register(event)
                    revision.apply(event)
                    if self._references is not None and event.kind in self._references.kinds:
                        self._references.apply(event)
            except Damaged:
                raise
            except BadSeal as error:
                message = f"The seal at event {event.seq} can't be accepted: {error}. Restore the ledger."
                verdict.findings.append(Finding("bad_seal", message, event.seq))
                break
            except (Illegal, Unusable, *SHAPE_ERRORS) as error:
                why = str(error) if isinstance(error, Illegal | Unusable) else f"its body can't be used ({error})"
                message = f"Event {event.seq} (`{event.kind[:64]}`) breaks the rules: {why[:1000].rstrip('.')}."
                verdict.findings.append(Finding("illegal_event", message, event.seq))
                break
        self._finish()

    def _missing(self, event: Event) -> None:
        bodies = self.bodies
        self.verdict.withheld += 1
        bodies.first_missing = bodies.first_missing or event.seq
        if event.kind != "file" or event.revision not in bodies.whole[-1:]:
            bodies.withheld.setdefault(event.kind, event.seq)

    def _finish(self) -> None:
        if (revision := self._revision) is not None:
            self.verdict.statuses[revision.name], self.verdict.models[revision.name] = revision.status, revision.models
            self.verdict.cut_mid_commit = revision.phase in ("registering", *PURPOSES)
            if not revision.detailed:  # without these cycles, it is freed before the next one is folded
                for task in revision.tasks.values():
                    task.children = ()

    def _register(self, event: Event) -> Revision:
        if self._revision is not None and self._revision.phase != "closed":
            raise Illegal(f"it belongs to {event.revision}, while {self._revision.name} is open")
        name = f"r{self._count + 1}"
        if event.revision != name:
            raise Illegal(f"it belongs to {event.revision}, which is closed or isn't the next revision")
        self._finish()
        self._count += 1
        revision = self._revision = Revision(name, detailed=self._keep(name))
        self._references = None if event.data is None else References(self._store, self._originals)
        if event.kind == "registration" and event.data is not None:
            self.bodies.whole.append(name)
        if revision.detailed:
            self.verdict.revisions[name] = revision
        return revision

    def _seal(self, event: Event) -> None:
        sealed, seal = seal_checks.inside(self._store, event, self.verdict.seals)
        self.verdict.seals.append(sealed)
        revision, purpose = self._revision, sealed.predicate.purpose
        if event.revision is None:
            if seal.statement.files or any(purpose in each for each in PURPOSES.values()):
                raise BadSeal("it belongs to no revision, and has the files or the purpose of one")
        elif event.seq < self._fold_from:
            self._count += purpose == "registration"
        elif revision is None or event.revision != revision.name:
            raise Illegal(f"it seals {event.revision}, which isn't the current revision")
        else:
            if purpose not in PURPOSES.get(revision.phase, (purpose,)):
                raise BadSeal(f"its purpose is `{purpose}`, in a revision that is {revision.phase}")
            if self._references is not None and revision.phase in PURPOSES:
                self._references.sealed(event, seal)
            revision.apply(event)
        named = {*(sealed.predicate.current or ()), *sealed.predicate.outputs}
        if not all(among_first(name, self._count) for name in named):
            raise BadSeal("it names a revision that hasn't begun")

    def _outside(self, event: Event) -> None:
        if event.kind in ("registration", "close"):
            raise Illegal("it belongs to no revision")
        if event.kind == "lookup" and not (0 < (event.ref or 0) < event.seq and self._is_intent(event.ref or 0)):
            raise Illegal(f"it looks up {event.ref}, which is no earlier intent")
        if event.kind in r.OUTSIDE and event.data is not None:
            record = r.decode(event.kind, event.data)
            if isinstance(record, r.Unblind):
                if not among_first(record.revision, self._count):
                    raise Illegal("it unblinds no earlier revision")
                self.verdict.unblinded.add(record.revision)
            elif isinstance(record, r.Retirement):
                closed = self._count - (self._revision is not None and self._revision.phase != "closed")
                if not among_first(record.revision, closed):
                    raise Illegal("it retires no closed revision")
                self.verdict.retired.add(record.revision)

    def _is_intent(self, seq: int) -> bool:
        return any(self._store.select("seq = ? AND kind = 'intent' AND revision NOTNULL", seq, bodies=False))
