"""Opening a ledger to read it. A broken ledger is refused."""

from collections.abc import Callable, Collection, Iterable, Iterator
from pathlib import Path
from typing import Self

from ledger.chain.event import Event
from ledger.chain.store import Store
from ledger.evidence.exposure import exposed_spans, mask_revision, masks_of, text_mask
from ledger.evidence.seal_checks import seal_files
from ledger.evidence.verify import Verdict, check, fold, refusing_damage, require_intact, unknown_revision
from ledger.state import records as r
from ledger.state.exposure import name_events
from ledger.state.revision import Revision
from seals.errors import Unusable


class Reader:
    """A ledger opened for reading. It is verified at the first use, in a pass that also folds the wanted revisions."""

    honours_unblinding = True

    def __init__(
        self, path: Path, store: Store | None = None, trust: frozenset[str] = frozenset(), *, masked: bool = True
    ) -> None:
        """A credential that was learnt too late is `masked` in all that is read. Only a replay needs it as it is."""
        self.path, self._trust = path, trust
        self._files = seal_files(path)
        self._owns_store = store is None
        with refusing_damage(path):
            self.store = self._exact = store or Store(path)
            begun = self.store.landmarks("registration")
            self.begins = {event.revision: event.seq for event in begun if isinstance(event.revision, str)}
            self._exposed = exposed_spans(self.store, self.store.landmarks("exposure"))
            if masked and self._exposed:
                self.store = self._exact.masking(masks_of(self._exact, self._exposed))
        self.names = list(self.begins)
        self.folds_from = 1
        """A caller that has seen the very same events pass the rules before may move this to a later revision."""
        self._verdict: Verdict | None = None
        self._masked: set[str] = set()
        self._hidden: dict[str, set[int]] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        if self._owns_store:
            self.store.close()

    def resolve(self, name: str | None) -> str:
        """Checks that the revision exists, and returns its name. None means the newest."""
        if name is None and self.names:
            return self.names[-1]
        if name not in self.names:
            self.verdict()  # damage may be why it is missing
            raise unknown_revision(name or "yet", self.names, self.path)
        return name

    def check(self, wanted: Collection[str] = ()) -> Verdict:
        """Verifies the ledger, and returns the verdict even if it is broken. `verdict` raises in that case."""
        if self._verdict is None:
            self._verdict = check(
                self._exact, self._files, self._trust, set(wanted).__contains__, fold_from=self.folds_from
            )
        return self._verdict

    def verdict(self, wanted: Collection[str] = ()) -> Verdict:
        require_intact(self.check(wanted), self.path)
        return self.check()

    def revision(self, name: str | None = None) -> Revision:
        name = self.resolve(name)
        revisions = self.verdict([name]).revisions
        if name not in revisions:
            revisions[name] = fold(self._exact, name)
        if self.store.masks and name not in self._masked:
            self._masked.add(name)
            mask_revision(revisions[name], self.store)
        return revisions[name]

    def release(self, name: str) -> None:
        """Frees a folded revision. It is folded again if it is needed."""
        self.check().revisions.pop(name, None)
        self._masked.discard(name)

    def mask_texts(self, texts: Iterable[str]) -> list[str]:
        """Takes such a credential out of messages that were made from the unmasked events."""
        return list(map(text_mask(self._exact, self._exposed), texts))

    def refuse_exposed(self, kept: Callable[[int, str | None, str], bool]) -> None:
        """Raises Unusable if a copy that keeps these events would hold a credential."""
        headers = (event for seq in self._exposed for event in self.store.select("seq = ?", seq, bodies=False))
        if kinds := {event.seq: event.kind for event in headers if kept(event.seq, event.revision, event.kind)}:
            raise Unusable(
                f"A credential is stored in {name_events(kinds)}, which this export would hold. Rotate it, keep the"
                " new one in .env, and export a new revision."
            )

    def hidden(self, name: str) -> set[int]:
        """The events whose bodies hold a reply that isn't attested, unless `--unblind` was recorded."""
        if name not in self._hidden:
            seqs = set[int]()
            unblinded = name in self.verdict([name]).unblinded and self.honours_unblinding
            if not unblinded and self._attests(name):
                revision = self.revision(name)
                calls = {seq for seq, call in revision.calls.items() if call.attested is not None}
                shown = {seq for seq in calls if revision.calls[seq].state in ("returned", "unsent")}
                endings = self.store.of_revision(name, "kind IN ('return', 'failure')", bodies=False)
                seqs = {event.seq for event in endings if event.ref in calls and event.ref not in shown}
            self._hidden[name] = seqs
        return self._hidden[name]

    def _attests(self, name: str) -> bool:
        """Does the revision use attestation? Its `protocol` event says so, which is quicker than a fold."""
        seq = next((event.seq for event in self.store.landmarks("protocol") if event.revision == name), None)
        return seq is not None and bool(r.read(r.PublicProtocol, self.store.data(seq)).protocol.attest)

    def kinds(self) -> set[str]:
        """The kinds of event that the ledger holds."""
        return {event.kind for event in self.store.select(bodies=False)}

    def visible(self, event: Event) -> Event:
        """The event, without its body if that is hidden."""
        if event.kind in ("return", "failure") and event.revision and event.seq in self.hidden(event.revision):
            event.data = None
        return event

    def event(self, seq: int) -> Event:
        return self.visible(self.store.event(seq))

    def events(self, revision: str | None = None, kind: str | None = None) -> Iterator[Event]:
        name = None if revision is None else self.resolve(revision)
        self.verdict([name] if name else ())
        query = "(?1 IS NULL OR revision = ?1) AND (?2 IS NULL OR kind = ?2)"
        return map(self.visible, self.store.select(query, name, kind))
