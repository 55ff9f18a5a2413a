"""What may happen next to a revision, a call and a task. A missing entry is an illegal event."""

from ledger.state.records import RECORDS


class Illegal(Exception):
    """An event that the rules don't allow at its place."""


_LIFE = {"registration", "protocol", "start", "stop", "close", "decision"}

REVISION: dict[str, dict[str, str]] = {
    "new": {"registration": "registering"},
    "registering": {"protocol": "registered"},
    "registered": {"file": "registered", "seal": "resting"},
    "resting": {"start": "running", "decision": "stopping", "terminal": "settling", "close": "closing"},
    "settling": {"terminal": "settling", "close": "closing"},
    "running": {
        **dict.fromkeys(RECORDS.keys() - _LIFE, "running"),
        "start": "running",
        "decision": "stopping",
        "stop": "stopping",
        "close": "closing",
    },
    "stopping": {"decision": "stopping", "seal": "resting"},
    "closing": {"seal": "closed"},
    "closed": {},
}

# "held" is a return that waits for attestation. "interrupt" is the end of the process that made the call.
CALL: dict[str, dict[str, str]] = {
    "pending": {
        "return": "returned",
        "held return": "held",
        "late return": "late",
        "unsent": "unsent",
        "ambiguous": "ambiguous",
        "interrupt": "ambiguous",
    },
    "held": {"metadata": "held", "observation": "returned", "quarantined": "quarantined", "unseen": "held"},
    "returned": {"unseen": "returned", "decision": "returned"},
    "unsent": {"unseen": "unsent"},
    "ambiguous": {"decision": "ambiguous", "late return": "late", "unseen": "ambiguous"},
    "late": {"decision": "late", "unseen": "late"},
    "quarantined": {"unseen": "quarantined"},
}

TASK: dict[str, dict[str, str]] = {
    "open": {"step": "open", "result": "finished", "terminal": "ended"},
    "finished": {"terminal": "ended", "reopen": "open"},
    "ended": {"reopen": "open"},
}

# A task takes the first status that applies to it or to a task inside it.
STATUSES = ("quarantined", "ambiguous", "not_admitted", "provider_missing", "failed", "completed")
MISSING = frozenset(STATUSES[:4])

OWN_FAULTS = frozenset({400, 413, 422})
"""The HTTP statuses that blame the request. Such a reply is an outcome of the study, and isn't missing."""


def after(table: dict[str, dict[str, str]], subject: str, state: str, move: str) -> str:
    try:
        return table[state][move]
    except KeyError:
        allowed = table[state]
        options = ", ".join(sorted(allowed)) if len(allowed) < 8 else "the events of a run"
        raise Illegal(f"`{move}` can't happen to {subject} that is {state} (allowed: {options or 'nothing'})") from None
