"""Which part of the record a task follows, and how far it has come.

Cells that ran on a cluster shared no process, so each follows its own part in its own order, and can begin
again on its own. Everything else follows one record in one order.
"""

import heapq
from collections import Counter
from collections.abc import Iterable, Iterator
from math import inf
from operator import attrgetter

from ledger.engine.effects import Effect
from ledger.engine.order import MIN_PATIENCE_S, Order, Point, falls_again, point_of, with_endings
from ledger.engine.playback import Playback
from ledger.state.entities import Call, Entry, Lane, Task
from ledger.state.records import Worker
from ledger.state.resumption import RetriedFailures
from ledger.state.revision import Revision

MAX_LET_THROUGH = 5
"""Each reply that is let through costs a stall. After this many, the order of the earlier attempt is given up."""


class Cursor:
    def __init__(
        self, revision: Revision, calls: Iterable[Call], entries: Iterable[Entry], cut_off: Iterable[Point]
    ) -> None:
        """All are in the order of the ledger."""
        self.playback = playback = Playback(revision, calls, entries)
        self.timers: dict[int | None, dict[tuple[str, str, int], Entry]] = {}
        """By task, and then by lane, site and number, the timers that fall again."""
        falling, is_due = [], falls_again(revision)
        for entry, tick in playback.ticks.values():
            if is_due(entry, tick):
                self.timers.setdefault(entry.task, {})[tick.lane, tick.site, tick.number] = entry
                falling.append(Point(entry.seq, entry.seq, entry.time, (entry.task, tick.lane), "timer"))
        steps = filter(None, (point_of(revision, step, lane) for step, lane in playback.steps()))
        self.order: Order[Effect] = Order(with_endings(heapq.merge(steps, falling, cut_off, key=attrgetter("seq"))))


class Cursors:
    """`cut_off` has the requests that a resumed study was waiting for when it last ended."""

    def __init__(self, revision: Revision, cut_off: Iterable[Point] = (), *, on_cluster: bool) -> None:
        self._revision = revision
        self._apart = on_cluster or revision.entries.has(Worker)
        self._cut_off = [] if self._apart else sorted(cut_off, key=attrgetter("seq"))
        self._cursors: dict[int | None, Cursor] = {}
        self._waiting: dict[Cursor, None] = {}
        self._retried = RetriedFailures(revision)
        self._let_through: Counter[Order[Effect]] = Counter()
        self.longest_gap_s = 0.0
        self.main = self.of(revision.root)

    def _cell(self, task: Task) -> Task:
        """The outermost scheduled cell around a task, if cells run apart. Otherwise the root."""
        cells = [each for each in task.lineage() if each.scheduled] if self._apart else None
        return cells[-1] if cells else self._revision.root

    def of(self, task: Task) -> Cursor:
        cell = self._cell(task)
        if cell.id not in self._cursors:
            cursor = self._cursors[cell.id] = Cursor(self._revision, *self._record_of(cell), self._cut_off)
            self.longest_gap_s = max(self.longest_gap_s, cursor.order.longest_gap_s)
        return self._cursors[cell.id]

    def _record_of(self, cell: Task) -> tuple[Iterable[Call], Iterable[Entry]]:
        revision = self._revision
        if not self._apart:
            return revision.calls.values(), revision.entries
        tasks, seq = self._tasks_of(cell), attrgetter("seq")
        calls = sorted((call for task in tasks for call in task.calls), key=seq)
        return calls, sorted((entry for task in tasks for entry in revision.entries.in_task(task.id)), key=seq)

    def _tasks_of(self, cell: Task) -> list[Task]:
        tasks = [cell]
        for task in tasks:
            tasks += [child for child in task.children if self._cell(child) is cell]
        return tasks

    def rewind(self, cell: Task) -> list[Task]:
        """Forgets how far the cell has come. Returns it with the tasks inside it."""
        if (cursor := self._cursors.pop(cell.id, None)) is not None:
            self._waiting.pop(cursor, None)
        self.of(cell)
        return self._tasks_of(cell)

    def tasks_left(self) -> list[int | None]:
        cursors = {self.of(task) for task in self._revision.tasks.values()} if self._apart else {self.main}
        return sorted((task for cursor in cursors for task in cursor.playback.tasks_left()), key=lambda id: id or 0)

    def hold(self, task: Task, seq: int, reply: Effect, blocked: Lane | None) -> bool:
        """Keeps the reply until it is `due`. False if it needn't wait, as no reply of a fresh run does."""
        if (cursor := self.of(task)).order.is_used_up():
            cursor.order.furthest = max(cursor.order.furthest, seq)
            return False
        cursor.order.wait(seq, reply, blocked)
        self._waiting[cursor] = None
        return True

    def due(self) -> Iterator[Effect]:
        for cursor in list(self._waiting):
            yield from cursor.order.due()
            if cursor.order.patience_s() is None:
                del self._waiting[cursor]

    def patience_s(self) -> float | None:
        if not self._waiting:
            return None
        return min(filter(None, (self._patience_s(cursor.order) for cursor in self._waiting)), default=None)

    def _patience_s(self, order: Order[Effect]) -> float | None:
        """A study that has stalled for want of one retry's reply is soon given the next."""
        patience_s = order.patience_s()
        if patience_s and self._let_through[order] and self._may_await(order, order.earliest_waiter()):
            return MIN_PATIENCE_S
        return patience_s

    def _stalled(self) -> Order[Effect]:
        return min((cursor.order for cursor in self._waiting), key=lambda order: self._patience_s(order) or inf)

    def _may_await(self, order: Order[Effect], event: float) -> bool:
        point = order.stuck_at()
        return any(self._retried.may_wait_for(seq, event) for seq in (point.seq, point.before))

    def may_await_a_retry(self) -> bool:
        """May the step that holds up the replies be waiting for anything of a later attempt?"""
        return self._may_await(self._stalled(), inf)

    def skip(self) -> None:
        """Ends a stall. A step that waited for a call's failure in the record now waits for the reply to its retry."""
        order = self._stalled()
        if self._may_await(order, order.earliest_waiter()) and self._let_through[order] < MAX_LET_THROUGH:
            self._let_through[order] += 1
            order.let_through()
        else:
            order.skip()

    def follows_a_retry(self, step: int) -> bool:
        """Was the step recorded after a failure, in whose place the study may since have had another reply?"""
        return any(self._retried.may_wait_for(step, cursor.order.furthest) for cursor in self._cursors.values())
