"""What a new process of an open revision tries again, and what it takes as history.

A failure is history once the study has moved on from it: its lane took another step, a lane that began
after it did, the lane that awaited it began new work, or its task ended other than by raising all the
way up. Any other failure was still failing when the process died.
"""

from collections.abc import Iterator

from ledger.state.admission import may_resend, out_of_retries, refused_repeats
from ledger.state.entities import Call, Task
from ledger.state.records import Start
from ledger.state.revision_state import RevisionState


def _moved_on(task: Task, lane: str, seq: int) -> bool:
    return task.work.progress.get(lane, 0) > seq or task.work.latest_born >= seq


def _awaiter_moved_on(task: Task, lane: str, seq: int) -> bool:
    """`asyncio.wait_for` and `gather` make a call in a lane of its own, whose error its parent may catch."""
    while task.work.new_work and lane.rpartition("/")[2].startswith("a"):
        lane = lane.rpartition("/")[0]
        if task.work.new_work.get(lane, 0) > seq:
            return True
    return False


def _unsettled(revision: RevisionState, task: Task) -> bool:
    """Is the task open, or did it end by an exception that nothing is known to have caught?"""
    if task.parent is None:
        return True
    if not _unsettled(revision, task.parent):
        return False
    if task.end is None:
        return True
    return (
        task.raised
        and not task.scheduled
        and task.end > revision.last_restart
        and not _moved_on(task.parent, task.lane, task.end)
    )


def _is_stuck(revision: RevisionState, task: Task, call: Call) -> bool:
    """Has the study yet to move on from this failure?"""
    inside = revision.calls.get(call.within or 0)
    if call.state == "quarantined" or (inside is not None and inside.ok):
        return False
    return (
        call.end is None
        or (call.lost and (revision.rules == 1 or task.work.progress.get(call.lane, 0) < call.end))
        or call.superseded
        or (
            call.end > revision.last_restart
            and not _moved_on(task, call.lane, call.end)
            and not _awaiter_moved_on(task, call.lane, call.end)
        )
    )


def still_failing(revision: RevisionState) -> list[Call]:
    """The failures that the study never moved on from, and the calls that its dead process left pending."""
    found = list(revision.pending.values())
    for task in revision.tasks.values():
        if task.failed and _unsettled(revision, task):
            found += (call for call in task.unanswered() if _is_stuck(revision, task, call))
    return sorted(found, key=lambda call: call.seq)


def undecided(revision: RevisionState) -> list[Call]:
    """The ambiguous intents that hold up a resume."""
    return [
        call
        for call in still_failing(revision)
        if (call.doubtful or call.state == "pending") and not call.decision and not _resendable(call, revision)
    ]


def to_decide(revision: RevisionState) -> list[Call]:
    """The calls that need the user's decision: the undecided ones, and those at which a resume would stop again."""
    return sorted({*undecided(revision), *refused_repeats(revision)}, key=lambda call: call.seq)


def _resendable(call: Call, revision: RevisionState) -> bool:
    if call.action is not None:
        return call.decision == "resend"
    if call.state == "pending":
        return call.safe or revision.protocol.stop.on_ambiguous == "resend"
    return may_resend(call, revision.protocol)


def _is_another_items(revision: RevisionState, earlier: Call, retry: Call) -> bool:
    """Any identical request counts as a retry. One from a lane that began before the failure may only be a neighbour's,
    and then the first lane is still failing too."""
    return (
        revision.rules > 1
        and retry.born < (earlier.end or 0)
        and not earlier.doubtful
        and _resendable(earlier, revision)
        and _is_stuck(revision, revision.tasks[earlier.task], earlier)
    )


def _with_earlier_attempts(revision: RevisionState, call: Call) -> Iterator[Call]:
    """A call that is tried again takes its earlier attempts along, or they would use up the client's own retries."""
    while not call.superseded:
        yield call
        earlier = call.retry_of
        if earlier is None or (earlier.lane != call.lane and not _is_another_items(revision, earlier, call)):
            return
        call = earlier


def next_start(revision: RevisionState) -> Start:
    superseded = [
        call.seq
        for failing in still_failing(revision)
        if _resendable(failing, revision) and not out_of_retries(failing, revision.protocol)
        for call in _with_earlier_attempts(revision, failing)
    ]
    reopened = [
        task.id
        for task in revision.tasks.values()
        if task.id is not None and task.phase != "open" and _unsettled(revision, task)
    ]
    return Start(superseded=sorted(superseded), reopened=reopened)


class RetriedFailures:
    """The stretches of the record between a call's failure and the `start` that tries it again.

    The rules can't see every way of moving on. A step in such a stretch may have been waiting for that call, or
    may even rest on its failure.
    """

    def __init__(self, revision: RevisionState) -> None:
        self._stretches = [
            (min((revision.calls[call].end or seq for call in start.superseded), default=seq), seq)
            for seq, start in revision.starts.items()
        ]

    def may_wait_for(self, step: int, event: float) -> bool:
        """Is the step in a stretch, and the event from a later attempt? Both are seqs."""
        return any(failure < step < start < event for failure, start in self._stretches)
