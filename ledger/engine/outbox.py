"""Where the engine's parts put their effects. It holds each reply back until the events before it are committed."""

from msgspec import Struct

from ledger.chain.event import Event
from ledger.engine.effects import Append, Commit, Effect, Send, SendRecorded
from ledger.engine.questions import Blockers, Question
from ledger.state import records as r
from ledger.state.entities import Call
from ledger.state.journal import BaseJournal
from ledger.state.revision import Revision
from ledger.wire.messages import BLOCKS_LOOP
from ledger.wire.replies import AnyReply, Proceed, Reach, Recorded, Stop, Turn
from seals.findings import INCONCLUSIVE

IDLE_COMMIT_US = 500_000
"""Events that nobody waits for, such as facts, are committed at least this often."""

_UNRECORDED_OVERTAKING = r.Overtaken(turn=0, microseconds=50_000)
"""Under rules 1 any turn may have been overtaken after this long, and none says so."""


class StopReason(Struct):
    """Why the run stops and leaves its revision open."""

    reason: str
    message: str
    exit_code: int = INCONCLUSIVE


class Outbox(BaseJournal):
    """`now` is the time of the input that is being dealt with, in microseconds."""

    def __init__(self, revision: Revision) -> None:
        super().__init__(revision)
        self.now = 0
        self.begun_at = revision.last_seq
        """The events up to this one are the record. Later ones are live."""
        self.effects: list[Effect] = []
        """To be carried out at once."""
        self.after_commit: list[Effect] = []
        self.must_commit = False
        """A reply that is held back rests on an event that isn't committed yet."""
        self._uncommitted_since: int | None = None
        self.stopping: StopReason | None = None
        self.told_to_stop = False
        """What the study does after it has been told of such a stop is no evidence."""
        self.stops: list[tuple[Question, Stop]] = []
        """Stops that wait for the calls in flight, which the study would cancel as it unwinds."""
        self.blockers = Blockers()
        self.overtaken: dict[int, r.Overtaken] = {
            entry.record.turn: entry.record for entry in revision.entries if isinstance(entry.record, r.Overtaken)
        }

    def _stamp(self) -> tuple[int, int]:
        return self.revision.last_seq + 1, self.now

    def append(self, event: Event) -> None:
        self.effects.append(Append(event))
        if self._uncommitted_since is None:
            self._uncommitted_since = self.now

    def flush(self) -> int | None:
        """Commits if that is due, and lets the replies go. Returns when the next commit is due."""
        since = self._uncommitted_since
        if since is not None and (self.must_commit or abs(self.now - since) >= IDLE_COMMIT_US):
            self.effects.append(Commit())
            since = self._uncommitted_since = None
        self.must_commit = False
        self.effects += self.after_commit
        self.after_commit.clear()
        return None if since is None else since + IDLE_COMMIT_US

    def reply(self, question: Question, reply: AnyReply) -> None:
        if question.id and not question.withdrawn:
            self.after_commit.append(Send(question.peer, reply))

    def stop(self, reason: str, message: str, exit_code: int = INCONCLUSIVE) -> None:
        """Admits no more requests. The first reason stands, unless it is only a restart."""
        if self.stopping is None or (self.stopping.reason, reason) == ("restart", "interrupted"):
            self.stopping = StopReason(reason, message, exit_code)

    def refuse(self, question: Question, message: str, ends: Reach) -> None:
        """Answers with a `Stop`. One that ends the whole study waits until no call is in flight."""
        stop = Stop(question.id, message, ends)
        if ends in ("call", "cell"):
            self.reply(question, stop)
        elif question.id:
            self.stops.append((question, stop))
            self.blockers.add(question)

    def release_stops(self) -> None:
        """Those that block an event loop go first and alone, since the others wait for the calls on that loop."""
        blocking = [each for each in self.stops if each[0].waiting == BLOCKS_LOOP]
        due, self.stops = blocking or self.stops, [each for each in self.stops if blocking and each not in blocking]
        for question, stop in due:
            self.blockers.remove(question)
            self.reply(question, stop)
            self.told_to_stop = self.told_to_stop or self.stopping is not None

    def drop_stops(self, peer: int) -> None:
        for question, _ in self.stops:
            if question.peer == peer:
                self.blockers.remove(question)
        self.stops = [each for each in self.stops if each[0].peer != peer]

    def turn(self, seq: int, time: int) -> Turn:
        """The turn of a reply that the event `seq` of the record released."""
        return Turn(seq, time, False, self.overtaken.get(seq) if self.revision.rules > 1 else _UNRECORDED_OVERTAKING)

    def deliver(self, question: Question, call: Call, *, tap_has_it: bool = False) -> None:
        """Gives the study a call's ending, unless the study may not see it."""
        if call.state == "quarantined":
            self.refuse(question, f"The reply to intent {call.seq} is quarantined.", "revision")
        elif call.state == "late" and not call.doubtful:
            self._withhold_late(question, call)
        elif tap_has_it:
            self.reply(question, Proceed(question.id, Turn(call.released or 0, call.released_time, True)))
        elif call.end is None:  # its process died, and the user abandoned it
            self.reply(question, Recorded(question.id, None, "failure", line=r.encode(r.Failure())))
        elif question.id and not question.withdrawn:
            returned = call.state == "held" or (call.state in ("returned", "late") and not call.doubtful)
            turn = self.turn(call.released or 0, call.released_time)
            turn.live = turn.seq > self.begun_at
            cancelled = call.unseen and call.decision != "abandon"
            reply = Recorded(question.id, None if cancelled else turn, "return" if returned else "failure", cancelled)
            self.after_commit.append(SendRecorded(question.peer, reply, call.end))

    def _withhold_late(self, question: Question, call: Call) -> None:
        message = f"The reply to intent {call.seq} came too late: it is recorded, and not delivered."
        task = self.revision.tasks[call.task]
        if task.cell() is not None or task.phase != "open":
            self.refuse(question, message, "cell")
        else:
            self.stop("late", message)
            self.refuse(question, message, "run")
