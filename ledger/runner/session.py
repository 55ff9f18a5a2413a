"""One study process tree's conversation with the runner. A run, a resume and a replay differ only in what it
is given: a replay has no `Recording`."""

from collections.abc import Callable
from time import monotonic
from typing import TYPE_CHECKING, Any

from msgspec import Struct

from ledger.chain.store import Store
from ledger.credentials import Secrets
from ledger.evidence.journal import Journal
from ledger.files.tracking import Files
from ledger.runner.attestor import Attestor
from ledger.runner.desk import Desk, Ticket
from ledger.runner.dispatch import Dispatch
from ledger.runner.history import History
from ledger.runner.lookup import Function
from ledger.runner.reuse import Reusable
from ledger.runner.tasks import Tasks
from ledger.state import records as r
from ledger.state.revision import Revision
from ledger.state.tables import Illegal
from ledger.wire.messages import Message, Peer, Reply, record_of
from seals.errors import Unusable
from seals.findings import USAGE, Finding

if TYPE_CHECKING:
    from ledger.runner.cluster.remote import Remote

IDLE_COMMIT_S = 0.5
GRACE_S = 1.5
"""How long a stopped study may go on in silence before it is ended."""
MAX_GRACE_S = 10.0

_STEPS = ("intent", "rejection", "recall", "fact", "score", "abstention", "restart", "task", "schedule")


class Recording(Struct):
    """What it takes to go live."""

    journal: Journal
    files: Files
    secrets: Secrets
    functions: dict[str, Function]
    reusable: Reusable | None
    cluster: "Callable[[Session], Remote] | None" = None


class Session:
    def __init__(
        self,
        revision: Revision,
        store: Store,
        warn: Callable[[str], None],
        recording: Recording | None = None,
    ) -> None:
        self.desk = desk = Desk(revision, store, warn)
        self.recording = recording
        self.history = history = History(
            desk, self._go_live if recording else None, on_cluster=bool(recording and recording.cluster)
        )
        self.tasks = Tasks(desk, history, recording.journal if recording else None)
        history.on_entry = self.tasks.answer
        self.seen: list[tuple[int | None, r.Record]] = []
        """In a replay, what the study printed, wrote and tried, to be compared at the end."""
        self._remarked: set[tuple[str, str]] = set()
        self._variables = {each.record.name for each in revision.entries if isinstance(each.record, r.Variable)}
        self._handlers: dict[str, Callable[[Ticket], None]] = {
            **dict.fromkeys(_STEPS, history.step),
            **dict.fromkeys(("ambient", "tick", "environment", "print", "uncaptured", "worker"), self._observe),
            "admit": self.tasks.admit,
            "result": self.tasks.end,
            "tapes": history.tapes,
            "wait": history.wait,
            "withdraw": self._withdraw,
            "touch": self._touch,
            "remark": self._remark,
        }
        if recording is not None:
            self.attestor = Attestor(desk, recording.journal, recording.secrets, recording.functions)
            self.dispatch = Dispatch(desk, recording.journal, self.attestor, recording.reusable)
            history.on_held = lambda ticket, call: self.attestor.begin(ticket, call, ticket.extra, recorded=True)
            self._handlers |= {
                "return": self.dispatch.end,
                "failure": self.dispatch.end,
                "unseen": self._unseen,
            }
        self._heard = self._committed = monotonic()
        self._drained: float | None = None
        self._remote = recording.cluster(self) if recording and recording.cluster else None

    def receive(self, peer: Peer, message: Message) -> None:
        if self._remote is None or not self._remote.intercept(peer, message):
            self.handle(peer, message)

    def handle(self, peer: Peer, message: Message) -> None:
        desk = self.desk
        task, record = desk.revision.tasks[message.task], record_of(message)
        while isinstance(record, r.Step) and task.id in self.tasks.ended and task.parent is not None:
            task = task.parent  # a thread that outlived its task
        ticket = Ticket(peer, message.id, task, record, message.payload, message.ref, message.extra, message.on_loop)
        ticket.key = message.key if self.recording is None else b""
        if isinstance(record, r.Step):
            if record.within not in desk.revision.pending:
                record.within = None
        elif message.kind in ("admit", "result") and task.id in self.tasks.ended:
            desk.halt(ticket, "This task has already ended.", "cell")
            return
        if message.kind not in ("tick", "ambient"):  # a heartbeat is no progress
            self._heard = monotonic()
        if desk.deaf and desk.stopping and (isinstance(record, r.Step | r.Result) or message.kind == "wait"):
            desk.halt(ticket, desk.stopping.message, "run")
            return
        try:
            if self.recording is not None and self.dispatch.withdrawn and _goes_on(record):
                self.dispatch.record_withdrawn()
            self._handlers[message.kind](ticket)
        except (Illegal, Unusable) as error:
            if self.recording and self.recording.journal.writer.failed:
                raise
            desk.stop("error", f"The study's `{message.kind}` can't be recorded: {error}", USAGE)
            desk.halt(ticket, str(error), "run")

    def _go_live(self, ticket: Ticket) -> None:
        if isinstance(ticket.record, r.Intent):
            self.dispatch.request(ticket)
        elif self.history.findings and self.desk.stopping:
            self.desk.halt(ticket, self.desk.stopping.message, "run")
        elif self.recording is not None:
            self.tasks.record(ticket, self.recording.journal)

    def _observe(self, ticket: Ticket) -> None:
        record = ticket.record
        self.desk.send(ticket, Reply(ticket.id, ordered=True))  # a live timer takes its turn among the returns
        if self.recording is None:
            if isinstance(record, r.Printed | r.Uncaptured):
                self.seen.append((ticket.task.id, record))
            return
        if isinstance(record, r.Variable):
            if record.name in self._variables:
                return
            self._variables.add(record.name)
        elif self.desk.deaf and not isinstance(record, r.Uncaptured):
            return
        self.recording.journal.record(record, ticket.task.id)

    def _touch(self, ticket: Ticket) -> None:
        if self.recording is None:
            self.seen.append((ticket.task.id, ticket.record))
            return
        touch, files = ticket.record, self.recording.files
        source: Any = None
        if touch.use == "load":
            source = files.load(touch.path)
        elif touch.use == "read":
            files.read(touch.path)
        else:
            self.desk.must_commit |= files.write(touch.path, log=touch.use == "log")
        self.desk.reply(ticket, value=source)

    def _remark(self, ticket: Ticket) -> None:
        topic, text = ticket.record.topic, ticket.record.text
        if topic == "difference":
            self.history.differ(ticket, Finding("call_differs", text, ticket.ref, ticket.task.name))
        elif topic == "error":
            self.desk.stop("error", text, USAGE)
            self.desk.halt(ticket, text, "run")
        elif (topic, text) not in self._remarked:
            self._remarked.add((topic, text))
            self.seen.append((ticket.task.id, ticket.record))
            if topic == "warning":
                self.desk.warn(text)

    def _unseen(self, ticket: Ticket) -> None:
        call = self.desk.revision.calls[ticket.ref or 0]
        if self.recording is not None and not call.unseen:
            self.recording.journal.record(ticket.record, call.task, call.seq)

    def _withdraw(self, ticket: Ticket) -> None:
        self.history.withdraw(ticket.peer, ticket.ref or 0)
        if self.recording is not None:
            self.dispatch.withdraw(ticket.peer, ticket.ref or 0)

    def disconnect(self, peer: Peer) -> None:
        self.history.withdraw(peer, None)
        self.desk.stops = [stop for stop in self.desk.stops if stop[0].peer is not peer]
        if self.recording is not None:
            self.dispatch.lose(peer)

    def exited(self, code: int) -> None:
        if self.recording is not None and (self.desk.revision.freezing or (code == 0 and not self.desk.stopping)):
            self.dispatch.record_withdrawn()

    def in_flight(self) -> int:
        """The live calls that can still end by themselves."""
        if self.recording is None:
            return 0
        waiting = [ticket for ticket, _, _ in self.desk.stops] + self.dispatch.waiting()
        return len(self.dispatch.moving(self.desk.revision.pending.values(), waiting)) + len(self.attestor.polls)

    def advance(self) -> float:
        """Does what is due, commits, and only then sends the replies. Returns how long the caller may sleep."""
        desk, sleep_s = self.desk, IDLE_COMMIT_S
        if self._remote is not None:
            self._remote.advance()
        patience_s = self.history.advance()
        if patience_s is not None and monotonic() - self._heard >= patience_s:
            self.history.stalled()
            self._heard = monotonic()
            patience_s = self.history.advance()
        if patience_s is not None:
            sleep_s = min(sleep_s, max(0, self._heard + patience_s - monotonic()))
        if self.recording is not None:
            if self.attestor.polls and (next_s := self.attestor.advance()) is not None:
                sleep_s = min(sleep_s, next_s)
            self.dispatch.admit_queued()
        while desk.stops and not self._restarting() and not self.in_flight():
            desk.release_stops()
        if self.recording is not None:
            writer = self.recording.journal.writer
            if writer.size > writer.committed and (desk.must_commit or monotonic() - self._committed > IDLE_COMMIT_S):
                writer.commit()
                self._committed = monotonic()
        desk.must_commit = False
        for peer, reply in desk.replies:
            peer.send(reply)
        desk.replies.clear()
        return sleep_s

    def _restarting(self) -> bool:
        """Can the process end where it stands? If it holds up calls, it has to unwind so that they can end."""
        desk = self.desk
        return desk.stopping is not None and desk.stopping.reason == "restart" and not desk.revision.pending

    def should_end(self) -> bool:
        """Is the study stopped and drained? Pools swallow `Stopped` or hang on it, so it can't be left to exit."""
        halted = self.recording is not None and self.desk.revision.freezing is not None
        if not (self.desk.stopping or halted) or self.in_flight():
            self._drained = None
            return False
        now = monotonic()
        self._drained = self._drained or now
        silent_s = now - max(self._heard, self._drained)
        return self._restarting() or silent_s > GRACE_S or now - self._drained > MAX_GRACE_S


def _goes_on(record: r.Record) -> bool:
    if isinstance(record, r.Result):
        return record.error is None or not record.error.type.endswith(":CancelledError")
    return isinstance(record, r.Step)
