"""Where the engine's parts put their effects.

It holds each reply back until the events before it are committed, and until its turn in the record has come.
"""

import heapq
from collections import defaultdict

from msgspec import Struct

from ledger.chain.event import Event
from ledger.engine.cursors import Cursors
from ledger.engine.effects import Append, Commit, Effect, Send, SendRecorded
from ledger.engine.questions import Blockers, Question
from ledger.state import records as r
from ledger.state.entities import Call
from ledger.state.journal import BaseJournal
from ledger.state.revision import Revision
from ledger.wire.messages import BLOCKS_LOOP
from ledger.wire.replies import AnyReply, Proceed, Reach, Recorded, Refused, Turn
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

    def __init__(self, revision: Revision, cursors: Cursors) -> None:
        super().__init__(revision)
        self._cursors = cursors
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
        self.stops: list[tuple[Question, Refused, int]] = []
        """Stops that wait for the calls in flight, which the study would cancel as it unwinds."""
        self.blockers = Blockers()
        self._last_release = max((call.released or 0 for call in revision.calls.values()), default=0)
        self._turns_sent: defaultdict[int, list[int]] = defaultdict(list)
        """By peer, a heap of the turns that it may not have taken yet."""
        self._overtaken = {record.turn: record for record in revision.entries.records(r.Overtaken)}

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

    def in_turn(self, question: Question, reply: Proceed | Refused, seq: int, *, blocking: bool = True) -> None:
        """Sends a reply that the event `seq` released, once all that came before that has happened again."""
        if question.id and not question.withdrawn:
            self._in_turn(question, Send(question.peer, reply), seq, blocking)

    def _in_turn(self, question: Question, effect: Send | SendRecorded, seq: int, blocking: bool) -> None:
        if seq:
            heapq.heappush(self._turns_sent[question.peer], seq)
        blocked = (question.task.id, question.lane) if blocking and question.lane is not None else None
        if not self._cursors.hold(question.task, seq, effect, blocked):
            self.after_commit.append(effect)

    def turn(self, seq: int, time: int) -> Turn:
        if seq > self.begun_at:
            return Turn(seq, time, True)
        return Turn(seq, time, False, self._overtaken.get(seq) if self.revision.rules > 1 else _UNRECORDED_OVERTAKING)

    def first_turn_after(self, peer: int, seen: int) -> int:
        """The first reply that was released to the peer, and that it had not been handed. 0 if there is none."""
        sent = self._turns_sent[peer]
        while sent and sent[0] <= seen:
            heapq.heappop(sent)
        if self.stops and not sent and not self.revision.pending and not self.revision.held:  # these are about to go
            return min(
                (max(seq, self._last_release) for asked, _, seq in self.stops if seq and asked.peer == peer), default=0
            )
        return sent[0] if sent else 0

    def is_kept_from_its_stop(self, question: Question) -> bool:
        """Is a stop of the run waiting for the question's lane, or for one that was started from it?"""
        return self.stopping is not None and self.blockers.wait_in(question.task.id, question.lane or "")

    def refuse(self, question: Question, message: str, ends: Reach, seq: int = 0) -> None:
        """Answers with a `Refused`, in the turn of the event `seq` if one gave rise to it.

        One that ends the whole study waits until no call is in flight.
        """
        stop = Refused(question.id, message, ends)
        if ends in ("call", "cell"):
            self._send_stop(question, stop, seq)
        elif question.id:
            self.stops.append((question, stop, seq))
            self.blockers.add(question)

    def _send_stop(self, question: Question, stop: Refused, seq: int) -> None:
        if seq:
            stop.turn = self.turn(seq, self.now if seq > self.begun_at else 0)
            self.in_turn(question, stop, seq)
        else:
            self.reply(question, stop)

    def release_stops(self) -> None:
        """Those that block an event loop go first and alone, since the others wait for the calls on that loop."""
        blocking = [each for each in self.stops if each[0].waiting == BLOCKS_LOOP]
        due, self.stops = blocking or self.stops, [each for each in self.stops if blocking and each not in blocking]
        for question, stop, seq in due:
            self.blockers.remove(question)
            self._send_stop(question, stop, max(seq, self._last_release) if seq and self.stopping is None else 0)
            self.told_to_stop = self.told_to_stop or self.stopping is not None

    def withdraw(self, peer: int, question: int) -> None:
        """A study that cancels a request which only our stop held up has left the path of an unbroken run."""
        if self.stopping is not None and any((each.peer, each.id) == (peer, question) for each, _, _ in self.stops):
            self.told_to_stop = True

    def drop_stops(self, peer: int) -> None:
        for question, _, _ in self.stops:
            if question.peer == peer:
                self.blockers.remove(question)
        self.stops = [each for each in self.stops if each[0].peer != peer]
        self._turns_sent.pop(peer, None)

    def deliver(self, question: Question, call: Call, *, tap_has_it: bool = False, seq: int = 0) -> None:
        """Gives the study a call's ending, unless it may not see that. `seq` is for a turn other than the call's."""
        seq = seq or call.released or 0
        self._last_release = max(self._last_release, call.released or 0)
        if call.state == "quarantined":
            self.refuse(question, f"The reply to intent {call.seq} is quarantined.", "revision", seq)
        elif call.state == "late" and not call.doubtful:
            self._withhold_late(question, call)
        elif tap_has_it:
            self.in_turn(question, Proceed(question.id, Turn(seq, call.released_time, True)), seq)
        elif question.id and not question.withdrawn:
            self._deliver_recorded(question, call, seq)

    def _deliver_recorded(self, question: Question, call: Call, seq: int) -> None:
        returned = call.state == "held" or (call.state in ("returned", "late") and not call.doubtful)
        cancelled = call.unseen and call.decision != "abandon"
        reply = Recorded(question.id, None, "return" if returned else "failure", cancelled)
        effect: Send | SendRecorded = SendRecorded(question.peer, reply, call.end or 0)
        if call.end is None:  # its process died, and the user abandoned it
            reply.line, effect = r.encode(r.Failure()), Send(question.peer, reply)
        if cancelled or call.within is not None:  # the study never had it in a turn
            self.after_commit.append(effect)
            return
        if call.decision == "abandon" and (call.unseen or call.lost):  # the study first had it in the next attempt
            seq = next((start for start in self.revision.starts if start > call.seq), seq)
        reply.turn = self.turn(seq, call.released_time)
        self._in_turn(question, effect, seq, True)

    def _withhold_late(self, question: Question, call: Call) -> None:
        message = f"The reply to intent {call.seq} came too late: it is recorded, and not delivered."
        task = self.revision.tasks[call.task]
        if task.cell() is not None or task.phase != "open":
            self.refuse(question, message, "cell", call.released or 0)
        else:
            self.stop("late", message)
            self.refuse(question, message, "run")
