"""`ledger.recall`: the accepted actions before a point, by their tasks' labels."""

from bisect import bisect_left

from msgspec import Struct

from ledger.state.entities import Call
from ledger.state.records import Tree
from ledger.state.revision import Revision
from ledger.values import canonical


class _Index(Struct):
    """The actions of one name, by their values for one set of label names."""

    read: int = 0
    groups: dict[tuple[bytes, ...], list[Call]] = {}


class Memory:
    """Each action is indexed once for each shape of query, so a query costs only what it returns."""

    def __init__(self, revision: Revision) -> None:
        self._revision = revision
        self._indexes: dict[tuple[str, tuple[str, ...]], _Index] = {}

    def recall(self, action: str, labels: dict[str, Tree], before: int) -> list[Call]:
        names = tuple(sorted(labels))
        index = self._indexes.setdefault((action, names), _Index())
        accepted, values_of = self._revision.accepted, dict[int | None, tuple[bytes, ...] | None]()
        for call in accepted[index.read :]:
            if call.action != action:
                continue
            if call.task not in values_of:
                own = self._revision.tasks[call.task].label_trees()
                has_all = all(name in own for name in names)
                values_of[call.task] = tuple(canonical(own[name]) for name in names) if has_all else None
            if (values := values_of[call.task]) is not None:
                index.groups.setdefault(values, []).append(call)
        index.read = len(accepted)
        calls = index.groups.get(tuple(canonical(labels[name]) for name in names), [])
        return calls[: bisect_left(calls, before, key=lambda call: call.end or 0)]
