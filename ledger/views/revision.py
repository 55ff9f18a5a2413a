"""A revision for Python: what `Ledger.revision()` returns, and what `replay --audit` hands to its checks."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

from ledger.evidence.reading import Reader
from ledger.state import records as r
from ledger.state.entities import Call, Entry, Task
from ledger.state.memory import Memory
from ledger.state.protocol import Protocol
from ledger.state.public import PublicRevision
from ledger.state.revision import Revision
from ledger.state.workspace import Workspace
from ledger.values import from_tree
from ledger.views import tally
from ledger.views.steps import ActionView, RecallView, RequestView, ValueView, error_text
from seals.errors import Unusable


class _Steps:
    """Each list is in the ledger's order."""

    _view: RevisionView

    def _calls(self) -> Iterable[Call]:
        raise NotImplementedError

    def _entries(self) -> Sequence[Entry]:
        raise NotImplementedError

    @cached_property
    def requests(self) -> list[RequestView]:
        return [RequestView(self._view, call) for call in self._calls() if call.action is None]

    @cached_property
    def actions(self) -> list[ActionView]:
        """With rejections and resubmissions."""
        sources: list[Call | Entry] = [call for call in self._calls() if call.action is not None]
        sources += [entry for entry in self._entries() if isinstance(entry.record, r.Rejection | r.Resubmission)]
        return [ActionView(self._view, source) for source in sorted(sources, key=lambda source: source.seq)]

    @cached_property
    def recalls(self) -> list[RecallView]:
        return [RecallView(self._view, e, e.record) for e in self._entries() if isinstance(e.record, r.Recall)]

    @cached_property
    def facts(self) -> list[ValueView]:
        return self._values(r.Fact)

    @cached_property
    def scores(self) -> list[ValueView]:
        """As recorded, also in tasks that didn't complete."""
        return self._values(r.Score)

    def _values(self, shape: type[r.Fact] | type[r.Score]) -> list[ValueView]:
        return [
            ValueView(self._view, entry, entry.record)
            for entry in self._entries()
            if isinstance(entry.record, shape) and entry.record.within not in self._view.superseded
        ]


class TaskView(_Steps):
    """Its lists hold its own steps. Those of the tasks inside it are under `children`."""

    def __init__(self, view: RevisionView, task: Task) -> None:
        self._view, self.state = view, task
        self.id, self.seq, self.is_cell = task.id, task.seq, task.is_cell
        self.status, self.abstained = task.status or "open", task.abstained

    def _calls(self) -> Iterable[Call]:
        return self.state.calls

    def _entries(self) -> Sequence[Entry]:
        return self._view.entries_by_task.get(self.id, ())

    @cached_property
    def labels(self) -> dict[str, Any]:
        """Its own over those of the tasks around it."""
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
        results = (entry.record for entry in reversed(self._entries()) if isinstance(entry.record, r.Result))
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
        """With those of the tasks inside it."""
        return tally.totals_of(self._view.state, tally.family(self.state))

    @property
    def time(self) -> dict[str, float]:
        """Seconds, with the tasks inside it. The categories sum to `wall`; `loading` is part of `provider`."""
        return tally.seconds(tally.spent(self.state), self.totals.loading_microseconds)

    def __repr__(self) -> str:
        return f"<task {self.state.name}: {self.status}>"


class RevisionView(_Steps):
    """The ledger is checked at the first use. The lists also hold the steps outside every task."""

    def __init__(self, reader: Reader, name: str | None = None) -> None:
        self.reader, self.name, self._view = reader, reader.resolve(name), self
        self._tasks: dict[int | None, TaskView] = {}

    @cached_property
    def state(self) -> Revision:
        """The fold that this view reads."""
        return self.reader.revision(self.name)

    def _calls(self) -> Iterable[Call]:
        return self.state.calls.values()

    def _entries(self) -> Sequence[Entry]:
        return self.state.entries

    @property
    def status(self) -> str:
        return self.state.status

    @property
    def stop_reason(self) -> str | None:
        return self.state.stop_reason

    @property
    def estimable(self) -> bool:
        return tally.estimable(self.state)

    @property
    def public(self) -> bool:
        """A public copy has no requests, actions or sources, and may have no labels or facts."""
        return isinstance(self.state, PublicRevision)

    @property
    def protocol(self) -> Protocol:
        return self.state.protocol

    @property
    def restarts(self) -> int:
        return self.state.restarts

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

    def source(self, path: str) -> bytes:
        """A source as it was registered, or an input as it was first read, less any credentials."""
        if self.public:
            raise Unusable(f"{self.reader.path} is a public copy, which holds no sources. Use the original.")
        space = self._workspace
        files = {name: each.file for name, each in space.inputs.items() if each.file} | space.sources
        if path not in files:
            raise Unusable(f"{self.name} has no source or input {path!r}. {tally.nearest(path, files)}")
        if (stored := files[path].stored) is None:
            raise Unusable(f"{path} was too large to store. Read it from the project, after `seals check`.")
        return self.reader.event(stored).payload

    def rows(self, table: str) -> list[dict[str, Any]]:
        """The "cells", "calls", "facts" or "scores" as flat dicts, for `pandas.DataFrame`."""
        from ledger.views.rows import rows

        return rows(self, table)

    @cached_property
    def _workspace(self) -> Workspace:
        return Workspace(self.state)

    @cached_property
    def memory(self) -> Memory:
        return Memory(self.state)

    @cached_property
    def superseded(self) -> set[int]:
        """The intents that a later process tried again."""
        return {seq for e in self.state.entries if isinstance(e.record, r.Start) for seq in e.record.superseded}

    @cached_property
    def entries_by_task(self) -> dict[int | None, list[Entry]]:
        found: dict[int | None, list[Entry]] = {}
        for entry in self.state.entries:
            found.setdefault(entry.task, []).append(entry)
        return found

    def __repr__(self) -> str:
        return f"<revision {self.name} of {self.reader.path}>"
