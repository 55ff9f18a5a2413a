"""What two sides used, in terms that neither reuse nor waiting for a job can change."""

from collections import Counter
from collections.abc import Iterable

from msgspec import structs

from ledger.state import accounting
from ledger.state.entities import Call, Task
from ledger.state.records import Reserved, Totals
from ledger.views.diff.requests import last_attempts, reused_actions
from ledger.views.diff.result import Diff
from ledger.views.diff.settings import compare_accounting
from ledger.views.diff.sides import Side


def compare_spending(diff: Diff, left: Side, right: Side, tasks: tuple[list[Task], list[Task]] | None = None) -> None:
    """Of the given tasks on each side, or of the whole revisions."""
    sides = left, right
    was, now = (side.revision.totals.reused for side in sides)
    if was != now:
        diff.note(f"Replies reused from an earlier revision: {was:,}, then {now:,}.")
    chosen = tasks or [list(side.revision.tasks.values()) for side in sides]
    skipped = reused_actions(left) | reused_actions(right)
    if not (was or now or skipped):
        compare_accounting(
            diff, *(_as_recorded(side, own, tasks is None) for side, own in zip(sides, chosen, strict=True))
        )
    elif not (left.public or right.public):  # a public copy doesn't state what its reused replies had cost
        compare_accounting(diff, *(_as_if_paid(side, own, skipped) for side, own in zip(sides, chosen, strict=True)))


def _as_recorded(side: Side, tasks: list[Task], whole: bool) -> Totals:
    totals = side.revision.totals if whole else accounting.combined(map(side.revision.task_totals, tasks))
    polls_in = Counter(call.task for call in side.revision.calls.unusual() if call.job == "running")
    polls = sum(polls_in.get(task.id, 0) for task in tasks)
    return structs.replace(totals, intents=totals.intents - polls, returns=totals.returns - polls)


def _as_if_paid(side: Side, tasks: Iterable[Task], skipped: set[bytes]) -> Totals:
    """A reused reply needs no retry and no reservation, so those are left out on both sides."""
    calls = (call for task in tasks for call in last_attempts(task, side, skipped) if call.job != "running")
    return accounting.totals_of(map(_paid, calls), side.revision.protocol)


def _paid(call: Call) -> Call:
    counts = call.action is None and not call.safe
    return structs.replace(call, reused=None, attempt=0, reserved=Reserved() if counts else None)
