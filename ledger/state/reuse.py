"""Answering requests from the replies of earlier revisions, so that each item gets the reply that it had."""

import re
from collections import deque
from collections.abc import Callable, Hashable, Iterable, Iterator
from functools import cached_property

from msgspec import Struct, structs

from ledger.chain.event import payload_of
from ledger.state import records as r
from ledger.state.admission import STILL_ABANDONED, RefusalReason
from ledger.state.entities import Call, Task
from ledger.state.offers import KEY_BYTES, CallSite, CallSites, Offer, Offers, may_be_offered, reuse_key, said_in
from ledger.state.revision_state import RevisionState
from ledger.state.timeline import Timeline

_LANE_SITES = re.compile(r"(?<=[a-z])[^/]*(?=\.\d+(?:/|$))")
_KEY = re.compile(b".{%d}" % KEY_BYTES, re.DOTALL)
_STEERING_HEADER = re.compile("model|provider|beta|target")
_COULD_REUSE = "Paying for a request that an earlier revision answered. With `--reuse all`, such requests are free."

_LIKENESS: tuple[Callable[[CallSite], Hashable], ...] = (
    lambda place: place,
    lambda place: (place.labels, place.after) if place.after else place,  # a worker that took the item from a queue
    lambda place: (place.task, _LANE_SITES.sub("", place.lane)),  # the same item, after an edit
)
"""How an earlier place can be the one that asks now, from the most certain to the least."""


class Shelf:
    """The offers of one earlier revision. `read` gives the body of an event of its ledger.

    `ledger` is that ledger's id, if it is another. A shelf that isn't `offered` only shows what reuse would save.
    """

    def __init__(self, offers: Offers, read: Callable[[int], bytes], ledger: str | None, offered: bool) -> None:
        self.offers, self.read, self.ledger, self.offered = offers, read, ledger, offered
        self._queues: dict[tuple[bytes, int], dict[Hashable, deque[Offer]]] = {}
        self.timeline: Callable[[], Timeline] | None = None
        """Set on the original: the revision that the new one is most like, and whose order it follows."""
        self._items: dict[bytes, dict[Hashable, deque[Offer]]] = {}
        self._draws: dict[bytes, dict[CallSite | None, dict[str, Offer]]] = {}

    @cached_property
    def by_key(self) -> dict[bytes, list[Offer]]:
        found: dict[bytes, list[Offer]] = {}
        for offer in self.offers.decoded():
            found.setdefault(offer.key, []).append(offer)
        return found

    def queues(self, key: bytes, level: int) -> dict[Hashable, deque[Offer]]:
        """The offers for a key, in their order, by one level of likeness. The level after the last is by labels."""
        if (queues := self._queues.get((key, level))) is None:
            queues = self._queues[key, level] = {}
            for offer in self.by_key[key]:
                name = _LIKENESS[level](offer.place) if level < len(_LIKENESS) else offer.place.labels
                queues.setdefault(name, deque()).append(offer)
        return queues

    def by_item(self, key: bytes) -> dict[Hashable, deque[Offer]]:
        """The offers for a key by their tasks and items. It is empty unless items say more than lanes do."""
        if (queues := self._items.get(key)) is None:
            queues = self._items[key] = {}
            offers = [offer for offer in self.by_key[key] if offer.item]
            for offer in offers if _are_work(offers) and not _are_refills(self.by_key[key]) else ():
                queues.setdefault((offer.place.task, offer.item), deque()).append(offer)
        return queues

    def draws(self, key: bytes) -> dict[CallSite | None, dict[str, Offer]]:
        """The answered offers for a key by their draws: for each place, and under None for all."""
        if key not in self._draws:
            found = self._draws[key] = {}
            for offer in self.by_key[key]:
                for place in (offer.place, None) if offer.end is not None else ():
                    found.setdefault(place, {})[offer.draw] = offer
        return self._draws[key]

    def forget_queues(self, key: bytes) -> None:
        """They have lost the offers that were used, and one of those is free again."""
        self._items.pop(key, None)
        for level in range(len(_LIKENESS) + 1):
            self._queues.pop((key, level), None)


class Found(Struct):
    """An earlier call that can answer an intent, with its return as the new call is to record it."""

    shelf: Shelf
    offer: Offer
    ending: r.Return
    payload: bytes
    lookup: r.Metadata | None


class Savings(Struct):
    """The paid requests that `--reuse all` would have answered, and the known part of their cost."""

    calls: int = 0
    usd: float = 0
    told: bool = False
    """Whether the run has warned of that."""


class Reusable:
    """`load` gives the shelves, newest first. It is called at the first request, so a study with none never waits.

    With `only`, a request that would be paid for is refused.
    """

    def __init__(
        self, current: RevisionState, load: Callable[[], list[Shelf]], savings: Savings, *, only: bool = False
    ) -> None:
        self._current, self._load, self._only = current, load, only
        self._places = CallSites(current)
        self._used = {call.draw for call in current.calls.values() if call.draw and not call.safe}
        # Version 0.1 named no draws, so what its open revision has reused is known by the seq alone.
        self._used_seqs = {call.reused for call in current.calls.values() if call.draw is None}
        self._repeated: dict[int, Found] = {}
        """By a paid call in flight, the earlier reply that it could have had."""
        self.savings = savings
        for call in current.calls.values():
            self._places.note(call)

    @cached_property
    def _shelves(self) -> list[Shelf]:
        return self._load()

    @cached_property
    def _original(self) -> Shelf | None:
        return next((shelf for shelf in self._shelves if shelf.timeline is not None), None)

    def timeline(self) -> Timeline:
        """The original's. It is empty if there is none."""
        return self._original.timeline() if self._original and self._original.timeline else Timeline()

    @cached_property
    def _holding(self) -> dict[bytes, list[Shelf]]:
        return _by_key((shelf, shelf.offers.keys) for shelf in self._shelves)

    @cached_property
    def _paid_for(self) -> dict[bytes, list[Shelf]]:
        return _by_key((shelf, shelf.offers.paid_keys) for shelf in self._shelves)

    @cached_property
    def _failed_jobs(self) -> set[str | None]:
        return {job for shelf in self._shelves for job in shelf.offers.failed_jobs}

    @cached_property
    def _abandoned(self) -> dict[tuple[bytes, bytes], str]:
        listed = (each for shelf in self._shelves if shelf.offered for each in reversed(shelf.offers.abandoned))
        return {(labels, key): message for labels, key, message in listed}

    def find(self, task: Task, intent: r.Intent, payload: bytes) -> Found | None:
        """The earlier call that the intent reuses if its shelf is `offered`, or else could have reused."""
        if not may_be_offered(intent) or not self._holding:
            return None
        key = reuse_key(intent, payload)
        shelves, place = self._holding.get(key, []), self._places.next_in(task.id, intent.lane)
        found = self._first(intent, key, place, self._offering(key))
        if found is not None:
            if intent.asks_model and not found.ending.redrawn:
                found.ending.redrawn = self._has_rival(found, intent.format, place)
            return found
        if not (intent.asks_model or intent.opaque):
            return None
        return self._first(intent, key, place, [shelf for shelf in shelves if not shelf.offered])

    def _offering(self, key: bytes) -> list[Shelf]:
        """Newest first. Where the newest has its replies from the original, that says best whose they are."""
        shelves = [shelf for shelf in self._holding.get(key, ()) if shelf.offered]
        if (original := self._original) is not None and original in shelves[1:]:
            draws = shelves[0].draws(key)[None]
            if any(draw in draws for draw in original.draws(key)[None]):
                shelves.sort(key=lambda shelf: shelf is not original)
        return shelves

    def _first(self, intent: r.Intent, key: bytes, place: CallSite, shelves: list[Shelf]) -> Found | None:
        for shelf, offer in self._candidates(key, place, intent.item, shelves):
            asked = shelf.read(offer.seq)
            if _steering(r.read(r.Intent, asked)) != _steering(intent):
                continue
            if found := self._read(intent, shelf, offer, asked):
                return found
            self._used.add(offer.draw)
        return None

    def _candidates(
        self, key: bytes, place: CallSite, item: str, shelves: list[Shelf]
    ) -> Iterator[tuple[Shelf, Offer]]:
        """The item's own replies come first, then the place's, from whichever revision, and only then another's."""

        def levels() -> Iterator[Iterable[tuple[Shelf, deque[Offer] | None]]]:
            if item:
                yield ((shelf, shelf.by_item(key).get((place.task, item))) for shelf in shelves)
            for level, likeness in enumerate(_LIKENESS):
                name = likeness(place)
                yield ((shelf, shelf.queues(key, level).get(name)) for shelf in shelves)

        went_unanswered = False
        for own in levels():
            for shelf, queue in own:
                for offer in self._unused(queue):
                    if offer.end is None:
                        went_unanswered = True
                        break
                    yield shelf, offer
            if went_unanswered:  # the other replies belong to the items that had them
                return
        by_labels = [(shelf, shelf.queues(key, len(_LIKENESS))) for shelf in shelves]
        for shelf, queues in by_labels:
            yield from ((shelf, offer) for offer in self._unused(queues.get(place.labels), answered=True))
        for shelf, queues in by_labels:
            for labels in reversed(queues):
                if not self._places.may_yet_ask(labels):
                    yield from ((shelf, offer) for offer in self._unused(queues[labels], answered=True))

    def _unused(self, queue: deque[Offer] | None, *, answered: bool = False) -> Iterator[Offer]:
        """Drops the used offers at the front for good, so that a long queue isn't walked again and again."""
        while queue and (queue[0].draw in self._used or (queue[0].end is None and (answered or len(queue) > 1))):
            queue.popleft()
        for offer in queue or ():
            if offer.draw not in self._used and not (answered and offer.end is None):
                yield offer

    def _read(self, intent: r.Intent, shelf: Shelf, offer: Offer, asked: bytes) -> Found | None:
        """None if it doesn't fit after all. The offers may come from a cache, so the ledger has the last word."""
        data = shelf.read(offer.end or 0)
        if shelf.ledger is None and offer.seq in self._used_seqs:
            return None
        if offer.job in self._failed_jobs or reuse_key(r.read(r.Intent, asked), payload_of(asked)) != offer.key:
            return None
        ending = r.read(r.Return, data)
        lookup = None if offer.lookup is None else r.read(r.Metadata, shelf.read(offer.lookup))
        if route := self._current.protocol.route(intent.url) if intent.asks_model else None:
            served = ending.model if route.via == "response" else lookup and lookup.model
            if served is not None and served != route.models.get(intent.model or ""):
                return None
            lookup = None if route.via == "response" else lookup
        took = ending.drawn_microseconds or ending.microseconds
        # A study that now reads on, where the earlier one closed a finished stream, finds its end there.
        copy = structs.replace(ending, microseconds=0, drawn_microseconds=took, closed=False)
        return Found(shelf, offer, copy, payload_of(data), lookup)

    def _has_rival(self, found: Found, format: str | None, place: CallSite) -> bool:
        """Did some revision pay for another reply in this place, which said something else?"""
        key, offer = found.offer.key, found.offer
        for shelf in self._paid_for.get(key, ()):
            there = shelf.draws(key).get(place, {})
            rival = None if offer.draw in there else next(iter(there.values()), None)
            if rival is not None and rival.draw not in found.shelf.draws(key)[None]:  # else both are samples of one run
                data = shelf.read(rival.end or 0)
                said = said_in(format, r.read(r.Return, data), payload_of(data))
                if said != said_in(format, found.ending, found.payload):
                    return True
        return False

    def why_refused(self, task: Task, intent: r.Intent, key: bytes) -> RefusalReason | None:
        """For a request that isn't reused. What was abandoned in an earlier revision stays abandoned."""
        if self._only and (intent.asks_model or intent.opaque):
            what = f"A request for {intent.model}" if intent.model else "A request"
            where = f" in the task {task.name}" if task.name else ""
            message = f"{what}{where} has no reply to reuse, and --reuse-only pays for none."
            return RefusalReason("reuse_only", message, "run")
        if not self._current.reuses or self._current.on_ambiguous == "resend" or not self._abandoned:
            return None
        if message := self._abandoned.get((self._places.labels_of(task.id), key), ""):
            reason = STILL_ABANDONED if intent.asks_model else "abandoned"
            return RefusalReason(reason, message, "cell" if task.cell() else "call")
        return None

    def claim(self, found: Found) -> None:
        """No other request gets this reply."""
        self._used.add(found.offer.draw)

    def admitted(self, call: Call, found: Found | None) -> str | None:
        """Is told of every call. Gives a warning for the user, if the call is the run's first to earn it."""
        self._places.note(call)
        if found is None or call.safe:  # a job's results may be fetched any number of times
            return None
        self.claim(found)
        if found.shelf.offered:
            return None
        self._repeated[call.seq] = found
        self.savings.calls += 1
        self.savings.usd += found.offer.cost_usd or 0
        told, self.savings.told = self.savings.told, True
        return None if told else _COULD_REUSE

    def is_redrawn(self, call: Call, ending: r.Ending, payload: bytes) -> bool:
        """Is told of each paid call's ending. Had an earlier revision answered the same request differently?"""
        if (found := self._repeated.pop(call.seq, None)) is None:
            return False
        if not (isinstance(ending, r.Return) and ending.whole):  # a retry may repeat it yet
            self._give_back(found)
            return False
        was = said_in(call.format, found.ending, found.payload)
        return call.asks_model and (found.ending.redrawn or was != said_in(call.format, ending, payload))

    def _give_back(self, found: Found) -> None:
        self._used.discard(found.offer.draw)
        self.savings.calls -= 1
        self.savings.usd -= found.offer.cost_usd or 0
        for shelf in self._holding[found.offer.key]:
            shelf.forget_queues(found.offer.key)


def _are_work(offers: list[Offer]) -> bool:
    """Did some lane go through several of these items, and did none go back into its queue?

    Otherwise the queue may lend keys or clients, and which of those a lane gets is chance.
    """
    taken = set()
    for offer in offers:
        name, *since = offer.item.split("/")
        if name == r.PUT_BACK:
            return False
        parts = offer.place.lane.split("/")
        taken.add(((offer.place.task, *parts[: len(parts) - len(since)]), name))
    return len(taken) > len({taker for taker, _ in taken})


def _are_refills(offers: list[Offer]) -> bool:
    """Were lanes of one sort started both for items and for none?

    Then a loop may start its next input whenever any result comes, and the count of the lane tells which input.
    """
    for_items, for_none = set(), set()
    for offer in offers:
        sorts = (offer.place.task, *(part[:1] for part in offer.place.lane.split("/")))
        if not offer.item:
            for_none.add(sorts)
        elif "/" in offer.item:
            for_items.add(sorts)
    return not for_items.isdisjoint(for_none)


def _steering(intent: r.Intent) -> dict[str, str]:
    """The headers that may choose the model or change how it answers."""
    return {name: value for name, value in intent.headers.items() if _STEERING_HEADER.search(name)}


def _by_key(listed: Iterable[tuple[Shelf, bytes]]) -> dict[bytes, list[Shelf]]:
    """Keys that the same shelves hold share one list, since a ledger may have hundreds of thousands."""
    found: dict[bytes, list[Shelf]] = {}
    for shelf, packed in listed:
        keys = dict.fromkeys(_KEY.findall(packed), [shelf])  # noqa: RUF024
        longer: dict[int, list[Shelf]] = {}
        for key in keys.keys() & found.keys():
            if id(holders := found[key]) not in longer:
                longer[id(holders)] = [*holders, shelf]
            keys[key] = longer[id(holders)]
        found |= keys
    return found
