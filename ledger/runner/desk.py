"""What the parts of a session share: the open questions of its taps, the replies due, and why it is stopping."""

from collections.abc import Callable
from typing import Any

from msgspec import Struct

from ledger.chain.store import Store
from ledger.state import records as r
from ledger.state.entities import Call, Task
from ledger.state.revision import Revision
from ledger.wire.messages import BLOCKS, Peer, Reply, Verb
from seals.findings import INCONCLUSIVE


class Ticket(Struct, eq=False):
    """One message from a tap."""

    peer: Peer
    id: int
    task: Task
    record: Any
    payload: bytes
    ref: int | None
    extra: Any
    on_loop: int = 0
    key: bytes = b""
    withdrawn: bool = False


class Stopping(Struct):
    """A stop that leaves the revision open."""

    reason: str
    message: str
    exit_code: int = INCONCLUSIVE


class Desk:
    def __init__(self, revision: Revision, store: Store, warn: Callable[[str], None]) -> None:
        self.revision, self.store, self.warn = revision, store, warn
        self.stopping: Stopping | None = None
        self.deaf = False
        """Set once the study has been told of such a stop: what it does next is no evidence."""
        self.replies: list[tuple[Peer, Reply]] = []
        self.must_commit = False
        self.echo: Callable[[str], None] = lambda text: None
        """Shows what a cell printed on another machine."""
        self.wake: Callable[[], None] = lambda: None
        """For another thread that has something for the session."""
        self.stops: list[tuple[Ticket, str, str]] = []
        """Stops that wait for the calls in flight, which the study's unwinding would cancel."""

    def reply(self, ticket: Ticket, verb: Verb = "ok", seq: int = 0, value: Any = None) -> None:
        self.send(ticket, Reply(ticket.id, verb, seq, value=value))

    def send(self, ticket: Ticket, reply: Reply) -> None:
        if ticket.id and not ticket.withdrawn:
            self.replies.append((ticket.peer, reply))

    def halt(self, ticket: Ticket, message: str, ends: str) -> None:
        """Has the tap raise `Stopped`, or for "call" the client's own error."""
        if ends in ("call", "cell"):
            self.reply(ticket, "stop", value=(message, ends))
        elif ticket.id:
            self.stops.append((ticket, message, ends))

    def release_stops(self) -> None:
        """Those that block an event loop go first and alone, since the others wait for the calls on that loop."""
        due = [stop for stop in self.stops if stop[0].on_loop == BLOCKS] or self.stops
        self.stops = [] if due is self.stops else [stop for stop in self.stops if stop[0].on_loop != BLOCKS]
        for ticket, message, ends in due:
            self.reply(ticket, "stop", value=(message, ends))
            self.deaf = self.deaf or self.stopping is not None

    def stop(self, reason: str, message: str, exit_code: int = INCONCLUSIVE) -> None:
        self.stopping = self.stopping or Stopping(reason, message, exit_code)

    def deliver(self, ticket: Ticket, call: Call, *, recorded: bool = True) -> None:
        """Gives the study a call's ending: from the ledger, or as leave to use the copy that its tap holds."""
        if call.state == "quarantined":
            self.halt(ticket, f"The reply to intent {call.seq} is quarantined.", "revision")
        elif call.state == "late" and not call.doubtful:
            message = f"The reply to intent {call.seq} came too late: it is recorded, and not delivered."
            self._late(ticket, call, message)
        elif not recorded:
            self.send(ticket, Reply(ticket.id, "ok", call.released or 0, True))
        elif call.end is None:
            self.send(ticket, Reply(ticket.id, "recorded", 0, True, None, "failure", r.encode(r.Failure())))
        else:
            line, _, payload = self.store.data(call.end).partition(b"\n")
            kind = "return" if call.state in ("returned", "late") and not call.doubtful else "failure"
            verb: Verb = "parked" if call.unseen and call.decision != "abandon" else "recorded"
            if call.state == "held":
                kind = "return"
            self.send(ticket, Reply(ticket.id, verb, call.released or 0, True, None, kind, line, payload))

    def _late(self, ticket: Ticket, call: Call, message: str) -> None:
        task = self.revision.tasks[call.task]
        if task.cell() is not None or task.phase != "open":
            self.halt(ticket, message, "cell")
        else:
            self.stop("late", message)
            self.halt(ticket, message, "run")


def blocked_by(call: Call, tickets: list[Ticket], revision: Revision) -> bool:
    """Can this call not end while those tickets wait? It may be a stream or an action around one of them."""
    for ticket in tickets:
        lane = getattr(ticket.record, "lane", None)
        if lane is None and ticket.ref in revision.calls:
            lane = revision.calls[ticket.ref or 0].lane
        for task in ticket.task.lineage():
            if task.id == call.task:
                if lane is not None and (lane == call.lane or lane.startswith(f"{call.lane}/")):
                    return True
                if lane and not call.lane:
                    return True
                break
            lane = None if task.scheduled else task.lane
    return False
