"""Matching each step to the record, and answering it from there in the recorded order.

A resume goes live where the record ends, and a replay never does. A fresh run is a resume of an empty record.
"""

from collections import Counter
from collections.abc import Callable

from msgspec import Struct

from ledger.engine.cursors import Cursors
from ledger.engine.differences import Differences, sort_of, unexpected
from ledger.engine.order import MIN_PATIENCE_S
from ledger.engine.outbox import Outbox
from ledger.engine.playback import Playback, RecordedStep, lane_of, shares_work
from ledger.engine.prefetch import Prefetcher
from ledger.engine.questions import Question, Step
from ledger.state import records as r
from ledger.state.admission import WITHDRAWN
from ledger.state.entities import Call, Entry, Task
from ledger.values.tolerance import compare, explain
from ledger.wire import replies
from seals.findings import Finding

UNMATCHED_PATIENCE_S = 5.0
"""How long a study may be idle before a step that waits for the rest of the record gives that up."""
MAX_NEW_TIMERS = 5
"""A study that has stalled this often on timers which its record lacks has changed. Later ones fall at once."""
END_OF_RECORD = "The record ends here."


class Next(Struct):
    """A step that another part of the engine has to answer: live, or from the `recorded` step that it matches."""

    step: Step
    recorded: RecordedStep | None = None


class Matching:
    def __init__(self, out: Outbox, cursors: Cursors, differences: Differences, *, live: bool) -> None:
        self._out, self._revision, self._differences, self._live = out, out.revision, differences, live
        self.cursors = cursors
        self.counts: Counter[str] = Counter()
        self.skipped_gets: list[Call] = []
        self._unmatched: list[Step] = []
        """Steps that match nothing in their own lanes. They wait until the record has been asked for again."""
        self._ahead: list[Step] = []
        """Steps of lanes that were cancelled before they came this far. They wait to be cancelled again."""
        self._new_timers: list[Question] = []
        """Timers that never fell in the run. On a slow machine they would fall before the study calls them off."""
        self._timers_needed = 0
        self._froze = False
        self._any_lane = not live
        self._prefetcher = Prefetcher(out, cursors)

    def _playback(self, task: Task) -> Playback:
        return self.cursors.of(task).playback

    def match(self, step: Step) -> Next | None:
        """None if the step is answered, or has to wait."""
        record, task, playback, found = step.record, step.task, self._playback(step.task), None
        if playback.offers(task.id, step.key):
            # Only a request costs money, so only a request waits to be sure that it isn't a new one.
            renamed = not isinstance(record, r.Intent) and self._has_other_work(step)
            any_lane = self._any_lane or renamed or (shares_work(record.lane) and not self._was_cut_off(step))
            found = playback.take(task.id, step.key, record.lane, any_lane=any_lane, fits=_fit(record))
        if not self._live and isinstance(record, r.Intent) and not self._prefetcher.matched(step, found):
            message = "Two lanes made this call, which the record has in only one."
            self._differences.diverge(step, Finding(f"{sort_of(record)}_extra", message, step.took, task.name))
        elif found is None and not step.has_payload:
            self._out.reply(step, replies.SendBody(step.id))
        elif found is None:
            return self._new_live(step) if self._live else self._new_in_replay(step)
        elif isinstance(record, r.Rejection) != (isinstance(found, Entry) and found.record.kind == "rejection"):
            was, now = ("accepted", "rejects") if isinstance(record, r.Rejection) else ("rejected", "accepts")
            message = f"The action {getattr(record, 'action', '')} was {was}, and its check now {now} it."
            self._differences.diverge(step, Finding("action_verdict_differs", message, found.seq, task.name))
        elif not _same_secrets(record, found):
            message = (
                "The prompt holds a password or a key, and that has another value than when it was recorded. Give it"
                " its old value to resume, or pass --reuse all to pay for just the prompts that changed."
            )
            self._differences.diverge(step, Finding("request_differs", message, found.seq, task.name))
        else:
            self.cursors.of(task).order.reached(found.seq)
            step.lane = lane_of(found)
            return self._call(step, found) if isinstance(found, Call) else self._entry(step, found)
        return None

    def _was_cut_off(self, step: Step) -> bool:
        """May the run have ended while this lane waited for this request? Then an identical one is another item's.

        A request that waits for its turn in a reuse leaves no trace in the record.
        """
        if not self._live or not isinstance(step.record, r.Intent):
            return False
        lane, failed = step.record.lane, step.task.failed.get(step.key, ())
        was_waiting = bool(self._revision.reuses) or any(call.superseded and call.lane == lane for call in failed)
        was_waiting = was_waiting or self._repeats_its_last_step(step)
        return was_waiting and not self._playback(step.task).left_in_lane(step.task.id, lane)

    def _repeats_its_last_step(self, step: Step) -> bool:
        """Does the lane try again the call at which it failed, though another lane's may count as that one's retry?"""
        last = self._revision.calls.get(step.task.work.progress.get(step.record.lane, 0))
        return last is not None and last.superseded and last.key == step.key

    def _call(self, step: Step, call: Call) -> Next | None:
        if call.action is not None:
            self.counts["actions"] += call.ok
        else:
            self.counts["safe_requests" if call.safe else "requests"] += 1
        if call.state == "held" and self._live:
            if call.unseen:  # the study won't wait for the lookups, and the revision can't complete without them
                self._out.deliver(step, call)
                step.withdrawn = True
            return Next(step, call)
        if (call.state == "held" and not call.unseen) or self._cut_off(call):
            self._past_the_end(step)
        else:
            self._froze |= call.state == "quarantined" and step.task.cell() is None
            self._out.deliver(step, call)
        return None

    def _cut_off(self, call: Call) -> bool:
        """Did the recorded run end with the call in flight? A cell that outlived its worker got an error instead."""
        if not self._live and call.state == "late" and not call.doubtful:  # outside a cell, that stopped the run
            task = self._revision.tasks[call.task]
            return task.cell() is None and task.phase == "open"
        if self._live or not (call.lost or call.state == "pending") or call.seq < self._revision.last_start:
            return False
        cell = self._revision.tasks[call.task].cell()
        return cell is None or (cell.result is None and not self._went_on_after(call, cell))

    def _went_on_after(self, call: Call, cell: Task) -> bool:
        """Does the record have steps left that the cell took once the call was lost?"""
        for task in self._revision.tasks[call.task].lineage():
            if call.end is not None and any(step.seq > call.end for step in self._playback(task).left(task.id)):
                return True
            if task is cell:
                break
        return False

    def _entry(self, step: Step, entry: Entry) -> Next | None:
        out, was, record = self._out, entry.record, step.record
        if isinstance(was, r.Refusal):
            if was.reason == WITHDRAWN.reason:
                cancelled = r.encode(r.Failure(unsent=True, cancelled=True))
                out.reply(step, replies.Recorded(step.id, None, "failure", True, cancelled))
            else:
                self._froze |= was.ends == "revision" and step.task.cell() is None
                out.refuse(step, was.message, was.ends, entry.seq)
        elif isinstance(was, r.Resubmission):
            self.counts["resubmissions"] += 1
            out.deliver(step, self._revision.calls[entry.ref or 0], seq=entry.seq)
        elif isinstance(was, r.Fact | r.Score) and isinstance(record, r.Fact | r.Score):
            ulps = was.ulps if isinstance(was, r.Fact) else 0
            verdict = compare(was.value, record.value, ulps)
            self.counts[f"{was.kind}s_{verdict}"] += 1
            if verdict == "beyond":
                message = f"The {was.kind} {was.name!r} differs: {explain(was.value, record.value, ulps)}"
                self._differences.find(Finding(f"{was.kind}_differs", message, entry.seq, step.task.name))
            out.reply(step, replies.RecordedValue(step.id, was.value) if verdict == "within" else replies.Ok(step.id))
        else:
            self.counts[f"{was.kind}s"] += 1
            return Next(step, entry)
        return None

    def _has_other_work(self, step: Step) -> bool:
        """Does the record have the step's lane doing something else next?"""
        lane = step.record.lane
        return bool(self._playback(step.task).left_in_lane(step.task.id, lane)) and not shares_work(lane)

    def _new_in_replay(self, step: Step) -> Next | None:
        if self._ran_to_its_end(step.task) or self._has_other_work(step):
            self._unexpected(step)
        else:
            self._past_the_end(step)
        return None

    def _new_live(self, step: Step) -> Next | None:
        record, task = step.record, step.task
        free = isinstance(record, r.Intent) and record.method in r.SAFE_METHODS
        off_track = not free and self._has_other_work(step)
        # Another lane may yet take that work, if this one has only inherited its number. A task's first has none.
        may_be_renamed = bool(record.lane) and isinstance(record, r.Intent)
        order = self.cursors.of(task).order
        if unreleased := order.first_unreleased():  # now, since the step may have to wait
            record.before = min(record.before or unreleased, unreleased)
        if record.within is not None:
            return Next(step)
        if isinstance(record, r.Intent):
            order.goes_on((task.id, record.lane))
        if task.result is not None or (off_track and not may_be_renamed):
            self._unexpected(step)
        elif off_track or (isinstance(record, r.Intent) and not free and self._waits_for_the_record(step)):
            self._unmatched.append(step)
        else:
            return Next(step)
        return None

    def _waits_for_the_record(self, step: Step) -> bool:
        """Nothing new is paid for until the study has asked for its recorded calls again. A retry is nothing new."""
        if not self._playback(step.task).calls_left(step.task.id):
            return False
        failed = step.task.failed.get(step.key, ())
        return not any(call.superseded for call in failed) and not self._repeats_its_last_step(step)

    def _ran_to_its_end(self, task: Task) -> bool:
        close = self._revision.close
        return task.result is not None or (task.id is None and close is not None and close.exit_code == 0)

    def _unexpected(self, step: Step) -> None:
        task = step.task
        could_be_cancelled = task.raised and (step.record.lane or (task.lane and not task.scheduled))
        if could_be_cancelled and not self._has_other_work(step):
            self._ahead += [step] if step.id else []
        else:
            self._differs(step)

    def _differs(self, step: Step) -> None:
        difference = unexpected(self._playback(step.task), step)
        if isinstance(step.record, r.Fact | r.Score | r.Abstention):
            self._differences.find(difference)
            self._out.reply(step, replies.Ok(step.id))
        else:
            self._differences.diverge(step, difference)

    def _past_the_end(self, step: Step) -> None:
        """Where the recorded run was stopped. Other lanes finish their part of the record first."""
        if isinstance(step.record, r.Fact | r.Score | r.Abstention):
            self._out.reply(step, replies.Ok(step.id))
        elif step.task.cell() is not None:
            self._out.refuse(step, END_OF_RECORD, "cell", self._out.begun_at)
        else:
            self._unmatched.append(step)

    def end_task(self, task: Task) -> None:
        """Whatever the task hasn't asked for by now, it never will."""
        cursor = self.cursors.of(task)
        cursor.order.end_task(task.id)
        if left := cursor.playback.give_up(task.id):
            self._differences.never_asked(task, left)
            if not self._differences.has_diverged(task):
                self.skipped_gets += [x for x in left if isinstance(x, Call) and x.safe and not x.within]

    def finish(self) -> None:
        """The study has ended by itself."""
        for task_id in self.cursors.tasks_left():
            self.end_task(self._revision.tasks[task_id])

    def tapes(self, question: Question) -> None:
        cursor, task = self.cursors.of(question.task), question.task.id
        tapes = replies.Tapes(question.id, cursor.playback.tapes.get(task, {}), list(cursor.timers.get(task, ())))
        self._out.reply(question, tapes)

    def recorded_timer(self, task: Task, tick: r.Tick) -> Entry | None:
        return self.cursors.of(task).timers.get(task.id, {}).get((tick.lane, tick.site, tick.number))

    def await_timer(self, question: Question, tick: r.Tick, *, blocking: bool) -> None:
        entry = self.recorded_timer(question.task, tick) or Entry(0, question.task.id, None, 0, tick)
        self.cursors.of(question.task).order.reached(entry.seq)
        proceed = replies.Proceed(question.id, self._out.turn(entry.seq, entry.time))
        self._out.in_turn(question, proceed, entry.seq, blocking=blocking)

    def holds_new_timer(self, task: Task) -> bool:
        """Is a timer that the record lacks still kept from falling, in case the study calls it off?"""
        return self._timers_needed < MAX_NEW_TIMERS and not (self._live and self.cursors.of(task).order.is_used_up())

    def await_record(self, question: Question) -> None:
        self._new_timers.append(question)
        if self._timers_needed >= MAX_NEW_TIMERS and self._timers_come_next():
            self._let_timers_fall(lambda _: True)

    def _timers_come_next(self) -> bool:
        """A resume would record their fall after the replies that it holds, so those go first, as in its replay."""
        if not self._new_timers or self.cursors.patience_s() is None:
            return bool(self._new_timers)
        return not self._live and not self.cursors.may_await_a_retry()

    def _let_timers_fall(self, due: Callable[[Question], bool]) -> None:
        waiting, self._new_timers = self._new_timers, []
        for question in waiting:
            if due(question):
                self._out.reply(question, replies.Proceed(question.id, replies.Turn(0, 0, True)))
            else:
                self._new_timers.append(question)

    def withdraw(self, peer: int, question: int | None) -> None:
        """With no `question`, all of the peer's."""
        if self._unmatched:
            self._unmatched = [s for s in self._unmatched if s.peer != peer or question not in (None, s.id)]
        if self._ahead:
            self._ahead = [s for s in self._ahead if s.peer != peer or question not in (None, s.id)]

    def advance(self) -> list[Next]:
        """Answers what is due."""
        out, main = self._out, self.cursors.main.playback
        due = list(self.cursors.due())
        self._prefetcher.send(due)  # first, so that the tap has them by the time that its lane goes on
        out.after_commit += due
        if self._new_timers and self._live:
            self._let_timers_fall(lambda timer: self.cursors.of(timer.task).order.is_used_up())
        all_told = not out.stops and not main.steps_left and self.cursors.patience_s() is None
        if self._froze and all_told and not self._ran_to_its_end(self._revision.root):
            out.stop("end_of_record", END_OF_RECORD)
        if not self._unmatched:
            return []
        if self._live and out.stopping is None:
            return [Next(step) for step in self._take_unmatched(self._record_is_used_up)]
        if out.stopping is not None or (self.cursors.patience_s() is None and not main.steps_left):
            self._end_unmatched()
        return []

    def _record_is_used_up(self, step: Step) -> bool:
        return not self._playback(step.task).calls_left(step.task.id) and not self._has_other_work(step)

    def _take_unmatched(self, ready: Callable[[Step], bool]) -> list[Step]:
        if taken := [step for step in self._unmatched if ready(step)]:
            gone = set(taken)
            self._unmatched = [step for step in self._unmatched if step not in gone]
        return taken

    def _end_unmatched(self) -> None:
        if self._revision.status != "completed":  # otherwise the script ended with these calls in flight
            self._out.stop("end_of_record", END_OF_RECORD)
        if (stopping := self._out.stopping) is not None:
            for step in self._unmatched:
                self._out.refuse(step, stopping.message, "run")
            self._unmatched.clear()

    def patience_s(self) -> float | None:
        """How long the study may be idle before `stalled` is due. None if nothing waits for it."""
        patience_s = self.cursors.patience_s()
        if patience_s is None and self._new_timers:
            return MIN_PATIENCE_S
        return UNMATCHED_PATIENCE_S if patience_s is None and (self._unmatched or self._ahead) else patience_s

    def stalled(self, *, calls_in_flight: bool) -> list[Next]:
        """The study is waiting for us, and we for it. Gives up the least that lets it go on."""
        if self._timers_come_next():
            self._timers_needed += 1
            self._let_timers_fall(lambda _: True)
        elif self.cursors.patience_s() is not None:
            self.cursors.skip()
        elif self._ahead:
            self._differs(self._ahead.pop(0))
        elif not self._live:
            self._out.stop("end_of_record", END_OF_RECORD)
        elif calls_in_flight:  # the lanes that wait for those may still ask for their part of the record
            pass
        elif elsewhere := self._take_unmatched(lambda step: self._playback(step.task).offers(step.task.id, step.key)):
            self._any_lane = True  # the lanes aren't those that were recorded
            return [each for step in elsewhere if (each := self.match(step))]
        elif off_track := self._take_unmatched(self._has_left_its_share):
            self._differs(off_track[0])
            self._unmatched += off_track[1:]
        elif on_track := self._take_unmatched(self._has_finished_its_record):
            return [Next(step) for step in on_track]  # they fill the pool that the other lanes wait for
        elif self._unmatched:
            self._differs(self._unmatched.pop(0))
        return []

    def _has_left_its_share(self, step: Step) -> bool:
        """Then another thread may have taken its work, and be asking for a changed request in its place."""
        lane = step.record.lane
        return shares_work(lane) and bool(self._playback(step.task).left_in_lane(step.task.id, lane))

    def _has_finished_its_record(self, step: Step) -> bool:
        return self._playback(step.task).has_finished(step.task.id, step.record.lane)


def _same_secrets(record: r.Step, found: RecordedStep) -> bool:
    """A study that was given a placeholder, as in a replay, puts no credential in its prompt, and matches any."""
    ours = record.prompt_secrets if isinstance(record, r.Intent) else None
    return ours is None or not isinstance(found, Call) or found.prompt_secrets in (None, ours)


def _fit(record: r.Step) -> Callable[[RecordedStep], bool] | None:
    """Among facts or scores of one name, the one with the same value fits. So does a prompt with the same secrets."""
    if isinstance(record, r.Intent) and record.prompt_secrets:
        return lambda step: _same_secrets(record, step)
    if not isinstance(record, r.Fact | r.Score):
        return None
    value, ulps = record.value, record.ulps if isinstance(record, r.Fact) else 0
    return lambda step: compare(step.record.value, value, ulps) != "beyond"  # type: ignore[union-attr]
