"""`--reuse`: answering identical requests from an earlier revision's whole, admitted returns, once each."""

from collections import deque

from ledger.chain.store import Store
from ledger.state import records as r
from ledger.state.admission import Denial, may_resend
from ledger.state.entities import Call, Task
from ledger.state.revision import Revision


class Reusable:
    def __init__(self, store: Store, earlier: Revision, current: Revision) -> None:
        self._store, self._earlier = store, earlier
        self._returns: dict[bytes, dict[str | None, deque[Call]]] = {}
        used = {call.reused for call in current.calls.values()}
        for call in earlier.calls.values():
            usable = call.ok and call.state == "returned" and call.action is None and not call.safe
            if usable and call.seq not in used:
                self._returns.setdefault(call.key, {}).setdefault(self._name(call), deque()).append(call)
        self._barred = {
            (self._name(call), call.key): call
            for task in earlier.tasks.values()
            for call in task.unanswered()
            if call.decision == "abandon" and not may_resend(call, earlier.protocol)
        }

    def _name(self, call: Call) -> str | None:
        return self._earlier.tasks[call.task].name

    def find(self, task: Task, key: bytes) -> Call | None:
        """A task with the same labels comes first, so that identical requests keep their own answers."""
        by_task = self._returns.get(key)
        while by_task:
            name = task.name if task.name in by_task else next(reversed(by_task))
            call = by_task[name][0]
            if self._ending(call)[0].whole:
                return call
            self._drop(call)
        return None

    def take(self, call: Call) -> tuple[r.Return, bytes]:
        self._drop(call)
        return self._ending(call)

    def _drop(self, call: Call) -> None:
        by_task, name = self._returns[call.key], self._name(call)
        by_task[name].popleft()
        if not by_task[name]:
            del by_task[name]

    def _ending(self, call: Call) -> tuple[r.Return, bytes]:
        line, _, payload = self._store.data(call.end or 0).partition(b"\n")
        return r.read(r.Return, line), payload

    def deny(self, task: Task, key: bytes) -> Denial | None:
        """What was abandoned there stays abandoned."""
        if self._barred and (call := self._barred.get((task.name, key))):
            message = f"Intent {call.seq} of {self._earlier.name} was abandoned, so it isn't sent again."
            return Denial("abandoned", message, "cell" if task.cell() else "call")
        return None
