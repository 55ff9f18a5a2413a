"""The engine itself: it passes each input to the part that deals with it."""

from collections import Counter
from functools import partial
from typing import Literal, assert_never

from msgspec import Struct

from ledger.engine import inputs
from ledger.engine.attestation import Attestations
from ledger.engine.calls import LiveCalls
from ledger.engine.cursors import Cursors
from ledger.engine.differences import Differences
from ledger.engine.effects import Effect, EndStudy, Observed, WakeAt
from ledger.engine.following import Following
from ledger.engine.matching import Matching, Next
from ledger.engine.order import cut_off_points
from ledger.engine.outbox import Outbox, StopReason
from ledger.engine.questions import Question, Step
from ledger.engine.tasks import Tasks
from ledger.engine.timers import GRACE_S, MAX_GRACE_US, Silence
from ledger.state import records as r
from ledger.state import resumption
from ledger.state.entities import Call, Task
from ledger.state.metering import Meter
from ledger.state.reuse import Reusable
from ledger.state.revision import Revision
from ledger.state.tables import Illegal
from ledger.wire import messages as m
from ledger.wire import replies
from seals.errors import Unusable
from seals.findings import USAGE, Finding


class Live(Struct):
    """What it takes to go on where the record ends. A replay has none, and that is all that sets it apart."""

    meter: Meter
    reusable: Reusable | None = None
    on_cluster: bool = False


class Engine:
    """Answers one attempt at a revision: the processes that follow one `start` event."""

    def __init__(self, revision: Revision, live: Live | None) -> None:
        self.revision = revision
        reusable = live.reusable if live and revision.reuses and not live.on_cluster else None
        self._following = following = Following(revision, reusable.timeline if reusable else None)
        cut_off = [*cut_off_points(revision), *following.cut_off_points()] if live else []
        cursors = Cursors(revision, cut_off, on_cluster=live is not None and live.on_cluster)
        self._out = out = Outbox(revision, cursors)
        self._differences = Differences(out, cursors, fatal=live is not None)
        self._matching = Matching(out, cursors, self._differences, live=live is not None)
        self._tasks = Tasks(out, self._matching, self._differences, live=live is not None)
        self._attestations = Attestations(out)
        self._calls = LiveCalls(out, self._attestations, live.meter, live.reusable, following) if live else None
        self._silence = Silence(out)
        self._drained_at: int | None = None
        self._exit_code: int | None = None
        self.ended_early = False
        """In a replay: the study failed, or hung, where the recorded one went on."""
        self.unreached = 0
        """In a replay: the study failed as it did in the run, but before its other lanes took this many steps."""
        self._noted = set(map(_once, revision.entries.records(r.Variable)))

    # What the runner may ask.

    @property
    def stopping(self) -> StopReason | None:
        return self._out.stopping

    @property
    def counts(self) -> Counter[str]:
        """How many steps of each sort were answered from the record."""
        return self._matching.counts

    @property
    def skipped_gets(self) -> list[Call]:
        """The recorded GET requests that the study ended without asking for."""
        return self._matching.skipped_gets

    @property
    def unchecked_from(self) -> int | None:
        """In a replay: the step that may rest on a failure which a resume replaced, if the study didn't repeat it."""
        return self._differences.unchecked_from

    def has_diverged(self, task: Task) -> bool:
        return self._differences.has_diverged(task)

    def in_flight(self) -> int:
        """How many live calls and lookups can still end by themselves."""
        return sum(1 for _ in self._calls.in_flight()) + len(self._attestations.polls) if self._calls else 0

    def is_attesting(self, cell: Task) -> bool:
        return any(each is cell for poll in self._attestations.polls.values() for each in poll.question.task.lineage())

    def conclusion(self) -> Literal["close", "restart", "stop"]:
        """What becomes of the revision, once the study has exited."""
        stopping = self.stopping
        if self.revision.freezing is not None or (stopping is None and self._exit_code == 0):
            return "close"
        restarts = stopping is not None and stopping.reason == "restart"
        return "restart" if restarts and not resumption.undecided(self.revision) else "stop"

    # Inputs.

    def receive(self, given: inputs.Input, now: int) -> list[Effect]:
        """`now` is in microseconds since 1970."""
        out = self._out
        out.now = now
        match given:
            case inputs.Heard():
                self._heard(given.peer, given.message, in_turn=self._following.has_left)
            case inputs.Drained():
                self._advance()
            case inputs.Sampled():
                self._silence.sampled(given)
            case inputs.LookedUp():
                self._attestations.looked_up(given)
            case inputs.Disconnected():
                self._disconnected(given.peer)
            case inputs.StopRun():
                out.stop(given.reason, given.message, given.exit_code)
            case inputs.Signalled():
                out.told_to_stop = True
            case inputs.Rewind():
                inside = self._matching.cursors.rewind(self.revision.tasks[given.cell])
                self._tasks.ended.difference_update(task.id for task in inside)
            case inputs.Exited():
                self._exited(given.code)
            case _:
                assert_never(given)
        effects, out.effects = out.effects, []
        return effects

    def _heard(self, peer: int, message: m.ForEngine, *, in_turn: bool) -> None:
        out = self._out
        question = Question(peer, message.id, self.revision.tasks[message.task], None, message.waiting)
        self._note_progress(question.task, message, in_turn=in_turn)
        try:
            if in_turn or not self._awaits_its_turn(question, message):
                self._answer(question, message)
        except (Illegal, Unusable) as error:
            what = getattr(message, "kind", type(message).__name__.lower())
            out.stop("error", f"The study's `{what}` can't be recorded: {error}", USAGE)
            out.refuse(question, str(error), "run")

    def _note_progress(self, task: Task, message: m.ForEngine, *, in_turn: bool) -> None:
        """A heartbeat is no progress, or a study that has one would never be found stalled."""
        following = self._following
        match message:
            case m.TimerFell() if not following.has_left and (in_turn or following.expects(task.id, message.tick)):
                self._silence.end()  # the original's sleep has ended, or the study is now told so
            case m.TimerFell() | m.Note() | m.AskOriginal():
                pass
            case m.AwaitRecord() if not self._matching.holds_new_timer(task):
                pass
            case m.AwaitTimer() if self._matching.recorded_timer(task, message.tick) is None:
                self._silence.spins()  # through more sleeps than are recorded, which take no time
            case _:
                self._silence.end()

    def _awaits_its_turn(self, question: Question, message: m.ForEngine) -> bool:
        """In a reuse that follows its original. A reply that was paid for is never kept from the ledger."""
        following, then = self._following, partial(self._heard, question.peer, message, in_turn=True)
        match message:
            case m.TimerFell():
                return following.holds_wait(question, message.tick, then)
            case m.Ending():
                call, ending = self.revision.calls[message.call], r.decode(message.kind, message.line)
                is_free = isinstance(ending, r.Return) and (not call.may_cost or (ending.status or 0) >= 400)
                return is_free and following.holds_wait(question, call, then)
            case m.Withdraw():
                following.leave_if_holding(lambda held: (held.peer, held.id) == (question.peer, message.question))
            case m.Unseen() if message.call in self.revision.pending:
                following.leave()
            case m.Result():
                following.end_task(question.task.id)
        return False

    def _answer(self, question: Question, message: m.ForEngine) -> None:
        out, calls = self._out, self._calls
        match message:
            case m.Intent():
                step = self._step(question, message.seen, r.read(r.Intent, message.line), message.payload, message.key)
                step.credentials, step.took = message.credentials, message.took
                step.can_read_ahead = message.can_read_ahead
                self._take(step)
            case m.Ending():
                call, ending = self.revision.calls[message.call], r.decode(message.kind, message.line)
                question.lane = call.lane
                if calls is not None and isinstance(ending, r.Ending):
                    calls.end(question, call, ending, message.payload)
            case m.Note():
                self._note(question, r.decode(message.kind, message.line))
            case m.Statement():
                self._take(self._step(question, message.seen, r.decode(message.kind, message.line), message.payload))
            case m.Begin():
                self._take(self._step(question, message.seen, r.read(r.Begin, message.line)))
            case m.Recall():
                self._take(self._step(question, message.seen, r.read(r.Recall, message.line)))
            case m.Schedule():
                step = self._step(question, message.seen, r.read(r.Schedule, message.line))
                step.cells = message.cells
                self._take(step)
            case m.Admit() | m.Result() if question.task.id in self._tasks.ended:
                out.refuse(question, "This task has already ended.", "cell")
            case m.Admit():
                self._tasks.admit(question)
            case m.Result():
                result = r.read(r.Result, message.line)
                if self._goes_on(
                    question, cancelled=bool(result.error and result.error.type.endswith(":CancelledError"))
                ):
                    self._tasks.end(question, result, message.time)
            case m.TimerFell():
                self._timer_fell(question, message.tick)
            case m.AwaitTimer():
                question.lane = message.tick.lane
                if self._goes_on(question, cancelled=True):
                    self._matching.await_timer(question, message.tick, blocking=message.blocking)
            case m.AwaitRecord():
                self._matching.await_record(question)
            case m.AwaitStop():
                question.lane = message.lane
                out.refuse(question, out.stopping.message if out.stopping else "The run has stopped.", "run")
            case m.AskTapes():
                self._matching.tapes(question)
            case m.AskOriginal():
                values = self._following.completions(question.task.id, message.lane, message.name)
                out.reply(question, replies.OriginalTape(question.id, values))
            case m.Unseen():
                call = self.revision.calls[message.call]
                if calls is not None and not call.unseen and not out.told_to_stop:
                    out.record(r.Unseen(), call.task, call.seq)
            case m.Withdraw():
                out.withdraw(question.peer, message.question)
                self._matching.withdraw(question.peer, message.question)
                if calls is not None:
                    calls.withdraw(question.peer, message.question)
            case m.GiveUp(why="difference"):
                finding = Finding("call_differs", message.text, message.call, question.task.name)
                self._differences.diverge(question, finding)
            case m.GiveUp():
                out.stop("error", message.text, USAGE)
                out.refuse(question, message.text, "run")
            case _:
                assert_never(message)

    def _step(self, question: Question, seen: int, record: r.Record, payload: bytes = b"", key: bytes = b"") -> Step:
        if not isinstance(record, r.Step):
            raise Illegal("it is no step")
        task = question.task
        while task.id in self._tasks.ended and task.parent is not None:
            task = task.parent  # a thread that outlived its task
        if record.within not in self.revision.pending:
            record.within = None
        record.before = self._out.first_turn_after(question.peer, seen)
        by_key = bool(key) and self._calls is None
        return Step(
            question.peer,
            question.id,
            task,
            record.lane,
            question.waiting,
            record=record,
            key=key if by_key else self.revision.key_of(record, payload),
            payload=payload,
            has_payload=not by_key or bool(payload),
        )

    def _goes_on(self, question: Question, *, cancelled: bool = False) -> bool:
        """False if the study is past its stop. A study that goes on has really given up what it withdrew."""
        out = self._out
        if out.told_to_stop and out.stopping is not None:
            out.refuse(question, out.stopping.message, "run")
            return False
        if self._calls is not None and self._calls.withdrawn and not cancelled:
            self._calls.record_withdrawn()
        return True

    def _take(self, step: Step) -> None:
        if self._goes_on(step) and (following := self._matching.match(step)):
            self._follow(following)

    def _follow(self, following: Next) -> None:
        out, step, recorded = self._out, following.step, following.recorded
        if isinstance(recorded, Call):
            self._attestations.begin(step, recorded, step.credentials)
        elif recorded is not None:
            self._tasks.answer(step, recorded)
        elif isinstance(step.record, r.Intent) and self._calls is not None:
            self._calls.request(step, step.record)
        elif self._differences.count and out.stopping is not None:
            out.refuse(step, out.stopping.message, "run")
        else:
            self._tasks.record(step)

    def _note(self, question: Question, record: r.Record) -> None:
        out = self._out
        out.reply(question, replies.Ok(question.id))
        if self._calls is None:
            if not isinstance(record, r.Ambient):
                out.effects.append(Observed(question.task.id, record))
        elif (once := _once(record)) is not None:
            if once not in self._noted:
                self._noted.add(once)
                out.record(record, question.task.id)
        elif not out.told_to_stop or isinstance(record, r.Uncaptured):
            out.record(record, question.task.id)

    def _timer_fell(self, question: Question, tick: r.Tick) -> None:
        """A live timer takes its turn among the returns. A timeout wants no reply, and takes none."""
        out, question.lane = self._out, tick.lane
        if not question.id and out.is_kept_from_its_stop(question):  # it falls only because we keep the study waiting
            out.told_to_stop = True
        seq = out.record(tick, question.task.id).seq if self._calls is not None and not out.told_to_stop else 0
        out.in_turn(question, replies.Proceed(question.id, replies.Turn(seq, out.now, True)), seq, blocking=False)

    def _disconnected(self, peer: int) -> None:
        self._following.lose(peer)
        self._matching.withdraw(peer, None)
        self._out.drop_stops(peer)
        if self._calls is not None:
            self._calls.lose(peer)

    def _exited(self, code: int | None) -> None:
        out, revision, self._exit_code = self._out, self.revision, code
        if self._calls is None:
            if out.stopping is None or out.stopping.reason not in ("error", "diverged", "interrupted"):
                self._end_the_replay(code)
            return
        self._following.leave()
        if revision.freezing or (code == 0 and not out.stopping):
            self._calls.record_withdrawn()
        out.lose_pending()
        if code == 0 and not out.stopping and not revision.freezing:
            self._matching.finish()

    def _end_the_replay(self, code: int | None) -> None:
        revision, playback = self.revision, self._matching.cursors.main.playback
        endings: list[r.Stop | r.Close] = [*revision.entries.records(r.Stop), *revision.entries.records(r.Close)]
        recorded_codes = {ending.exit_code for ending in endings} - {None}
        cut_short = code != 0 and self.stopping is None and playback.steps_left > 0
        if code != 0 and revision.close is not None and revision.close.exit_code == 0:
            self.ended_early = True
        elif cut_short and code in recorded_codes and not playback.left_in_lane(None, ""):
            self.unreached = playback.steps_left
        elif cut_short:
            self.ended_early = not self._differences.leaves_unchecked(playback.first_left())
        else:
            self._matching.finish()

    # What is due once the runner has nothing more to pass on.

    def _advance(self) -> None:
        out, wake = self._out, [self._advance_the_record()]
        if self._calls is not None:
            wake.append(self._advance_the_original())
            wake.append(self._attestations.advance())
            wake.append(self._calls.advance())
            wake.append(self._advance_the_original())
        while out.stops and not self._can_restart() and not self._any_in_flight():
            out.release_stops()
        wake += self._advance_the_record(), self._advance_the_stop(), out.flush()
        if times := [time for time in wake if time is not None]:
            out.effects.append(WakeAt(min(times)))

    def _advance_the_record(self) -> int | None:
        matching, silence = self._matching, self._silence
        for following in matching.advance():
            self._follow(following)
        if (patience_s := matching.patience_s()) is None:
            return None
        if not silence.has_stalled(patience_s, matching.cursors.longest_gap_s):
            return silence.measure()
        silence.end()
        for following in matching.stalled(calls_in_flight=self._any_in_flight()):
            self._follow(following)
        return self._advance_the_record()

    def _advance_the_original(self) -> int | None:
        following, silence = self._following, self._silence
        if self._out.stopping or self._out.stops or self.revision.freezing:
            following.leave()
        following.advance()
        if (patience_s := following.patience_s()) is None:
            return None
        if not silence.has_stalled(patience_s, following.longest_gap_s):
            return silence.measure()
        silence.end()
        following.stalled()
        return self._advance_the_original()

    def _any_in_flight(self) -> bool:
        return self._calls is not None and (bool(self._attestations.polls) or any(self._calls.in_flight()))

    def _can_restart(self) -> bool:
        """Can the process end where it stands? If it holds up calls, it has to unwind so that they can end."""
        return self.stopping is not None and self.stopping.reason == "restart" and not self.revision.pending

    def _advance_the_stop(self) -> int | None:
        """Ends a study that is stopped and has nothing in flight, if it doesn't end by itself."""
        out, silence = self._out, self._silence
        if not (out.stopping or (self._calls is not None and self.revision.freezing)) or self._any_in_flight():
            self._drained_at = None
            return None
        if self._drained_at is None:
            self._drained_at = out.now
            silence.end()
        if self._can_restart() or silence.idle_s >= GRACE_S or abs(out.now - self._drained_at) > MAX_GRACE_US:
            out.after_commit.append(EndStudy())
        return silence.measure()


def _once(record: r.Record) -> str | None:
    """What makes two notes the same, for those that are recorded only once."""
    return record.name if isinstance(record, r.Variable) else None
