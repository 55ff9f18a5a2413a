"""Choosing what goes into a saved page, when not everything fits."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from heapq import nlargest, nsmallest
from itertools import chain, zip_longest
from math import isfinite
from operator import itemgetter
from typing import TypeVar

from ledger.state.entities import Call, Task
from ledger.views.report.site import Parts
from ledger.views.report.tables import cell_scores
from ledger.views.report.transcripts import state_of

_T = TypeVar("_T")
_EXTREMES = 10
_SCORES_WITH_EXTREMES = 8


def in_turn(groups: Iterable[Iterable[_T]]) -> Iterator[_T]:
    """The first of each group, then the second of each, and so on."""
    return (item for item in chain.from_iterable(zip_longest(*groups)) if item is not None)


def _split(items: Iterable[_T], key: Callable[[_T], Hashable]) -> list[list[_T]]:
    groups: dict[Hashable, list[_T]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return list(groups.values())


def cells_by_arm(parts: Parts) -> list[list[Task]]:
    """Each arm's cells, with the most telling first.

    Three kinds take turns: cells that went wrong, so that a cut never flatters the study; those with the
    lowest and the highest scores; and the earliest, which are likely to be paired with another arm's.
    """
    arms = [[task for task in tasks if task.is_cell] for _, tasks in parts.arms(0).groups]
    return [_most_telling(parts, cells) for cells in arms if cells]


def _most_telling(parts: Parts, cells: list[Task]) -> list[Task]:
    troubled = in_turn(_split((cell for cell in cells if cell.status != "completed"), lambda cell: cell.status))
    ranked: dict[str, list[tuple[float, int]]] = {}
    for place, cell in enumerate(cells):
        for name, value in cell_scores(parts.view, cell).items():
            if isfinite(value) and (name in ranked or len(ranked) < _SCORES_WITH_EXTREMES):
                ranked.setdefault(name, []).append((value, place))
    ends = [pick(_EXTREMES, each, key=itemgetter(0)) for each in ranked.values() for pick in (nsmallest, nlargest)]
    return list(dict.fromkeys(in_turn([troubled, (cells[place] for _, place in in_turn(ends)), cells])))


def calls_in_turn(calls: Sequence[Call]) -> Iterator[Call]:
    """Each model and each way of ending takes its turn."""
    for place in in_turn(_split(range(len(calls)), lambda place: ((call := calls[place]).model, state_of(call)))):
        yield calls[place]
