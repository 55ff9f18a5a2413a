"""Holding each reused reply to the call that it repeats."""

from collections import Counter
from collections.abc import Sequence

from ledger.chain.event import Event
from ledger.chain.store import Store
from ledger.evidence.lineage import Lineage
from ledger.state import records as r
from ledger.state.offers import reuse_key
from ledger.state.tables import Illegal


class Originals:
    """The ledgers in which reused calls are looked for. The `others` have to be checked already."""

    def __init__(self, own: Store, others: Sequence[Store] = ()) -> None:
        self.own, self.others = Lineage(own), [Lineage(store) for store in others]
        self.unchecked: Counter[str] = Counter()
        """By its path, how many replies came from a ledger that isn't among them."""

    def holding(self, offered: r.Offered) -> Lineage | None:
        fitting = (each for each in self.others if 0 < offered.size <= each.store.size)
        return next((each for each in fitting if each.store.hash_at(offered.size).hex() == offered.head), None)


class Reuses:
    """Follows one revision, which begins at the event `first` and registered what it is `offered`."""

    def __init__(self, originals: Originals, offered: list[r.Offered], first: int) -> None:
        own = (name for each in offered if each.ledger is None for name in each.revisions)
        if any(originals.own.begins.get(name, first) >= first for name in own):
            raise Illegal("it reuses a revision that doesn't come before it")
        self._originals, self._offered, self._first = originals, offered, first
        self._reaches: dict[str | None, list[tuple[Lineage | None, str, int, set[str]]]] = {}
        self._draws: set[str] = set()
        self._to_repeat: dict[int | None, Event] = {}
        """By this revision's intent, the earlier return."""

    def apply(self, event: Event, record: r.Intent | r.Return) -> None:
        if isinstance(record, r.Intent):
            if record.reused is not None:
                self._reuse(event, record, record.reused)
        elif (returned := self._to_repeat.pop(event.ref, None)) is not None:
            earlier = r.read(r.Return, returned.data or b"")
            if earlier.late or not (earlier.whole or (earlier.status is None and earlier.error is None)):
                raise Illegal(f"it reuses the return {returned.seq}, which came late or wasn't whole")
            if (earlier.status, returned.payload) != (record.status, event.payload):
                raise Illegal(f"it isn't the return {returned.seq} that its intent reuses")
            if (earlier.usage, earlier.model, earlier.charge) != (record.usage, record.model, record.charge):
                raise Illegal(f"it states another usage, model or charge than the return {returned.seq} that it reuses")

    def _places(self, ledger: str | None) -> list[tuple[Lineage | None, str, int, set[str]]]:
        """Where a call of that ledger may lie: the ledger if it is at hand, its path, its last event, its revisions."""
        if not self._reaches:
            own = self._originals.own
            reach = own.reach(self._offered, self._first)
            self._reaches[None] = [(own, "", self._first - 1, reach.revisions)]
            for each in reach.others:
                other = self._originals.holding(each)
                names = other.reach([r.Offered(revisions=each.revisions)], each.size + 1).revisions if other else set()
                self._reaches.setdefault(each.ledger, []).append((other, each.path or "", each.size, names))
            if any(own.registration(name) is None for name in reach.revisions):
                self._reaches[""] = [(None, "a ledger that a withheld revision names", 2**63, set())]
        return self._reaches.get(ledger) or self._reaches.get("", [])

    def _reuse(self, event: Event, intent: r.Intent, seq: int) -> None:
        places = [place for place in self._places(intent.reused_from) if 0 < seq <= place[2]]
        for lineage, _, _, names in places:
            if lineage and (asked := lineage.store.event(seq)).kind == "intent" and asked.revision in names:
                draw = self._compare(event, intent, lineage, asked) if asked.data is not None else None
                return self._use_once(intent, draw)
        if (absent := next((path for lineage, path, _, _ in places if lineage is None), None)) is None:
            raise Illegal(f"it reuses {seq}, which is no call of a revision that it is offered")
        self._originals.unchecked[absent] += 1
        return self._use_once(intent, None)

    def _compare(self, event: Event, intent: r.Intent, lineage: Lineage, asked: Event) -> str:
        """Gives the name of the reply."""
        earlier, name = r.read(r.Intent, asked.data or b""), asked.revision or ""
        if reuse_key(earlier, asked.payload) != reuse_key(intent, event.payload):
            raise Illegal(f"it reuses {asked.seq}, which is another request")
        if intent.action is not None and intent.code is None:
            raise Illegal("it reuses an action that wasn't marked for that")
        returned, registration = _answer(lineage.store, asked, "return"), lineage.registration(name)
        attested = earlier.asks_model and registration is not None and registration.protocol.route(earlier.url)
        verdict = _answer(lineage.store, asked, "terminal") if attested and returned else None
        if returned is None or (verdict and r.read(r.Terminal, verdict.data or b"").status != "observation"):
            raise Illegal(f"it reuses {asked.seq}, which has no admitted return")
        draw = lineage.draw(asked.seq, asked.time, earlier)
        if intent.draw not in (None, draw):
            raise Illegal(f"it misnames the reply of {asked.seq}")
        self._to_repeat[event.seq] = returned
        return draw

    def _use_once(self, intent: r.Intent, draw: str | None) -> None:
        draw = draw or intent.draw or f"{intent.reused_from} {intent.reused}"
        if draw in self._draws and intent.method not in r.SAFE_METHODS:
            raise Illegal(f"it reuses {intent.reused}, whose reply this revision has already used")
        self._draws.add(draw)


def _answer(store: Store, asked: Event, kind: str) -> Event | None:
    where = "seq > ?1 AND ref = ?1 AND kind = ?2 AND revision NOTNULL"
    return next(store.select(where, asked.seq, kind, limit=1), None)
