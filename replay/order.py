"""The rule that order counts within what each lane wrote, and not between lanes."""

import marshal
import re
from bisect import bisect_right
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from ledger.views.formats.addresses import look_alikes, without_addresses
from replay.guard.writers import FILE_PREFIX, MEMORY, OPENER, PIPED, ROWS

Lines = list[bytes]


class Writers:
    """What each lane of the replay wrote to each file. `name_of` turns a path that the study saw into a name."""

    def __init__(self, shared: str, name_of: Callable[[str], str], clean: Callable[[bytes], bytes]) -> None:
        self._shared, self._name_of, self._clean = shared, name_of, clean

    @cached_property
    def _pieces(self) -> dict[str, dict[str, list[bytes]]]:
        pieces: dict[str, dict[str, list[bytes]]] = defaultdict(lambda: defaultdict(list))
        for file in sorted(Path(self._shared).glob(f"{FILE_PREFIX}*"), key=lambda file: file.stat().st_mtime_ns):
            with file.open("rb") as stream, suppress(EOFError, ValueError):
                while True:
                    for path, lane, data in marshal.load(stream):
                        kind = next((each for each in (ROWS, OPENER) if path.startswith(each)), "")
                        key = path if path in (PIPED, MEMORY) else kind + self._name_of(path.removeprefix(kind))
                        pieces[key][lane].append(data)
        return pieces

    def lanes(self, name: str | None) -> list[bytes]:
        """What each lane wrote to the file. Where Python didn't open it, that may be what lanes printed to a pipe."""
        lanes = self._pieces.get(name or PIPED) or self._pieces.get(PIPED, {})
        texts = (self._clean(b"".join(parts)) for parts in lanes.values())
        return [without_addresses(text, look_alikes(text, self.in_memory)) for text in texts]

    @cached_property
    def _regions(self) -> list[range]:
        lines = {line for parts in self._pieces[MEMORY].values() for part in parts for line in part.splitlines()}
        return [range(*map(int, line.split())) for line in lines]

    def in_memory(self, address: int) -> bool:
        """Can an object of one of the replay's Python processes have had this address?"""
        return any(address in region for region in self._regions)

    def library(self, name: str) -> str | None:
        """The line of the library that opened the file to write it, if one did."""
        lines = (parts[0].splitlines()[0] for parts in self._pieces.get(OPENER + name, {}).values())
        return next((line.decode() for line in lines), None)

    def unordered_tables(self, name: str) -> dict[str, set[str]]:
        lanes: Counter[str] = Counter()
        columns: dict[str, set[str]] = defaultdict(set)
        for parts in self._pieces.get(ROWS + name, {}).values():
            statements = [re.findall(r"\w+", line) for line in set(b"".join(parts).decode().lower().splitlines())]
            lanes.update({words[0] for words in statements if words})
            for table, *named in filter(None, statements):
                columns[table].update(named)
        return {table: columns[table] for table, count in lanes.items() if count > 1}


def reordered(was: bytes, now: bytes, lanes: list[bytes]) -> bool | None:
    """Is `was` what these lanes wrote to `now`, in another order between the lanes, and the same order within each?

    None if that can't be told, because the order of some lines changed and no lane is known to have written them.
    """
    recorded, written = was.splitlines(keepends=True), [lane.splitlines(keepends=True) for lane in lanes]
    by_lanes = Counter(line for lines in written for line in lines)
    rest: Lines = []
    if sum(map(len, lanes)) != len(now) or Counter(b"".join(lanes)) != Counter(now):  # else threads cut into lines
        replayed = now.splitlines(keepends=True)
        if Counter(recorded) != Counter(replayed):
            return False
        present = set(replayed)
        written = [lines for lines in written if present.issuperset(lines)]
        rest = _without(replayed, Counter(line for lines in written for line in lines))
    elif Counter(recorded) != by_lanes:
        return False
    if not _all_within(written, recorded):
        return False
    return True if _all_within([rest], recorded) else None


def same_by_lane(was: dict[str, bytes], now: dict[str, bytes]) -> bool:
    """Have both the same lines, in the same order within each lane? Timing can move a callback's line between lanes.

    Two lines that share a lane on both sides have to be in the same order, whichever lanes those are.
    """
    places: defaultdict[bytes, dict[str, deque[int]]] = defaultdict(dict)
    for lane, text in now.items():
        for at, line in enumerate(text.splitlines(keepends=True)):
            places[line].setdefault(lane, deque()).append(at)
    for lane, text in was.items():
        reached: dict[str, int] = {}
        for line in text.splitlines(keepends=True):
            if not (lanes := places[line]):
                return False
            other = lane if lane in lanes else next(iter(lanes))
            if (at := lanes[other].popleft()) < reached.get(other, 0):
                return False
            reached[other] = at
            if not lanes[other]:
                del lanes[other]
    return not any(places.values())


def within(part: bytes, whole: bytes) -> bool:
    """Has `whole` every line of `part`, in the same order?"""
    return _all_within([part.splitlines()], whole.splitlines())


def _without(lines: Lines, unwanted: Counter[bytes]) -> Lines:
    kept = []
    for line in lines:
        if unwanted[line] > 0:
            unwanted[line] -= 1
        else:
            kept.append(line)
    return kept


def _all_within(parts: Iterable[Lines], whole: Lines) -> bool:
    """Is each part a subsequence of the whole?"""
    places = defaultdict(list)
    for at, line in enumerate(whole):
        places[line].append(at)
    for part in parts:
        at = -1
        for line in part:
            if (index := bisect_right(places[line], at)) == len(places[line]):
                return False
            at = places[line][index]
    return True
