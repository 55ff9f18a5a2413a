"""What each revision cost. For a long ledger it is kept in the user's cache folder, to spare the next bill a fold.

A subtotal is kept under the hash of its revision's last event, and the chain up to that hash is still checked.
"""

import os
from itertools import takewhile
from typing import Any

from blake3 import blake3
from msgspec import Struct

from ledger.evidence import caching
from ledger.evidence.reading import Reader
from ledger.state.accounting import PICO

CACHED_FROM_EVENTS = 20_000


class Sum(Struct):
    """Amounts are in picodollars. `unpriced` and `priced_today` hold models."""

    paid: int = 0
    standalone: int = 0
    lower_bound: bool = False
    unpriced: set[str] = set()
    priced_today: set[str] = set()

    def add(self, other: "Sum") -> None:
        self.paid += other.paid
        self.standalone += other.standalone
        self.lower_bound |= other.lower_bound
        self.unpriced |= other.unpriced
        self.priced_today |= other.priced_today

    def add_cost(self, usd: float | None, model: str, paid: bool, partial: bool) -> None:
        if usd is None:
            self.unpriced.add(model)
        else:
            self.standalone += (picodollars := round(usd * PICO))
            self.paid += picodollars * paid
        self.lower_bound |= usd is None or partial

    def figures(self) -> dict[str, Any]:
        return {
            "paid_usd": self.paid / PICO,
            "standalone_usd": self.standalone / PICO,
            "lower_bound": self.lower_bound,
            "unpriced": sorted(self.unpriced),
            "priced_today": sorted(self.priced_today),
        }


class Subtotal(Struct):
    """One revision's line of the bill. It has no `cost` if that depends on other revisions, as a batch's does.

    `terms` names the day and the prices for which the cost holds, if it rests on today's.
    """

    name: str
    first_seq: int
    first_time: int
    status: str
    intents: int
    calls: int
    cost: Sum | None
    terms: bytes | None = None


def _may_cache(reader: Reader) -> bool:
    """An export has its original's hashes, and not all of its calls."""
    store = reader.store
    return store.size >= CACHED_FROM_EVENTS and not store.masks and not any(store.select("body IS NULL", bodies=False))


class Subtotals:
    """Of one ledger. `known` has those of its first revisions, as far as they were kept."""

    def __init__(self, reader: Reader, terms: bytes) -> None:
        self._file = f"bill-{blake3(os.fsencode(reader.path.resolve())).hexdigest(16)}"
        self._heads: dict[str, bytes] = {}
        self.known: dict[str, Subtotal] = {}
        if reader.names and _may_cache(reader):
            ends = [*(first - 1 for first in list(reader.begins.values())[1:]), reader.store.size]
            self._heads = dict(zip(reader.names, map(reader.store.hash_at, ends), strict=True))
            kept = caching.load(self._file, dict[bytes, Subtotal]) or {}
            holding = {head: each for head, each in kept.items() if each.terms in (None, terms)}
            self.known = {
                holding[head].name: holding[head] for head in takewhile(holding.__contains__, self._heads.values())
            }

    def keep(self, subtotals: list[Subtotal]) -> None:
        closed = {self._heads[each.name]: each for each in subtotals if self._heads and each.status != "open"}
        if len(closed) > len(self.known):
            caching.save(self._file, closed)
