"""Whether a revision recorded anything that a replay could check."""

from ledger.state import records as r
from ledger.state.revision import Revision


def has_substance(revision: Revision) -> bool:
    """A request, action, fact or score counts. So does a written or printed result, as of an analysis script,
    unless the study made connections that nothing recorded."""
    if revision.evidence:
        return True
    kinds = {type(entry.record) for entry in revision.entries}
    return bool(kinds & {r.Output, r.Printed}) and r.Uncaptured not in kinds
