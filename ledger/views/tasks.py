"""A revision as tasks that hold steps, and steps that know their task."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any

from ledger.evidence.reading import Reader
from ledger.state import records as r
from ledger.state.entities import Call, Entry, Task
from ledger.values import from_tree
from ledger.views import tally
from ledger.views.steps import Action, Recall, Request, Source, Step, Value, error_text


class _InTask(Step):
    _view: Tasks

    @property
    def task(self) -> TaskView | None:
        """None outside every task."""
        return None if self._task is None else self._view.task(self._task)

    @property
    def task_state(self) -> Task:
        return self._view.state.tasks[self._task]


class RequestView(Request, _InTask):
    pass


class ActionView(Action, _InTask):
    pass


class RecallView(Recall, _InTask):
    pass


class ValueView(Value, _InTask):
    pass


class _Steps:
    """The steps of a task or a revision. Each list is in the ledger's order."""

    _view: Tasks

    def _calls(self) -> Iterable[Call]:
        raise NotImplementedError

    def _entries(self, *kinds: type[r.Record]) -> Iterable[Entry]:
        raise NotImplementedError

    @cached_property
    def requests(self) -> list[RequestView]:
        return [RequestView(self._view, call) for call in self._calls() if call.action is None]

    @cached_property
    def actions(self) -> list[ActionView]:
        """The actions that ran, and those that were rejected or submitted again."""
        sources: list[Call | Entry] = [call for call in self._calls() if call.action is not None]
        sources += self._entries(r.Rejection, r.Resubmission)
        return [ActionView(self._view, source) for source in sorted(sources, key=lambda source: source.seq)]

    @cached_property
    def recalls(self) -> list[RecallView]:
        entries = self._entries(r.Recall)
        return [RecallView(self._view, each, each.record) for each in entries if isinstance(each.record, r.Recall)]

    @cached_property
    def facts(self) -> list[ValueView]:
        return list(self.each_value(r.Fact))

    @cached_property
    def scores(self) -> list[ValueView]:
        """As recorded, also in tasks that didn't complete."""
        return list(self.each_value(r.Score))

    def each_value(self, shape: type[r.Fact] | type[r.Score]) -> Iterator[ValueView]:
        return (
            ValueView(self._view, entry, entry.record)
            for entry in self._entries(shape)
            if isinstance(entry.record, shape) and entry.record.within not in self._view.superseded
        )


class TaskView(_Steps):
    """Its lists hold its own steps. Those of the tasks inside it are under `children`."""

    def __init__(self, view: Tasks, task: Task) -> None:
        self._view, self.state = view, task
        self.id, self.seq, self.is_cell = task.id, task.seq, task.is_cell
        self.status, self.abstained = task.status or "open", task.abstained

    def _calls(self) -> Iterable[Call]:
        return self.state.calls

    def _entries(self, *kinds: type[r.Record]) -> Iterable[Entry]:
        return self._view.state.entries.in_task(self.id, *kinds)

    @cached_property
    def labels(self) -> dict[str, Any]:
        """Its own labels, and those that it inherits from the tasks around it."""
        return self.state.labels

    @property
    def parent(self) -> TaskView | None:
        parent = self.state.parent
        return self._view.task(parent.id) if parent and parent.id else None

    @property
    def children(self) -> list[TaskView]:
        return [self._view.task(child.id) for child in self.state.children]

    @property
    def _result(self) -> r.Result:
        results = (entry.record for entry in reversed([*self._entries(r.Result)]) if isinstance(entry.record, r.Result))
        return next(results, r.Result()) if self.state.phase != "open" else r.Result()

    @property
    def value_tree(self) -> r.Tree:
        return self._result.value if self.status == "completed" else None

    @property
    def value(self) -> Any:
        """None unless it completed."""
        return from_tree(self.value_tree)

    @property
    def error(self) -> str | None:
        return error_text(self._result.error)

    @property
    def timed(self) -> bool:
        """False if its code never ran to an end. Its times are then zeros."""
        return self.state.time is not None

    @cached_property
    def totals(self) -> r.Totals:
        """The totals of its own calls and of the calls of the tasks inside it."""
        return tally.totals_of(self._view.state, tally.family(self.state))

    @property
    def time(self) -> dict[str, float]:
        """Seconds, with the tasks inside it. The categories sum to `wall`; `loading` is part of `provider`."""
        return tally.seconds(tally.spent(self.state), self.totals.loading_microseconds)

    def __repr__(self) -> str:
        return f"<task {self.state.name}: {self.status}>"


class Tasks(Source, _Steps):
    """A revision's tasks. Its lists hold the steps of every task, and those outside every task."""

    def __init__(self, reader: Reader, name: str | None = None) -> None:
        super().__init__(reader, name)
        self._view = self
        self._tasks: dict[int | None, TaskView] = {}

    def _calls(self) -> Iterable[Call]:
        return self.state.calls.values()

    def _entries(self, *kinds: type[r.Record]) -> Iterable[Entry]:
        return self.state.entries.of(*kinds)

    @property
    def public(self) -> bool:
        """A public copy has no requests, actions or sources, and may have no labels or facts."""
        return self.state.public

    def task(self, task_id: int | None) -> TaskView:
        """By the id in an event's header. None gives the script outside every task."""
        if task_id not in self._tasks:
            self._tasks[task_id] = TaskView(self, self.state.tasks[task_id])
        return self._tasks[task_id]

    @cached_property
    def tasks(self) -> list[TaskView]:
        return [self.task(task_id) for task_id in self.state.tasks if task_id is not None]

    @cached_property
    def cells(self) -> list[TaskView]:
        """The scheduled tasks, or the outermost ones in a study that schedules none."""
        return [task for task in self.tasks if task.is_cell]

    @cached_property
    def superseded(self) -> set[int]:
        """The intents that a later process tried again."""
        return {seq for start in self.state.starts.values() for seq in start.superseded}
