"""Which part of the record a task follows.

Cells that ran on a cluster shared no process, so each follows its own part in its own order, and can begin
again on its own. Everything else follows one record in one order.
"""

from collections.abc import Iterator

from ledger.runner.desk import Ticket
from ledger.state.entities import Call, Entry, Task
from ledger.state.order import Lane, Order
from ledger.state.playback import Playback
from ledger.state.records import Worker
from ledger.state.revision import Revision


class Track:
    def __init__(self, revision: Revision, calls: list[Call], entries: list[Entry]) -> None:
        self.playback = Playback(revision, calls, entries)
        self.order: Order[tuple[Ticket, Call | None]] = Order(self.playback.places)


class Tracks:
    def __init__(self, revision: Revision, *, on_cluster: bool) -> None:
        self._revision = revision
        self._apart = on_cluster or any(isinstance(entry.record, Worker) for entry in revision.entries)
        self._entries: dict[int | None, list[Entry]] = {}
        self._sorted = 0
        self._tracks: dict[int | None, Track] = {}
        self._waiting: set[Track] = set()
        self.main = self.of(revision.root)

    def _cell(self, task: Task) -> Task:
        """The outermost scheduled cell around a task, if cells run apart. Otherwise the root."""
        cells = [each for each in task.lineage() if each.scheduled] if self._apart else []
        return cells[-1] if cells else self._revision.root

    def of(self, task: Task) -> Track:
        cell = self._cell(task)
        if cell.id not in self._tracks:
            revision = self._revision
            for entry in revision.entries[self._sorted :]:
                self._entries.setdefault(self._cell(revision.tasks[entry.task]).id, []).append(entry)
            self._sorted = len(revision.entries)
            calls = [call for each in self._tasks_of(cell) for call in each.calls]
            self._tracks[cell.id] = Track(revision, calls, self._entries.get(cell.id, []))
        return self._tracks[cell.id]

    def _tasks_of(self, cell: Task) -> list[Task]:
        tasks = [cell]
        for task in tasks:
            tasks += [child for child in task.children if self._cell(child) is cell]
        return tasks

    def rewind(self, cell: Task) -> list[Task]:
        """Forgets how far the cell has come. Returns it with the tasks inside it."""
        if (track := self._tracks.pop(cell.id, None)) is not None:
            self._waiting.discard(track)
        self.of(cell)
        return self._tasks_of(cell)

    def tasks_left(self) -> list[int | None]:
        tracks = {self.of(task) for task in self._revision.tasks.values()} if self._apart else {self.main}
        return [task for track in tracks for task in track.playback.tasks_left()]

    def wait(self, seq: int, ticket: Ticket, call: Call | None, blocked: Lane | None) -> None:
        track = self.of(ticket.task)
        track.order.wait(seq, (ticket, call), blocked)
        self._waiting.add(track)

    def due(self) -> Iterator[tuple[Ticket, Call | None]]:
        for track in list(self._waiting):
            yield from track.order.due()
            if track.order.patience_s() is None:
                self._waiting.discard(track)

    def patience_s(self) -> float | None:
        if not self._waiting:
            return None
        return min(filter(None, (track.order.patience_s() for track in self._waiting)), default=None)

    def skip(self) -> None:
        min(self._waiting, key=lambda track: track.order.patience_s() or float("inf")).order.skip()
