"""Lining up two sequences in near-linear time. difflib, which is quadratic or worse, only sees short gaps."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from difflib import SequenceMatcher
from itertools import pairwise

Edit = tuple[int, int, int, int]
"""`old[i:j]` became `new[k:m]`."""

_SHORT_GAP = 200 * 200
_WORK = 500_000  # pairs of items that difflib may be given in one alignment
_ROUNDS = 3
_AHEAD = 100


def common_start(old: Sequence[object], new: Sequence[object]) -> int:
    """How many items agree, found by comparing slices."""
    low, high = 0, min(len(old), len(new))
    while low < high:
        middle = (low + high + 1) // 2
        low, high = (middle, high) if old[low:middle] == new[low:middle] else (low, middle - 1)
    return low


def common_ends(old: Sequence[object], new: Sequence[object]) -> tuple[int, int]:
    """How many items agree at the start, and how many more at the end."""
    start = common_start(old, new)
    return start, common_start(old[start:][::-1], new[start:][::-1])


def edits(old: Sequence[Hashable], new: Sequence[Hashable]) -> list[Edit]:
    """Edits that turn `old` into `new`, in order. They are always right, and not always the fewest."""
    work = _WORK

    def within(i: int, j: int, k: int, m: int, rounds: int) -> Iterator[Edit]:
        nonlocal work
        start, end = common_ends(old[i:j], new[k:m])
        i, j, k, m = i + start, j - end, k + start, m - end
        size = (j - i) * (m - k)
        if size <= 1:
            if i < j or k < m:
                yield i, j, k, m
        elif size <= min(_SHORT_GAP, work):
            work -= size
            for tag, a, b, c, d in SequenceMatcher(None, old[i:j], new[k:m], autojunk=False).get_opcodes():
                if tag != "equal":
                    yield i + a, i + b, k + c, k + d
        elif rounds and (anchors := _anchors(old[i:j], new[k:m])):
            for (a, c), (b, d) in pairwise([(-1, -1), *anchors, (j - i, m - k)]):
                if b - a > 1 or d - c > 1:
                    yield from within(i + a + 1, i + b, k + c + 1, k + d, rounds - 1)
        elif j - i == m - k:
            yield from _in_place(old[i:j], new[k:m], i, k)
        else:
            yield from stepwise(i, j, k, m)

    def stepwise(i: int, j: int, k: int, m: int) -> Iterator[Edit]:
        """Where everything repeats: one edit at a time, each found in a short look ahead."""
        nonlocal work
        while work > 0 and i < j and k < m:
            work -= _SHORT_GAP
            ahead = old[i : min(j, i + _AHEAD)], new[k : min(m, k + _AHEAD)]
            a, c, size = SequenceMatcher(None, *ahead, autojunk=False).find_longest_match()
            if size < _AHEAD // 4:
                break
            yield from within(i, i + a, k, k + c, 0)
            kept = common_start(old[i + a : j], new[k + c : m])
            i, k = i + a + kept, k + c + kept
        if i < j or k < m:
            yield i, j, k, m

    return list(within(0, len(old), 0, len(new), _ROUNDS))


def _in_place(old: Sequence[Hashable], new: Sequence[Hashable], i: int, k: int) -> Iterator[Edit]:
    kept = [at for at, (a, b) in enumerate(zip(old, new, strict=True)) if a == b]
    for before, after in pairwise([-1, *kept, len(old)]):
        if after - before > 1:
            yield i + before + 1, i + after, k + before + 1, k + after


def _anchors(old: Sequence[Hashable], new: Sequence[Hashable]) -> list[tuple[int, int]]:
    """The longest run, in the same order, of items that each side has once (as in a patience diff)."""
    in_old, in_new = Counter(old), Counter(new)
    places = {item: at for at, item in enumerate(new) if in_new[item] == 1 == in_old[item]}
    pairs = [(at, places[item]) for at, item in enumerate(old) if item in places]
    ends: list[int] = []
    depths = []
    for _, place in pairs:
        depths.append(depth := bisect_left(ends, place))
        ends[depth : depth + 1] = [place]
    run: list[tuple[int, int]] = []
    for pair, depth in zip(reversed(pairs), reversed(depths), strict=True):
        if depth == len(ends) - 1 - len(run):
            run.append(pair)
    return run[::-1]
