"""`--reuse`: answering identical requests from an earlier revision's whole, admitted returns, once each."""

from collections import deque
from collections.abc import Callable, Iterator

from ledger.state import records as r
from ledger.state.admission import RefusalReason
from ledger.state.entities import Call, Task
from ledger.state.revision import Revision


def _lineage(name: str | None, revision_named: Callable[[str], Revision]) -> Iterator[Revision]:
    """A frozen revision may have ended before it took all that it was to reuse, so it passes that on."""
    while name is not None:
        yield (earlier := revision_named(name))
        name = earlier.registration.reuse if earlier.status == "frozen" else None


class Reusable:
    def __init__(self, current: Revision, revision_named: Callable[[str], Revision]) -> None:
        self._current = current
        self._returns: dict[bytes, dict[str | None, deque[Call]]] = {}
        self._task_names: dict[int, str | None] = {}
        self._barred: dict[tuple[str | None, bytes], str] = {}
        self._begun: dict[str | None, Task] = {}
        self._tasks_seen = 0
        used = {call.reused for call in current.calls.values()}
        for earlier in _lineage(current.registration.reuse, revision_named):
            self._offer(earlier, used)
            used.update(call.reused for call in earlier.calls.values())

    def _offer(self, earlier: Revision, used: set[int | None]) -> None:
        names = {task.id: task.name for task in earlier.tasks.values()}
        for call in earlier.calls.values():
            if call.whole and call.state == "returned" and not call.safe and call.seq not in used:
                name = self._task_names[call.seq] = names[call.task]
                self._returns.setdefault(call.key, {}).setdefault(name, deque()).append(call)
        for task in earlier.tasks.values():
            for call in task.unanswered():
                if call.decision == "abandon":
                    message = f"Intent {call.seq} of {earlier.name} was abandoned, so it isn't sent again."
                    self._barred[names[task.id], call.key] = message
        for entry in earlier.entries:
            if isinstance(entry.record, r.Refusal) and entry.record.reason == "abandoned":
                self._barred.setdefault((names[entry.task], entry.key), entry.record.message)

    def find(self, task: Task, key: bytes) -> Call | None:
        """A task with the same labels comes first, so that identical requests keep their own answers."""
        by_task, own = self._returns.get(key, {}), task.name
        calls = by_task.get(own) or next((by_task[name] for name in reversed(by_task) if self._spare(name)), None)
        return calls[0] if calls else None

    def _spare(self, name: str | None) -> bool:
        """A return isn't taken from a scheduled cell that may yet ask for it."""
        tasks = self._current.tasks
        for task_id in range(self._tasks_seen + 1, len(tasks)):
            self._begun[tasks[task_id].name] = tasks[task_id]
        self._tasks_seen = len(tasks) - 1
        owner = self._begun.get(name)
        return owner is None or not owner.scheduled or owner.status is not None

    def take(self, call: Call) -> None:
        by_task, name = self._returns[call.key], self._task_names[call.seq]
        by_task[name].popleft()
        if not by_task[name]:
            del by_task[name]

    def why_refused(self, task: Task, key: bytes) -> RefusalReason | None:
        """What was abandoned there stays abandoned."""
        if self._barred and (message := self._barred.get((task.name, key))):
            return RefusalReason("abandoned", message, "cell" if task.cell() else "call")
        return None
