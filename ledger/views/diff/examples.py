"""Counting differences of one sort, and keeping the first few as examples."""

from typing import Any

from ledger.state.entities import Task
from ledger.views.diff.result import MAX_EXAMPLES, Diff
from ledger.views.diff.sides import place


class Tally:
    def __init__(self) -> None:
        self.count = self.compared = 0
        self._examples: list[dict[str, Any]] = []
        self._lines: list[str] = []
        self._last: Task | None = None

    def add(self) -> bool:
        """Returns whether an example is wanted."""
        self.count += 1
        return self.count <= MAX_EXAMPLES

    def example(self, task: Task, text: str = "", **more: Any) -> None:
        self._examples.append({"task": task.name, **more, **({"text": text} if text else {})})
        where = "" if task.id is None else "there too" if task is self._last else place(task)
        self._lines.append(": ".join(filter(None, [where, text])))
        self._last = task

    def report(self, diff: Diff, section: str, change: str, text: str, **more: Any) -> None:
        if self.count:
            rest = [f"… and {self.count - MAX_EXAMPLES:,} more"] if self.count > MAX_EXAMPLES else []
            of = {"of": self.compared} if self.compared else {}
            diff.add(section, change, text, self._lines + rest, **more, count=self.count, **of, examples=self._examples)
