"""The figures of some of a revision's tasks. Reading a task unpacks it, so they are gathered in one pass."""

import math
from array import array
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from operator import add
from typing import Any

from ledger.state import accounting
from ledger.state import records as r
from ledger.state.entities import Task
from ledger.state.revision import Revision
from ledger.state.tables import STATUSES
from ledger.views import tally

Figures = dict[str, Any]


class Group:
    """Outer tasks come before those inside them. `totals` default to those of the tasks' own calls."""

    def __init__(self, revision: Revision, tasks: Collection[Task], totals: r.Totals | None = None) -> None:
        self._revision = revision
        self.totals = totals or r.Totals()
        self.cells: Counter[str] = Counter()
        self.recorded: Counter[str] = Counter()
        """By name, how many scores there are."""
        self.counted: defaultdict[str, array[float]] = defaultdict(lambda: array("d"))
        """By name, the values of those that count."""
        self._rejections = self._abstentions = 0
        self._spent: Sequence[int] | None = None
        self._has_root = False
        self._untimed = {task for task in tasks if task.parent and task.parent.id}
        """The group's inner tasks whose time isn't yet part of the sum."""
        for task in tasks:
            self._add(task)
            if totals is None:
                tally.add_totals(self.totals, revision, task)

    def _add(self, task: Task) -> None:
        work = task.work
        if task.is_cell:
            self.cells[task.status or "open"] += 1
        counts = bool(work.scores) and tally.scores_count(self._revision, task)
        for score in work.scores:
            self.recorded[score.name] += 1
            if counts:
                self.counted[score.name].append(score.value)
        self._rejections += task.rejections
        self._abstentions += task.abstained
        self._has_root |= task.id is None
        if work.time is not None and (task.parent is self._revision.root or task in self._untimed):
            share = self._without_others(task, tally.spent(task))
            self._spent = share if self._spent is None else tuple(map(add, self._spent, share))

    def _without_others(self, task: Task, share: Sequence[int]) -> Sequence[int]:
        """Nested tasks overlap, so only an outermost one adds its time, less that of its tasks in other groups."""
        for child in task.children:
            if child.time is None or child in self._untimed:
                self._untimed.discard(child)
                share = self._without_others(child, share)
            else:
                share = [max(0, whole - part) for whole, part in zip(share, tally.spent(child), strict=True)]
        return share

    def figures(self, names: Sequence[str], uncaptured: bool) -> Figures:
        """`names` are those of the scores to list."""
        revision, totals, cells = self._revision, self.totals, self.cells
        usage = {
            "calls": accounting.call_counts(totals),
            "accounting": tally.amounts(totals),
            "unknown_usage": totals.unknown_usage,
            "actions": totals.actions,
            "accepted_actions": totals.accepted_actions,
        }
        stated = not revision.public or revision.stop or revision.close
        return {
            "cells": {status: cells[status] for status in (*reversed(STATUSES), "open") if cells[status]},
            **(usage if stated else _unknown(usage)),
            "scores": list(map(self._score, names)),
            "rejections": self._rejections,
            "abstentions": self._abstentions,
            "failures": cells["failed"],
            "lower_bounds": tally.lower_bounds(totals, uncaptured),
            "time": self._time(),
        }

    def _score(self, name: str) -> Figures:
        values = self.counted.get(name, ())
        total = _sum(values) if values and tally.estimable(self._revision) else None
        return {
            "name": name,
            "n": len(values),
            "missing": self.cells.total() - self.cells["completed"],
            "sum": total,
            "mean": None if total is None else total / len(values),
            "excluded": self.recorded[name] - len(values),
        }

    def _time(self) -> dict[str, float] | None:
        if self._spent is None:
            return None
        loading = self.totals.loading_microseconds
        if loading and self._has_root:
            loading -= tally.totals_of(self._revision, [self._revision.root]).loading_microseconds
        return tally.seconds(self._spent, loading)


def _unknown(figures: Figures) -> Figures:
    return {name: _unknown(each) if isinstance(each, dict) else None for name, each in figures.items()}


def _sum(values: Sequence[float]) -> float:
    try:
        return math.fsum(values)
    except (ValueError, OverflowError):  # it refuses to give an infinity or a NaN of its own making
        return sum(values)
