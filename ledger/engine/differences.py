"""Where a study has left its record. A resume stops at the first difference, and a replay collects them."""

from itertools import islice

from ledger.engine.cursors import Cursors
from ledger.engine.effects import Difference, Found, Missing, Unexpected, Warn
from ledger.engine.outbox import Outbox
from ledger.engine.playback import Playback, RecordedStep, lane_of, required
from ledger.engine.questions import Question, Step
from ledger.state import records as r
from ledger.state.entities import Call, Entry, Task
from seals.findings import FINDING, Finding

LEFT_THE_RECORD = "The study has left its record."
_SORTS = {"intent": "request", "resubmission": "action", "rejection": "action", "refusal": "request"}
_MAX_SEARCHED = 10_000


def sort_of(record: r.Record) -> str:
    """What a step is called in a finding's code."""
    is_action = getattr(record, "action", None) and record.kind != "recall"
    return "action" if is_action else _SORTS.get(record.kind, record.kind)


def rests_on_a_failure(seq: int) -> str:
    return f"Event {seq} may rest on the failure of a call, which a resume has tried again since."


class Differences:
    def __init__(self, out: Outbox, cursors: Cursors, *, fatal: bool) -> None:
        self._out, self._cursors, self._fatal = out, cursors, fatal
        self.count = 0
        self.unchecked_from: int | None = None
        """In a replay: the step at which the record may contradict itself. Nothing is compared after it."""
        self._diverged: set[int | None] = set()

    def find(self, difference: Difference) -> None:
        out, seq = self._out, self._recorded_step(difference)
        if not self._fatal and self.leaves_unchecked(seq):
            return
        if seq is not None and self._may_rest_on_a_failure(seq):
            out.effects.append(Warn(rests_on_a_failure(seq)))
        self.count += 1
        out.effects.append(Found(difference))
        if self._fatal:
            out.stop("diverged", LEFT_THE_RECORD, FINDING)

    def leaves_unchecked(self, seq: int | None) -> bool:
        """The replayed study didn't repeat this step. True if the record may be at fault, which ends the replay."""
        if self.unchecked_from is None and seq is not None and self._may_rest_on_a_failure(seq):
            self.unchecked_from = seq
            self._out.stop("end_of_record", rests_on_a_failure(seq))
        return self.unchecked_from is not None

    def _recorded_step(self, difference: Difference) -> int | None:
        """The seq of the step that the study should have taken."""
        if isinstance(difference, Finding):
            return difference.seq
        if isinstance(difference, Missing):
            return difference.step.seq
        task = difference.task
        due = difference.due or next(self._cursors.of(task).playback.left(task.id), None)
        return due.seq if due else None

    def _may_rest_on_a_failure(self, seq: int) -> bool:
        """A resume that ran the study to its end has shown that no step does."""
        close = self._out.revision.close
        return (close is None or close.exit_code != 0) and self._cursors.follows_a_retry(seq)

    def diverge(self, question: Question, difference: Difference) -> None:
        """A difference that the study can't go on from. In a replay, the other cells still can."""
        out, cell = self._out, None if self._fatal else question.task.cell()
        if not out.told_to_stop and (cell.id if cell else None) not in self._diverged:
            self.find(difference)
        self._diverged.add(cell.id if cell else None)
        if cell is None:
            out.stop("diverged", LEFT_THE_RECORD, FINDING)
        out.refuse(question, LEFT_THE_RECORD, "cell" if cell else "run")

    def has_diverged(self, task: Task) -> bool:
        return bool(self._diverged) and any(each.id in self._diverged for each in task.lineage())

    def never_asked(self, task: Task, left: list[RecordedStep]) -> None:
        """The task has ended, and these steps of its record are `left`."""
        for step in left:
            if isinstance(step, Entry) and isinstance(step.record, r.Begin | r.Schedule):
                self._never_begun(task, step)
        if not self.has_diverged(task) and (missing := [step for step in left if required(step)]):
            self.find(Missing(task, missing[0], len(missing) - 1))

    def _never_begun(self, parent: Task, step: Entry) -> None:
        """The missing beginning is the finding. All that was recorded inside those tasks goes with it."""
        first = step.seq + (step.record.kind == "schedule")
        size = step.record.size if isinstance(step.record, r.Schedule) else 1
        self._diverged.update(child.id for child in parent.children if first <= child.seq < first + size)


def unexpected(playback: Playback, step: Step) -> Unexpected:
    """Why a step matches nothing: it differs from the one that was due, or it is one too many."""
    record, task = step.record, step.task
    used = [call for call in task.calls if call.key == step.key and not call.superseded]
    lane = playback.recorded_lane(task.id, record.lane)
    safe = isinstance(record, r.Intent) and record.method in r.SAFE_METHODS
    due = None if safe or isinstance(record, r.Fact | r.Score) else _counterpart(playback, step, lane)
    if due is not None and used and lane_of(due) != lane:
        due = None
    return Unexpected(task, record, step.payload, step.cells or [], due, used)


def _counterpart(playback: Playback, step: Step, lane: str) -> RecordedStep | None:
    """The recorded step of the same sort that was due, in this lane if it has one."""
    sort, fallback = sort_of(step.record), None
    for due in islice(filter(required, playback.left(step.task.id)), _MAX_SEARCHED):
        if sort == (("request" if due.action is None else "action") if isinstance(due, Call) else sort_of(due.record)):
            if lane_of(due) == lane:
                return due
            fallback = fallback or due
    return fallback
