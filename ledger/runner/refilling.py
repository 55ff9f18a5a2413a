"""Finding the revision that the same command should finish, after the provider turned some of its requests down.

A study that catches such an error has moved on from it, so a resume would only give it the same error again. A new
revision that reuses it sends just those requests.
"""

import os
import re

from ledger.credentials import PLACEHOLDER
from ledger.evidence.writing import WritableLedger
from ledger.files.project import Project
from ledger.runner.choosing import changes_since
from ledger.state import records as r
from ledger.state.completeness import turned_down
from ledger.state.entities import Call
from ledger.state.protocol import Budget
from ledger.state.resumption import still_failing
from ledger.state.revision import Revision
from ledger.state.workspace import Workspace
from ledger.wire.config import describes_machine

_NEW_IN_A_REUSE = re.compile(r"time(_ns)?|datetime|sqlite|uuid\d|id|seed|temporary|pid|input|stdin\..*")
"""The tapes whose values a resume gives again and a reuse doesn't. A request that holds one would be paid for again."""


def can_refill(revision: Revision) -> bool:
    """A new revision would run its actions again, and would give an open one's budget a fresh start."""
    if revision.totals.actions or revision.freezing is not None or revision.status == "frozen":
        return False
    if revision.status == "completed":
        return bool(turned_down(revision))
    return revision.protocol.budget == Budget() and bool(stuck_on(revision)) and not _may_pay_twice(revision)


def stuck_on(revision: Revision) -> set[Call]:
    """The turned-down requests that a resume won't send, if the study failed and a resume has nothing else to mend."""
    if revision.stop is None or revision.stop.reason != "failed":
        return set()
    lacking, retried = {*turned_down(revision)}, {*still_failing(revision)}
    return lacking - retried if retried <= lacking else set()


def _may_pay_twice(revision: Revision) -> bool:
    """Might a reuse send a request that was paid for, and that a resume takes from the record?"""
    failed = (call for task in revision.tasks.values() for call in task.unanswered())
    cut_short = (call for call in revision.calls.values() if call.ok and not call.whole and (call.status or 0) < 300)
    return (
        any(call.doubtful and not call.safe for call in failed)
        or any(not call.safe for call in cut_short)
        or any(_NEW_IN_A_REUSE.fullmatch(tape.name) for tape in revision.entries.records(r.Ambient))
    )


def to_refill(writable: WritableLedger, project: Project, command: list[str]) -> Revision | None:
    """The newest revision, if it can be refilled and this run is the same study."""
    if not writable.names or not (writable.newest or _lacks_replies(writable)):
        return None
    revision = writable.revision(writable.names[-1])
    if not can_refill(revision) or changes_since(revision, project, command):
        return None
    variables = Workspace(revision).variables.items()
    settings = {
        name: value for name, value in variables if not (describes_machine(name) or PLACEHOLDER in (value or ""))
    }
    return revision if all(os.environ.get(name) == value for name, value in settings.items()) else None


def _lacks_replies(writable: WritableLedger) -> bool:
    """Of a newest revision that is too long to fold at every start."""
    ends = writable.writer.select("revision = ? AND kind IN ('terminal', 'close')", writable.names[-1])
    records = (r.decode(event.kind, event.data or b"") for event in ends)
    return any(
        (isinstance(each, r.Close) and each.unanswered)
        or (isinstance(each, r.Terminal) and each.status == "provider_missing")
        for each in records
    )
