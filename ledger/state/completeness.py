"""Whether a completed revision has all that its study asked for, and anything that a replay could check."""

from collections import Counter
from typing import Literal

from ledger.state import records as r
from ledger.state.entities import Call
from ledger.state.revision import Revision
from ledger.state.tables import MISSING, OWN_FAULTS

Shortfall = Literal["missing cells", "unanswered request", "every cell failed", "nothing recorded"]


def cell_counts(revision: Revision) -> Counter[str]:
    """By status."""
    return Counter(task.status or "open" for task in revision.tasks.values() if task.is_cell)


def missing_cells(revision: Revision) -> int:
    return sum(number for status, number in cell_counts(revision).items() if status in MISSING)


def turned_down(revision: Revision) -> list[Call]:
    """The model requests that went unanswered for want of credit or quota, or for an error inside a 200."""
    failed = (call for task in revision.tasks.values() for call in task.unanswered())
    return [
        call
        for call in failed
        if call.asks_model and call.state == "returned" and call.status in (200, 402, 429, *OWN_FAULTS)
    ]


def has_substance(revision: Revision) -> bool:
    """A request, action, fact or score counts. So does a written or printed result, as of an analysis script,
    unless the study made connections that nothing recorded."""
    if revision.evidence:
        return True
    has = revision.entries.has
    return (has(r.Output) or has(r.Printed)) and not has(r.Uncaptured)


def shortfall(revision: Revision) -> Shortfall | None:
    """What keeps a completed revision from being a result. None if nothing does."""
    root = revision.root
    if missing_cells(revision):
        return "missing cells"
    if revision.unanswered() or root.refused or any(task.status in MISSING for task in root.children):
        return "unanswered request"
    if set(cell_counts(revision)) == {"failed"}:
        return "every cell failed"
    return None if has_substance(revision) else "nothing recorded"
