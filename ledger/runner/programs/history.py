"""Finding what an earlier attempt recorded of the program that the study now starts."""

from collections import defaultdict

from ledger.state import records as r
from ledger.state.entities import Call, Entry
from ledger.state.revision import Revision
from ledger.wire.programs import ACTION

Place = tuple[int | None, str]
"""A task, and the lane that a program has in it."""


class History:
    def __init__(self, revision: Revision) -> None:
        self._at: dict[Place, Call | Entry] = {}
        for entry in revision.entries.of(r.Program):
            if isinstance(entry.record, r.Program):
                self._at[entry.task, entry.record.lane] = entry
        self._at |= {(call.task, call.lane): call for call in revision.calls.unusual() if call.action == ACTION}
        self._by_key: defaultdict[str, dict[Place, Call | Entry]] = defaultdict(dict)
        for place, found in self._at.items():
            self._by_key[_key(found)][place] = found
        self._actions = {_key(found) for found in self._at.values() if isinstance(found, Call)}
        self._last_used: dict[str, Entry] = {}

    def has_action(self, key: str) -> bool:
        return key in self._actions

    def take(self, place: Place, key: str, *, anywhere: bool) -> Call | Entry | None:
        """An action is found by its place, even if its command is now another: the engine reports that.

        With `anywhere`, the same command from another lane will do, since a library asks in whichever comes first.
        """
        same, here = self._by_key[key], self._at.get(place)
        found = same.pop(place, None)
        if found is None and anywhere:
            fitting = (at for at, each in same.items() if isinstance(each, Entry) or at[0] == place[0])
            found = same.pop(next(fitting, place), None) or self._last_used.get(key)
        if isinstance(found, Entry):
            self._last_used[key] = found
        return found or (here if isinstance(here, Call) else None)


def _key(found: Call | Entry) -> str:
    return found.key.hex() if isinstance(found, Call) else found.record.key  # type: ignore[attr-defined]
