"""Where a revision keeps its calls, its entries and what its tasks did. What can no longer change is packed."""

from array import array
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Mapping, Sequence, ValuesView
from functools import cache
from itertools import compress
from typing import Any, TypeVar, overload

from msgspec import defstruct

from ledger.state import records as r
from ledger.state.entities import Call, Entry, Work
from ledger.state.pages import Pages

_R = TypeVar("_R", bound=r.Record)
_NOWHERE = -1


def _find(seqs: Sequence[int], seq: object) -> int:
    """The index of `seq` in an ascending sequence."""
    if not isinstance(seq, int):
        return _NOWHERE
    index = bisect_left(seqs, seq)
    return index if index < len(seqs) and seqs[index] == seq else _NOWHERE


class Calls(Mapping[int, Call]):
    """By the seq of the intent, in order. A call that has been put away is read as a copy: change it through `edit`."""

    def __init__(self) -> None:
        self._seqs, self._places = array("q"), array("i")
        self._at_hand: dict[int, Call] = {}
        self._away: Pages[Call] = Pages(Call)

    def add(self, call: Call) -> int:
        """Returns its number, which counts the calls before it."""
        self._at_hand[call.seq] = call
        self._seqs.append(call.seq)
        self._places.append(_NOWHERE)
        return len(self._seqs) - 1

    def put_away(self, call: Call) -> None:
        del self._at_hand[call.seq]
        self._places[bisect_left(self._seqs, call.seq)] = self._away.append(call)

    def edit(self, seq: int | None) -> Call | None:
        """The call as an object that stays, and may be changed."""
        if (call := self._at_hand.get(seq or 0)) is None and (number := _find(self._seqs, seq)) != _NOWHERE:
            call = self.numbered(number)
            self._at_hand[call.seq], self._places[number] = call, _NOWHERE
        return call

    def numbered(self, number: int) -> Call:
        place = self._places[number]
        return self._at_hand[self._seqs[number]] if place == _NOWHERE else self._away[place]

    def at_hand(self, numbers: Iterable[int]) -> Iterator[Call]:
        """Of the calls with these numbers, those that haven't been put away."""
        for number in numbers:
            if self._places[number] == _NOWHERE:
                yield self._at_hand[self._seqs[number]]

    def unusual(self) -> list[Call]:
        """All but the requests that were answered at their first attempt, and are no part of a job."""
        return [self._at_hand[seq] for seq in sorted(self._at_hand)]

    def some(self, seqs: Iterable[int]) -> Sequence[Call]:
        """Those with these seqs, in the ledger's order."""
        return _SomeCalls(self, sorted(bisect_left(self._seqs, seq) for seq in seqs))

    def requests(self) -> Sequence[Call]:
        """Those that are no actions."""
        actions = {call.seq for call in self._at_hand.values() if call.action is not None}
        return _SomeCalls(self, array("i", (number for number, seq in enumerate(self._seqs) if seq not in actions)))

    def __getitem__(self, seq: int) -> Call:
        if (call := self._at_hand.get(seq)) is not None:
            return call
        if (number := _find(self._seqs, seq)) == _NOWHERE:
            raise KeyError(seq)
        return self.numbered(number)

    def __contains__(self, seq: object) -> bool:
        return _find(self._seqs, seq) != _NOWHERE

    def __iter__(self) -> Iterator[int]:
        return iter(self._seqs)

    def __len__(self) -> int:
        return len(self._seqs)

    def values(self) -> ValuesView[Call]:
        return _InOrder(self)


class _InOrder(ValuesView[Call]):
    _mapping: Calls

    def __iter__(self) -> Iterator[Call]:
        return map(self._mapping.numbered, range(len(self._mapping)))


class _SomeCalls(Sequence[Call]):
    """The calls with these numbers."""

    __slots__ = ("_calls", "_numbers")

    def __init__(self, calls: Calls, numbers: Sequence[int]) -> None:
        self._calls, self._numbers = calls, numbers

    def __len__(self) -> int:
        return len(self._numbers)

    def __iter__(self) -> Iterator[Call]:
        return map(self._calls.numbered, self._numbers)

    @overload
    def __getitem__(self, index: int) -> Call: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[Call]: ...
    def __getitem__(self, index: int | slice) -> Call | Sequence[Call]:
        if isinstance(index, slice):
            return _SomeCalls(self._calls, self._numbers[index])
        return self._calls.numbered(self._numbers[index])


_KINDS = list(r.RECORDS.values())
_CODES = {kind: code for code, kind in enumerate(_KINDS)}
_NUMEROUS = (r.Score, r.Fact, r.Result, r.Begin, r.Printed, r.Ambient, r.Tick, r.Input)


@cache
def _entry_of(kind: type[r.Record]) -> type:
    return defstruct("Entry", [("record", kind)], bases=(Entry,))


class Entries:
    """In order. Those of the kinds that a study has many of are packed, so `of` is quicker than reading them all."""

    def __init__(self) -> None:
        self._seqs, self._codes, self._places = array("q"), bytearray(), array("i")
        self._by_kind: dict[int, Pages[Entry] | list[Entry]] = {}
        self._earlier = array("i")
        """For each entry, the index of its task's entry before it."""
        self._latest = array("i")
        """By a task's id, the index of its last entry."""

    def append(self, entry: Entry) -> None:
        kind, task = type(entry.record), entry.task or 0
        code = _CODES[kind]
        if (same := self._by_kind.get(code)) is None:
            same = self._by_kind[code] = Pages(_entry_of(kind)) if kind in _NUMEROUS else []
        if task >= len(self._latest):
            self._latest.extend([_NOWHERE] * (task + 1 - len(self._latest)))
        self._earlier.append(self._latest[task])
        self._latest[task] = len(self._seqs)
        self._seqs.append(entry.seq)
        self._codes.append(code)
        self._places.append(len(same))
        same.append(entry)

    def replace(self, entry: Entry) -> None:
        """Puts it in place of the entry with its seq, whose kind it has."""
        index = _find(self._seqs, entry.seq)
        self._by_kind[self._codes[index]][self._places[index]] = entry

    def __len__(self) -> int:
        return len(self._seqs)

    def _read(self, index: int) -> Entry:
        return self._by_kind[self._codes[index]][self._places[index]]

    def __iter__(self) -> Iterator[Entry]:
        readers = {code: iter(same) for code, same in self._by_kind.items()}
        return map(next, map(readers.__getitem__, bytes(self._codes)))

    def __reversed__(self) -> Iterator[Entry]:
        return map(self._read, reversed(range(len(self))))

    def get(self, seq: int) -> Entry | None:
        return None if (index := _find(self._seqs, seq)) == _NOWHERE else self._read(index)

    def at(self, seq: int) -> Entry:
        if (entry := self.get(seq)) is None:
            raise KeyError(seq)
        return entry

    def has(self, kind: type[r.Record]) -> bool:
        return _CODES[kind] in self._by_kind

    def of(self, *kinds: type[r.Record], start: int = 0) -> Iterator[Entry]:
        """Those of these kinds, after the first `start` entries."""
        wanted = self._codes[start:].translate(_marks(kinds))
        return map(self._read, compress(range(start, len(self)), wanted))

    def records(self, kind: type[_R]) -> Iterator[_R]:
        return (entry.record for entry in self._by_kind.get(_CODES[kind], ()))  # type: ignore[misc]

    def in_task(self, task: int | None, *kinds: type[r.Record]) -> list[Entry]:
        """The task's own entries: all, or those of these kinds."""
        wanted, found = _marks(kinds or (r.Record,)), []
        index = self._latest[task or 0] if (task or 0) < len(self._latest) else _NOWHERE
        while index != _NOWHERE:
            if wanted[self._codes[index]]:
                found.append(index)
            index = self._earlier[index]
        return [self._read(index) for index in reversed(found)] if found else []


@cache
def _marks(kinds: tuple[type[r.Record], ...]) -> bytes:
    """For each code, whether it is that of one of the kinds."""
    return bytes(issubclass(kind, kinds) for kind in _KINDS).ljust(256, b"\0")


class Archive:
    """A revision's `TaskArchive`."""

    def __init__(self) -> None:
        self.calls = Calls()
        self.labels: Pages[Any] = Pages(Any, [{}])
        self.work: Pages[Work] = Pages(Work)

    def calls_of(self, work: Work) -> Sequence[Call]:
        return _SomeCalls(self.calls, work.calls) if work.calls else ()
