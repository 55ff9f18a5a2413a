"""Writing a revision: each event passes the state's rules before it is chained."""

from msgspec import structs

from ledger.chain.event import Event, now
from ledger.chain.writer import Writer
from ledger.state import records as r
from ledger.state.entities import Call, Task
from ledger.state.revision import Revision


class Journal:
    def __init__(self, writer: Writer, revision: Revision) -> None:
        self.writer, self.revision = writer, revision

    def record(
        self,
        record: r.Record,
        task: int | None = None,
        ref: int | None = None,
        payload: bytes = b"",
        key: bytes | None = None,
    ) -> Event:
        data = r.encode(record, payload)
        event = Event(self.writer.size + 1, self.revision.name, record.kind, task, ref, now(), data)
        self.writer.admit(data)
        self.revision.apply(event, record, key)
        self.writer.append(event, growing=record.kind == "intent")
        return event

    def end_task(self, task: Task, time: r.Timing | None = None) -> str:
        revision = self.revision
        status: r.Status = revision.task_status(task)  # type: ignore[assignment]
        self.record(r.Terminal(status=status, totals=revision.task_totals(task), time=time), task.id, task.seq)
        return status

    def lose(self, call: Call) -> None:
        """The call's process is gone, and nobody knows how the call ended."""
        self.record(r.Failure(lost=True), call.task, call.seq)

    def totals(self) -> r.Totals:
        return structs.replace(self.revision.totals)
