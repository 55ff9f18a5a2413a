"""One pass over a ledger: the chain, the seals and the order of events. It runs none of the study's code."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path

from msgspec import Struct

from ledger.chain.event import Damaged, Event
from ledger.chain.store import Store
from ledger.evidence import seal_checks
from ledger.evidence.sealing import Sealed
from ledger.state import records as r
from ledger.state.public import PublicRevision
from ledger.state.revision import Revision
from ledger.state.tables import Illegal
from seals.envelope import BadSeal, Seal
from seals.errors import Unusable
from seals.findings import Finding

RESERVED_KINDS = frozenset({"seal", "registration", "close", *r.OUTSIDE})
"""The kinds that an application can't append."""


class Verdict(Struct):
    events: int = 0
    head: str = ""
    sealed_events: int = 0
    withheld: int = 0
    findings: list[Finding] = []
    seals: list[Sealed] = []
    statuses: dict[str, str] = {}
    """Of every revision that was folded, in order."""
    revisions: dict[str, Revision] = {}
    """Those that were asked for, in full."""
    unblinded: set[str] = set()

    @property
    def broken(self) -> list[Finding]:
        return [finding for finding in self.findings if not finding.inconclusive]


def verify(path: Path, trust: frozenset[str]) -> Verdict:
    files = seal_checks.seal_files(path)  # before the snapshot, which then holds at least these
    try:
        with Store(path) as store:
            return check(store, files, trust)
    except Damaged as error:
        return Verdict(findings=[damage(error)])


def damage(error: Damaged) -> Finding:
    subject = "The ledger is broken" if error.seq is None else f"Event {error.seq} is broken"
    return Finding("broken_chain", f"{subject}: {error}. Restore it from a copy.", error.seq)


def check(
    store: Store,
    files: list[Path],
    trust: frozenset[str],
    keep: Callable[[str], bool] = lambda name: False,
    bodies_from: int = 1,
) -> Verdict:
    """Checks the whole chain and every seal. Events before `bodies_from` are neither read nor folded."""
    walk = _Walk(store, keep, bodies_from)
    verdict = walk.verdict
    try:
        walk.run()
    except Damaged as error:
        verdict.findings.append(damage(error))
        return verdict
    if not verdict.findings:
        contradictions, confirmed = seal_checks.outside(store, files, verdict.seals)
        verdict.findings += contradictions or seal_checks.doubts(store, verdict.seals, confirmed, trust)
        verdict.sealed_events = verdict.seals[max(confirmed) - 1].seq if confirmed else 0
    if walk.withheld:
        signers = {sealed.signer for sealed in verdict.seals}
        verdict.findings[:0] = seal_checks.public_copy(store, walk.withheld, walk.present(), trust, signers)
    return verdict


def require_intact(verdict: Verdict, path: Path) -> None:
    if verdict.broken:
        finding = verdict.broken[0]
        where = f" ({finding.path})" if finding.path else ""
        raise Broken(f"{path} doesn't verify{where}. {finding.message} `ledger verify` has the details.")


class Broken(Unusable):
    """A ledger that fails its checks, met by a command that needs a sound one. That is a finding: exit 1."""

    exit_code = 1


@contextmanager
def refusing_damage(path: Path) -> Iterator[None]:
    try:
        yield
    except Damaged as error:
        raise Broken(f"{path} doesn't verify. {damage(error).message}") from None


def unknown_revision(name: str, names: list[str], path: Path) -> Unusable:
    have = f"It has {names[0]} to {names[-1]}." if len(names) > 1 else "It has only r1."
    return Unusable(f"{path} has no revision {name}. {have if names else 'Record one with `ledger run`.'}")


def _revision(first: Event, *, detailed: bool) -> Revision:
    return (Revision if first.data is not None else PublicRevision)(first.revision or "", detailed=detailed)


def fold(store: Store, name: str) -> Revision:
    """One revision in full, from a ledger that has been checked."""
    events = store.select("revision = ?", name)
    first = next(events)
    revision = _revision(first, detailed=True)
    for event in chain([first], events):
        revision.apply(event)
    return revision


class _Walk:
    def __init__(self, store: Store, keep: Callable[[str], bool], bodies_from: int) -> None:
        self._store, self._keep, self._bodies_from = store, keep, bodies_from
        self.verdict = Verdict(events=store.size, head=store.head.hex() if type(store.head) is bytes else "")
        self.withheld: dict[str, int] = {}
        self._revision: Revision | None = None
        self._count = 0

    def run(self) -> None:
        verdict, bodies_from = self.verdict, self._bodies_from
        events = self._store.checked(bodies_from=bodies_from, loose=RESERVED_KINDS)
        for event in events:
            try:
                if event.data is None:
                    verdict.withheld += 1
                    self.withheld.setdefault(event.kind, event.seq)
                revision = self._revision
                if event.kind == "seal":
                    self._seal(event)
                elif event.revision is None:
                    self._outside(event)
                elif revision is not None and event.revision == revision.name:
                    revision.apply(event)
                else:
                    self._register(event)
            except (Illegal, Unusable) as error:
                message = f"Event {event.seq} (`{event.kind}`) is out of order: {error}."
                verdict.findings.append(Finding("illegal_event", message.replace("..", "."), event.seq))
            except BadSeal as error:
                message = f"The seal at event {event.seq} can't be accepted: {error}. Restore the ledger."
                verdict.findings.append(Finding("bad_seal", message, event.seq))
            if verdict.findings:
                break
        self._finish()

    def present(self) -> set[str]:
        rows = self._store.connection.execute("SELECT DISTINCT kind FROM events WHERE body IS NOT NULL")
        return {kind for (kind,) in rows}

    def _finish(self) -> None:
        if self._revision is not None:
            self.verdict.statuses[self._revision.name] = self._revision.status

    def _register(self, event: Event) -> None:
        if self._revision is not None and self._revision.phase != "closed":
            raise Illegal(f"it belongs to {event.revision}, while {self._revision.name} is open")
        name = f"r{self._count + 1}"
        if event.revision != name:
            raise Illegal(f"it belongs to {event.revision}, which is closed or isn't the next revision")
        self._finish()
        self._count += 1
        self._revision = _revision(event, detailed=self._keep(name))
        if self._revision.detailed:
            self.verdict.revisions[name] = self._revision
        self._revision.apply(event)

    def _seal(self, event: Event) -> None:
        sealed, seal = seal_checks.inside(self._store, event, self.verdict.seals)
        self.verdict.seals.append(sealed)
        revision = self._revision
        if event.seq < self._bodies_from:
            self._count += sealed.predicate.purpose == "registration"
        elif event.revision is not None:
            if revision is None or event.revision != revision.name:
                raise Illegal(f"it seals {event.revision}, which isn't the current revision")
            if revision.phase == "registered" and not isinstance(revision, PublicRevision):
                _check_sources(revision, seal)
            revision.apply(event)

    def _outside(self, event: Event) -> None:
        if event.kind in r.OUTSIDE and event.data is not None:
            try:
                record = r.decode(event.kind, event.data)
            except (ValueError, RecursionError) as error:
                raise Illegal(f"its body is no valid `{event.kind}` ({error})") from None
            if isinstance(record, r.Unblind):
                self.verdict.unblinded.add(record.revision)
        elif event.kind in ("registration", "close"):
            raise Illegal("it belongs to no revision")


def _check_sources(revision: Revision, seal: Seal) -> None:
    registered = {file.path: (file.sha256, file.blake3) for file in revision.registration.sources}
    for path, digest in seal.statement.files.items():
        if registered.get(path) != (digest.sha256, digest.blake3):
            raise BadSeal(f"it lists {path}, which isn't a source as registered")
