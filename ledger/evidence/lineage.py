"""Which revisions a revision may reuse: those that it names, and all that they could have reused."""

from collections.abc import Sequence
from functools import cached_property

from msgspec import Struct

from ledger.chain.store import Store
from ledger.state import records as r
from ledger.state.offers import name_of_draw


class Reach(Struct):
    """`revisions` are of one ledger. `others` are the ledgers that it leads to, each as it was first named."""

    revisions: set[str] = set()
    others: list[r.Offered] = []


class Lineage:
    """Of one ledger."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self._registrations: dict[str, r.Registration | None] = {}

    @cached_property
    def begins(self) -> dict[str, int]:
        """By revision, oldest first, its first event."""
        events = self.store.select("kind = 'registration'", bodies=False)
        return {event.revision: event.seq for event in events if event.revision}

    def registration(self, name: str) -> r.Registration | None:
        """None if an export withholds it."""
        if name not in self._registrations:
            data = self.store.event(self.begins[name]).data
            self._registrations[name] = None if data is None else r.read(r.Registration, data)
        return self._registrations[name]

    def reach(self, named: Sequence[r.Offered], before: int) -> Reach:
        """For a revision that begins at the event `before`. A withheld revision may have reused any earlier one."""
        reach, waiting, all_before = Reach(), [(each, before) for each in named], 0
        for offered, seq in waiting:
            if offered.ledger is not None:
                if offered not in reach.others:
                    reach.others.append(offered)
                continue
            names = offered.revisions
            if not names and seq > all_before:
                names, all_before = [name for name, first in self.begins.items() if first < seq], seq
            for name in names:
                if name not in reach.revisions and self.begins.get(name, seq) < seq:
                    reach.revisions.add(name)
                    registration = self.registration(name)
                    further = [r.Offered()] if registration is None else registration.offered()
                    waiting += [(each, self.begins[name]) for each in further]
        return reach

    def draw(self, seq: int, time: int, intent: r.Intent) -> str:
        """The name of the reply that an intent has. Version 0.1 wrote none, so its copies are followed back."""
        while intent.draw is None and intent.reused is not None and intent.reused < seq:
            event = self.store.event(intent.reused)
            seq, time, intent = event.seq, event.time, r.read(r.Intent, event.data or b"{}")
        return intent.draw or name_of_draw(seq, time)
