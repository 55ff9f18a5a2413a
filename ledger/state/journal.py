"""Adding events to a revision. Each passes the state's rules before it is kept."""

from typing import Literal

from msgspec import structs

from ledger.chain.event import Event, check_size
from ledger.state import records as r
from ledger.state.attestation import verdict
from ledger.state.entities import Call, Task
from ledger.state.revision import Revision


class BaseJournal:
    """Records events in a revision. A subclass says where they are kept."""

    def __init__(self, revision: Revision) -> None:
        self.revision = revision

    def _stamp(self) -> tuple[int, int]:
        """The next event's seq and time."""
        raise NotImplementedError

    def append(self, event: Event) -> None:
        """Keeps an event that the revision has accepted."""
        raise NotImplementedError

    def record(
        self,
        record: r.Record,
        task: int | None = None,
        ref: int | None = None,
        payload: bytes = b"",
        key: bytes | None = None,
    ) -> Event:
        data, (seq, time) = r.encode(record, payload), self._stamp()
        check_size(data)
        event = Event(seq, self.revision.name, record.kind, task, ref, time, data)
        self.revision.apply(event, record, key)
        self.append(event)
        return event

    def totals(self) -> r.Totals:
        return structs.replace(self.revision.totals)

    def end_task(self, task: Task, time: r.Timing | None = None) -> str:
        revision = self.revision
        status: r.Status = revision.task_status(task)  # type: ignore[assignment]
        self.record(r.Terminal(status=status, totals=revision.task_totals(task), time=time), task.id, task.seq)
        return status

    def end_attestation(self, call: Call, status: str, reason: str | None) -> None:
        self.record(r.Terminal(status=status, reason=reason), call.task, call.seq)  # type: ignore[arg-type]

    def lose(self, call: Call) -> None:
        """Records a call as ambiguous, because its process is gone and nobody knows how it ended."""
        self.record(r.Failure(lost=True), call.task, call.seq)

    def lose_pending(self) -> None:
        for call in list(self.revision.pending.values()):
            self.lose(call)

    def record_stop(self, reason: str, exit_code: int | None = None) -> None:
        """Leaves the revision open. A seal has to follow."""
        self.lose_pending()
        self.record(r.Stop(reason=reason, exit_code=exit_code, totals=self.totals()))

    def record_close(self, exit_code: int | None = None, reason: str | None = None, message: str | None = None) -> None:
        """Completes the revision, or freezes it if there is a `reason` or its events give one. A seal has to follow."""
        revision = self.revision
        self._settle()
        reason = reason or (revision.freezing.reason if revision.freezing else None)
        status: Literal["completed", "frozen"] = "frozen" if reason else "completed"
        unanswered, totals = revision.unanswered(), self.totals()
        self.record(
            r.Close(
                status=status, reason=reason, message=message, exit_code=exit_code, unanswered=unanswered, totals=totals
            )
        )

    def _settle(self) -> None:
        """Gives every call and task that is still open its last status, which may yet freeze the revision."""
        revision = self.revision
        self.lose_pending()
        for call in list(revision.held.values()):
            unfinished = "quarantined", "the revision ended before its attestation did"
            self.end_attestation(call, *(verdict(call, revision.protocol.attest[call.attested or 0]) or unfinished))
        for task in reversed(list(revision.tasks.values())):  # inner tasks first
            if task.id is not None and task.status is None:
                self.end_task(task)
