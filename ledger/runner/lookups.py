"""Carrying out the engine's lookups, in threads, so that the loop never waits for the network."""

import threading
from collections import deque
from collections.abc import Callable

from msgspec import structs

from ledger.chain.store import Store
from ledger.credentials import Secrets
from ledger.engine.effects import LookUp
from ledger.engine.inputs import LookedUp
from ledger.runner.lookup import Function, look_up
from ledger.state import records as r
from ledger.state.revision import Revision


class Lookups:
    def __init__(
        self,
        revision: Revision,
        store: Store,
        secrets: Secrets,
        functions: dict[str, Function],
        wake: Callable[[], None],
    ) -> None:
        self._revision, self._store, self._secrets = revision, store, secrets
        self._functions, self._wake = functions, wake
        self.answers: deque[LookedUp] = deque()

    def start(self, asked: LookUp) -> LookedUp | None:
        """Returns the answer if the reply itself holds it. Any other is added to `answers` when it comes."""
        call, store = asked.call, self._store
        route = self._revision.protocol.attest[call.attested or 0]
        intent, ending = r.read(r.Intent, store.data(call.seq)), store.event(call.end or 0)
        via = self._functions.get(route.via, route.via)
        self._secrets.request("", asked.credentials.items())

        def look() -> LookedUp:
            returned = r.read(r.Return, ending.data or b"")
            record, body = look_up(via, intent, returned, ending.payload, asked.credentials, self._secrets)
            return LookedUp(call.seq, structs.replace(record, slot=asked.slot), body)

        def in_background() -> None:
            self.answers.append(look())
            self._wake()

        if via == "response":
            return look()
        threading.Thread(target=in_background, daemon=True).start()
        return None
