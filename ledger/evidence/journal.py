"""Writing a revision: each event passes the state's rules before it is chained."""

from functools import cached_property

from msgspec import structs

from ledger.chain.event import Event, now
from ledger.chain.writer import Writer
from ledger.evidence.pipeline import read_pipeline
from ledger.state import records as r
from ledger.state.entities import Call, Task
from ledger.state.pipeline import Footprint, Pipeline, recorded_origins
from ledger.state.revision import Revision


class Journal:
    def __init__(self, writer: Writer, revision: Revision) -> None:
        self.writer, self.revision = writer, revision

    @cached_property
    def earlier(self) -> Pipeline:
        """The revisions before this one."""
        return Pipeline([]) if self.revision.name == "r1" else read_pipeline(self.writer, self.revision.first_seq)

    def pipeline(self) -> Pipeline:
        """Every revision, with this one as it stands."""
        return Pipeline([*self.earlier.footprints.values(), Footprint.of(self.revision)], self.earlier.retired)

    def record_origins(self) -> None:
        """Records which revision wrote each file that this one has read, so that it shows if that one is withheld."""
        if self.revision.phase == "running":
            known = recorded_origins(self.revision)
            for origin in self.earlier.origins(Footprint.of(self.revision)):
                if origin.path not in known:
                    self.record(origin)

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
