"""Record an LLM experiment as evidence. The study API is optional: outside `ledger run` it stores nothing."""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ledger.exceptions import Rejected, Stopped
    from ledger.library import Ledger
    from ledger.tap.study.actions import Recalled, action, recall
    from ledger.tap.study.cells import Outcome, amap, map
    from ledger.tap.study.evidence import abstain, fact, restart, score
    from ledger.tap.study.tasks import labels, task
    from ledger.views.revision import RevisionView, TaskView

__all__ = [
    "Ledger",
    "Outcome",
    "Recalled",
    "Rejected",
    "RevisionView",
    "Stopped",
    "TaskView",
    "abstain",
    "action",
    "amap",
    "fact",
    "labels",
    "map",
    "recall",
    "restart",
    "score",
    "task",
]

_HOMES = {
    "ledger.exceptions": ("Rejected", "Stopped"),
    "ledger.library": ("Ledger",),
    "ledger.tap.study.actions": ("Recalled", "action", "recall"),
    "ledger.tap.study.cells": ("Outcome", "amap", "map"),
    "ledger.tap.study.evidence": ("abstain", "fact", "restart", "score"),
    "ledger.tap.study.tasks": ("labels", "task"),
    "ledger.views.revision": ("RevisionView", "TaskView"),
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        """Every study process imports this package, so nothing is loaded until it is used."""
        for home, names in _HOMES.items():
            if name in names:
                globals()[name] = getattr(__import__(home, fromlist=[name]), name)
                return globals()[name]
        raise AttributeError(f"module 'ledger' has no attribute {name!r}")
